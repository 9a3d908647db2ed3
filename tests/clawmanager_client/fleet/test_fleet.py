"""`clawmanager-fleet` against the mock."""

import json
import os
import pty
import subprocess
from contextlib import suppress

import httpx
import pytest
from prometheus_client.parser import text_string_to_metric_families

from mock_server.launch import AgentProcess
from tests.support import free_ports, injected, wait_for, write_tree
from tests.support.fleet import FLEET, PASSWORD, fleet, fleet_env, report

OK = {"status": "ok", "problems": []}
OFFICIAL = {"hermes_process": "ok", "agent": "ok", "bootstrap_config": "ok", "desktop": "ok"}
EVIL = 'a\x1b[2Jb\nok\u202e"\\'


def verdict(severity, code, subject="channel telegram", cause="its token was refused"):
    problem = {"code": code, "severity": severity, "subject": subject, "cause": cause}
    return {"status": severity, "problems": [{**problem, "remedy": "Mend it."}]}


def listed(mock, *arguments):
    done = fleet(mock.url, "--json", *arguments)
    rows = json.loads(done.stdout)
    return done.returncode, {
        r["id"]: [r["status"], *(p["code"] for p in r["problems"])] for r in rows
    }


@pytest.fixture
def mock(clawmanager):
    report(clawmanager, 123, OK)
    return clawmanager


def test_every_kind_of_instance_gets_a_true_row_worst_first(mock):
    report(mock, 1, verdict("warning", "task_failed", "task brief"))
    report(mock, 2, verdict("error", "channel_failed"))
    report(mock, 3, OFFICIAL, version="0.9")
    report(
        mock, 4, {**OFFICIAL, "bootstrap_config": "error", "bootstrap_config_detail": "bad JSON"}
    )
    report(mock, 5, {"runtime_process": "error", "status": "crashed"}, state="crashed")
    report(mock, 6, OK, reported_at="2020-01-01T00:00:00Z")
    report(mock, 7, OK, reported_at="2020-01-01T00:00:00Z", then_beat=True)
    mock.operate("create_instance", instance_id=8)
    report(mock, 9, OK)
    mock.fault("status", route="getRuntime", instance_id=9, status=500)
    report(mock, 10, {"status": "error", "problems": "not a list"})
    report(mock, 11, OK, state="starting")
    report(mock, 12, OK, state="error")
    report(mock, 13, {"config_file": {"status": "error", "reason": "config.yaml is not YAML"}})
    report(mock, 14, {"status": "error", "metrics_collector": "warning"})
    report(mock, 15, None)
    code, rows = listed(mock)
    assert (code, list(rows.items())) == (
        1,
        [
            (2, ["error", "channel_failed"]),
            (4, ["error", "config_not_applied"]),
            (5, ["error", "runtime_down"]),
            (6, ["error", "agent_offline"]),
            (10, ["error", "health"]),
            (12, ["error", "runtime_down"]),
            (13, ["error", "config_file_broken"]),
            (14, ["error", "health", "metrics_failed"]),
            (1, ["warning", "task_failed"]),
            (7, ["warning", "report_stale"]),
            (8, ["unknown", "no_report"]),
            (9, ["unknown", "unreadable"]),
            (15, ["unknown", "no_report"]),
            (11, ["starting"]),
            (3, ["ok"]),
            (123, ["ok"]),
        ],
    )
    hidden = fleet(mock.url, "--status", "ok")
    assert (hidden.returncode, "1 more could not be read" in hidden.stderr) == (1, True)


def test_filters_groups_and_one_in_full(mock):
    for number in (1, 2):
        report(mock, number, {**verdict("error", "channel_failed"), "llm": {"status": "ok"}})
    report(mock, 3, OK, version="0.9")
    assert listed(mock, "--problem", "channel_failed") == listed(mock, "list", "--sick")
    assert listed(mock, "--with-version", "0.9") == (0, {3: ["ok"]})
    assert listed(mock, "--name", "INSTANCE-12", "--mode", "pro") == (0, {123: ["ok"]})
    groups = [line.split() for line in fleet(mock.url, "--group-by", "problem").stdout.splitlines()]
    assert groups[1:] == [["channel_failed", "error", "2", "1,", "2"]]
    versions = json.loads(fleet(mock.url, "--group-by", "version", "--json").stdout)
    assert [(v["agent_version"], v["count"], v["with_problems"]) for v in versions] == [
        ("1.0", 3, 2),
        ("0.9", 1, 0),
    ]
    shown = fleet(mock.url, "show", 1)
    assert shown.returncode == 1
    assert all(shown.stdout.count(text) == 1 for text in ("was refused", "Mend it.", "llm.status"))
    assert fleet(mock.url, "show", 99).returncode == 2


def test_it_shows_the_problems_that_status_and_doctor_show(world, clawmanager_env):
    world.with_fake_hermes()
    write_tree(world.home, {"telegram-error": "the token was refused by Telegram"})
    env = {
        **clawmanager_env,
        **injected({"telegram": {"botToken": "123456:secret", "allowFrom": ["1"]}}),
    }
    world.start(env)
    world.succeed("start_openclaw")
    wait_for(lambda: "refused by" in world.cli("status").stdout)
    wait_for(lambda: "refused by" in str(world.health()["problems"]))
    (problem,) = (p for p in world.health()["problems"] if p["code"] == "channel_failed")
    assert (world.health()["status"], problem["subject"]) == ("error", "channel telegram")
    outputs = [world.cli(name, env={**world.env, **env}) for name in ("status", "doctor")]
    for output in (done.stdout for done in (*outputs, fleet(world.mock.url, "show", 123))):
        output = output.partition("Health, as last reported")[0]
        assert [output.count(text) for text in ("refused by Telegram", problem["remedy"])] == [1, 1]


def test_it_follows_pages_an_expired_token_and_a_request_to_wait(mock):
    for number in range(1000, 1450):
        mock.operate("create_instance", instance_id=number)
    mock.fault("expire_session", route="getRuntime", instance_id=1200, count=1)
    mock.fault("rate_limit", route="listAllInstances", seconds=1, count=1)
    rows = listed(mock)[1]
    assert (len(rows), {row[-1] for row in rows.values()}) == (451, {"no_report", "ok"})


def test_a_server_that_keeps_failing_is_left_alone(mock):
    for number in range(1000, 1100):
        mock.operate("create_instance", instance_id=number)
    mock.fault("status", route="getRuntime", status=503, count=1000)
    code, rows = listed(mock)
    assert (code, {row[-1] for row in rows.values()}, len(rows)) == (1, {"unreadable"}, 101)
    assert mock.operate("overview")["faults"][0]["count"] > 950


def test_logins(mock, tmp_path):
    mock.fault("status", route="listAllInstances", status=403, count=1)
    assert "no admin" in fleet(mock.url).stderr
    mock.fault("status", route="login", status=401, message=f"wrong: {PASSWORD}", count=1)
    refused = fleet(mock.url)
    assert (refused.returncode, "was refused" in refused.stderr) == (2, True)
    assert PASSWORD not in refused.stderr
    mock.fault("status", route="login", status=401, count=1)
    assert "spaces around it" in fleet(mock.url, CLAWMANAGER_PASSWORD="secret ").stderr
    as_argument = fleet(mock.url, "--password", PASSWORD)
    assert (as_argument.returncode, PASSWORD in as_argument.stderr) == (2, False)
    assert "no password" in fleet(mock.url, CLAWMANAGER_PASSWORD="").stderr
    for content, code in (
        (b"\xef\xbb\xbfsecret\r\n \r\n", 0),
        (b"a\nb", 2),
        ("secret\r\n".encode("utf-16"), 0),
        ("sécret".encode("cp1252"), 2),
    ):
        (file := tmp_path / "password").write_bytes(content)
        assert fleet(mock.url, "--password-file", file, CLAWMANAGER_PASSWORD="").returncode == code
    assert fleet(f"http://127.0.0.1:{free_ports(1)[0]}").returncode == 3


@pytest.mark.parametrize("arguments", [[], ["show", "1"], ["--group-by", "version"]])
def test_an_instances_text_cannot_drive_the_terminal(mock, arguments):
    report(mock, 1, {**verdict("error", "x", EVIL, EVIL), EVIL: EVIL}, version=EVIL)
    ours, theirs = pty.openpty()
    env, shown = {**fleet_env(mock.url), "NO_COLOR": "1"}, b""
    subprocess.run([*FLEET, *arguments], stdout=theirs, stderr=theirs, env=env)
    os.close(theirs)
    with suppress(OSError), open(ours, "rb", buffering=0) as terminal:
        while chunk := terminal.read(4096):
            shown += chunk
    assert (b"1 of 2" in shown) == ("show" not in arguments)  # The progress bar.
    text = shown.decode().replace("\r\x1b[K", "")
    assert ("\\x1b[2J" in text, "\x1b" in text, "\u202e" in text) == (True, False, False)


def test_metrics_never_show_old_health_as_new(mock, tmp_path):
    def samples():
        with suppress(httpx.ConnectError):
            text = httpx.get(f"http://127.0.0.1:{port}/metrics", trust_env=False).text
            return [s for family in text_string_to_metric_families(text) for s in family.samples]
        return []

    def problems():
        return [s.labels for s in samples() if s.name == "clawmanager_instance_problems"]

    report(mock, 1, verdict("error", "Not a code!", EVIL))
    report(mock, 2, verdict("error", "channel_failed", EVIL))
    (port,) = free_ports(1)
    command = [*FLEET, "serve", "--listen", f"127.0.0.1:{port}", "--interval", "0.2"]
    with AgentProcess(command, fleet_env(mock.url), tmp_path / "log"):
        odd, labels = wait_for(problems)
        assert (odd["code"], labels["code"]) == ("other", "channel_failed")
        assert labels["subject"] == 'a\\x1b[2Jb\\nok\\u202e"\\'
        mock.fault("html", route="listAllInstances")
        wait_for(lambda: ("clawmanager_fleet_up", 0) in [(s.name, s.value) for s in samples()])
        assert not [s for s in samples() if s.name.startswith("clawmanager_instance")]
