"""Every command that reached the journal gets one true result, and the agent comes back."""

import shutil
import signal
import sys
from itertools import pairwise

import pytest

from tests.support import (
    AGENT,
    injected,
    skill_zip,
    wait_for,
    write_skill,
)
from tests.support.privileges import WITHOUT_PRIVILEGES, with_limit

UNRULY_RUNTIME = """
import os
from clawmanager_client.agent import Agent, Runtime, Status

class Unruly(Runtime):
    name = "hermes"

    def status(self):
        return Status("unknown")

    def health(self):
        if (self.home / "bug").exists():
            raise RuntimeError(f"a bug that shows {os.environ['OPENAI_API_KEY']}")
        return {}

    def start(self, deadline):
        with open(self.home / "effects", "a") as file:
            file.write("x")
        os._exit(9)

    restart = start

Agent(Unruly()).run()
"""


def test_a_result_survives_faults_a_new_session_and_a_kill(world):
    world.start()
    world.mock.fault("status", route="start", count=2)
    world.mock.fault("html", route="finish")
    command_id = world.mock.enqueue("install_skill", world.mock.add_skill(skill_zip("wx")))
    world.struck("finishCommand")
    world.agent.stop(signal.SIGKILL)
    world.mock.fault("none")
    world.mock.operate("expire_sessions")
    world.start()
    command = world.mock.wait_for_result(command_id)
    assert (command["result"]["status"], len(world.accepted("downloadSkill"))) == ("installed", 1)
    assert "started_at" in command
    wait_for(lambda: not list((world.state / "journal").iterdir()), "an empty journal")


def test_a_finish_that_is_refused_for_good_is_dropped_and_blocks_nothing(world):
    agent = world.start()
    world.mock.fault("status", route="finish", status=404, count=3)
    world.mock.enqueue("health_check")
    wait_for(
        lambda: "the result of command 1 (health_check) (succeeded) is dropped" in agent.output()
    )
    world.succeed("health_check")
    assert len(world.mock.requests("finishCommand")) == 4


def test_a_start_that_always_fails_does_not_keep_the_result_back(world):
    world.start()
    world.mock.fault("status", route="start")
    world.succeed("health_check")


@pytest.mark.parametrize(
    ("command_type", "effects", "reason"),
    [("restart_openclaw", 1, "not safe to repeat"), ("start_openclaw", 3, "given up")],
)
def test_a_command_that_crashes_the_agent(world, command_type, effects, reason):
    command = [sys.executable, "-c", UNRULY_RUNTIME]
    command_id = world.mock.enqueue(command_type)
    for _ in range(effects):
        world.launch(command=command)
        wait_for(lambda: world.agent.exit_code == 9, "the crash")
    world.start(command=command)
    assert reason in world.mock.wait_for_result(command_id)["error_message"]
    assert (world.home / "effects").read_text() == "x" * effects


def test_a_bug_is_shown_in_health_without_the_secret_and_the_loop_goes_on(world):
    (world.home / "bug").touch()
    agent = world.start(
        {"OPENAI_API_KEY": "planted-llm-key"}, [sys.executable, "-c", UNRULY_RUNTIME]
    )
    health = world.health()
    assert (health["agent"], health["agent_error"]) == (
        "error",
        "runtime health: unexpected RuntimeError: a bug that shows ***",
    )
    assert agent.output().count("Traceback") == 1
    assert "planted" not in agent.output()


def test_the_timeout_is_enforced_but_an_outage_does_not_count(world):
    world.start()
    payload = world.mock.add_skill(skill_zip("wx"))
    world.mock.fault("drip", route="download", seconds=0.5, count=5)
    assert "timed out after 1 s" in world.fail("install_skill", payload, timeout_seconds=1)
    world.mock.fault("none")
    world.mock.fault("restart", route="download", count=1, seconds=6)
    world.succeed("install_skill", payload, timeout_seconds=3)


def test_a_slow_upload_holds_up_only_what_concerns_its_skill(world):
    world.mock.fault("delay", route="upload", seconds=8, count=1)
    write_skill(world.skills / "slow")
    world.start()
    upload = world.struck("uploadSkill")
    world.install("other")
    removal = world.mock.enqueue("uninstall_skill", {"target_name": "slow"})
    world.succeed("health_check")
    world.request("heartbeat", upload["number"])
    assert [command["status"] for command in world.commands()] == [
        "running",
        "succeeded",
        "dispatched",
        "succeeded",
    ]
    world.mock.wait_for_result(removal)
    assert ({command["status"] for command in world.settle()}, set(world.listed())) == (
        {"succeeded"},
        {"other"},
    )


def test_a_lost_poll_is_logged(world):
    agent = world.start()
    world.mock.fault("drop_after", route="next", count=1)
    wait_for(lambda: "the reply to a poll was lost" in agent.output())
    world.succeed("health_check")


@pytest.mark.parametrize("kind", ["hang", "drip"])
def test_routes_that_hang_do_not_stop_heartbeats(world, kind):
    world.start()
    for route in ("state", "next", "inventory"):
        world.mock.fault(kind, route=route)
    write_skill(world.skills / "notes")
    world.request("heartbeat", world.struck("reportState")["number"], timeout=20)
    assert world.agent.stop() == 0


def test_a_slow_clock_does_not_look_offline(world):
    world.mock.fault("skew", seconds=3600)
    world.start()
    world.succeed("health_check")
    assert world.mock.inspect()["agent"]["status"] == "online"


@pytest.mark.clawmanager(heartbeat_interval=0, poll_interval=-5)
def test_absurd_intervals_are_clamped(world):
    world.start()
    world.request("nextCommand", world.request("reportInventory")["number"], count=5)
    polls = [request["at"] for request in world.accepted("nextCommand")[-3:]]
    assert min(later - earlier for earlier, later in pairwise(polls)) > 0.9


def test_a_run_of_401s(world):
    agent = world.start()
    world.mock.fault("status", status=401, count=7, message="no {token}")
    first, last = world.struck(None), world.struck(None, 7)
    world.succeed("health_check")
    assert last["at"] - first["at"] > 0.7
    assert agent.output().count("WARNING") <= 4
    assert "agt_" not in agent.output()


def test_a_rejected_bootstrap_token_means_backoff_and_no_exit(world):
    agent = world.launch({"CLAWMANAGER_AGENT_BOOTSTRAP_TOKEN": "agt_boot_wrong"})
    tries = wait_for(
        lambda: world.mock.requests("register")[4:] and world.mock.requests("register")
    )
    assert tries[4]["at"] - tries[0]["at"] > 3.5
    assert (agent.exit_code, agent.output().count("WARNING")) == (None, 4)
    assert "CLAWMANAGER_AGENT_BOOTSTRAP_TOKEN" in world.cli("doctor", env=agent.env).stdout


def test_after_an_outage_the_server_gets_the_present_state(world):
    write_skill(world.skills / "stays")
    write_skill(world.skills / "goes")
    world.start()
    world.settle()
    world.mock.fault("restart", seconds=3, keep_state=False)
    shutil.rmtree(world.skills / "goes")
    write_skill(world.skills / "comes")
    world.wait_listed("stays", "comes")
    assert {command["status"] for command in world.settle()} == {"succeeded"}


@pytest.mark.parametrize(
    "damage",
    [lambda _: b"", lambda data: data[:30], lambda data: data.replace(b": 123", b": 124")],
    ids=["empty", "cut", "foreign"],
)
def test_damaged_state_files(world, damage):
    env = injected(skills={"bot": {"prompt": "Help."}})
    world.start(env)
    world.settle()
    world.agent.stop()
    for path in world.state.rglob("*.json"):
        path.write_bytes(damage(path.read_bytes()))
    world.start(env)
    assert (len(world.accepted("register")), world.listed()["bot"]["source_type"]) == (
        2,
        "bootstrap_config",
    )
    assert world.health().items() >= {"agent": "ok", "bootstrap_config": "ok"}.items()


@pytest.mark.parametrize("disk", ["read-only", "full"])
def test_a_disk_that_cannot_be_written(world, disk):
    write_skill(world.skills / "notes")
    world.home.chmod(0o500 if disk == "read-only" else 0o700)
    # The limit would cut the test's own log file too, so the output goes through a pipe.
    full = ["sh", "-c", '"$@" 2>&1 | cat', "-", *with_limit("fsize", 0)]
    world.start(command=[*(WITHOUT_PRIVILEGES if disk == "read-only" else full), *AGENT])
    health = world.health()
    assert (health["agent"], set(world.listed())) == ("error", {"notes"})
    assert "cannot be written" in health["agent_error"]
    assert "unexpected" not in health["agent_error"]
    world.fail("install_skill", world.mock.add_skill(skill_zip("wx")))
    world.home.chmod(0o700)
    if disk == "read-only":
        world.install("wx")
        world.wait_health("agent", "ok")


def test_a_journal_entry_that_cannot_be_read_is_kept_for_the_next_start(world):
    world.mock.fault("status", route="finish", status=503)
    agent, command = world.start(), world.mock.enqueue("health_check")
    world.struck("finishCommand")
    agent.stop()
    (entry,) = (world.state / "journal").iterdir()
    entry.chmod(0)
    world.mock.fault("none")
    agent = world.start(command=[*WITHOUT_PRIVILEGES, *AGENT])
    assert f"{entry.name}: cannot be read: Permission denied" in world.health()["agent_error"]
    agent.stop()
    entry.chmod(0o600)
    world.start()
    assert world.mock.wait_for_result(command)["status"] == "succeeded"
