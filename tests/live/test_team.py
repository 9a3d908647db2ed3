"""A Team on the real server: a scripted leader, and real Hermes as its Lite worker."""

import json
import os
import secrets

import pytest

from tests.live.team import LiveTeam
from tests.support import wait_for
from tests.support.pod import processes_below
from tests.support.team import play

pytestmark = pytest.mark.skipif(
    not os.environ.get("LIVE_SERVER_BINARY") or os.geteuid(),
    reason="it needs LIVE_SERVER_BINARY, and root",
)


def test_the_server_shows_a_success_as_one_and_a_failure_as_one(
    platform, cluster, user, lite_pod, monkeypatch
):
    monkeypatch.setattr(cluster.model, "script", play)
    live = LiveTeam(user)
    team, task, root, bus, prefix = live.id, live.task, live.root, live.bus, live.prefix

    def statuses():
        items = user.call("GET", f"/teams/{team}").get("work_items") or []
        return {
            item["work_id"]: item["status"] for item in items if item["root_task_id"] == task["id"]
        }

    def wait_until(**expected):
        try:
            wait_for(
                lambda: statuses().items() >= expected.items(), "the outcomes", 180, interval=1
            )
        finally:
            print(statuses())
            print(*(fields[b"payload"] for _, fields in bus.xrange(f"{prefix}events")), sep="\n")

    for case in ("failure", "hang", "success", "error"):
        live.assign(case, case)
    wait_until(success="succeeded", failure="failed", error="failed", hang="failed")
    events = [json.loads(fields[b"payload"]) for _, fields in bus.xrange(f"{prefix}events")]
    ends = [e["error"] for e in events if e.get("assignmentId") == "hang" and "completionId" in e]
    assert ends == ["It was stopped at its time limit of 45 seconds."]
    assert ends[0] in str(user.call("GET", f"/teams/{team}")["work_items"])
    assert "sleep" not in [process.name() for process in processes_below(lite_pod.agent.pid)]
    (key,) = bus.keys(f"{prefix}completion-ack:*success*")
    assert json.loads(bus.get(key))["decision"] == "accepted"
    # July's server tells a leader to send the same revision again. August's wants a higher one.
    for name in ("error", "failure", "hang"):
        live.assign(name, "success", revision=1 if platform.is_july else 2)
    wait_for(lambda: list(statuses().values()).count("succeeded") >= 4, "the second tries", 180, 1)

    ids = {"taskId": root["taskId"], "rootTaskId": root["taskId"], "teamId": str(team)}
    final = {
        "v": 1,
        "protocolVersion": 4,
        "event": "completion_proposed",
        "eventId": secrets.token_hex(8),
        "memberId": "leader",
        "messageId": root["messageId"],
        "rootMessageId": root["messageId"],
        "completionId": f"completion:{team}:{root['taskId']}:leader:final:r1",
        "attemptId": "1",
        "completionSource": "team_complete_task",
        "explicitCompletion": True,
        "rootTaskTerminal": True,
        "workflowFinal": True,
        "finalAnswerReady": True,
        "status": "succeeded",
        "summary": "The release is ready.",
        "resultMarkdown": "## Release\n\n- The notes are drafted, and name two fixes.",
        "artifactRefs": [],
    }
    bus.xadd(f"{prefix}events", {"payload": json.dumps({**final, **ids})})

    def root_status():
        tasks = user.call("GET", f"/teams/{team}")["tasks"]
        return next(known["status"] for known in tasks if known["id"] == task["id"])

    try:
        wait_for(lambda: root_status() == "succeeded", "the root task to succeed", 60, interval=1)
    finally:
        print(statuses(), [bus.get(key) for key in bus.keys(f"{prefix}completion-ack:*leader*")])
