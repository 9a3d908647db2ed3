"""A runtime that overrides `run_turn`, and so never sees the socket."""

import signal
import sys

import pytest

from clawmanager_client.toolkit import ProcessId
from tests.support import wait_for

AGENT = """
from clawmanager_client import cli
from clawmanager_client.agent import Runtime, Status

class Shell(Runtime):
    name, joins_teams = "hermes", True
    status = lambda self: Status("ready")

    def run_turn(self, turn):
        if "EXIT" in turn.text:
            raise SystemExit("usage: shell")
        said = turn.run(["sh", "-c", turn.text.partition("RUN ")[2].partition("\\n")[0]])
        turn.call("team_complete_task", {"status": "succeeded", "summary": said})
        return said

cli.main(Shell())
"""


@pytest.fixture(autouse=True)
def agent(world, team):
    return world.start(command=[sys.executable, "-c", AGENT])


def test_a_result_and_a_failure(team):
    team.assign("count", "RUN echo Counted.")
    team.assign("break", "RUN echo no model; exit 3")
    assert [team.outcome(name)["status"] for name in ("count", "break")] == ["succeeded", "failed"]
    assert team.events("count", "completion_proposed")[0]["summary"] == "Counted."
    assert "code 3: no model" in team.events("break", "task_failed")[0]["summary"]


def test_a_turn_that_exits_fails_and_the_next_one_runs(team):
    team.assign("exit", "EXIT")
    team.assign("count", "RUN echo Counted.")
    assert [team.outcome(name)["status"] for name in ("exit", "count")] == ["failed", "succeeded"]


@pytest.mark.parametrize("end", ["cancel", signal.SIGTERM, signal.SIGKILL])
def test_the_turns_program_is_ended_and_the_work_gets_its_outcome(
    world, team, agent, tmp_path, end
):
    pid = tmp_path / "pid"
    team.assign("slow", f"RUN test -e {pid} || {{ echo $$ >{pid}; exec sleep 600; }}; echo Again.")
    shell = int(wait_for(lambda: pid.exists() and pid.read_text()))
    if end == "cancel":
        assert world.cli("team", "cancel", "slow").returncode == 0
    else:
        agent.stop(end)
        agent.start()
    assert team.outcome("slow")["status"] == ("failed" if end == "cancel" else "succeeded")
    wait_for(lambda: ProcessId.of(shell) is None)
