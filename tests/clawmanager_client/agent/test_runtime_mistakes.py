import sys

import pytest

from clawmanager_client.agent import Agent, Runtime, Status
from tests.support import ROOT, wait_for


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


@pytest.mark.parametrize("folder", [".mine/", "a/b", "..", "/config"])
def test_an_import_folder_that_is_not_one_name(folder):
    runtime = Nameless()
    runtime.name, runtime.import_folder = "mine", folder
    with pytest.raises(TypeError, match="import_folder must be one name"):
        Agent(runtime)


def test_a_null_handler_and_a_bad_format_leave_the_log_working(world):
    code = (ROOT / "examples/minimal.py").read_text()
    start = """
import logging
log = logging.getLogger("clawmanager")
log.addHandler(logging.NullHandler())
"""
    code = code.replace("return ", 'return log.warning("count: %d", "x") or ')
    agent = world.start(command=[sys.executable, "-c", start + code])
    assert world.health()["agent"] == "ok"
    assert "count: %d" in agent.output()


def test_a_launcher_must_keep_the_folder_that_the_server_writes_skills_to(clawmanager_pod):
    code = """
from clawmanager_client import cli
from clawmanager_client.agent import SkillLayout
from clawmanager_client.pod import Launcher

class Elsewhere(Launcher):
    name, command = "openclaw", list
    skill_layout = lambda self, home: SkillLayout([home / "skills"])

cli.main(None, launcher=Elsewhere)
"""
    pod = clawmanager_pod([sys.executable, "-c", code])
    assert wait_for(lambda: pod.exit_code) == 2
    assert "in <persistent dir>/workspace/skills" in pod.output()
