"""The agent as a Team's worker, on a real Redis, with a stand-in for the runtime."""

import json
import random
import shutil
import signal
import sys
from collections import Counter

import pytest
from playwright.sync_api import expect

from clawmanager_client.team import socket_path
from mock_server.contract import schema_breaches
from mock_server.launch import AgentProcess, clean_environment
from tests.real.test_page import opened
from tests.support import ROOT, read_tree, wait_for, wipe
from tests.support.team import PASSWORD
from tests.support.team_runtime import Runtime

OWN = "artifacts/team-1-task-1/members/worker"
DONE = {"status": "succeeded", "summary": "Done."}
each_server = pytest.mark.parametrize(
    "server",
    [pytest.param(d, marks=pytest.mark.clawmanager(dialect=d)) for d in ("2026-07", "later")],
)


@pytest.fixture
def runtime(world, team):
    world.start()
    (runtime := Runtime(socket_path(world.home))).listen()
    return runtime


def send(team, **fields):
    envelope = {"messageId": str(random.random()), "taskId": "team-1-task-1", **fields}
    team.mock.operate("send_envelope", payload=envelope)


@each_server
def test_only_the_explicit_call_is_a_success(team, runtime, server):
    for case in ("success", "failure", "error", "prose"):
        team.assign(case, f"CASE {case}")
    for _ in range(4):
        runtime.obey(runtime.order()["text"])
    assert "without a call of team_complete_task" in runtime.order()["text"]
    runtime.end(text="It ended without reply/completion. All done!")
    assert team.outcome("success")["artifact_refs"] == [f"/team/{OWN}/success/result.md"]
    for case, why in (
        ("failure", "cannot be done"),
        ("error", "500 overloaded"),
        ("prose", "All done!"),
    ):
        assert team.outcome(case)["outcomes"] == ["failed"]
        assert why in (team.shared / OWN / case / "failure-result.md").read_text()
        kinds = [event["event"] for event in team.events(case)]
        assert kinds == ["task_received", "task_started", "task_failed"]
    status = team.shared / "status/worker.json"
    wait_for(lambda: json.loads(status.read_text())["runtimeStatus"] == "failed")
    presence = json.loads(team.redis.client.hget("claw:team:1:presence", "worker"))
    assert schema_breaches("team", "Presence", presence) == []


def test_a_higher_revision_supersedes_and_a_check_needs_no_turn(team, runtime):
    team.assign("notes", "First.")
    first = runtime.order()
    assert [team.check(name)["status"] for name in ("notes", "other")] == ["running", "unknown"]
    team.assign("notes", "Third.", revision=3)
    team.assign("notes", "Second.", revision=2)
    assert runtime.order() == {"op": "cancel", "turn": first["turn"]}
    assert "superseded" in runtime.tool("team_complete_task", **DONE)["error"]
    runtime.end(interrupted=True)
    assert "Third." in runtime.order()["text"]
    assert runtime.tool("team_complete_task", **DONE)["ok"]
    for name, arguments in (
        ("complete_task", {**DONE, "status": "failed"}),
        ("update_progress", {"status": "running"}),
    ):
        assert "succeeded already" in runtime.tool(f"team_{name}", **arguments)["error"]
    team.outcome("notes", 3)
    team.assign("notes", "Third.", revision=3)  # A repeated delivery.
    assert team.check("notes:r3")["status"] == "succeeded"
    outcomes = {key[1]: item["outcomes"] for key, item in team.items().items()}
    assert outcomes == {1: [], 2: [], 3: ["succeeded"]}


def test_context_completes_nothing_and_bad_envelopes_stop_nothing(team, runtime):
    bad = [
        "{",
        "[]",
        "[" * 200 + "]" * 200,
        '{"messageId": "m", "taskId": "\\ud800"}',
        {"taskId": "t"},
    ]
    bad += [
        {"messageId": "m", "taskId": "t", **other} for other in ({"teamId": 2}, {"to": "other"})
    ]
    for payload in bad:
        team.mock.operate("send_envelope", payload=payload)
    team.mock.operate("finish_root_task", root_task_id="over")
    team.assign("late", "Too late.", root_task_id="over")
    send(team, text="Use British spelling.", assignment_id="notes", requires_completion=False)
    send(team, text="How long?", intent="question", **{"from": "leader"})
    assert "How long?" in runtime.order()["text"]
    assert "no assignment" in runtime.tool("team_complete_task", **DONE)["error"]
    assert "only to its leader" in runtime.tool("team_send", to="other", text="Hi.")["error"]
    assert runtime.tool("team_send", text="An hour.")["ok"]
    runtime.end()
    team.assign("notes", "Write.")
    assert "British" in runtime.order()["text"]
    wait_for(lambda: team.events("notes", "task_started"))
    assert {e["event"] for e in team.events()} == {"task_received", "task_started"}
    assert not team.events("late", "task_started")
    ((_, answer),) = team.redis.client.xrange("claw:team:1:inbox:leader")
    assert (
        json.loads(answer[b"payload"]).items()
        >= {"text": "An hour.", "requiresCompletion": False}.items()
    )
    assert team.redis.client.xlen("claw:team:1:dlq") == len(bad)
    assert team.redis.client.xpending("claw:team:1:inbox:worker", "team-members")["pending"] == 0


def test_the_tools_stay_in_the_shared_folder_and_in_their_turn(team, runtime, tmp_path):
    (secret := tmp_path / "secret").write_text("Private.")
    team.assign("notes", "Write.")
    runtime.order()
    assert runtime.tool("team_artifact_write", path="a/b.md", content="Héllo")["ok"]
    (own := team.shared / OWN / "notes").joinpath("link").symlink_to(secret)
    own.joinpath("out").symlink_to(tmp_path)
    for path in (
        "link",
        "out/secret",
        "../../../../../../secret",
        str(secret),
        "/team/../secret",
        "a",
    ):
        assert not runtime.tool("team_artifact_read", path=path)["ok"], path
        assert not runtime.tool("team_complete_task", **DONE, artifactRefs=[path])["ok"], path
    for path in ("out/new", "/team/team.json", "/team/status/leader.json", 'a"b', str(secret)):
        assert not runtime.tool("team_artifact_write", path=path, content="x")["ok"], path
    assert runtime.tool("team_artifact_read", path=str(own / "a/b.md"))["content"] == "Héllo"
    assert runtime.tool("team_artifact_list", path=".")["names"] == ["a/", "link", "out"]
    assert [(own / name).stat().st_mode & 0o7777 for name in ("a", "a/b.md")] == [0o2775, 0o664]
    wait_for(lambda: runtime.tool("team_status").get("members"))
    runtime.turn = "another"
    assert "no Team turn" in runtime.tool("team_artifact_read", path="a/b.md")["error"]


@pytest.mark.clawmanager(dialect="later")
def test_a_rejected_success_is_taken_up_again(team, runtime):
    team.assign("notes", "Write.")
    runtime.order()
    runtime.tool("team_artifact_write", path="a.md", content="A.")
    team.redis.stop(signal.SIGKILL)
    assert runtime.tool("team_complete_task", **DONE, artifactRefs=["a.md"])["ok"]
    (team.shared / OWN / "notes/a.md").unlink()
    runtime.end()
    team.redis.start()
    assert "missing_artifacts" in runtime.order()["text"]
    runtime.tool("team_complete_task", **DONE)
    assert team.outcome("notes")["outcomes"] == ["succeeded"]


@each_server
def test_work_that_is_reissued_after_its_end_gets_a_new_outcome(world, team, runtime, server):
    team.assign("notes", "CASE failure")
    runtime.obey(runtime.order()["text"])
    team.outcome("notes")
    team.assign("notes", "CASE success", reissue=True)
    text = runtime.order()["text"]
    assert "it ended so: It cannot be done." in text
    runtime.obey(text)
    assert team.outcome("notes")["outcomes"] == ["succeeded"]
    team.redis.client.xgroup_destroy("claw:team:1:inbox:worker", "team-members")
    world.restart()  # It reads both messages again.
    assert team.check("notes")["status"] == "succeeded"
    assert len(team.events("notes", "task_received")) == 2


def test_a_message_with_no_revision_means_the_latest(team, runtime):
    for revision in (1, 2):
        team.assign("notes", "CASE success", revision=revision)
        runtime.obey(runtime.order()["text"])
    send(team, assignmentId="notes", text="Too old.", revision=1)
    send(team, assignmentId="notes", text="Once more.")
    assert "revision 2" in runtime.order()["text"]
    runtime.end(model_error="Half a pair: \ud83d")
    assert wait_for(lambda: team.events("notes", "task_failed"))[0]["revision"] == 2
    assert team.check("notes:r1")["status"] == "succeeded"


def test_an_import_loses_no_work_and_a_backup_repeats_none(world, team, runtime, tmp_path):
    def copy_in():
        wipe(*world.home.iterdir())
        shutil.copytree(tmp_path / "backup", world.home, dirs_exist_ok=True)

    def journaled():
        return len(list(world.home.glob("hermes-agent/team/work-*.json")))

    team.assign("done", "CASE success")
    team.assign("open", "CASE success")
    text = runtime.order()["text"]
    wait_for(lambda: team.events("open", "task_received"))
    world.settle()
    shutil.copytree(world.home, tmp_path / "backup", ignore=shutil.ignore_patterns("*.tmp"))
    runtime.obey(text)
    runtime.order()
    team.assign("new", "CASE success")
    wait_for(lambda: journaled() == 3)
    copy_in()
    wait_for(lambda: journaled() == 3 and "the home was replaced" in world.agent.output())
    world.agent.stop(signal.SIGKILL)
    world.start()
    assert [team.check(name)["status"] for name in ("done", "new")] == ["succeeded", "running"]

    world.agent.stop(signal.SIGKILL)
    copy_in()
    world.start()
    assert "a backup" in team.outcome("open")["summary"]
    assert team.check("done")["status"] == "succeeded"
    assert not (team.shared / OWN / "done/failure-result.md").exists()
    assert (team.outcome("done")["status"], team.outcome("done")["outcomes"]) == (
        "succeeded",
        ["succeeded"],
    )


def test_an_entry_older_than_the_journal_starts_nothing(world, team):
    old = json.dumps({"messageId": "m", "taskId": "t", "assignmentId": "old", "text": "Write."})
    team.redis.client.xadd("claw:team:1:inbox:worker", {"payload": old}, id="1700000000000-0")
    world.start()
    assert team.check("old")["status"] == "unknown"
    assert b"older than" in team.redis.client.xrange("claw:team:1:dlq")[0][1][b"payload"]


@pytest.mark.clawmanager(dialect="2026-07")
def test_a_failure_counts_with_no_report_and_keeps_the_models_own(team, runtime):
    team.assign("own", "CASE failure")
    text = runtime.order()["text"]
    runtime.tool("team_artifact_write", path="failure-result.md", content="My findings.")
    runtime.obey(text)
    report = (team.shared / OWN / "own/failure-result.md").read_text()
    assert ("My findings." in report, "cannot be done" in report) == (True, True)
    (team.shared / OWN / "blocked").touch()
    team.assign("blocked", "CASE failure")
    runtime.obey(runtime.order()["text"])
    assert "No report could be written" in team.outcome("blocked")["summary"]


def test_a_message_with_no_assignment_id_cannot_end_other_work(team, runtime):
    send(team, text="CASE success", **{"from": "leader"})
    runtime.obey(runtime.order()["text"])
    assert team.check("member-worker")["status"] == "succeeded"
    team.assign("notes", "CASE failure")
    runtime.obey(runtime.order()["text"])
    send(team, text="Thanks.", **{"from": "leader"})
    assert "Thanks." in runtime.order()["text"]
    assert "no assignment" in runtime.tool("team_complete_task", **DONE)["error"]
    runtime.end()
    send(team, text="Do this too.", requiresCompletion=True, **{"from": "leader"})
    runtime.order()
    assert runtime.tool("team_complete_task", **DONE)["ok"]


def test_a_question_is_answered_to_the_peer_who_asked(world, team):
    world.start({"CLAWMANAGER_TEAM_COMMUNICATION_MODE": "peer_assisted"})
    (runtime := Runtime(socket_path(world.home))).listen()
    send(team, text="Which file?", intent="peer_request", **{"from": "tester"})
    runtime.order()
    assert runtime.tool("team_send", text="That one.")["to"] == "tester"


@pytest.mark.clawmanager(dialect="2026-07")
def test_a_success_is_refused_if_its_words_would_mislead(team, runtime):
    def refusal(summary, **more):
        return runtime.tool("team_complete_task", status="succeeded", summary=summary, **more)

    team.assign("笔记", "Write.")
    runtime.order()
    for summary in ("Fixed the worker's dispatch loop.", "Result already delivered", "派单已修好"):
        assert "other words" in refusal(summary)["error"]
    for text in ("See /team/results/a.md.", f"[It](/team/{OWN}/a.md)", "见/team/results/a.md。"):
        assert "a.md does not exist" in refusal("Done.", resultMarkdown=text)["error"]
    path = runtime.tool("team_artifact_write", path="v1.2 notes.md", content="A.")["path"]
    assert path.startswith(f"/team/{OWN}/_-")
    other = "$CLAWMANAGER_TEAM_SHARED_DIR/tmp/worker/a.md"
    assert runtime.tool("team_artifact_write", path=other, content="A.")["ok"]
    found = runtime.tool("team_artifact_write", path="b.tar.gz", content="B.")["path"]
    text = f"See {path} and {found}. /team/spec.md was missing, as was app/(a)/team/results/b.ts."
    assert refusal("Fixed the worker's dispatch.", resultMarkdown=text * 2)["ok"]
    assert team.outcome("笔记")["outcomes"] == ["succeeded"]
    assert not runtime.tool("team_artifact_write", path=path, content="B.")["ok"]


def test_a_verdict_that_is_not_final_is_still_watched(world, team, runtime):
    def decide(decision):
        key = f"claw:team:1:completion-ack:{event['completionId']}:{event['attemptId']}"
        team.redis.client.set(key, json.dumps({"decision": decision, "reason": "too_short"}))

    def reads():
        return team.redis.client.info("commandstats")["cmdstat_get"]["calls"]

    team.assign("notes", "Write.")
    runtime.order()
    runtime.tool("team_complete_task", **DONE)
    (event,) = wait_for(lambda: team.events("notes", "completion_proposed"))
    wait_for(lambda: team.redis.client.keys("*completion-ack*"))
    decide("deferred")
    runtime.end()
    before = reads()
    wait_for(lambda: reads() > before + 2)
    decide("rejected")
    assert "too_short" in runtime.order()["text"]


def test_a_turn_outlives_the_agent_and_a_lost_one_is_taken_up_again(world, team, runtime):
    team.assign("notes", "Write.")
    runtime.order()
    world.agent.stop(signal.SIGKILL)
    world.start()
    runtime.listen()
    assert runtime.tool("team_update_progress", status="running", summary="Half.")["ok"]
    (restarted := Runtime(runtime.path)).listen()
    assert "interrupted" in restarted.order()["text"]
    assert not runtime.tool("team_complete_task", **DONE)["ok"]
    assert restarted.tool("team_complete_task", **DONE)["ok"]
    assert team.outcome("notes")["outcomes"] == ["succeeded"]


def test_the_page_assigns_work_and_shows_what_came_of_it(team, runtime):
    with opened(team.mock.url) as page:
        page.get_by_label("Work", exact=True).fill("CASE failure")
        page.get_by_role("button", name="Assign").click()
        runtime.obey(runtime.order()["text"])
        expect(page.locator("#assignments")).to_contain_text("failedCheckIt cannot be done.")
        expect(page.locator("#health")).to_contain_text("teamok")
        expect(page.locator("#team-events summary").first).to_contain_text(
            "task_failed work-1accepted"
        )


def test_health_status_and_doctor_and_no_secret(world, team):
    def doctor():
        findings = json.loads(world.cli("doctor", "--json").stdout)["findings"]
        return [f["detail"] for f in findings if f["check"] == "team" and f["status"] == "error"]

    def health():
        return world.succeed("health_check")["health"]["team"]

    world.with_fake_hermes()
    agent = world.start()
    world.succeed("start_openclaw")
    given = json.loads((world.home / "launch.json").read_text())["env"]
    assert ("GATEWAY_ALLOW_ALL_USERS" in given, PASSWORD in str(given)) == (False, False)
    assert given["CLAWMANAGER_TEAM_SHARED_DIR"] == str(team.shared)
    wait_for(lambda: "not connected" in health()["reason"])
    (runtime := Runtime(given["HERMES_TEAM_SOCKET"])).listen()
    team.assign("notes", "Write.")
    runtime.order()
    assert (health()["status"], doctor()) == ("ok", [])
    wait_for(lambda: "worker of Team 1; working on notes" in world.cli("status").stdout)
    team.redis.stop(signal.SIGKILL)
    wait_for(lambda: health()["reason"].startswith("Redis"))
    assert doctor()[0].startswith("Redis")
    assert PASSWORD not in agent.output() + str(world.mock.requests()) + str(
        read_tree(world.home / "hermes-agent")
    )

    for option in ("socket_timeout=soon", "colour=red"):
        world.env["CLAWMANAGER_TEAM_REDIS_URL"] = f"{team.redis.worker_url}?{option}"
        world.restart()
        name = option.partition("=")[0]
        wait_for(lambda name=name: name in health()["reason"])
        assert name in doctor()[0]

    world.env["CLAWMANAGER_TEAM_MEMBER_ID"] = "leader"
    world.restart()
    wait_for(lambda: "can only be a worker" in health()["reason"])
    assert "can only be a worker" in doctor()[0]


@pytest.mark.timeout(400)
@pytest.mark.clawmanager(dialect="2026-07")
def test_200_assignments_with_30_kills(world, team, tmp_path):
    def ended():
        return sum(bool(item["outcomes"]) for item in team.items().values())

    dice, kills = random.Random(1), Counter()
    cases = [dice.choice(["success"] * 3 + ["failure", "error", "prose"]) for _ in range(200)]
    command = [sys.executable, ROOT / "tests/support/team_runtime.py", socket_path(world.home)]
    with AgentProcess(list(map(str, command)), clean_environment(), tmp_path / "log") as hermes:
        victims = {"agent": world.start(), "hermes": hermes, "redis": team.redis}
        names = iter(dice.sample([*victims] * 10, 30))
        for number, case in enumerate(cases):
            team.assign(f"work-{number}", f"CASE {case}")
            if number % 6 == 5 and (name := next(names, None)):
                goal = number - dice.randrange(1, 5)
                wait_for(lambda goal=goal: ended() >= goal, "progress", 60)
                victims[name].stop(signal.SIGKILL)
                victims[name].start()
                team.redis.wait_until_ready()
                kills[name] += 1
        wait_for(lambda: ended() == 200, "every outcome", 120)
        team.check("work-0")  # The mock has now read every earlier event.
    expected = [["succeeded" if case == "success" else "failed"] for case in cases]
    items = team.items().values()
    assert ([item["outcomes"] for item in items], kills.total()) == (expected, 30)
    assert all([item["status"]] == item["outcomes"] for item in items)
    for reference in (ref for item in items for ref in item["artifact_refs"]):
        assert (team.shared / reference.removeprefix("/team/")).is_file()


@pytest.mark.clawmanager(dialect="later")
def test_nothing_starts_during_maintenance(world, team, runtime):
    team.mock.operate("team_maintenance", enabled=True)
    team.assign("notes", "CASE success")
    wait_for(lambda: "in maintenance" in world.health()["team"]["reason"])
    assert team.check("notes")["status"] == "running"
    assert not team.events("notes", "task_started")
    team.mock.operate("team_maintenance", enabled=False)
    runtime.obey(runtime.order()["text"])
    assert team.outcome("notes")["outcomes"] == ["succeeded"]


@pytest.mark.clawmanager(dialect="later")
def test_each_single_member_task_gets_its_outcome(team, runtime):
    for text, follows in (("CASE success", ""), ("CASE failure", "The first draft.")):
        team.mock.operate("assign_task", text=text, follows=follows)
        order = runtime.order()["text"]
        assert follows in order
        runtime.obey(order)

    def outcomes():
        return [item["outcomes"] for item in team.mock.operate("inspect_team")["assignments"]]

    wait_for(lambda: outcomes() == [["succeeded"], ["failed"]])
