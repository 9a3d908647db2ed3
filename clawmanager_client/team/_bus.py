"""A Team's keys in Redis. It uses only the commands that the strictest server lets workers use."""

import json
from contextlib import suppress
from datetime import UTC, datetime
from typing import Any, TypeVar

import pydantic
import redis
from redis.backoff import NoBackoff
from redis.retry import Retry

from clawmanager_client._base.text import mask_secrets
from clawmanager_client.models.team import Activity, DeadLetter, Maintenance, RootState, Verdict
from clawmanager_client.team._events import Json
from clawmanager_client.team._settings import TeamSettings, key_of

M = TypeVar("M", bound=pydantic.BaseModel)
BusError = redis.RedisError
_BLOCK_MS = 2000
_OVER = ("succeeded", "failed", "cancelled", "completed")


class Bus:
    def __init__(self, settings: TeamSettings) -> None:
        self._settings = settings
        self._redis: Any = redis.Redis.from_url(
            settings.redis_url,
            protocol=2,
            socket_connect_timeout=5,
            socket_timeout=10,
            retry=Retry(NoBackoff(), 0),  # A repeated read would leave an entry pending, unseen.
        )

    def ping(self) -> None:
        self._redis.ping()

    def reconnect(self) -> None:
        """After a failover the old primary keeps its clients, and refuses their writes for good."""
        self._redis.connection_pool.disconnect(inuse_connections=False)

    def join(self) -> None:
        try:
            self._redis.xgroup_create(self._settings.inbox, self._settings.group, "0", True)
        except redis.ResponseError as error:
            if "BUSYGROUP" not in str(error):
                raise

    def read(self, *, pending: bool) -> list[tuple[str, bytes | None]]:
        """The `pending` entries are those that were read before, but not acknowledged."""
        settings, block = self._settings, None if pending else _BLOCK_MS
        streams = {settings.inbox: "0" if pending else ">"}
        found = self._redis.xreadgroup(settings.group, settings.member_id, streams, 4, block)
        entries = found[0][1] if found else []
        return [(number.decode(), (fields or {}).get(b"payload")) for number, fields in entries]

    def acknowledge(self, entry_id: str) -> None:
        self._redis.xack(self._settings.inbox, self._settings.group, entry_id)

    def publish(self, event: Json) -> None:
        self._add(self._settings.events, event)

    def send_to(self, member_id: str, envelope: Json) -> None:
        self._add(key_of(self._settings.team_id, "inbox", member_id), envelope)

    def bury(self, entry_id: str, payload: bytes | None, why: str) -> None:
        ids = {"teamId": self._settings.team_id, "memberId": self._settings.member_id}
        start = (payload or b"")[:4096].decode(errors="replace")
        letter = {"event": "dlq", "redisId": entry_id, "error": why, "message": start, **ids}
        self._add(self._settings.dead_letters, DeadLetter.model_validate(letter).model_dump())

    def announce(self, presence: Json) -> None:
        self._redis.hset(self._settings.presence, self._settings.member_id, json.dumps(presence))

    def sign_as(self, worker_id: str) -> str:
        """Returns the id of the worker that last did so for this member, if any did of late."""
        key = key_of(self._settings.team_id, "worker", self._settings.member_id)
        with suppress(redis.exceptions.NoPermissionError):
            last = self._redis.get(key) or b""
            self._redis.set(key, worker_id, ex=90)
            return str(last.decode(errors="replace"))
        return ""

    def note_activity(self, root: str, work: str, turn_state: str) -> None:
        fields = {"rootTaskId": root, "assignmentId": work, "turnState": turn_state}
        activity = {"schemaVersion": 2, "observedAt": datetime.now(UTC), **fields}
        key = key_of(self._settings.team_id, "assignment-activity", root, work)
        self._redis.set(key, Activity.model_validate(activity).model_dump_json(), ex=120)

    def is_over(self, root: str) -> bool:
        state = self._get(RootState, "root", root, "state")
        return bool(state and (state.terminal or state.status in _OVER))

    def is_in_maintenance(self) -> bool:
        maintenance = self._get(Maintenance, "maintenance")
        return bool(maintenance and maintenance.enabled)

    def verdict_on(self, proposal: Json) -> Verdict | None:
        return self._get(Verdict, "completion-ack", proposal["completionId"], proposal["attemptId"])

    def has_accepted(self, completion_id: str) -> bool:
        verdict = self._get(Verdict, "completion-state", completion_id)
        return bool(verdict and verdict.decision == "accepted")

    def _add(self, stream: str, payload: Json) -> None:
        self._redis.xadd(stream, {"payload": json.dumps(payload)})

    def _get(self, model: type[M], *parts: str) -> M | None:
        try:
            return model.model_validate_json(
                self._redis.get(key_of(self._settings.team_id, *parts)) or ""
            )
        except pydantic.ValidationError:
            return None


def describe(error: Exception) -> str:
    return mask_secrets(str(error) or type(error).__name__)[:300]
