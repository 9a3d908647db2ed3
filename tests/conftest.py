import sys

import pytest
from hypothesis import HealthCheck, settings

from clawmanager_client import Client, Settings
from mock_server import MockServer
from mock_server.contract import command_breaches
from tests.support import fake_hermes, free_ports
from tests.support.hubs import serving
from tests.support.pod import AS_ROOT, Pod
from tests.support.shared_python import open_folder, shared_python
from tests.support.world import World

settings.register_profile(
    "seeded",
    derandomize=True,
    database=None,
    deadline=None,
    suppress_health_check=list(HealthCheck),
)
settings.load_profile("seeded")


@pytest.fixture
def world(clawmanager, clawmanager_home, clawmanager_agent):
    yield World(clawmanager, clawmanager_home, clawmanager_agent)
    for command in clawmanager.inspect()["commands"]:
        kind = command["command_type"].replace("_runtime", "_openclaw")
        if command["status"] == "succeeded" and "result" in command:
            assert not command_breaches(kind, "result", command["result"]), command


@pytest.fixture
def client(clawmanager_env):
    with Client(Settings.from_env(clawmanager_env)) as client:
        yield client


@pytest.fixture(scope="session")
def tenant_python():
    with open_folder() as folder:
        yield shared_python(folder) if AS_ROOT else (sys.executable, {})


@pytest.fixture
def site(tmp_path):
    """A folder, and the URL that serves it."""
    with serving(tmp_path / "site") as url:
        yield tmp_path / "site", url


@pytest.fixture
def pod(request, tenant_python):
    """A pod agent with a stand-in Hermes. It is not started yet."""
    python, env = tenant_python
    ports = free_ports(getattr(request, "param", 13))
    with open_folder() as folder:
        options = {"workspace_root": folder / "workspaces", "gateway_ports": ports[1:]}
        marker = request.node.get_closest_marker("clawmanager")
        if marker and "dialect" in marker.kwargs:
            options["dialect"] = marker.kwargs["dialect"]
        with MockServer(**options) as mock:
            hermes = fake_hermes(folder / "fake", python)
            pod = Pod(mock, folder, ports, python, {**env, "HERMES_BIN": str(hermes)})
            yield pod
            pod.close()
            assert not (pod.keeps_contract and mock.breaches)
