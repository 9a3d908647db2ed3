"""Two real dashboards under two uids, from the mock's scheduler."""

import subprocess

import httpx
import pytest

from tests.support import LLM_KEY, llm_env, write_tree
from tests.support.pod import AS_ROOT, ids_of
from tests.support.real_hermes import quieten, venv
from tests.support.shared_python import shared_python

pytestmark = [pytest.mark.timeout(600), pytest.mark.skipif(not AS_ROOT, reason="it needs two uids")]


def test_neither_can_read_the_others_home(pod):
    folder = pod.root.with_name("hermes")
    python, _ = shared_python(folder, next(venv().glob("lib/*/site-packages")))
    script = write_tree(
        folder, {"bin/hermes": f"#!{python}\nfrom hermes_cli.main import main\nmain()\n"}
    )
    (script / "bin/hermes").chmod(0o755)
    # Hermes asks for a login only beyond loopback. The test still calls only loopback.
    pod.start(HERMES_BIN=str(script / "bin/hermes"), RUNTIME_GATEWAY_HOST="0.0.0.0")
    for number in (1, 2):
        quieten(pod.home(number), ids_of(number)["uid"])
        pod.schedule(number, instance_agent=True, environment=llm_env(f"{pod.mock.url}/llm"))
    for number, other in ((1, 2), (2, 1)):
        item = pod.wait_state(number, "running", timeout=120)
        with httpx.Client(
            base_url=f"http://127.0.0.1:{item['gateway_port']}", trust_env=False
        ) as http:
            assert http.get("/api/config").status_code == 401
            login = {"provider": "basic", "username": "clawmanager", "password": LLM_KEY}
            http.post("/auth/password-login", json=login).raise_for_status()
            assert "clawmanager" in http.get("/api/config").json()["providers"]

        uid = ids_of(number)["uid"]

        def can_read(path, uid=uid):
            done = subprocess.run(
                ["cat", path], user=uid, group=uid, extra_groups=[], capture_output=True
            )
            return done.returncode == 0

        assert can_read(pod.home(number) / ".env")
        assert not can_read(pod.home(other) / ".update_check")
        assert not can_read(f"/proc/{pod.process.pid}/environ")
        assert pod.mock.run("health_check", instance_id=number)["result"]["status"] == "running"
