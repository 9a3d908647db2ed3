"""Real Hermes as a Team's worker, with a scripted model, on Pro and on Lite."""

import signal

import psutil
import pytest

from tests.support import llm_env, wait_for
from tests.support.pod import AS_ROOT, ids_of
from tests.support.real_hermes import UNDER_PYTEST, FakeLlm, quieten, run, shared_hermes, venv
from tests.support.team import Team, play

pytestmark = [pytest.mark.timeout(600), pytest.mark.clawmanager(dialect="2026-07")]
OWN = "artifacts/team-1-task-1/members/worker"


@pytest.fixture
def llm():
    with FakeLlm() as llm:
        llm.script = play
        yield llm
        llm.shutdown()


def asked(llm, text):
    return [r for r in llm.requests if r.get("tools") and text in str(r["messages"])]


def check_each_case(team, llm):
    def kinds(name):
        return [e["event"] for e in team.events(name) if e["event"] != "assignment_heartbeat"]

    for case in ("success", "failure", "error", "prose"):
        team.assign(case, f"CASE {case}")
    assert team.outcome("success", timeout=200)["outcomes"] == ["succeeded"]
    (proposal,) = team.events("success", "completion_proposed")
    assert (proposal["resultMarkdown"], proposal["artifactRefs"]) == (
        "Two *fixes*.",
        [f"/team/{OWN}/success/notes.md"],
    )
    assert (team.shared / OWN / "success/notes.md").read_text() == "Notes."
    for case, source, why in (
        ("failure", "team_complete_task", "no changelog"),
        ("error", "runtime_error", "401"),
        ("prose", "runtime_processing", "All done!"),
    ):
        assert team.outcome(case, timeout=120)["outcomes"] == ["failed"]
        assert kinds(case) == ["task_received", "task_started", "task_failed"]
        assert team.events(case, "task_failed")[0]["completionSource"] == source
        assert why in (team.shared / OWN / case / "failure-result.md").read_text()

    team.assign("helpers", "CASE helpers")  # Nobody answers, and nothing arrives after the turn.
    assert team.outcome("helpers", timeout=120)["outcomes"] == ["succeeded"]
    answers = [m for m in asked(llm, "CASE helpers")[-1]["messages"] if m["role"] == "tool"]
    assert "All done!" in answers[1]["content"]
    assert (team.shared / "by-shell").is_dir()

    held = llm.hold("the first draft")
    team.assign("rework", "Write the first draft. CASE success")
    wait_for(lambda: asked(llm, "the first draft"), "the first turn", 60)
    requests = len(asked(llm, "rework"))
    assert (team.check("rework")["status"], team.check("failure")["status"]) == (
        "running",
        "failed",
    )
    assert (len(asked(llm, "rework")), asked(llm, "How far")) == (requests, [])
    team.assign("rework", "Write another. CASE success", revision=2)
    assert team.outcome("rework", 2, timeout=120)["outcomes"] == ["succeeded"]
    held.set()
    assert team.items()["rework", 1]["outcomes"] == []


def test_pro(world, team, llm):
    quieten(world.home)
    world.env.update(llm_env(llm.url), **UNDER_PYTEST, HERMES_BIN=str(venv() / "bin/hermes"))
    world.start()
    world.succeed("start_openclaw", timeout_seconds=120)
    check_each_case(team, llm)
    health = world.succeed("health_check")["health"]
    assert (health["team"]["status"], health.get("channels")) == ("ok", {})

    held = llm.hold("a long one")
    team.assign("killed", "This is a long one. CASE success")
    wait_for(lambda: asked(llm, "a long one"), "the turn", 60)
    psutil.Process(world.runtime()["openclaw_pid"]).send_signal(signal.SIGKILL)
    held.set()
    wait_for(lambda: world.runtime()["openclaw_status"] != "running")
    world.mock.enqueue("start_openclaw")
    assert team.outcome("killed", timeout=120)["outcomes"] == ["succeeded"]

    env = {"HERMES_TEAM_SOCKET": "unused"}
    run(world.home, "hermes", "chat", "-q", "From a person. CASE failure", env=env)
    assert "only in a Team's turn" in asked(llm, "From a person")[-1]["messages"][-1]["content"]


@pytest.mark.skipif(not AS_ROOT, reason="it needs a tenant's uid")
def test_lite(pod, redis_server, llm):
    team = Team(pod.mock, redis_server, pod.root / "teams/user-1/team-1-shared")
    pod.start(HERMES_BIN=str(shared_hermes(pod.root.with_name("hermes"))), **UNDER_PYTEST)
    quieten(pod.home(1), ids_of(1)["uid"])
    fields = {"uid": ids_of(1)["uid"], "gid": 1000, "environment": llm_env(llm.url) | team.env}
    pod.mock.operate("start_gateway", instance_id=1, instance_agent=True, **fields)
    check_each_case(team, llm)
    assert pod.mock.run("health_check", instance_id=1)["result"]["health"]["team"]["status"] == "ok"
    assert (team.shared / "by-shell").stat().st_mode & 0o7777 == 0o2770
    assert pod.workspace(1).stat().st_mode & 0o777 == 0o700
