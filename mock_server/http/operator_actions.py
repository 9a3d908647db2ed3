"""The actions of `openapi/mock.yaml`: what a user or an accident does on the platform's side."""

import inspect
import io
import secrets
from base64 import b64decode
from collections.abc import Callable
from dataclasses import dataclass
from itertools import islice
from typing import Any

from clawmanager_client._base.text import scrub
from mock_server import contract
from mock_server.common import Json, Refusal, rfc3339
from mock_server.http.faults import Fault, Faults
from mock_server.http.traffic import Traffic, is_routine
from mock_server.masking import masked, secrets_in
from mock_server.packages import Package, make_zip
from mock_server.state.commands import CommandRecord
from mock_server.state.instances import InstanceRecord
from mock_server.state.platform import State
from mock_server.team.team import Teams


@dataclass
class Operator:
    _state: State
    _faults: Faults
    _traffic: Traffic
    _teams: Teams
    _restart: Callable[[Fault], None]

    def __post_init__(self) -> None:
        state = self._state
        self.actions: dict[str, Callable[[Json], Any]] = {
            "create_instance": self._create_instance,
            "enqueue": self._enqueue,
            "expire_sessions": self._expire_sessions,
            "upload_skill": self._upload_skill,
            "attach_skill": lambda fields: self._change_skill(state.instance_skills.attach, fields),
            "detach_skill": lambda fields: self._change_skill(state.instance_skills.detach, fields),
            "publish_revision": self._publish_revision,
            "scanner": self._scanner,
            "inspect": lambda fields: state.view(self._instance(fields)),
            "overview": self._overview,
            "inspect_request": self._inspect_request,
            "fault": self._fault,
            "reset": self._reset,
            **self._teams.actions(),
        }

    async def perform(self, action: str, fields: Any) -> Json:
        if action not in self.actions:
            raise Refusal(404, f"there is no action {action!r}; use {', '.join(self.actions)}")
        if breaches := contract.operations("mock")[action].request_breaches(fields):
            raise Refusal(400, "; ".join(map(str, breaches)))
        answer = self.actions[action](fields)
        return dict(await answer if inspect.isawaitable(answer) else answer)

    def _instance(self, fields: Json) -> InstanceRecord:
        return self._state.instance(fields.get("instance_id"))

    def _create_instance(self, fields: Json) -> Json:
        instance = self._state.instances.add(
            fields["instance_id"], fields.get("type", "hermes"), fields.get("bootstrap_token")
        )
        return {"instance_id": instance.id, "bootstrap_token": instance.bootstrap_token}

    def _enqueue(self, fields: Json) -> Json:
        instance = self._instance(fields)
        arguments = {name: value for name, value in fields.items() if name != "instance_id"}
        command = self._state.commands.enqueue(instance, **arguments)
        revision_id = (command.payload or {}).get("revision_id")
        if command.command_type == "apply_config_revision" and type(revision_id) is int:
            # Only a command queued by hand sets this. Publishing a revision does not.
            instance.runtime["desired_config_revision_id"] = revision_id
        return command.view()

    def _expire_sessions(self, fields: Json) -> Json:
        chosen = "instance_id" in fields
        for instance in [self._instance(fields)] if chosen else self._state.instances.values():
            instance.session_expires = 0
        return {}

    async def _upload_skill(self, fields: Json) -> Json:
        if ("zip" in fields) == ("zip_base64" in fields):
            raise Refusal(400, "give either zip or zip_base64")
        try:
            data = make_zip(fields["zip"]) if "zip" in fields else b64decode(fields["zip_base64"])
        except (ValueError, IndexError) as error:
            raise Refusal(400, f"that is no zip: {error}") from None
        state = self._state
        if name := fields.get("unchecked_as"):
            stand_in = secrets.token_hex(8)
            (state.store / stand_in).write_bytes(data)
            package = Package(name, stand_in, state.store / stand_in, "")
        else:
            filename = fields.get("filename", "skill.zip")
            try:
                package = await state.read_package(io.BytesIO(data), filename)
            except Refusal as refusal:
                raise Refusal(400, str(refusal)) from None
        skill = state.library.add(package)
        return {"skill_id": skill.id, "payload": state.library.install_payload(skill)}

    def _change_skill(
        self, change: Callable[[InstanceRecord, int], CommandRecord | None], fields: Json
    ) -> Json:
        last_id = self._state.commands.last_id
        command = change(self._instance(fields), fields["skill_id"])
        if command is None:
            return {}
        return command.view() | ({"is_earlier": True} if command.id <= last_id else {})

    def _inspect_request(self, fields: Json) -> Json:
        for exchange in (*self._traffic.recent, *self._traffic.broken):
            if exchange.number == fields["number"]:
                return exchange.details()
        raise Refusal(404, f"request {fields['number']} is not among the latest 5,000")

    def _publish_revision(self, fields: Json) -> Json:
        instance = self._instance(fields)
        return self._state.publish(instance, fields["content"], fields.get("checksum")).view()

    def _scanner(self, fields: Json) -> Json:
        self._state.library.scanner_enabled = fields["mode"] == "enabled"
        self._state.instance_skills.collects = fields.get("collect", True)
        return {}

    def _fault(self, fields: Json) -> Json:
        kind = fields["kind"]
        at_once = not fields.keys() & {"route", "count", "rate"}
        if kind == "none":
            self._faults.remove(fields.get("id"), fields.get("route"))
            if not fields.keys() & {"id", "route"}:
                self._state.clock.skew = 0
        elif kind == "skew":
            self._state.clock.skew = self._faults.make(fields).seconds
        elif kind == "restart" and at_once:
            self._restart(self._faults.make(fields))
        elif kind == "expire_session" and at_once:
            self._expire_sessions(fields)
        else:
            self._faults.active.append(self._faults.make(fields))
        return {"faults": [fault.view() for fault in self._faults.active]}

    async def _reset(self, fields: Json) -> Json:
        await self._teams.close()
        self._state.reset()
        self._faults.active.clear()
        self._traffic.clear()
        return {}

    def _overview(self, fields: Json) -> Json:
        state, now = self._state, self._state.clock.now()
        instance = self._instance(fields)
        breaches = self._traffic.breach_counts
        library = state.library.uploaded()[:500]
        overview = {
            "dialect": state.config.dialect,
            "server_time": rfc3339(now),
            "skew": state.clock.skew,
            "instances": [
                {
                    "id": known.id,
                    "status": known.status(now) if known.agent else "never seen",
                    "breach_count": breaches[known.id],
                }
                for known in state.instances.values()
            ],
            "instance_id": instance.id,
            "agent": instance.agent_view(now),
            "runtime": instance.runtime_view(),
            "commands": [command.view() for command in state.commands.of(instance)[:-51:-1]],
            "skills": state.instance_skills.view(instance)[:500],
            "library": [{"id": skill.id, "key": skill.key} for skill in library],
            "faults": [fault.view() for fault in self._faults.active],
            "requests": self._listed_requests(instance.id, fields.get("routine", True)),
            "other_breach_count": breaches[None],
            **state.pods.view(),
            "team": self._teams.summary(),
        }
        for part in ("runtime", "commands", "pods"):
            overview[part] = masked(overview[part], list(secrets_in(overview[part])))
        return dict(scrub(overview))

    def _listed_requests(self, instance_id: int, with_routine: bool) -> list[Json]:
        """The latest 50, and older ones that broke the contract. The newest is first."""
        traffic, callers = self._traffic, (None, instance_id)
        mine = (e for e in reversed(traffic.recent) if e.instance_id in callers)
        latest = (e for e in mine if with_routine or not is_routine(e.view(with_body=False)))
        broken = (e for e in traffic.broken if e.instance_id in callers)
        listed = {e.number: e.view(with_body=False) for e in (*islice(latest, 50), *broken)}
        return [listed[number] for number in sorted(listed, reverse=True)]
