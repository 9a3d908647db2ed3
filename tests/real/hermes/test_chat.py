"""A person talks to the real Hermes, through stand-ins for Telegram and the model."""

import json
from datetime import UTC, datetime, timedelta

import pytest

from tests.real.hermes.test_behaviour import finish
from tests.support import LLM_KEY, injected, llm_env, wait_for, write_tree
from tests.support.real_hermes import has_sound_policy, is_the_pinned_one, run
from tests.support.web import BotApi, Receiver

pytestmark = pytest.mark.timeout(600)

ON_LOOPBACK = "".join(f"{name}={value}\n" for name, value in BotApi.ON_LOOPBACK.items())


@pytest.fixture
def bot(world):
    with BotApi() as bot:
        config = (world.home / "config.yaml").read_text() + bot.config()
        write_tree(world.home, {"config.yaml": config, ".env": ON_LOOPBACK})
        world.env["NO_PROXY"] = "127.0.0.1,api.telegram.org"
        yield bot


def channel(token=BotApi.TOKEN, policy="allowlist"):
    return {"telegram": {"botToken": token, "dmPolicy": policy, "allowFrom": ["tg:42", 43]}}


def test_messages_tasks_and_a_new_skill(world, llm, bot):
    def index_in_answer_to(user):
        bot.say(user, f"hello from {user}")
        wait_for(lambda: "pong" in bot.sent_to(user), "an answer", 120)
        asked = (r for r in llm.requests if r.get("tools") and f"from {user}" in json.dumps(r))
        return next(asked)["messages"][0]["content"]

    with Receiver(statuses=[503]) as hook:
        soon = {"kind": "AT", "at": (datetime.now(UTC) + timedelta(seconds=10)).isoformat()}
        deliveries = {
            "chat": {"mode": "Announce", "channel": "telegram", "to": "tg:group:-100777"},
            "hook": {"mode": "webhook", "to": f"{hook.url}/hook"},
        }
        tasks = {
            key: {"schedule": soon, "payload": {"message": "Report."}, "delivery": delivery}
            for key, delivery in deliveries.items()
        }
        tasks["later"] = {**tasks["chat"], "schedule": {"kind": "every", "everyMs": 10**9}}
        tasks["later"]["delivery"] = {"mode": "announce", "channel": "last"}
        world.start({**llm_env(llm.url), **injected(channel(), scheduled_tasks=tasks)})
        world.install("first-skill")
        run(world.home, "hermes", "profile", "create", "work", "--no-alias")
        run(world.home, "hermes", "profile", "use", "work")
        pid = finish(world, "start_openclaw")["pid"]

        bot.say(666, "hello from 666")
        assert "first-skill" in index_in_answer_to(42)
        config = (world.home / "config.yaml").read_bytes()
        world.install("second-skill")
        assert "second-skill" in index_in_answer_to(43)
        assert (world.home / "config.yaml").read_bytes() == config

        jobs = world.home / "cron/jobs.json"
        last = {"platform": "telegram", "chat_id": "43"}
        wait_for(lambda: json.loads(jobs.read_text())["jobs"][-1].get("origin") == last)
        wait_for(lambda: "pong" in "".join(bot.sent_to(-100777)), "the task's message", 150)
        wait_for(lambda: hook.bodies[1:], "the webhook's second attempt", 60)
        assert hook.bodies == [{"text": "pong", "task": "hook", "status": "ok"}] * 2
    assert (bot.sent_to(666), "from 666" in json.dumps(llm.requests)) == ([], False)
    wait_for(lambda: has_sound_policy(world.runtime()["health"]))
    health = world.runtime()["health"]
    assert (health["channels"]["telegram"]["status"], health["llm"]["status"]) == (
        "connected",
        "ok",
    )
    assert world.runtime()["openclaw_pid"] == pid
    wait_for(lambda: "Tokens auto" in world.cli("status").stdout)

    # A restart lets turns finish. Hermes may drop the very last answer, so there are two.
    first, last = llm.hold("take your time"), llm.hold("no hurry")
    for user, text in ((42, "take your time"), (43, "no hurry")):
        bot.say(user, text)
        wait_for(lambda text=text: text in json.dumps(llm.requests), timeout=60)
    restart = world.mock.enqueue("restart_openclaw")
    wait_for(lambda: "draining" in (world.home / "gateway_state.json").read_text())
    first.set()
    wait_for(lambda: bot.sent_to(42).count("pong") == 2, "the answer of the running turn")
    assert world.runtime()["openclaw_pid"] == pid
    last.set()
    assert world.mock.wait_for_result(restart, 180)["status"] == "succeeded"
    finish(world, "stop_openclaw")


def test_doctor_finds_a_rejected_token_a_401_a_failing_task_and_a_broken_plugin(
    world, llm, bot, clawmanager_env, tmp_path
):
    token, llm.refuses = "654321:" + "x" * 35, True
    soon = {"kind": "at", "at": (datetime.now(UTC) + timedelta(seconds=5)).isoformat()}
    tasks = {"report": {"schedule": soon, "payload": {"message": "Report."}}}
    env = {**clawmanager_env, **llm_env(llm.url), **injected(channel(token), scheduled_tasks=tasks)}
    write_tree(world.home / "plugins/diary", {"plugin.yaml": "name: diary", "__init__.py": "1 / 0"})
    with (world.home / "config.yaml").open("a") as config:
        config.write("plugins: {enabled: [diary]}\nmcp: {header: an-odd-place-for-a-secret}\n")
    world.start(env)
    world.mock.enqueue("start_openclaw")
    wait_for(lambda: "reject" in str(world.runtime()["health"]["problems"]), timeout=120)
    run(world.home, "hermes", "cron", "tick")
    wait_for(
        lambda: world.runtime()["health"]["scheduled_tasks"]["report"]["status"] == "error",
        timeout=120,
    )

    done = world.cli("doctor", "--json", "--bundle", tmp_path / "bundle.json", env=env)
    errors = [f for f in json.loads(done.stdout)["findings"] if f["status"] == "error"]
    print(json.dumps(errors, indent=1))
    assert all(finding["remedy"] for finding in errors)
    said = "\n".join(f"{finding['check']}: {finding['detail']}" for finding in errors)
    for expected in (
        # Since 0.22, the gateway ends if it can connect no channel.
        "channel: telegram: " if is_the_pinned_one() else "it refused to start: telegram: ",
        "llm: the LLM gateway refuses the injected key (401)",
        "llm: Hermes's last request to a model was refused with 401",
        "task: report: its last run failed",
        "plugins: diary: Hermes cannot load it: division by zero",
    ):
        assert expected in said
    bundle = (tmp_path / "bundle.json").read_text()
    assert "division by zero" in bundle
    secrets = (token, LLM_KEY, "odd-place", env["CLAWMANAGER_AGENT_BOOTSTRAP_TOKEN"])
    assert [secret for secret in secrets if secret in bundle + done.stdout] == []


def test_a_removed_line_is_an_error_until_the_gateway_restarts(world, llm, bot):
    def reason():
        return world.runtime()["health"]["channels"]["telegram"]["reason"]

    line, variables = "GATEWAY_ALLOW_ALL_USERS=true\n", world.home / ".env"
    variables.write_text(variables.read_text() + line)
    world.start({**llm_env(llm.url), **injected({"telegram": {"botToken": BotApi.TOKEN}})})
    finish(world, "start_openclaw")
    wait_for(lambda: reason().startswith("GATEWAY_ALLOW_ALL_USERS in .env"), timeout=90)
    world.succeed("health_check")
    variables.write_text(variables.read_text().replace(line, ""))
    wait_for(lambda: reason().startswith("until it is restarted"), timeout=90)
    bot.say(666, "hello")
    wait_for(lambda: "pong" in bot.sent_to(666), "an answer to the stranger", 120)
    finish(world, "restart_openclaw")
    wait_for(lambda: has_sound_policy(world.runtime()["health"]))
    finish(world, "stop_openclaw")
