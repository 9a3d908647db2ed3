"""What was injected, shown by what the real Hermes then does."""

import json
import os
import shutil
import signal
import subprocess
from datetime import UTC, datetime, timedelta

import httpx
import psutil
import pytest

from mock_server.launch import AgentProcess, clean_environment
from tests.support import AGENT, LLM_KEY, ROOT, free_ports, injected, llm_env, wait_for, write_tree
from tests.support.real_hermes import ask, is_the_pinned_one, loads, run, version

pytestmark = pytest.mark.timeout(600)

CHANNELS = {
    "telegram": {"botToken": "123456:" + "t" * 35, "dmPolicy": "allowlist", "allowFrom": [42]},
    "slack": {"botToken": "xoxb-example-1", "appToken": "xapp-example-1", "allowFrom": ["U42"]},
    "feishu": {
        "accounts": {"main": {"appId": "cli_example", "appSecret": "a #'\"b"}},
        "allowFrom": ["42"],
    },
    "dingtalk-connector": {"clientId": "example", "clientSecret": "example", "allowFrom": ["$:42"]},
    "wecom": {"botId": "example", "secret": "example", "allowFrom": ["42"]},
    "discord": {"token": "d" * 60, "allowFrom": ["42"]},
}
WHO_IS_ADMITTED = """
from gateway.config import load_gateway_config
from gateway.run import GatewayRunner
from gateway.session import SessionSource
config = load_gateway_config()
runner = GatewayRunner(config)
def admits(platform, user):
    user = {"slack": "U", "dingtalk": "$:"}.get(platform.value, "") + user
    return runner._is_user_authorized(SessionSource(platform, "chat", user_id=user, chat_type="dm"))
answer = {p.value: [u for u in ("42", "666") if admits(p, u)] for p in config.get_connected_platforms()}
"""


def finish(world, command_type):
    command = world.mock.wait_for_result(world.mock.enqueue(command_type), 180)
    assert command["status"] == "succeeded", command
    return command["result"]


def test_a_chat_uses_the_injected_gateway_and_its_counts_reach_the_mock(world, llm):
    with (world.home / "config.yaml").open("a") as config:  # As Hermes's own example file has it.
        config.write("model:\n  provider: auto\n  base_url: http://127.0.0.1:9/not-this-one\n")
    world.start({**llm_env(llm.url), **injected(agents={"pirate": {"prompt": "Arr."}})})
    proxy = {"DISCORD_PROXY": "http://me:planted@127.0.0.1:9"}  # Hermes's own list lacks it.
    assert "pong" in run(world.home, "hermes", "chat", "-Q", "-q", "run: env", env=proxy)
    assert {(request["authorization"], request["model"]) for request in llm.requests} == {
        (f"Bearer {LLM_KEY}", "auto")
    }
    tool_output = next(
        m["content"] for r in llm.requests for m in r["messages"] if m["role"] == "tool"
    )
    assert "HOME=" in tool_output
    assert ("CLAWMANAGER" in tool_output, "DISCORD_PROXY" in tool_output) == (False, False)
    usage = world.health()["usage"]
    assert (usage["models"]["auto"]["total_tokens"], usage["tools"], usage["sessions"]) == (
        214,
        {"terminal": 1},
        1,
    )
    code = "from hermes_cli.config import load_config\nanswer = load_config()['agent']['personalities']"
    assert ask(world.home, code)["pirate"] == "Arr."


def test_with_a_broken_config_hermes_has_no_key_to_send_elsewhere(world, llm):
    world.start(llm_env(llm.url))
    write_tree(world.home, {"config.yaml": "a: ["})
    code = """
from hermes_cli.runtime_provider import resolve_runtime_provider
try:
    answer = str(resolve_runtime_provider())
except Exception as error:
    answer = str(error)
"""
    assert LLM_KEY in ask(world.home, code, env={"OPENAI_API_KEY": LLM_KEY})  # The danger is real.
    assert LLM_KEY not in ask(world.home, code)


def test_skills_load_unless_they_are_switched_off(world):
    world.start(injected(skills={"123": {"prompt": "Help."}}))
    for name in ("installed", "disabled", "quarantined"):
        world.install(name)
    world.succeed("disable_skill", {"target_name": "disabled"})
    world.succeed("quarantine_skill", {"target_name": "quarantined"})
    assert loads(world.home, "123", "installed", "disabled", "quarantined") == ["123", "installed"]


def test_six_channels_admit_a_listed_sender_and_no_stranger(world):
    assert world.cli("apply", env=injected(CHANNELS)).returncode == 0
    platforms = ("telegram", "slack", "feishu", "dingtalk", "wecom", "discord")
    assert ask(world.home, WHO_IS_ADMITTED) == {platform: ["42"] for platform in platforms}
    changed = {
        "telegram": {**CHANNELS["telegram"], "dmPolicy": "open", "allowFrom": ["*"]},
        "feishu": {**CHANNELS["feishu"], "enabled": False},
        "slack": {**CHANNELS["slack"], "allowFrom": []},
    }
    assert world.cli("apply", env=injected(changed)).returncode == 0
    assert ask(world.home, WHO_IS_ADMITTED) == {"telegram": ["42", "666"], "slack": []}


def test_a_task_runs_once_at_its_time_and_none_because_it_was_created(world, llm):
    due = datetime.now(UTC) + timedelta(seconds=8)
    schedules = {
        "once": {"kind": "at", "at": due.isoformat()},
        "hourly": {"kind": "every", "everyMs": 3_600_000},
        "yearly": {"kind": "cron", "expr": f"0 0 1 {(due.month + 5) % 12 + 1} *"},
    }
    tasks = {
        key: {"schedule": when, "payload": {"message": f"task-{key}"}}
        for key, when in schedules.items()
    }
    env = {**llm_env(llm.url), **injected(scheduled_tasks=tasks)}
    assert world.cli("apply", env=env).returncode == 0
    wait_for(lambda: datetime.now(UTC) > due)
    for _ in range(2):
        run(world.home, "hermes", "cron", "tick")
        assert "nothing to change" in world.cli("apply", env=env).stdout
    (output,) = world.home.glob("cron/output/*/*.md")
    assert (output.parent.name, "pong" in output.read_text()) == ("cm-st-1", True)
    assert "task-hourly" not in json.dumps(llm.requests)
    assert "every 60m" in run(world.home, "hermes", "cron", "list")


@pytest.mark.parametrize("expr", ["0 9 * * *", "0 0 9 * * 5L"])
def test_a_task_keeps_its_time_when_hermess_form_saves_another_field(world, expr):
    task = {"schedule": {"kind": "cron", "expr": expr, "tz": "Asia/Shanghai"}}
    env = injected(scheduled_tasks={"t": {**task, "payload": {"message": "Hi"}}})
    assert world.cli("apply", env=env).returncode == 0
    get = "from cron.jobs import *; answer = job = get_job('cm-st-1')"
    before = ask(world.home, get)
    ask(
        world.home,
        f"{get}; update_job(job['id'], dict(prompt='New', schedule=job['schedule']['expr']))",
    )
    world.start(env)
    wait_for(lambda: ask(world.home, get).items() >= {**before, "prompt": "New"}.items())


def test_the_users_own_job_runs_on_under_a_new_default_model(world, llm):
    assert world.cli("apply", env=llm_env(llm.url, ["old"])).returncode == 0
    code = "from cron.jobs import create_job; answer = create_job('own-job', 'every 1h')"
    job = ask(world.home, code)
    assert job.get("model_snapshot") == ("old" if is_the_pinned_one() else None)
    assert world.cli("apply", env=llm_env(llm.url, ["new"])).returncode == 0
    ask(world.home, f"from cron.jobs import trigger_job; answer = trigger_job('{job['id']}')")
    run(world.home, "hermes", "cron", "tick")
    assert {r["model"] for r in llm.requests if "own-job" in json.dumps(r)} == {"new"}


def test_a_new_skill_reaches_the_running_models_index(world, llm):
    port, key = free_ports(1)[0], "k" * 40
    api = f"API_SERVER_ENABLED=true\nAPI_SERVER_HOST=127.0.0.1\nAPI_SERVER_PORT={port}\nAPI_SERVER_KEY={key}\n"
    write_tree(world.home, {".env": api})
    world.start(llm_env(llm.url))
    world.install("first-skill")
    pid = finish(world, "start_openclaw")["pid"]

    def index(question):
        body = {"model": "hermes-agent", "messages": [{"role": "user", "content": question}]}
        url, auth = (
            f"http://127.0.0.1:{port}/v1/chat/completions",
            {"Authorization": f"Bearer {key}"},
        )
        httpx.post(url, json=body, headers=auth, timeout=120, trust_env=False).raise_for_status()
        return next(r for r in reversed(llm.requests) if r.get("tools"))["messages"][0]["content"]

    assert "first-skill" in index("one")
    world.install("second-skill")
    world.succeed("quarantine_skill", {"target_name": "first-skill"})
    prompt = index("two")
    assert ("first-skill" in prompt, "second-skill" in prompt) == (False, True)
    assert world.runtime()["openclaw_pid"] == pid
    finish(world, "stop_openclaw")


@pytest.fixture(params=["own child", "s6"])
def supervised(request, world, clawmanager_env, tmp_path):
    if request.param != "s6":
        yield False
        return
    service = shutil.copytree(
        ROOT / "image/root/etc/s6-overlay/s6-rc.d/hermes-gateway", tmp_path / "scan/gateway"
    )
    write_tree(service, {"run": f"#!/bin/sh\nexec {' '.join(AGENT)} gateway\n", "down": ""})
    world.env["HERMES_GATEWAY_SERVICE"] = str(service)
    env = {**clean_environment(), **clawmanager_env, **world.env, "HOME": str(tmp_path)}
    with AgentProcess(["s6-svscan", str(service.parent)], env, tmp_path / "s6.log"):
        wait_for(lambda: subprocess.run(["s6-svok", service]).returncode == 0)
        yield True


def test_a_gateway_is_started_seen_restarted_killed_and_stopped(world, llm, supervised):
    world.start(llm_env(llm.url))
    first = finish(world, "start_openclaw")["pid"]
    runtime = world.wait_status("running")
    assert (runtime["openclaw_pid"], runtime["openclaw_version"]) == (
        first,
        f"hermes-{version()}",
    )
    assert json.loads((world.home / "gateway.pid").read_text())["pid"] == first
    assert (psutil.Process(first).parent().name() == "s6-supervise") == supervised
    assert not [name for name in psutil.Process(first).environ() if name.startswith("CLAWMANAGER_")]
    assert "starting" in [
        r["request"]["runtime"]["openclaw_status"] for r in world.accepted("reportState")
    ]

    second = finish(world, "restart_openclaw")["pid"]
    assert not psutil.pid_exists(first)
    world.request("reportState", world.mark())
    mark = world.mark()
    os.kill(second, signal.SIGKILL)
    wait_for(
        lambda: any(
            r["request"]["runtime"]["openclaw_status"] != "running"
            for r in world.accepted("reportState", mark)
        )
    )
    third = (
        world.wait_status("running", 120)["openclaw_pid"]
        if supervised
        else finish(world, "start_openclaw")["pid"]
    )
    assert third != second

    assert finish(world, "stop_openclaw") == {"status": "stopped"}
    world.request("reportState", world.mark(), count=2)
    assert (finish(world, "reload_config")["status"], psutil.pid_exists(third)) == (
        "stopped",
        False,
    )
