"""A Redis, a Team on the mock, and a model that does what the assignment's text says."""

import json
import re

import redis

from mock_server.launch import AgentProcess, clean_environment
from tests.support import free_ports, wait_for

PASSWORD = "planted-redis-password"
# All that the strictest server lets a worker use.
_ALLOWED = "select client ping xadd xgroup xreadgroup xack hset set get eval"


class Redis(AgentProcess):
    def __init__(self, folder):
        folder.mkdir()
        (port,) = free_ports(1)
        self.url = f"redis://127.0.0.1:{port}/0"
        self.worker_url = f"redis://worker:{PASSWORD}@127.0.0.1:{port}/0"
        self.client = redis.Redis.from_url(self.url, protocol=2)
        settings = (
            f"bind 127.0.0.1\nport {port}\ndir {folder}\nappendonly yes\nappendfsync always\n"
        )
        rights = " ".join(f"+{command}" for command in _ALLOWED.split())
        (folder / "redis.conf").write_text(f"{settings}user worker on >{PASSWORD} ~* {rights}\n")
        super().__init__(
            ["redis-server", f"{folder}/redis.conf"], clean_environment(), folder / "log"
        )

    def wait_until_ready(self):
        def answers():
            try:
                return self.client.ping()
            except redis.RedisError:
                return False

        wait_for(answers, "Redis")


class Team:
    def __init__(self, mock, server, shared):
        self.mock, self.redis, self.shared = mock, server, shared
        answer = mock.operate("create_team", redis_url=server.url, shared_dir=str(shared))
        self.env = {**answer["variables"], "CLAWMANAGER_TEAM_REDIS_URL": server.worker_url}

    def assign(self, name, text, **fields):
        self.mock.operate("assign", assignment_id=name, text=text, **fields)

    def items(self):
        listed = self.mock.operate("inspect_team")["assignments"]
        return {(item["assignment_id"], item["revision"]): item for item in listed}

    def events(self, name=None, kind=None):
        events = (event["payload"] for event in self.mock.operate("inspect_team")["events"])
        return [
            e
            for e in events
            if name in (None, e.get("assignmentId")) and kind in (None, e["event"])
        ]

    def outcome(self, name, revision=1, timeout=30):
        def ended():
            return (item := self.items()[name, revision])["outcomes"] and item

        return wait_for(ended, f"an outcome of {name}", timeout)

    def check(self, name):
        def answer():
            return next((e for e in self.events() if e.get("checkId") == check_id), None)

        check_id = self.mock.operate("check_assignment", assignment_id=name)["check_id"]
        return wait_for(answer, "the answer to a status check")


def play(body):
    """For `FakeLlm.script`. The last `CASE word` of the last user's message says what to do."""

    def call(name, **arguments):
        function = {"name": name, "arguments": json.dumps(arguments)}
        calls = [
            {"index": 0, "id": f"call_{len(messages)}", "type": "function", "function": function}
        ]
        return {"role": "assistant", "tool_calls": calls}

    messages = body["messages"]
    last = max(i for i, message in enumerate(messages) if message["role"] == "user")
    case = "".join(re.findall(r"CASE (\w+)", str(messages[last]["content"]))[-1:])
    step = sum(message["role"] == "tool" for message in messages[last:])
    done = {"summary": "Drafted.", "resultMarkdown": "Two *fixes*.", "artifactRefs": ["notes.md"]}
    plans = {
        "success": [
            call("team_complete_task", status="succeeded", **done),  # Its file is missing as yet.
            call("team_artifact_write", path="notes.md", content="Notes."),
            call("team_complete_task", status="succeeded", **done),
        ],
        "failure": [call("team_complete_task", status="failed", summary="There is no changelog.")],
        "error": [401] * 50,
        "broken": [400] * 50,
        "hang": [call("terminal", command="sleep 500")] * 50,
        "helpers": [
            call("clarify", question="Which version?"),
            call("delegate_task", goal="Count the fixes.", background=True),
            call("terminal", command='mkdir "$CLAWMANAGER_TEAM_SHARED_DIR/by-shell"'),
            call("team_complete_task", status="succeeded", summary="Counted."),
        ],
    }
    plan = plans.get(case, []) if body.get("tools") else []
    return plan[step] if step < len(plan) else {"role": "assistant", "content": "All done!"}
