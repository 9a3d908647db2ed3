"""The command queue. It hands a command out once, and never expires or repeats one."""

import time
from collections import defaultdict, deque
from dataclasses import dataclass

from mock_server.common import Json, Refusal, present, rfc3339
from mock_server.state.database import Timestamps, check_width
from mock_server.state.instances import InstanceRecord

# The real server remembers for ever. The mock's memory stays bounded.
_KEPT_COMMANDS = 20_000
_POWER = {"stop_openclaw": "stopped", "start_openclaw": "running", "restart_openclaw": "running"}


@dataclass
class CommandRecord:
    id: int
    instance_id: int
    command_type: str
    payload: Json | None
    issued_at: str
    timeout_seconds: int
    idempotency_key: str
    status: str = "pending"
    started_at: str | None = None
    finished_at: str | None = None
    result: Json | None = None
    error_message: str | None = None

    @property
    def is_finished(self) -> bool:
        return self.status in ("succeeded", "failed")

    def view(self) -> Json:
        return present(vars(self))

    def as_delivered(self) -> Json:
        names = ("id", "command_type", "payload", "issued_at", "timeout_seconds", "idempotency_key")
        return present({name: getattr(self, name) for name in names})


class Commands:
    def __init__(self, timestamps: Timestamps) -> None:
        self._timestamps = timestamps
        self.last_id = 0
        self._by_id: dict[int, CommandRecord] = {}
        self._by_key: dict[int, dict[str, CommandRecord]] = defaultdict(dict)
        self._pending: dict[int, deque[CommandRecord]] = defaultdict(deque)

    def enqueue(
        self,
        instance: InstanceRecord,
        command_type: str,
        payload: Json | None = None,
        idempotency_key: str = "",
        timeout_seconds: int = 300,
    ) -> CommandRecord:
        key = idempotency_key or f"{command_type}-{time.time_ns()}"
        if earlier := self._by_key[instance.id].get(key):
            return earlier
        self.last_id += 1
        command = CommandRecord(
            id=self.last_id,
            instance_id=instance.id,
            command_type=command_type,
            payload=payload or None,
            issued_at=rfc3339(self._timestamps.now()),
            timeout_seconds=timeout_seconds if timeout_seconds > 0 else 300,
            idempotency_key=key,
        )
        self._by_id[command.id] = self._by_key[instance.id][key] = command
        self._pending[instance.id].append(command)
        if instance.agent is not None:
            instance.desired_power_state = _POWER.get(command_type, instance.desired_power_state)
        if len(self._by_id) > _KEPT_COMMANDS:
            self._forget(next(iter(self._by_id.values())))
        return command

    def of(self, instance: InstanceRecord) -> list[CommandRecord]:
        return list(self._by_key[instance.id].values())

    def get(self, command_id: int) -> CommandRecord | None:
        return self._by_id.get(command_id)

    def has_pending(self, instance: InstanceRecord) -> bool:
        return bool(self._pending[instance.id])

    def dispatch(self, instance: InstanceRecord) -> CommandRecord | None:
        if not self.has_pending(instance):
            return None
        command = self._pending[instance.id].popleft()
        command.status = "dispatched"
        return command

    def find(self, instance: InstanceRecord, command_id: int) -> CommandRecord:
        command = self.get(command_id)
        if command is None or command.instance_id != instance.id:
            raise Refusal(404, "instance command not found")
        return command

    def start(self, command: CommandRecord, body: Json) -> None:
        if command.status in ("pending", "dispatched"):
            command.started_at = self._time(body, "started_at")
            self._advance(command, "running")

    def finish(self, command: CommandRecord, body: Json) -> None:
        if body["status"] not in ("succeeded", "failed"):
            raise Refusal(400, "invalid instance command finish status")
        if command.is_finished:
            return
        message = body.get("error_message", "").strip()
        check_width("update instance command", "error_message", message.encode(), 65_535)
        command.finished_at = self._time(body, "finished_at")
        self._advance(command, body["status"])
        command.result, command.error_message = body.get("result") or None, message or None

    def _time(self, body: Json, field: str) -> str:
        return rfc3339(self._timestamps.given(body.get(field), "update instance command", field))

    def _advance(self, command: CommandRecord, status: str) -> None:
        if command.status == "pending":
            self._pending[command.instance_id].remove(command)
        command.status = status

    def _forget(self, command: CommandRecord) -> None:
        self._advance(command, "forgotten")
        del self._by_id[command.id], self._by_key[command.instance_id][command.idempotency_key]
