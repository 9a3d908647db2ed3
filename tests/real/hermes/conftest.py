import pytest

from tests.support.real_hermes import UNDER_PYTEST, FakeLlm, quieten, venv


@pytest.fixture
def llm():
    with FakeLlm() as llm:
        yield llm
        llm.shutdown()


@pytest.fixture
def world(world):
    quieten(world.home)
    world.env.update(UNDER_PYTEST, HERMES_BIN=str(venv() / "bin/hermes"))
    return world


@pytest.fixture
def pod(pod):
    pod.process.env.update(UNDER_PYTEST)
    return pod
