"""`S6Service`, with the real s6."""

import subprocess

from clawmanager_client.toolkit import S6Service
from tests.support import wait_for, write_tree


def test_the_finish_script_is_not_taken_for_the_service(tmp_path):
    scripts = {
        "run": "#!/bin/sh\nexec sleep 600\n",
        "finish": "#!/bin/sh\ntouch finishing\nwhile [ -e finishing ]; do sleep 0.05; done\n",
    }
    write_tree(tmp_path, {**scripts, "timeout-finish": "60000"})
    for name in scripts:
        (tmp_path / name).chmod(0o755)
    service, status = S6Service(tmp_path), ["s6-svstat", "-o", "up", tmp_path]
    with subprocess.Popen(["s6-supervise", tmp_path]) as supervisor:
        try:
            wait_for(service.process, "the service")
            service.stop()
            wait_for((tmp_path / "finishing").exists, "its finish script")
            wait_for(lambda: subprocess.check_output(status) == b"false\n", "s6 to note that")
            assert service.process() is None
        finally:
            (tmp_path / "finishing").unlink(missing_ok=True)
            supervisor.terminate()
