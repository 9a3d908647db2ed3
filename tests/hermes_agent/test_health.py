"""What health and the bundle say without asking Hermes."""

import json

import pytest

from tests.support import injected, wait_for, write_tree


@pytest.mark.parametrize("policy", ["open", "allowlist"])
def test_a_group_that_cannot_be_shut_is_an_error(home, policy):
    groups = {"*": {}, "-100": {"enabled": False}}
    home.apply(injected({"telegram": {"botToken": "t", "groupPolicy": policy, "groups": groups}}))
    health = home.hermes.health()
    assert "cannot enforce shutting -100" in health["channels"]["telegram"]["reason"]
    assert health["access_policy"] == "error"


@pytest.mark.parametrize(
    ("senders", "groups", "written", "reason"),
    [
        (["*"], ["*"], "open", "is not running"),
        (["1"], ["*"], "disabled", "so they are shut"),
        (["1"], [], "allowlist", "silent in all"),
    ],
)
def test_groups_that_stay_shut_are_named(home, senders, groups, written, reason):
    rules = {"allowFrom": senders, "groupPolicy": "allowlist", "groups": groups}
    home.apply(injected({"wecom": {"botId": "b", "secret": "s", **rules}}))
    assert home.env["WECOM_GROUP_POLICY"] == written
    assert home.hermes.health()["channels"]["wecom"]["reason"].endswith(reason)


@pytest.mark.parametrize("was_open", [False, True])
def test_a_refused_channel_says_whether_it_runs_on(home, was_open):
    if was_open:
        home.apply(injected({"telegram": {"botToken": "t", "allowFrom": ["*"]}}))
    home.apply(injected({"telegram": {"botToken": "t", "allowFrom": ["1,2"]}}))
    health = home.hermes.health()
    assert ("earlier rules" in health["channels"]["telegram"]["reason"]) == was_open
    assert health.get("access_policy") == ("error" if was_open else None)


def test_the_users_secrets_reach_neither_findings_nor_the_bundle(world, clawmanager_env, tmp_path):
    echoed = ["ghp_madeup", "made-up-pass", "bWFkZTp1cA==", "made-up-header", "a1" * 12]
    lines = "GITHUB_PAT={0}\nDB_PASS={1}\nODD={4}\nWRAPPED=abc\nU0VDcmV0Uw==\n".format(*echoed)
    headers = {"Authorization": f"Basic {echoed[2]}", "X-Api-Key": echoed[3]}
    config = {"mcp": {"headers": headers}, "api_tokens": {"tok-123456": "alice"}}
    job = {"id": "cm-st-1", "last_status": "error", "last_error": f"sent {' '.join(echoed)}"}
    files = {"config.yaml": json.dumps(config), "cron/jobs.json": json.dumps({"jobs": [job]})}
    write_tree(world.home, {".env": lines, **files})
    task = {"schedule": {"kind": "every", "everyMs": 60_000}, "payload": {"message": "Hi"}}
    env = {**clawmanager_env, **injected(scheduled_tasks={"t": task})}
    world.cli("doctor", "--bundle", tmp_path / "bundle.json", env=env)
    bundle = (tmp_path / "bundle.json").read_text()
    assert "its last run failed: sent *** *** *** *** ***" in bundle
    assert [text for text in (*echoed, "U0VDcmV0Uw", "tok-123456") if text in bundle] == []
    assert "GITHUB_PAT" in bundle


def test_only_the_secrets_of_a_webhook_block_are_masked(home):
    route = {"deliver": "telegram", "secret": "route-secret-1", "to": "https://x.example/path-1"}
    config = {"platforms": {"webhook": {"extra": {"routes": {"ci": route}}}}}
    write_tree(home.path, {"config.yaml": json.dumps(config)})
    home.apply({})
    assert home.hermes._health.quote(" ".join(route.values())) == "telegram *** ***"


def test_a_probe_that_was_killed_is_tried_again(home, tmp_path, monkeypatch):
    verdict = {"connected": True, "culprits": {}, "paired_strangers": 0, "extra": {}}
    verdict["trusted_lists"] = {}
    answer = {"plugins": [], "variables": {}, "platforms": {"telegram": verdict}}
    script = f"#!/bin/sh\nmkdir {tmp_path}/ran && kill -9 $$\necho '{json.dumps(answer)}'\n"
    write_tree(tmp_path, {"python": script})
    (tmp_path / "python").chmod(0o755)
    monkeypatch.setattr("hermes_agent.process.installation.python", lambda: tmp_path / "python")
    monkeypatch.setattr("hermes_agent.process.installation.version", lambda: "0.19.0")
    home.apply(injected({"telegram": {"botToken": "t"}}))
    wait_for(lambda: "no usable answer" in home.health()["access_policy_detail"])
    wait_for(lambda: home.health()["access_policy"] == "ok")


def test_a_huge_env_file_is_refused(home):
    write_tree(home.path, {".env": "A=1\n" * 70_000})
    assert (
        "over the limit of 256 KiB"
        in home.apply(injected({"telegram": {"botToken": "t"}})).problems[0]
    )
