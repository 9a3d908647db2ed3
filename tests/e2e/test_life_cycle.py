import json
import os
import re
import shutil
import socket

import psutil
import pytest

from tests.support import cli, wait_for, wipe, write_skill


def test_it_reports_what_the_real_ui_reads_and_ends_cleanly(world):
    write_skill(world.skills / "notes", blob="x" * 500_000)
    agent = world.start({"CLAWMANAGER_AGENT_ENABLED": " True\n"})
    wait_for(
        lambda: (
            world.runtime()["summary"].keys() >= {"skill_count", "disk_used_bytes", "channel_count"}
        )
    )
    runtime = world.runtime()
    info, summary = runtime["system_info"], runtime["summary"]
    assert info["os"]["kernel"] == os.uname().release
    assert info["cpu"]["load"].keys() == {"1m", "5m", "15m"}
    assert info["disk"]["root_total_bytes"] == shutil.disk_usage(world.home).total
    assert "lo" not in [interface["name"] for interface in info["network"]["interfaces"]]
    assert (summary["skill_count"], summary["channel_count"], summary["agent_count"]) == (1, 0, 0)
    assert 500_000 < summary["disk_used_bytes"] < 1_000_000
    assert (runtime["openclaw_status"], runtime["health"]["agent"]) == ("stopped", "ok")
    assert "reported_at" not in world.accepted("reportState")[0]["request"]
    assert world.succeed("collect_system_info")["system_info"]["sampled_at"] > info["sampled_at"]
    if os.geteuid() == 0:  # The agent hides its descriptors from anyone else.
        assert not [c for c in psutil.Process(agent.pid).net_connections() if c.status == "LISTEN"]
    assert {path.stat().st_mode & 0o777 for path in world.state.rglob("*") if path.is_file()} == {
        0o600
    }
    assert agent.stop() == 0
    assert agent.output().endswith("stopped\n")


def test_a_restart_resumes_the_session(world):
    world.start()
    world.restart()
    assert len(world.accepted("register")) == 1
    world.mock.operate("expire_sessions")
    world.request("register", count=2)
    world.succeed("health_check")


@pytest.mark.clawmanager(poll_interval=60)
def test_a_pending_command_is_polled_for_at_once_and_the_queue_is_emptied(world):
    world.start()
    world.request("nextCommand")
    for _ in range(20):
        world.mock.enqueue("health_check")
    assert [command["status"] for command in world.settle()] == ["succeeded"] * 20


def test_it_is_silent_when_idle(world):
    agent = world.start({"CLAWMANAGER_AGENT_LOG_FORMAT": "json"})
    world.request("heartbeat", world.mark(), count=2)
    said = agent.output()
    world.request("reportState", world.mark())
    assert agent.output() == said == (world.state / "logs/agent.log").read_text()
    assert {json.loads(line)["level"] for line in said.splitlines()} == {"info"}


def test_an_unknown_command_fails_and_cannot_forge_a_log_line(world):
    agent = world.start()
    assert "unsupported command type" in world.fail("x\n2030-01-01T00:00:00Z INFO    forged\x1b[2J")
    assert not re.search(r"^2030|\x1b", agent.output(), re.MULTILINE)


def test_bad_variables_give_one_message(clawmanager_home):
    env = {
        "CLAWMANAGER_AGENT_ENABLED": "true",
        "CLAWMANAGER_AGENT_INSTANCE_ID": "x",
        "HERMES_DESKTOP_PORT": "y",
    }
    done = cli(clawmanager_home, env=env)
    assert (done.returncode, done.stderr.count("error:")) == (2, 1)
    assert all(
        name in done.stderr
        for name in ("BASE_URL", "BOOTSTRAP_TOKEN", "INSTANCE_ID", "DESKTOP_PORT")
    )
    assert "Traceback" not in done.stderr


@pytest.mark.parametrize(
    ("value", "code", "text"),
    [("", 0, "disabled"), ("False", 0, "disabled"), ("maybe", 2, "true or false")],
)
def test_when_it_is_not_enabled(clawmanager_home, value, code, text):
    done = cli(clawmanager_home, env={"CLAWMANAGER_AGENT_ENABLED": value})
    assert (done.returncode, list(clawmanager_home.iterdir())) == (code, [])
    assert text in done.stderr


def test_a_second_agent_exits_even_after_the_folder_was_emptied(world, clawmanager_env):
    world.start()
    wipe(world.state)
    second = world.cli(env=clawmanager_env)
    assert (second.returncode, len(world.accepted("register"))) == (3, 1)
    assert "another agent is already running" in second.stderr


def test_desktop_health_is_a_real_probe(world):
    with socket.socket() as desktop:
        desktop.bind(("127.0.0.1", 0))
        world.start({"HERMES_DESKTOP_PORT": str(desktop.getsockname()[1])})
        assert world.health()["desktop"] == "error"
        desktop.listen()
        assert world.health()["desktop"] == "ok"


@pytest.mark.skipif(os.geteuid() == 0, reason="root can read any process")
def test_the_same_user_cannot_read_its_environment(world):
    with pytest.raises(psutil.AccessDenied):
        psutil.Process(world.start().pid).environ()
