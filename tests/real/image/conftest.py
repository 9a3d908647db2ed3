import os
import shutil
import subprocess
import tarfile
from functools import partial
from http.server import SimpleHTTPRequestHandler, ThreadingHTTPServer
from threading import Thread

import pytest

from tests.real.image.engines import Buildah, Docker, has_docker
from tests.real.image.shell import run
from tests.real.image.stand_ins import NEW_LIST
from tests.support import free_ports, wait_for, write_tree


@pytest.fixture(scope="session")
def engine(tmp_path_factory):
    engine = Docker() if has_docker() else Buildah(tmp_path_factory.mktemp("buildah"))
    yield engine
    engine.close()


@pytest.fixture
def private_network(engine):
    """Neither Hermes nor its browser can reach beyond this machine. Images are built before."""
    with engine.private_network():
        yield


@pytest.fixture(scope="session")
def bridge(engine, tmp_path_factory):
    """The build argument for a stand-in of the WhatsApp bridge. Docker gets the real one."""
    folder = tmp_path_factory.mktemp("bridge")
    write_tree(folder, {"checkout/scripts/whatsapp-bridge/bridge.js": ""})
    with tarfile.open(folder / "source.tar.gz", "w:gz") as archive:
        archive.add(folder / "checkout", "checkout")
    handler = partial(SimpleHTTPRequestHandler, directory=folder)
    with ThreadingHTTPServer(("127.0.0.1", 0), handler) as server:
        Thread(target=server.serve_forever, daemon=True).start()
        url = f"http://127.0.0.1:{server.server_port}/source.tar.gz"
        yield {"WHATSAPP_SOURCE": url} if isinstance(engine, Buildah) else {}
        server.shutdown()


@pytest.fixture(scope="session")
def repository(tmp_path_factory):
    """Hermes's source in git, with the tags `newer` and `incompatible`."""
    folder = tmp_path_factory.mktemp("git") / "hermes"
    left_out = shutil.ignore_patterns("tests", "*.egg-info", "PKG-INFO")
    shutil.copytree(os.environ["REAL_HERMES_SOURCE"], folder, ignore=left_out)
    git = ["git", "-C", folder, "-c", "user.name=Test", "-c", "user.email=test@example.invalid"]
    run(*git, "init")
    for tag, name, old, new in (
        ("newer", "pyproject.toml", 'version = "0.19.0"', 'version = "0.19.99"'),
        ("incompatible", "hermes_cli/plugins.py", '"post_api_request"', '"after_request"'),
    ):
        (folder / name).write_text((folder / name).read_text().replace(old, new))
        run(*git, "add", "--force", ".")
        run(*git, "commit", "-m", tag)
        run(*git, "tag", tag)
    (port,) = free_ports(1)
    options = [
        "--listen=127.0.0.1",
        f"--port={port}",
        "--export-all",
        f"--base-path={folder.parent}",
    ]
    with subprocess.Popen([f"{run('git', '--exec-path')}/git-daemon", *options]) as daemon:
        url = f"git://127.0.0.1:{port}/hermes"
        wait_for(
            lambda: not subprocess.run(["git", "ls-remote", url], capture_output=True).returncode
        )
        yield url
        daemon.terminate()


@pytest.fixture(scope="session")
def pro(engine, bridge):
    return engine.build("pro", "pro", **bridge)


@pytest.fixture(scope="session")
def lite(engine, bridge):
    return engine.build("lite", "lite", **bridge)


@pytest.fixture(scope="session")
def lean(engine, repository):
    """Every other choice at once: a newer base, another Hermes, and none of the heavy parts."""
    arguments = {"HERMES_SOURCE": f"{repository}#newer", "LEAVE_OUT": "browser ffmpeg node"}
    return engine.build("pro", "lean", NEW_LIST, **arguments)


@pytest.fixture(scope="session", params=["pro", pytest.param("lean", marks=pytest.mark.variant)])
def either_layout(request):
    """The two desktop images have the two layouts of s6-overlay's start-up list."""
    return request.getfixturevalue(request.param)
