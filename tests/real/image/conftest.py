import tarfile
from functools import partial
from http.server import SimpleHTTPRequestHandler, ThreadingHTTPServer
from threading import Thread

import pytest

from tests.real.image.engines import Buildah, Docker, has_docker
from tests.real.image.stand_ins import NEW_LIST
from tests.support import write_tree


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
def pro(engine, bridge):
    return engine.build("pro", "pro", **bridge)


@pytest.fixture(scope="session")
def lite(engine, bridge):
    return engine.build("lite", "lite", **bridge)


@pytest.fixture(scope="session")
def lean(engine):
    """Every other choice at once: a newer base, and none of the heavy parts."""
    arguments = {"LEAVE_OUT": "browser ffmpeg node whatsapp"}
    return engine.build("pro", "lean", NEW_LIST, **arguments)


@pytest.fixture(scope="session", params=["pro", pytest.param("lean", marks=pytest.mark.variant)])
def either_layout(request):
    """The two desktop images have the two layouts of s6-overlay's start-up list."""
    return request.getfixturevalue(request.param)
