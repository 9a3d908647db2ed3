"""Process and config commands, with a stand-in gateway."""

import json
import os
import signal

import psutil
import pytest

from tests.support import LLM_KEY, fake_hermes, injected, llm_env, wait_for, write_tree

CHANNELS = {
    "telegram": {"botToken": "123456:secret", "allowFrom": ["1"]},
    "slack": {"botToken": "xoxb-1", "appToken": "xapp-1"},
}


@pytest.fixture(autouse=True)
def _stand_in(world):
    world.with_fake_hermes()


def test_started_seen_restarted_killed_and_stopped(world):
    (world.home / "hold").touch()
    world.start(
        {**llm_env("http://127.0.0.1:9/llm"), **injected(CHANNELS), "MINIO_SECRET_KEY": "hush-hush"}
    )
    start = world.mock.enqueue("start_openclaw")
    first = world.wait_status("starting")["openclaw_pid"]
    assert world.commands()[0]["status"] == "running"
    (world.home / "hold").unlink()
    assert world.mock.wait_for_result(start)["result"] == {"status": "running", "pid": first}
    assert world.succeed("start_runtime")["pid"] == first
    assert world.runtime()["openclaw_version"] == "hermes-0.19.0"
    environment = json.dumps(world.launched()["env"])
    assert not [text for text in ("CLAWMANAGER_", "MINIO_", LLM_KEY) if text in environment]
    assert {key: c["status"] for key, c in world.health()["channels"].items()} == {
        "telegram": "connected",
        "slack": "configured",
    }

    second = world.succeed("restart_runtime")["pid"]
    assert not psutil.pid_exists(first)
    os.kill(second, signal.SIGKILL)  # Its files go on saying `running`.
    assert "openclaw_pid" not in world.wait_status("error")
    assert world.health()["power_state"] == "mismatch"
    third = world.succeed("restart_openclaw")["pid"]
    assert world.succeed("stop_openclaw") == world.succeed("stop_runtime") == {"status": "stopped"}
    assert not psutil.pid_exists(third)
    world.wait_health("power_state", "ok")


def test_a_reused_pid_is_not_the_gateway(world):
    stale = json.dumps({"pid": os.getpid(), "start_time": 1, "gateway_state": "running"})
    write_tree(world.home, {"gateway.pid": stale, "gateway_state.json": stale})
    world.start()
    assert world.runtime()["openclaw_status"] == "stopped"
    world.succeed("stop_openclaw")


def test_a_start_that_fails_says_why_and_the_next_works(world):
    (world.home / "refuse").touch()
    world.start()
    assert "refused to start: bad config" in world.fail("start_openclaw")
    (world.home / "refuse").rename(world.home / "hold")
    assert "timed out after 1 s" in world.fail("start_openclaw", timeout_seconds=1)
    (world.home / "hold").unlink()
    world.succeed("start_openclaw")


def test_the_gateway_outlives_the_agent_and_a_stop_outlives_both(world):
    world.start()
    pid = world.succeed("start_openclaw")["pid"]
    world.restart()
    assert world.wait_status("running")["openclaw_pid"] == pid
    world.succeed("handle_skill_risk", {"action": "stop_instance"})
    world.restart(injected(CHANNELS))
    assert world.succeed("reload_config")["status"] == "stopped"
    assert world.cli("gateway").returncode == 78


def test_reload_restarts_only_when_the_change_needs_it(world):
    world.start({**injected(CHANNELS), **llm_env("http://127.0.0.1:9/llm")})
    pid = world.succeed("start_openclaw")["pid"]
    assert world.succeed("reload_config") == {
        "changes": [],
        "restarted": False,
        "status": "running",
    }
    (world.home / ".env").unlink()
    assert world.succeed("reload_config")["restarted"]
    assert not psutil.pid_exists(pid)
    write_tree(world.home, {"config.yaml": "a: ["})
    assert "config.yaml was left as it is" in world.fail("reload_config")
    assert world.health()["bootstrap_config"] == "error"


def test_a_skill_change_never_writes_the_config(world):
    world.start()
    world.succeed("start_openclaw")
    (world.home / "config.yaml").write_text("")  # As in the middle of an editor's save.
    world.install("one")
    world.succeed("uninstall_skill", {"target_name": "one"})
    assert (world.home / "config.yaml").read_text() == ""


def test_keys_that_go_missing_are_reported_and_can_be_put_back(world):
    world.start({**llm_env("http://127.0.0.1:9/llm"), **injected(CHANNELS)})
    assert world.health()["llm"]["status"] == "ok"
    write_tree(world.home, {"config.yaml": "theme: dark\n", ".env": ""})
    health = world.health()
    assert "model.provider in config.yaml" in health["llm"]["reason"]
    assert "not in .env" in health["channels"]["telegram"]["reason"]
    world.succeed("reload_config")
    health = world.health()
    assert (health["llm"]["status"], health["channels"]["telegram"]["status"]) == (
        "ok",
        "configured",
    )


def test_the_users_own_secret_is_masked_in_the_gateways_error(world):
    secrets = {
        ".env": "OTHER_BOT_TOKEN=777:own-token\n",
        "config.yaml": "x: {api_key: own-api-key}\n",
    }
    echo = f"bot777%3Aown-token, own-api-key, {'.' * 265} 777:own-token"
    world.start(injected(CHANNELS))
    for name, text in secrets.items():
        write_tree(world.home, {name: (world.home / name).read_text() + text})
    write_tree(world.home, {"telegram-error": echo})
    world.succeed("start_openclaw")
    assert world.health()["channels"]["telegram"]["reason"] == f"bot***, ***, {'.' * 265} ***"


def test_a_config_with_an_endless_alias_stops_nothing_else(world):
    write_tree(world.home, {"config.yaml": "a: &a\n  b: *a\n"})
    world.start()
    world.install("wx")
    assert "alias inside its own anchor (line 2)" in world.health()["hermes_config"]


@pytest.mark.parametrize(("in_file", "is_off"), [("", True), ("yes", False)])
def test_a_variable_switches_the_gateway_off_and_the_env_file_wins(world, in_file, is_off):
    write_tree(world.home, {".env": f"HERMES_GATEWAY_ENABLED={in_file}\n"})
    world.start(env := {"HERMES_GATEWAY_ENABLED": "Disabled"})
    assert (world.mock.run("start_openclaw")["status"] == "failed") == is_off
    assert not is_off or world.cli("gateway", env=env).returncode == 78


def test_an_old_hermes_is_found_behind_a_wrapper_and_named(world, tmp_path):
    real = fake_hermes(tmp_path / "old hermes/venv", version="0.16.0")
    wrapper = write_tree(tmp_path, {"bin/hermes": f'#!/usr/bin/env bash\nexec "{real}" "$@"\n'})
    (wrapper / "bin/hermes").chmod(0o755)
    env = {**llm_env("http://127.0.0.1:9/llm"), "HERMES_BIN": str(wrapper / "bin/hermes")}
    for command in ("apply", "doctor"):
        assert "Hermes 0.16.0 shows the LLM key" in world.cli(command, env=env).stdout


def test_config_revisions(world):
    def publish(*resources, **options):
        content = {
            "mode": "manual",
            "resources": [{"type": "skill", "name": "<A & B> 天", **r} for r in resources],
        }
        return world.mock.wait_for_result(
            world.mock.operate("publish_revision", content=content, **options)["id"]
        )

    env = injected(skills={"bot": {"prompt": "Help."}}, session_templates={"plain": {}})
    world.start(env)
    assert world.listed()["bot"]["source_type"] == "bootstrap_config"
    assert world.health()["bootstrap_stored"] == {"session_templates": ["plain"]}
    assert publish({"key": "bot", "version": 1})["result"]["revision_id"] == 1
    assert "checksum" in publish(checksum="sha256:00")["error_message"]
    for resource in ({"key": "other"}, {"key": "bot", "version": 2}):
        assert "restart the instance" in publish(resource)["error_message"]
    assert "not found" in world.fail("apply_config_revision", {"revision_id": "99"})
    world.restart(env)
    wait_for(
        lambda: world.accepted("heartbeat")[-1]["request"].get("current_config_revision_id") == 1
    )
    assert world.runtime()["current_config_revision_id"] == 1


def test_a_crash_is_waited_for_and_shown_as_one(world):
    world.start()
    pid = world.succeed("start_openclaw")["pid"]
    os.kill(pid, signal.SIGKILL)
    wait_for(
        lambda: json.loads(world.cli("status", "--json").stdout)["gateway"]["state"] == "error"
    )
