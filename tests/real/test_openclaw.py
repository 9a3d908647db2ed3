"""The OpenClaw example with the real package, which must be on PATH."""

import asyncio
import json
import os
import shutil
import signal
import subprocess
import sys
from pathlib import Path

import aiohttp
import httpx
import psutil
import pytest

from mock_server.launch import clean_environment
from tests.support import (
    LLM_KEY,
    ROOT,
    free_ports,
    injected,
    llm_env,
    skill_zip,
    wait_for,
    write_tree,
)
from tests.support.pod import AS_ROOT, ids_of
from tests.support.real_hermes import FakeLlm
from tests.support.shared_python import link_tree, shared_node
from tests.support.team import Redis, Team
from tests.support.web import BotApi

pytestmark = pytest.mark.timeout(600)
SLOW = 150
QUIET = {"OPENCLAW_DISABLE_BONJOUR": "1", "OPENCLAW_NO_AUTO_UPDATE": "1", "OPENCLAW_OFFLINE": "1"}
OWN_CONFIG = """\
// Mine.
{
  discovery: {mdns: {mode: 'off'}},
  channels: {telegram: {apiRoot: '%s'}},  // A stand-in.
}
"""
TELEGRAM = {"enabled": True, "botToken": BotApi.TOKEN, "dmPolicy": "open", "allowFrom": ["*"]}
SLACK = {  # As ClawManager's page sends it.
    "enabled": True,
    "botToken": "xoxb-example",
    "appToken": "xapp-example",
    "groupPolicy": "allowlist",
    "channels": {"#general": {"allow": True}},
    "capabilities": {"interactiveReplies": True},
}


@pytest.fixture
def llm():
    with FakeLlm() as server:
        yield server


@pytest.fixture
def bot():
    with BotApi() as server:
        yield server


@pytest.fixture
def start(world, llm, bot):
    """Pro: the persistent directory is the folder above `.openclaw`."""

    def start(env):
        write_tree(world.home, {".openclaw/openclaw.json": OWN_CONFIG % bot.url})
        world.env.update(QUIET, OPENCLAW_GATEWAY_PORT=str(free_ports(4)[0]))
        world.launch(
            {**llm_env(llm.url), **env}, [sys.executable, ROOT / "examples/openclaw/agent.py"]
        )
        return world.wait_status("running", SLOW)["openclaw_pid"]

    return start


def as_user(world, *arguments):
    env = {**clean_environment(), **QUIET, "HOME": str(world.home)}
    env["OPENCLAW_GATEWAY_PORT"] = world.env["OPENCLAW_GATEWAY_PORT"]
    return subprocess.check_output(["openclaw", *arguments], env=env, text=True)


def chat(bot):
    before = len(bot.sent_to(7))
    bot.say(7, "ping")
    wait_for(lambda: "pong" in bot.sent_to(7)[before:], "an answer", SLOW)


def test_a_chat_beside_a_channel_that_openclaw_refuses(world, start, llm, bot):
    start(injected({"telegram": TELEGRAM, "slack": SLACK}, agents={"writer": {}}))
    chat(bot)
    assert llm.requests[-1]["authorization"] == f"Bearer {LLM_KEY}"
    health = world.health()
    assert health["channels"]["telegram"] == {"status": "connected"}
    assert [(p["subject"], p["severity"]) for p in health["problems"]] == [
        ("channel slack", "error"),
        ("persona writer", "warning"),
    ]
    config = (world.home / ".openclaw/openclaw.json").read_text()
    assert ("// Mine." in config, "// A stand-in." in config, LLM_KEY in config) == (
        True,
        True,
        False,
    )
    assert "OK" in as_user(world, "gateway", "health")
    world.install("wx")
    assert "About wx" in as_user(world, "skills", "list", "--json")


def test_a_task_runs_and_goes_when_it_is_withdrawn(world, start, bot):
    task = {
        "schedule": {"kind": "every", "everyMs": 15_000},
        "sessionTarget": "isolated",
        "wakeMode": "now",
        "payload": {"kind": "agentTurn", "message": "Report."},
        "delivery": {"mode": "announce", "channel": "telegram", "to": "8"},
    }
    start(injected({"telegram": TELEGRAM}, scheduled_tasks={"brief": task, "odd": {"schedule": 1}}))
    wait_for(lambda: "pong" in bot.sent_to(8), "the task's output", SLOW)
    tasks = world.health()["scheduled_tasks"]
    assert (tasks["brief"], tasks["odd"]["status"]) == ({"status": "applied"}, "error")
    assert "clawmanager:brief" in as_user(world, "cron", "list", "--json")
    world.agent.stop()
    world.launch(llm_env("http://127.0.0.1:9/llm"), world.agent.command)
    wait_for(lambda: world.runtime().get("health", {}).get("scheduled_tasks") == {}, timeout=SLOW)
    world.mock.wait_for_result(world.mock.enqueue("start_openclaw"), SLOW)
    wait_for(lambda: "brief" not in as_user(world, "cron", "list", "--json"), timeout=SLOW)


def test_a_refused_token_and_then_a_frozen_gateway(world, start):
    pid = start(injected({"telegram": {**TELEGRAM, "botToken": "123456:" + "x" * 35}}))
    wait_for(lambda: world.health()["channels"]["telegram"]["status"] == "error", timeout=SLOW)
    assert world.runtime()["openclaw_status"] == "running"
    # Only the process that serves, which is a child of ours in some versions.
    (psutil.Process(pid).children() or [psutil.Process(pid)])[0].send_signal(signal.SIGSTOP)
    world.wait_status("error", SLOW)
    assert world.health()["problems"][0]["code"] == "runtime_down"
    result = world.mock.wait_for_result(world.mock.enqueue("restart_openclaw"), SLOW)
    assert (result["status"], psutil.pid_exists(pid)) == ("succeeded", False)


def test_an_import_gets_this_instances_key_and_channel_back(world, start, llm, bot):
    first = start(injected({"telegram": TELEGRAM}))
    provider = {
        "baseUrl": llm.url,
        "apiKey": "igt_of_another",
        "models": [{"id": "a", "name": "a"}],
    }
    theirs = {
        "models": {"providers": {"auto": provider}},
        "channels": {"telegram": {"apiRoot": bot.url}},
    }
    world.mock.stage_import(world.home / ".openclaw", {"openclaw.json": json.dumps(theirs)})
    wait_for(lambda: world.runtime().get("openclaw_pid") not in (first, None), "a restart", SLOW)
    world.wait_status("running", SLOW)
    chat(bot)
    assert {request["authorization"] for request in llm.requests} == {f"Bearer {LLM_KEY}"}


def test_a_team_assignment(world, start, llm, tmp_path):
    def script(body):
        if body["messages"][-1]["role"] == "tool" or not body.get("tools"):
            return {"role": "assistant", "content": "Done."}
        arguments = json.dumps({"status": "succeeded", "summary": "Counted."})
        function = {"name": "team__team_complete_task", "arguments": arguments}
        return {
            "role": "assistant",
            "tool_calls": [{"index": 0, "id": "c", "type": "function", "function": function}],
        }

    llm.script = script
    (shared := tmp_path / "shared").mkdir()
    with Redis(tmp_path / "redis") as redis:
        redis.wait_until_ready()
        team = Team(world.mock, redis, shared)
        start(team.env)
        team.assign("count", "Count the fixes.")
        assert team.outcome("count", timeout=SLOW)["status"] == "succeeded"
        assert "Count the fixes." in str(llm.requests[0]["messages"])
        llm.refuses = True
        team.assign("again", "Count again.")
        assert team.outcome("again", timeout=SLOW)["status"] == "failed"


async def chat_in_page(url, **options):
    """As OpenClaw's own page does. Returns the refusal, or the answer."""
    client = {"id": "openclaw-control-ui", "version": "1", "platform": "web", "mode": "webchat"}
    login = {"minProtocol": 1, "maxProtocol": 9, "client": client, "role": "operator"}
    message = {"sessionKey": "main", "message": "ping", "idempotencyKey": "1"}
    async with aiohttp.ClientSession() as session, session.ws_connect(url, **options) as socket:
        async for frame in socket:
            match frame.json():
                case {"event": "connect.challenge"}:
                    params = {**login, "scopes": ["operator.admin"]}
                    await socket.send_json(
                        {"type": "req", "id": "1", "method": "connect", "params": params}
                    )
                case {"ok": False, "error": error}:
                    return error["message"]
                case {"id": "1"}:
                    await socket.send_json(
                        {"type": "req", "id": "2", "method": "chat.send", "params": message}
                    )
                case {"event": "chat", "payload": {"state": "final", "message": answer}}:
                    return answer["content"][0]["text"]
    return "closed"


@pytest.mark.skipif(not AS_ROOT, reason="it needs several uids")
@pytest.mark.clawmanager(dialect="2026-07")
def test_a_lite_tenant_through_the_proxy(pod, llm):
    folder, modules = pod.root.parent, Path(shutil.which("openclaw")).parents[1]
    link_tree(ROOT / "examples/openclaw", folder / "example")
    link_tree(modules, folder / "node_modules")
    (node := shared_node(folder / "node")).joinpath("openclaw").symlink_to(
        folder / "node_modules/openclaw/openclaw.mjs"
    )
    pod.process.command = [pod.python, str(folder / "example/agent.py")]
    pod.start(**QUIET, CLAWMANAGER_RUNTIME_TYPE="openclaw", PATH=f"{node}:{os.defpath}")
    pod.mock.operate("create_instance", instance_id=1, type="openclaw")
    pod.schedule(1, instance_agent=True, environment=llm_env(llm.url))
    port = pod.wait_state(1, "running", timeout=SLOW)["gateway_port"]
    url = pod.mock.operate("open_gateway", instance_id=1)["url"]
    assert "OpenClaw" in httpx.get(url, trust_env=False, timeout=SLOW).text
    assert asyncio.run(chat_in_page(url)) == "pong"
    assert llm.requests[-1]["authorization"] == f"Bearer {LLM_KEY}"
    # A neighbour reaches the port, and can send every header of the proxy's but the token.
    forged = {"Origin": pod.mock.url, "X-Forwarded-Prefix": "/api/v1/instances/1/proxy"}
    forged |= {"Authorization": "Bearer mine", "X-Forwarded-For": "10.0.0.1"}
    assert "unauthorized" in asyncio.run(chat_in_page(f"http://127.0.0.1:{port}/", headers=forged))
    health = pod.mock.wait_for_result(pod.mock.enqueue("health_check", instance_id=1))["result"]
    assert (health["status"], health["health"]["status"]) == ("running", "ok")
    skill_id = pod.mock.operate("upload_skill", zip=skill_zip("notes"))["skill_id"]
    pod.mock.wait_for_result(
        pod.mock.operate("attach_skill", instance_id=1, skill_id=skill_id)["id"]
    )
    home = pod.root / "openclaw/user-1/instance-1/home/.openclaw"
    assert list(home.glob("**/skills/notes")) == [home / "workspace/skills/notes"]
    assert LLM_KEY not in pod.process.output()
    assert os.stat(pod.root / "openclaw/user-1/instance-1").st_uid == ids_of(1)["uid"]
