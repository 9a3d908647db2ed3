import pytest

from tests.support.real_hermes import FakeLlm, quieten, venv


@pytest.fixture
def llm():
    with FakeLlm() as llm:
        yield llm
        llm.shutdown()


@pytest.fixture
def world(world):
    quieten(world.home)
    world.env["HERMES_BIN"] = str(venv() / "bin/hermes")
    return world
