"""Where a task's output goes."""

import json
from datetime import UTC, datetime

import pytest

from tests.support import injected, wait_for, write_tree
from tests.support.web import Receiver


def task(delivery, message="Hi"):
    config = {"schedule": {"kind": "every", "everyMs": 60_000}, "payload": {"message": message}}
    return injected(scheduled_tasks={"t": {**config, "delivery": delivery}})


@pytest.mark.parametrize(
    ("channel", "to", "expected"),
    [
        ("discord", "channel:1234567890", "discord:1234567890"),
        ("Discord", "<#123>", "discord:123"),
        ("slack", "slack:channel:C0123456789", "slack:C0123456789"),
        ("slack", "user:U0123456789", "slack:U0123456789"),
        ("slack", "#general", "slack:#general"),
        ("telegram", -100123, "telegram:-100123"),
        ("telegram", "tg:group:-100123:topic:45", "telegram:-100123:45"),
        ("lark", "chat:oc_abc", "feishu:oc_abc"),
        ("matrix", "room:!abc:example.org", "matrix:!abc:example.org"),
        ("signal", "signal:group:abc=", "signal:group:abc="),
        ("last", "telegram:7", "telegram:7"),
        ("telegram", None, "telegram"),
        ("last", None, "origin"),
    ],
)
def test_a_chat_as_users_spell_it(home, channel, to, expected):
    assert not home.apply(task({"mode": "ANNOUNCE", "channel": channel, "to": to})).problems
    assert home.jobs[0]["deliver"] == expected


@pytest.mark.parametrize(
    ("delivery", "cause"),
    [
        ({"channel": "discord", "to": "user:1"}, "Discord user"),
        ({"channel": "telegram", "to": "1,slack:C1"}, "one chat"),
        ({"mode": "webhook", "to": "file:///etc/passwd"}, "not an http"),
        ({"mode": "webhook", "to": "http://127.0.0.1:80a/x"}, "not an http"),
        ({"mode": "pigeon"}, "mode is not"),
    ],
)
def test_a_delivery_that_would_go_astray_is_an_error(home, delivery, cause):
    assert cause in home.apply(task(delivery)).problems[0]


def run(home, name, answer, prompt="Hi"):
    report = f"# Cron Job: t\n\n## Prompt\n\n[A hint]\n\n{prompt}\n\n## Response\n\n{answer}\n"
    write_tree(home.path, {f"cron/output/cm-st-1/{name}.md": report})


def test_each_new_run_is_posted_once_and_in_order_across_failures_and_a_restart(home):
    def health():
        return home.health()["scheduled_tasks"]["t"]

    prompt = "Fill in:\n\n## Response\n\n(here)"
    with Receiver(statuses=[503]) as hook:
        env = task({"mode": " Webhook ", "to": f"{hook.url}/secret-path"}, prompt)
        run(home, "0", "from before", prompt)
        home.apply(env)
        for name, answer in enumerate(["one\n\n## Response\n\nmore", "[SILENT]", "two"], 1):
            run(home, name, answer, prompt)
        wait_for(lambda: "tried again: it answered 503" in health()["reason"])
        home.apply(env)
        wait_for(lambda: health()["status"] == "applied" and len(hook.bodies) == 3)
        assert [body["text"][:3] for body in hook.bodies] == ["one", "one", "two"]
        assert hook.bodies[0] == {"text": "one\n\n## Response\n\nmore", "task": "t", "status": "ok"}

        hook.statuses.append(404)
        run(home, "4", "refused", prompt)
        wait_for(lambda: "did not get the run 4: it answered 404" in health()["reason"])
    assert "secret-path" not in json.dumps([home.jobs, health()])


def test_silence_counts_as_in_hermes_and_runs_wait_while_their_task_is_refused(home):
    with Receiver() as hook:
        env = task({"mode": "webhook", "to": hook.url})
        home.apply(env)
        answers = [
            "[SILENT] No changes",
            "no_reply",
            "Done.\nSILENT",
            "[静默]",
            "沉默。",
            "db down\n[SILENT]\nweb down",
        ]
        for name, answer in enumerate(answers):
            run(home, name, answer)
        assert home.apply(task({"mode": "pigeon"})).problems
        run(home, "8", "[CRON_FAILURE]\nThe feed is down.")
        run(home, "9", "meanwhile")
        home.apply(env)
        wait_for(lambda: home.health() and len(hook.bodies) >= 3)
        assert [(body["status"], body["text"]) for body in hook.bodies] == [
            ("ok", answers[-1]),
            ("error", "The feed is down."),
            ("ok", "meanwhile"),
        ]


def test_an_address_that_cannot_be_used_is_an_error_of_its_task(home):
    home.apply(task({"mode": "webhook", "to": "http://[1]/hook"}))
    run(home, "1", "answer")
    wait_for(lambda: "not valid" in home.health()["scheduled_tasks"]["t"]["reason"])


@pytest.mark.parametrize(
    ("path", "reply", "reason"),
    [
        ("/hook", {"errcode": 40035}, "did not get the run 1: it answered errcode 40035"),
        ("/hook", {"ok": False}, "did not get the run 1: it answered ok: false"),
        ("/hook", {"code": 503}, "tried again: it answered code 503"),
        ("/robot/send?access_token=abcdef", {"errcode": 130101}, "tried again"),
        ("/open-apis/bot/v2/hook/abcdef", {"code": 19024}, "did not get the run 1"),
    ],
)
def test_a_200_that_reports_a_failure_is_one(home, path, reply, reason):
    with Receiver(replies=[reply]) as hook:
        home.apply(task({"mode": "webhook", "to": hook.url + path}))
        run(home, "1", "answer")
        wait_for(lambda: reason in home.health()["scheduled_tasks"]["t"]["reason"])


@pytest.mark.parametrize(
    ("path", "body"),
    [
        ("/robot/send?access_token=abcdef", {"msgtype": "text", "text": {"content": "早"}}),
        ("/cgi-bin/webhook/send?key=abcdef", {"msgtype": "text", "text": {"content": "早"}}),
        ("/open-apis/bot/v2/hook/abcdef", {"msg_type": "text", "content": {"text": "早"}}),
    ],
)
def test_a_group_bot_gets_its_own_body(home, path, body):
    with Receiver(replies=[{"errcode": 0, "code": 0}]) as hook:
        home.apply(task({"mode": "webhook", "to": hook.url + path}))
        run(home, "1", "早")
        run(home, "2", "早")
        wait_for(lambda: home.health()["scheduled_tasks"]["t"]["status"] and hook.bodies[1:])
    assert (hook.bodies, home.health()["scheduled_tasks"]["t"]["status"]) == ([body] * 2, "applied")


def test_a_long_answer_reaches_wecom_whole_and_once(home):
    answer = "\n".join(f"第{number}条新闻" for number in range(400))
    with Receiver(replies=[{}, {"errcode": 45009}]) as hook:
        home.apply(task({"mode": "webhook", "to": f"{hook.url}/cgi-bin/webhook/send?key=abcdef"}))
        run(home, "1", answer)
        wait_for(lambda: home.health() and "399" in str(hook.bodies))
    first, _refused, *rest = (body["text"]["content"] for body in hook.bodies)
    assert "".join([first, *rest]) == answer
    assert max(len(part.encode()) for part in (first, *rest)) <= 2048


def announce(home, channel="last", **rules):
    channels = {"telegram": {"botToken": "t", **rules}}
    home.apply({**task({"mode": "announce", "channel": channel}), **injected(channels)})


def reader_after(home, *users, chat_type="dm"):
    """These have written, in this order, and Hermes has forgotten all before them."""
    origin = {"platform": "telegram", "chat_type": chat_type}
    sessions = {
        user: {
            "origin": {**origin, "chat_id": user, "user_id": user},
            "updated_at": datetime.now(UTC).isoformat(),
        }
        for user in users
    }
    write_tree(home.path, {"sessions/sessions.json": json.dumps(sessions)})
    health, reader = home.health()["scheduled_tasks"]["t"], home.jobs[0].get("origin")
    assert (health["status"], "no chat" in health["reason"]) == (
        ("applied", False) if reader else ("warning", True)
    )
    return reader and reader["chat_id"]


@pytest.mark.parametrize("channel", ["last", "telegram"])
@pytest.mark.parametrize("policy", ["allowlist", "pairing"])
def test_an_announcement_goes_to_the_admitted_sender_who_wrote_last(home, channel, policy):
    announce(home, channel, dmPolicy=policy, allowFrom=["1", "tg:2"])
    assert [reader_after(home), reader_after(home, "1", chat_type="group")] == [None, None]
    assert [reader_after(home, "2", "1"), reader_after(home, "1", "2", "666")] == ["1", "2"]
    assert reader_after(home) == "2"
    announce(home, channel, dmPolicy=policy, allowFrom=["1"])
    assert [reader_after(home, "2"), reader_after(home, "1", "2")] == [None, "1"]


def test_on_an_open_bot_nobody_is_the_reader_if_nothing_says_who_was_first(home):
    announce(home, allowFrom=["*"])
    assert [reader_after(home, "1", "666"), reader_after(home, "666")] == [None, None]


def test_on_an_open_bot_a_first_writer_displaces_no_home_chat(home):
    write_tree(home.path, {".env": "TELEGRAM_HOME_CHANNEL=-100\n"})
    announce(home, allowFrom=["*"])
    assert reader_after(home, "666") == "-100"
    assert home.health()["scheduled_tasks"]["t"]["reader"] == "telegram:-100"


def test_a_bare_chat_is_on_the_only_platform_and_may_have_a_thread(home):
    env = task({"channel": "last", "to": "-100", "threadId": 5, "accountId": "other"})
    home.apply(env)
    assert home.health()["scheduled_tasks"]["t"]["status"] == "warning"
    home.apply({**env, **injected({"telegram": {"botToken": "t"}})})
    assert home.jobs[0]["deliver"] == "telegram:-100:5"
    assert home.outcome.tasks["t"].reasons == ["Hermes has no use for delivery.accountId"]


def test_on_an_open_bot_no_stranger_becomes_the_reader_by_writing_last(home):
    announce(home, allowFrom=["*"])
    assert [reader_after(home, "1"), reader_after(home, "1", "666")] == ["1", "1"]
    announce(home, allowFrom=["*"])
    assert reader_after(home, "666") == "1"
    announce(home, allowFrom=["*"], homeChannel="-100")
    assert reader_after(home, "666") == "-100"
    announce(home, allowFrom=["*", "2"])
    assert [reader_after(home, "666"), reader_after(home, "2", "666")] == [None, "2"]
