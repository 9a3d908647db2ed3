"""A Team on the real server, whose leader the test plays. Its one worker is a Lite Hermes."""

import json
import secrets

import redis

from tests.support import wait_for

_REDIS_URL = "redis://127.0.0.1:6379/1"
_MEMBER = {"runtime_type": "hermes", "mode": "lite", "cpu_cores": 1, "memory_gb": 2, "disk_gb": 10}
# No pod runs the leader. Since August it must be an OpenClaw.
_LEADER = {"member_id": "leader", "role": "leader", "is_leader": True, "runtime_type": "openclaw"}


class LiveTeam:
    def __init__(self, user, redis_url=_REDIS_URL):
        members = [{**_MEMBER, **_LEADER}, {**_MEMBER, "member_id": "writer", "role": "developer"}]
        request = {
            "name": f"team-{secrets.token_hex(3)}",
            "redis_url": redis_url,
            "members": members,
        }
        self.id = user.call("POST", "/teams", json=request)["team"]["id"]
        user.created.append(f"/teams/{self.id}")
        self.bus, self.prefix = (
            redis.Redis.from_url(redis_url, protocol=2),
            f"claw:team:{self.id}:",
        )
        payload = {"title": "Release", "prompt": "Prepare the release."}
        order = {"target_member_id": "leader", "payload": payload}
        self.task = user.call("POST", f"/teams/{self.id}/tasks", json=order)
        self.root = wait_for(self._delivered, "the leader's task")

    def _delivered(self):
        entries = self.bus.xrange(f"{self.prefix}inbox:leader")
        envelopes = (json.loads(fields[b"payload"]) for _, fields in entries)
        return next((e for e in envelopes if e["messageId"] == self.task["message_id"]), None)

    def assign(self, name, case, revision=1):
        envelope = {
            "v": 1,
            "protocolVersion": 4,
            "messageId": secrets.token_hex(8),
            "teamId": str(self.id),
            "from": "leader",
            "to": "writer",
            "intent": "send",
            "revision": revision,
            "taskId": self.root["taskId"],
            "rootTaskId": self.root["taskId"],
            "rootMessageId": self.root["messageId"],
            "workId": name,
            "assignmentId": name,
            "title": f"Notes {case}",
            "text": f"Draft the notes. CASE {case}",
        }
        event = {
            **envelope,
            "event": "outbound",
            "eventId": secrets.token_hex(8),
            "memberId": "leader",
        }
        self.bus.xadd(f"{self.prefix}events", {"payload": json.dumps(event)})
        self.bus.xadd(f"{self.prefix}inbox:writer", {"payload": json.dumps(envelope)})
