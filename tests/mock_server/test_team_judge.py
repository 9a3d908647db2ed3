"""The mock is misled by a worker's events just where July's server is."""

import pytest

from mock_server import contract
from mock_server.team.judge import Judge, WorkItem

SUCCESS = contract.document("team")["components"]["schemas"]["Event"]["example"]
FAILURE = {**SUCCESS, "event": "task_failed", "status": "failed", "artifactRefs": ["/team/why.md"]}


@pytest.mark.parametrize(
    ("events", "july", "later"),
    [
        ([SUCCESS], "succeeded", "succeeded"),
        ([FAILURE], "failed", "failed"),
        ([{"event": "reply", "text": "Error: 401"}], "succeeded", "dispatched"),
        ([{**SUCCESS, "status": "failed", "assignmentResultOnly": True}], "succeeded", "failed"),
        ([{**SUCCESS, "explicitCompletion": False}], "dispatched", "dispatched"),
        ([{**SUCCESS, "artifactRefs": ["/team/missing.md"]}], "succeeded", "dispatched"),
        ([{**FAILURE, "artifactRefs": []}], "dispatched", "failed"),
        ([{**FAILURE, "summary": "Ended without reply/completion."}], "dispatched", "dispatched"),
        ([{**SUCCESS, "summary": "Dispatched to a worker."}], "dispatched", "succeeded"),
        ([FAILURE, SUCCESS], "failed", "failed"),
        ([FAILURE, {**SUCCESS, "completionId": "another"}], "succeeded", "succeeded"),
        ([SUCCESS, {"event": "task_progress"}], "running", "succeeded"),
        ([SUCCESS, {"event": "assignment_heartbeat"}], "succeeded", "succeeded"),
    ],
)
def test_what_each_server_makes_of_it(tmp_path, events, july, later):
    for is_july, expected in ((True, july), (False, later)):
        item, judge = WorkItem("root", "notes", 1, "Write."), Judge(is_july, tmp_path)
        for event in events:
            judge.take(item, event)
        assert item.status == expected
