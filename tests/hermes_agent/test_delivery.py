"""Where a task's output goes."""

import json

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
        return home.hermes.health()["scheduled_tasks"]["t"]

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
            "db down\n[SILENT]\nweb down",
        ]
        for name, answer in enumerate(answers):
            run(home, name, answer)
        assert home.apply(task({"mode": "pigeon"})).problems
        run(home, "9", "meanwhile")
        home.apply(env)
        wait_for(lambda: home.hermes.health() and len(hook.bodies) >= 2)
        assert [body["text"] for body in hook.bodies] == [answers[-1], "meanwhile"]


def test_an_address_that_cannot_be_used_is_an_error_of_its_task(home):
    home.apply(task({"mode": "webhook", "to": "http://[1]/hook"}))
    run(home, "1", "answer")
    wait_for(lambda: "not valid" in home.hermes.health()["scheduled_tasks"]["t"]["reason"])
