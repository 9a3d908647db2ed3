"""Real Hermes in a Lite pod, each tenant under its own uid, from the mock's scheduler."""

import asyncio
import json
import os
import re
import subprocess
from contextlib import suppress
from datetime import UTC, datetime, timedelta
from functools import partial

import aiohttp
import httpx
import psutil
import pytest

from tests.real.hermes.test_chat import ON_LOOPBACK, channel
from tests.support import chat, injected, llm_env, wait_for, write_tree
from tests.support.pod import AS_ROOT, ids_of, is_gone
from tests.support.real_hermes import (
    NOVEMBERS_STAMP,
    QUIET_CONFIG,
    has_sound_policy,
    has_web_pages,
    is_the_pinned_one,
    quieten,
    shared_hermes,
)
from tests.support.web import BotApi

pytestmark = [pytest.mark.timeout(600), pytest.mark.skipif(not AS_ROOT, reason="it needs two uids")]


def token_of(number):
    return f"igt_{str(number) * 64}"


def check_the_login(http, token, other_token):
    """With the headers of ClawManager's proxy, which sends the token in one of two ways."""
    prefix = "/api/v1/instances/1/proxy"
    http.headers["X-Forwarded-Prefix"] = prefix
    for wrong in ("Bearer", f"Bearer {other_token}", f"Basic {token}", b"Bearer \xff"):
        headers = {"Authorization": wrong, "Cookie": "hermes_session_at=forged"}
        for path in ("/api/config", "/api/status", "/api/model/info"):
            assert http.get(path, headers=headers).status_code == 401
        assert http.post("/api/auth/ws-ticket", headers=headers).status_code == 401
        assert http.get("/chat/", headers=headers).headers["Location"].startswith(f"{prefix}/login")

    bearer = {"Authorization": f"Bearer {token}"}
    if has_web_pages():
        assert f'src="{prefix}/assets/' in http.get("/chat/", headers=bearer).text
    assert "clawmanager" in http.get("/api/config", headers=bearer).json()["providers"]
    assert http.post("/api/auth/ws-ticket", headers=bearer).json()["ticket"]

    del http.headers["X-Forwarded-Prefix"]
    login = {"provider": "basic", "username": "clawmanager"}
    refused = http.post("/auth/password-login", json={**login, "password": other_token})
    assert refused.status_code == 401
    http.post("/auth/password-login", json={**login, "password": token}).raise_for_status()
    assert "clawmanager" in http.get("/api/config").json()["providers"]
    assert http.get("/api/status").status_code == 200


def test_neither_can_open_the_others_dashboard_or_home(pod):
    hermes = shared_hermes(pod.root.with_name("hermes"))
    # Hermes asks for a login only beyond loopback. The test still calls only loopback.
    pod.start(HERMES_BIN=str(hermes), RUNTIME_GATEWAY_HOST="0.0.0.0")
    for number in (1, 2):
        quieten(pod.home(number), ids_of(number)["uid"])
        env = {**llm_env(f"{pod.mock.url}/llm"), "CLAWMANAGER_INSTANCE_TOKEN": token_of(number)}
        pod.schedule(number, instance_agent=True, environment=env)
    for number, other in ((1, 2), (2, 1)):
        item = pod.wait_state(number, "running", timeout=120)
        with httpx.Client(
            base_url=f"http://127.0.0.1:{item['gateway_port']}", trust_env=False, timeout=60
        ) as http:
            check_the_login(http, token_of(number), token_of(other))

        uid = ids_of(number)["uid"]

        def can_read(path, uid=uid):
            done = subprocess.run(
                ["cat", path], user=uid, group=uid, extra_groups=[], capture_output=True
            )
            return done.returncode == 0

        assert can_read(pod.home(number) / ".env")
        assert not can_read(pod.home(other) / ".update_check")
        assert not can_read(f"/proc/{pod.process.pid}/environ")
        assert pod.mock.run("health_check", instance_id=number)["result"]["status"] == "running"


def test_a_tenants_bot_answers_and_its_task_fires(pod, llm):
    def health():
        return pod.mock.run("health_check", instance_id=1)["result"]["health"]

    hermes = shared_hermes(pod.root.with_name("hermes"))
    pod.start(HERMES_BIN=str(hermes), NO_PROXY="127.0.0.1,api.telegram.org")
    soon = {"kind": "at", "at": (datetime.now(UTC) + timedelta(seconds=10)).isoformat()}
    delivery = {"mode": "announce", "channel": "telegram", "to": "43"}
    tasks = {"report": {"schedule": soon, "payload": {"message": "Report."}, "delivery": delivery}}
    with BotApi() as bot:
        quieten(pod.home(1))
        write_tree(pod.home(1), {"config.yaml": QUIET_CONFIG + bot.config(), ".env": ON_LOOPBACK})
        for path in pod.home(1).iterdir():
            os.chown(path, *ids_of(1).values())
        env = {**llm_env(llm.url), **injected(channel(policy="pairing"), scheduled_tasks=tasks)}
        pod.schedule(1, instance_agent=True, environment=env)
        pod.wait_state(1, "running", timeout=120)
        bot.say(666, "hello")
        bot.say(42, "hello")
        wait_for(lambda: "pong" in bot.sent_to(42), "an answer", 120)
        wait_for(lambda: has_sound_policy(health()), "Hermes's word on the policy", 120)
        assert (health()["channels"]["telegram"]["status"], health()["messaging"]["status"]) == (
            "connected",
            "running",
        )
        wait_for(lambda: any("pong" in text for text in bot.sent_to(43)), "the task", 120)
        assert ["pairing" in text for text in bot.sent_to(666)] == [True]


@pytest.mark.clawmanager(dialect="2026-07")
def test_the_dashboard_opens_through_julys_proxy(pod):
    if not has_web_pages():
        pytest.skip("this Hermes has no web pages")

    async def use(opened, other_token):
        prefix = opened["url"].partition("/chat/")[0]
        async with aiohttp.ClientSession(cookie_jar=aiohttp.CookieJar(unsafe=True)) as browser:
            for query, status in (({}, 400), ({"token": other_token}, 401)):
                assert (await browser.get(f"{prefix}/chat/", params=query)).status == status
            page = await browser.get(opened["url"], allow_redirects=False)
            script = re.search(r'<script [^>]*src="(/[^"]+)"', await page.text())[1]
            assert "javascript" in (await browser.get(pod.mock.url + script)).content_type
            ticket = await (await browser.post(f"{prefix}/api/auth/ws-ticket")).json()
            with pytest.raises(aiohttp.WSServerHandshakeError, match="502"):
                await browser.ws_connect(f"{prefix}/api/ws")
            async with browser.ws_connect(f"{prefix}/api/ws?ticket={ticket['ticket']}") as socket:
                assert (await socket.receive_json(timeout=60))["params"]["type"] == "gateway.ready"
                await socket.send_json({"jsonrpc": "2.0", "id": 7, "method": "session.list"})
                while (reply := await socket.receive_json(timeout=60)).get("id") != 7:
                    pass
                assert reply["result"] == {"sessions": []}

    hermes = shared_hermes(pod.root.with_name("hermes"))
    pod.start(HERMES_BIN=str(hermes), RUNTIME_GATEWAY_HOST="0.0.0.0")
    quieten(pod.home(1), ids_of(1)["uid"])
    pod.schedule(1)
    pod.wait_state(1, "running", timeout=120)
    asyncio.run(use(pod.mock.operate("open_gateway", instance_id=1), "0" * 32))


def test_a_sleeper_keeps_its_login_and_its_jobs_need_no_gateway(pod, llm):
    def commands():
        with suppress(psutil.Error):
            return str([process.cmdline() for process in pod.processes(1)])

    hermes = shared_hermes(pod.root.with_name("hermes"))
    quick = {"RUNTIME_GATEWAY_IDLE_SECONDS": "2", "RUNTIME_GATEWAY_PROBE_INTERVAL": "200ms"}
    pod.start(HERMES_BIN=str(hermes), RUNTIME_GATEWAY_HOST="0.0.0.0", **quick)
    quieten(pod.home(1), ids_of(1)["uid"])
    hook = {"on_session_start": [{"command": f"touch {pod.home(1)}/hooked"}]}
    pod.give(1, {"config.yaml": f"{QUIET_CONFIG}hooks: {json.dumps(hook)}\n"})
    now, slow = datetime.now(UTC), llm.hold("slow-job")
    tasks = {
        name: {
            "schedule": {"kind": "at", "at": (now + timedelta(seconds=seconds)).isoformat()},
            "payload": {"message": name},
            "delivery": {"mode": "none"},
        }
        for name, seconds in (("slow-job", 10), ("quick-job", 20))
    }
    env = {**llm_env(llm.url), **injected(scheduled_tasks=tasks)}
    pod.schedule(
        1, instance_agent=True, environment={**env, "CLAWMANAGER_INSTANCE_TOKEN": token_of(1)}
    )
    port = pod.wait_state(1, "running", timeout=120)["gateway_port"]
    with httpx.Client(base_url=f"http://127.0.0.1:{port}", trust_env=False, timeout=60) as http:
        login = {"provider": "basic", "username": "clawmanager", "password": token_of(1)}
        http.post("/auth/password-login", json=login).raise_for_status()
        pid = pod.reported()[1]["gateway_pid"]
        wait_for(lambda: is_gone(pid), "its sleep", 60)
        assert http.get("/api/config").status_code == 200
    wait_for(lambda: list(pod.home(1).glob("cron/output/cm-st-2/*.md")), "the quick job", 120)
    slow.set()
    wait_for(lambda: list(pod.home(1).glob("cron/output/cm-st-1/*.md")), "the slow job", 120)
    wait_for(lambda: "get_running_job_ids" not in (commands() or "get_running_job_ids"))
    assert not (pod.home(1) / "gateway_state.json").exists()
    assert (pod.home(1) / "hooked").exists()


def test_a_turn_that_outlives_its_connection_keeps_the_dashboard_awake(pod, llm):
    async def start_a_turn():
        async with aiohttp.ClientSession(headers={"Authorization": f"Bearer {token_of(1)}"}) as web:
            ticket = (await (await web.post(f"{url}/api/auth/ws-ticket")).json())["ticket"]
            async with web.ws_connect(f"{url}/api/ws?ticket={ticket}") as socket:
                await socket.send_json({"jsonrpc": "2.0", "id": 1, "method": "session.create"})
                while (reply := await socket.receive_json(timeout=60)).get("id") != 1:
                    pass
                turn = {"session_id": reply["result"]["session_id"], "text": "take your time"}
                await socket.send_json(
                    {"jsonrpc": "2.0", "id": 2, "method": "prompt.submit", "params": turn}
                )
                await asyncio.to_thread(
                    wait_for, lambda: "take your time" in str(llm.requests), timeout=90
                )

    def idle_status():
        return httpx.get(f"{url}/clawmanager/idle", trust_env=False).status_code

    pod.start(
        HERMES_BIN=str(shared_hermes(pod.root.with_name("hermes"))), RUNTIME_GATEWAY_HOST="0.0.0.0"
    )
    quieten(pod.home(1), ids_of(1)["uid"])
    pod.schedule(1, environment={**llm_env(llm.url), "CLAWMANAGER_INSTANCE_TOKEN": token_of(1)})
    url = f"http://127.0.0.1:{pod.wait_state(1, 'running', timeout=120)['gateway_port']}"
    answer = llm.hold("take your time")
    assert idle_status() == 204
    asyncio.run(start_a_turn())
    assert idle_status() == 409
    answer.set()
    wait_for(lambda: idle_status() == 204, timeout=60)


@pytest.mark.clawmanager(dialect="later")
def test_novembers_page_chats_even_with_a_sleeper_or_is_not_offered(pod, llm):
    def call(path):
        return httpx.get(f"{url}/api/{path}", params={"token": token}, trust_env=False, timeout=60)

    hermes = shared_hermes(pod.root.with_name("hermes"))
    (code,) = hermes.parents[1].glob("lib/*/site-packages")
    write_tree(code, {"install-stamp.json": json.dumps(NOVEMBERS_STAMP)})  # Whichever it really is.
    quick = {"RUNTIME_GATEWAY_IDLE_SECONDS": "2", "RUNTIME_GATEWAY_PROBE_INTERVAL": "200ms"}
    pod.start(HERMES_BIN=str(hermes), RUNTIME_GATEWAY_HOST="0.0.0.0", **quick)
    wait_for(lambda: "November's page" in pod.process.output(), "the trial", 120)
    quieten(pod.home(1), ids_of(1)["uid"])
    pod.schedule(1, environment=llm_env(llm.url))
    pod.wait_state(1, "running", timeout=120)
    url = f"{pod.mock.url}/api/v1/instances/1/hermes-desktop"
    token = pod.mock.operate("open_gateway", instance_id=1)["token"]
    if is_the_pinned_one():  # It takes a ticket only in the query.
        assert "failed a trial: /api/ws answers 403" in pod.process.output()
        assert call("sessions").json()["error"] == "runtime_capability_unsupported"
        return
    for sleeps in (1, 2):  # The server first has no login, and then one from before the sleep.
        wait_for(lambda n=sleeps: pod.process.output().count("is asleep") >= n, "its sleep", 120)
        assert call("sessions").json()["total"] == sleeps - 1
        assert chat.say(partial(chat.on_novembers_page, url, token), "ping") == "pong"
    assert "clawmanager" in call("config").json()["providers"]
    assert "GPT 4.1" in call("model/options").text
    assert all(call(path).is_success for path in ("status", "skills", "cron/jobs", "model/info"))
