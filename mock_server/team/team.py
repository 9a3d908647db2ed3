"""The operator's actions on a Team, and the reader of its events."""

import asyncio
import itertools
import json
import re
import time
from collections import deque
from collections.abc import Callable
from dataclasses import asdict
from pathlib import Path
from typing import Any
from urllib.parse import urlsplit

from clawmanager_client._base.extras import missing_extra
from clawmanager_client._base.text import mask_secrets
from mock_server import contract
from mock_server.common import Json, Refusal
from mock_server.masking import NOT_JSON, listing, masked, parse, readable, secrets_in
from mock_server.state.platform import State
from mock_server.team.judge import Judge, WorkItem

_ID = "1"
_PREFIX = f"claw:team:{_ID}:"
_ROOT = f"team-{_ID}-task-1"


class Teams:
    """The mock has at most one Team, with one worker."""

    def __init__(self, state: State, note_breach: Callable[[str], None]) -> None:
        self._state = state
        self._note_breach = note_breach
        self._team: _Team | None = None

    def actions(self) -> dict[str, Callable[[Json], Any]]:
        return {
            "create_team": self._create,
            "assign": lambda fields: self._known().assign(fields),
            "check_assignment": lambda fields: self._known().check(fields),
            "send_envelope": lambda fields: self._known().send(fields["payload"]),
            "finish_root_task": lambda fields: self._known().finish_root(fields),
            "assign_task": lambda fields: self._since_november().assign_task(fields),
            "team_maintenance": lambda fields: self._since_november().set_maintenance(fields),
            "inspect_team": lambda _: self._known().view(),
        }

    def summary(self) -> Json | None:
        return self._team.summary() if self._team else None

    async def close(self) -> None:
        if team := self._team:
            self._team = None
            await team.close()

    async def _create(self, fields: Json) -> Json:
        if message := missing_extra("team"):
            raise Refusal(400, message)
        is_july = self._state.config.dialect in ("recorded", "2026-07")
        judge, url = Judge(is_july, Path(fields["shared_dir"])), fields["redis_url"]
        try:
            self._state.check_may_call(urlsplit(url).hostname)
            team = _Team(url, fields.get("member_id", "worker"), judge, self._note_breach)
        except ValueError:
            raise Refusal(400, "redis_url is not the URL of a Redis") from None
        await self.close()
        self._team = team
        given = {
            "ENABLED": "true",
            "ID": _ID,
            "MEMBER_ID": team.member_id,
            "ROLE": fields.get("role", "developer"),
            "REDIS_URL": url,
            "SHARED_DIR": fields["shared_dir"],
            "CONFIG_JSON": json.dumps({"leaderMemberId": "leader"}),
        }
        variables = {f"CLAWMANAGER_TEAM_{name}": value for name, value in given.items()}
        return {"variables": {**variables, "GATEWAY_ALLOW_ALL_USERS": "true"}}

    def _known(self) -> "_Team":
        if self._team is None:
            raise Refusal(404, "there is no Team; use create_team")
        return self._team

    def _since_november(self) -> "_Team":
        if not self._state.rules.has_single_member_tasks:
            raise Refusal(404, "only the dialect `later` has that")
        return self._known()


class _Team:
    def __init__(
        self, url: str, member_id: str, judge: Judge, note_breach: Callable[[str], None]
    ) -> None:
        import redis.asyncio

        self.member_id = member_id
        self._redis: Any = redis.asyncio.Redis.from_url(url, protocol=2, socket_timeout=5)
        self._errors = (redis.RedisError, OSError)
        self._judge = judge
        self._note_breach = note_breach
        self._numbers = itertools.count(1)
        self._items: dict[tuple[str, str, int], WorkItem] = {}
        self._decisions: dict[str, tuple[str, str]] = {}
        self._events: deque[Json] = deque(maxlen=5000)
        self._latest_rows: deque[Json] = deque(maxlen=50)
        self._older_broken_rows: deque[Json] = deque(maxlen=200)
        self._breach_count = 0
        self._secrets: set[str] = set()
        self._reader = asyncio.create_task(self._read_events())

    async def close(self) -> None:
        self._reader.cancel()
        await asyncio.wait([self._reader])
        await self._redis.aclose()

    def view(self) -> Json:
        items = list(map(asdict, self._items.values()))
        return {"member_id": self.member_id, "assignments": items, "events": list(self._events)}

    def summary(self) -> Json:
        """For the page: the latest events and older ones that broke the contract, masked."""
        items = masked(list(map(asdict, list(self._items.values())[-50:])), list(self._secrets))
        events = [*self._older_broken_rows, *self._latest_rows]
        return {"assignments": items, "events": events, "breach_count": self._breach_count}

    async def assign(self, fields: Json) -> Json:
        work = fields.get("assignment_id") or f"work-{next(self._numbers)}"
        key = fields.get("root_task_id", _ROOT), work, fields.get("revision", 1)
        message_id = f"message-{'-'.join(map(str, key))}"
        if fields.get("reissue"):
            self._items.pop(key, None)
            message_id += f"-{next(self._numbers)}"
        item = self._items.setdefault(key, WorkItem(*key, fields["text"]))
        envelope = self._envelope(message_id, *key[:2])
        await self.send({**envelope, "intent": "send", "revision": key[2], "text": fields["text"]})
        for (root, other, revision), earlier in self._items.items():
            if (root, other) == key[:2] and revision < key[2] and not earlier.outcomes:
                earlier.status = "superseded"
        return asdict(item)

    async def assign_task(self, fields: Json) -> Json:
        root, work = f"team-{_ID}-task-{next(self._numbers) + 1}", "single-member"
        item = self._items[root, work, 1] = WorkItem(root, work, 1, fields["text"])
        envelope = self._envelope(f"message-{root}", root, work)
        envelope |= {"from": "clawmanager", "intent": "run_task", "revision": 1}
        envelope |= {"executionType": "single_member", "executorMemberKey": self.member_id}
        prompt = fields["text"]
        if earlier := fields.get("follows"):
            envelope["followupContext"] = {"text": earlier, "artifactRefs": []}
            prompt += f"\n\nBackground from an earlier task:\n{earlier}"
        await self.send({**envelope, "prompt": prompt})
        return asdict(item)

    async def set_maintenance(self, fields: Json) -> Json:
        state = json.dumps({"enabled": fields["enabled"]})
        return await self._call(self._redis.set(f"{_PREFIX}maintenance", state))

    async def check(self, fields: Json) -> Json:
        root, work = fields.get("root_task_id", _ROOT), fields["assignment_id"]
        check_id = f"monitor:{root}:{work}:{time.time_ns()}"
        check = {"from": "clawmanager-monitor", "intent": "assignment_status_check"}
        check |= {"checkId": check_id, "prompt": "How far is it?"}
        await self.send(
            {**self._envelope(check_id, root, work), **check, "requiresCompletion": False}
        )
        return {"check_id": check_id}

    async def finish_root(self, fields: Json) -> Json:
        key = f"{_PREFIX}root:{fields.get('root_task_id', _ROOT)}:state"
        return await self._call(self._redis.set(key, '{"terminal": true, "status": "succeeded"}'))

    async def send(self, payload: Any) -> Json:
        text = payload if isinstance(payload, str) else json.dumps(payload)
        inbox = f"{_PREFIX}inbox:{self.member_id}"
        return await self._call(self._redis.xadd(inbox, {"payload": text}))

    async def _call(self, command: Any) -> Json:
        try:
            await command
        except self._errors as error:
            raise Refusal(502, f"Redis: {mask_secrets(str(error))}") from None
        return {}

    def _envelope(self, message_id: str, root: str, work: str) -> Json:
        ids = {"taskId": root, "rootTaskId": root, "workId": work, "assignmentId": work}
        route = {"teamId": _ID, "from": "leader", "to": self.member_id}
        return {"v": 1, "protocolVersion": 4, "messageId": message_id, **route, **ids}

    async def _read_events(self) -> None:
        last = "0"
        while True:
            try:
                for _, entries in await self._redis.xread({f"{_PREFIX}events": last}, 100, 1000):
                    for entry_id, fields in entries:
                        await self._take(fields.get(b"payload", b""))
                        last = entry_id
            except self._errors:
                await asyncio.sleep(0.2)

    async def _take(self, payload: bytes) -> None:
        event = parse(payload)
        if not isinstance(event, dict):
            problem = "it is not JSON" if event is NOT_JSON else "it is not a JSON object"
            self._show(payload, {}, ("ignored", ""), [contract.Breach([], problem)])
            return
        event_id = str(event.get("eventId") or next(self._numbers))
        if event_id not in self._decisions:
            revision = event.get("revision")
            ids = str(event.get("rootTaskId")), str(event.get("assignmentId"))
            item = self._items.get((*ids, revision if isinstance(revision, int) else 1))
            verdict = self._judge.take(item, event) if item else ("ignored", "no such assignment")
            self._decisions[event_id] = verdict
            self._events.append({"decision": verdict[0], "reason": verdict[1], "payload": event})
            self._show(payload, event, verdict, contract.schema_breaches("team", "Event", event))
        if event.get("event") == "completion_proposed":
            decision, reason = self._decisions[event_id]
            answer = json.dumps({"decision": decision, "reason": reason})
            completion = event.get("completionId")
            for end, days in (
                (f"state:{completion}", 7),
                (f"ack:{completion}:{event.get('attemptId')}", 1),
            ):
                name = re.sub(r"[^A-Za-z0-9_:.-]", "-", f"{_PREFIX}completion-{end}")
                await self._redis.set(name, answer, ex=days * 86400)

    def _show(
        self, payload: bytes, event: Json, verdict: tuple[str, str], broken: list[contract.Breach]
    ) -> None:
        secrets = list(secrets_in(readable(payload)))
        self._secrets.update(secrets)  # An assignment's summary may repeat a secret.
        row = {"at": time.time(), "verdict": list(verdict)}
        row |= {"event": event.get("event"), "assignment_id": event.get("assignmentId")}
        shown = masked({**row, "breaches": list(map(str, broken))}, secrets)
        shown["lines"] = listing(payload, secrets, broken)
        if len(self._latest_rows) == self._latest_rows.maxlen and self._latest_rows[0]["breaches"]:
            self._older_broken_rows.append(self._latest_rows[0])
        self._latest_rows.append(shown)
        self._breach_count += len(broken)
        for breach in shown["breaches"]:
            self._note_breach(f"Team event {shown['event'] or 'with no name'}: {breach}")
