import json
import os
import signal
import subprocess
import sys
from xml.etree import ElementTree

import psutil
import pytest

from mock_server.grader.command import CASES
from tests.support import AGENT, BROKEN_AGENT, MOCK, ROOT, wait_for

# For each group, a case that the agent broken in that way must fail.
TELLING_CASES = (
    "lifecycle/heartbeat-interval",
    "metrics/fields",
    "bootstrap/config-skill",
    "secrets/not-logged",
    "inventory/addition",
    "packages/plain",
    "attach/at-creation",
    "library/namesake",
    "install/new",
    "removal/uninstall_skill",
    "bad-packages/wrong-hash",
    "commands/health_check",
    "faults/session-expiry",
    "restarts/stored-session",
)


def check(*arguments):
    return subprocess.run([*MOCK, "check", *map(str, arguments)], capture_output=True, text=True)


def test_every_group_has_a_broken_agent():
    assert {name.split("/")[0] for name in TELLING_CASES} == {c.name.split("/")[0] for c in CASES}


@pytest.mark.parametrize("case", TELLING_CASES)
def test_a_broken_agent_fails_its_group(case):
    done = check(
        "--strict",
        "--json",
        "--patience=6",
        "--only",
        case,
        "--",
        *BROKEN_AGENT,
        case.split("/")[0],
    )
    (result,) = json.loads(done.stdout)["cases"]
    assert (done.returncode, result["outcome"]) == (1, "failed")
    assert "exited" not in result["seen"]
    assert all(f"    {part}" in done.stderr for part in ("rule", "expected", "seen", "requests"))


def test_known_failures_and_junit(tmp_path):
    known, junit = tmp_path / "known.txt", tmp_path / "junit.xml"
    known.write_text("\ufeff# Why\r\n\r\nmetrics/fields  # too\r\n")
    options = ["--only", "metrics/f*", "--known-failures", known, "--junit", junit, "--"]
    assert check(*options, *BROKEN_AGENT, "metrics").returncode == 0
    assert ElementTree.parse(junit).getroot().get("skipped") == "1"
    mended = check(*options, *AGENT)
    assert (mended.returncode, ElementTree.parse(junit).getroot().get("failures")) == (1, "1")
    assert "it passes now" in mended.stdout


def test_another_runtimes_layout():
    layout = ["--skills-dir", "other/place", "--env", "HERMES_SKILL_DIRS={home}/other/place"]
    assert check("--only", "install/new", *layout, "--", *AGENT).returncode == 0


@pytest.mark.parametrize(
    ("arguments", "text"),
    [
        (["--only", "nope", "--", "true"], "no case matches"),
        (["--", "no-such-agent"], "cannot run"),
        ([], "after --"),
    ],
)
def test_bad_usage(arguments, text):
    done = check(*arguments)
    assert (done.returncode, text in done.stderr) == (2, True)


def test_ctrl_c_leaves_no_process_and_no_file(tmp_path):
    agent = ["sh", "-c", "setsid sleep 100 & sleep 100"]
    env = {**os.environ, "TMPDIR": str(tmp_path)}
    grader = psutil.Popen([*MOCK, "check", "--jobs=2", "--", *agent], env=env)
    started = wait_for(
        lambda: grader.children(recursive=True)[5:] and grader.children(recursive=True)
    )
    grader.send_signal(signal.SIGINT)
    assert (grader.wait(30), list(tmp_path.iterdir())) == (130, [])
    wait_for(lambda: not [p for p in started if p.is_running() and p.status() != "zombie"])


def test_run_passes_on_the_exit_code():
    code = "from clawmanager_client import *\nClient(Settings.from_env()).heartbeat()\nexit(7)"
    done = subprocess.run(
        [*MOCK, "run", "--", sys.executable, "-c", code], capture_output=True, text=True, cwd=ROOT
    )
    assert done.returncode == 7
    assert "POST /api/v1/agent/heartbeat -> 200" in done.stdout


def test_a_fleet_comes_back_after_a_restart():
    options = ["--agents=20", "--seconds=1", "--outage=1", "--heartbeat-interval=1", "--json"]
    report = json.loads(subprocess.check_output([*MOCK, "fleet", *options]))
    assert (report["fewest_online"], report["returned"], report["return_s"]["count"]) == (
        20,
        20,
        20,
    )
    assert len(report["latency_ms"]) == 3


def test_an_agent_that_only_stores_what_it_claims_to_apply_fails():
    claims = (
        "Minimal.applies = ('llm', 'channels', 'agents', 'scheduled_tasks'); Agent(Minimal()).run()"
    )
    cases = [
        f"--only=bootstrap/{kind}" for kind in ("llm", "channels", "agents", "scheduled_tasks")
    ]
    for code, outcome in ((claims, "failed"), ("Agent(Minimal()).run()", "passed")):
        script = (
            f"import sys; sys.path.insert(0, {str(ROOT)!r}); from examples.minimal import *; {code}"
        )
        done = check("--json", "--patience=6", *cases, "--", sys.executable, "-c", script)
        assert [case["outcome"] for case in json.loads(done.stdout)["cases"]] == [outcome] * 4
