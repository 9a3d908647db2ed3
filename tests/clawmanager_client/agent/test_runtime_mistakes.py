import sys

import pytest

from clawmanager_client.agent import Agent, Runtime, Status
from tests.support import ROOT


class Nameless(Runtime):
    def status(self):
        return Status("running")


def test_a_class_in_place_of_an_instance():
    with pytest.raises(TypeError, match="takes an instance"):
        Agent(Nameless)


@pytest.mark.parametrize("name", [None, "", "../up", "two words"])
def test_a_name_that_cannot_name_a_folder(name):
    runtime = Nameless()
    if name is not None:
        runtime.name = name
    with pytest.raises(TypeError, match="Nameless needs a one-word name"):
        Agent(runtime)


@pytest.mark.parametrize(
    ("returned", "complaint"),
    [
        ('"running"', "must return a Status, not a str"),
        ('Status("ok")', "stopped, error, unknown, not 'ok'"),
    ],
)
def test_a_wrong_status_shows_in_health(world, returned, complaint):
    code = (ROOT / "examples/minimal.py").read_text().replace("return ", f"return {returned} # ")
    world.start(command=[sys.executable, "-c", code])
    assert complaint in world.health()["agent_error"]
    assert world.runtime()["openclaw_status"] == "unknown"
