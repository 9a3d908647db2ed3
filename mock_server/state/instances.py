"""Instances, their sessions, and what their agents have reported."""

import secrets
from dataclasses import dataclass, field

from mock_server.common import Json, Refusal, ServerClock, present, rfc3339
from mock_server.dialects import Rules
from mock_server.state.database import Timestamps, check_width

_LLM_FIELDS = ("llm_config_status", "llm_provider_base_url", "llm_config_fingerprint")
_SESSION_SECONDS = 24 * 3600
_CREATE_AGENT, _UPDATE_STATUS = "create instance agent", "update instance runtime status"


@dataclass
class InstanceRecord:
    id: int
    type: str
    bootstrap_token: str
    name: str = ""
    session_token: str | None = None
    session_expires: float = 0
    last_heartbeat: float = 0
    desired_power_state: str = "running"
    agent: Json | None = None
    runtime: Json = field(default_factory=dict)
    variables: dict[str, str] = field(default_factory=dict)
    """What its user's choices add to the environment."""

    def status(self, now: float) -> str:
        age = now - self.last_heartbeat
        return "online" if age <= 45 else "stale" if age <= 120 else "offline"

    def agent_view(self, now: float) -> Json | None:
        if self.agent is None:
            return None
        heartbeat_at = rfc3339(self.last_heartbeat)
        return {**self.agent, "status": self.status(now), "last_heartbeat_at": heartbeat_at}

    def runtime_view(self) -> Json | None:
        if self.agent is None:
            return None
        fixed = {"instance_id": self.id, "infra_status": "ready", "agent_status": "online"}
        return present({**fixed, "openclaw_status": "unknown", **self.runtime})


class Instances(dict[int, InstanceRecord]):
    def __init__(self, clock: ServerClock, timestamps: Timestamps, rules: Rules) -> None:
        super().__init__()
        self._rules = rules
        self._clock = clock
        self._timestamps = timestamps
        self._by_session: dict[str, InstanceRecord] = {}

    def add(
        self, instance_id: int, kind: str = "hermes", token: str | None = None
    ) -> InstanceRecord:
        if instance_id in self:
            raise Refusal(409, f"instance {instance_id} exists already")
        token = token or f"agt_boot_{secrets.token_hex(24)}"
        return self.setdefault(instance_id, InstanceRecord(instance_id, kind, token))

    def register(self, token: str, body: Json, address: str | None) -> InstanceRecord:
        if body["instance_id"] < 1:
            raise Refusal(400, "InstanceID must be at least 1 characters")
        if not body["agent_id"].strip():
            raise Refusal(400, "agent id is required")
        if body["protocol_version"].strip() != "v1":
            raise Refusal(400, "unsupported agent protocol version")
        instance = self.get(body["instance_id"])
        if instance is None or instance.bootstrap_token != token:
            raise Refusal(400, "invalid agent bootstrap token")
        if instance.type not in ("hermes", "openclaw"):
            kinds = "managed runtime" if self._rules.has_newer_replies else "openclaw or hermes"
            raise Refusal(403, f"agent registration is only supported for {kinds} instances")
        check_width(_CREATE_AGENT, "agent_id", body["agent_id"], 255)
        check_width(_CREATE_AGENT, "agent_version", body["agent_version"], 50)
        now = self._clock.now()
        self._by_session.pop(instance.session_token or "", None)
        instance.session_token = f"agt_sess_{secrets.token_hex(24)}"
        self._by_session[instance.session_token] = instance
        instance.session_expires, instance.last_heartbeat = now + _SESSION_SECONDS, now
        instance.agent = {
            "agent_id": body["agent_id"],
            "agent_version": body["agent_version"],
            "protocol_version": "v1",
            "capabilities": body.get("capabilities", []),
            "host_info": body.get("host_info", {}),
            "last_seen_ip": address,
            "registered_at": rfc3339(now),
        }
        return instance

    def of_session(self, token: str) -> InstanceRecord | None:
        return self._by_session.get(token)

    def authenticate(self, token: str) -> InstanceRecord:
        if not token:
            raise Refusal(401, "Agent session token is required")
        instance = self.of_session(token)
        if instance is None or instance.session_expires <= self._clock.now():
            raise Refusal(401, "invalid or expired agent session token")
        return instance

    def heartbeat(self, instance: InstanceRecord, body: Json) -> None:
        self._take_status(instance, body)
        instance.last_heartbeat = self._clock.now()
        instance.session_expires = instance.last_heartbeat + _SESSION_SECONDS
        if "summary" in body:
            instance.runtime["summary"] = body["summary"]
            pid = body["summary"].get("openclaw_pid")
            if isinstance(pid, int | float) and not isinstance(pid, bool):
                instance.runtime["openclaw_pid"] = int(pid)

    def report_state(self, instance: InstanceRecord, body: Json) -> None:
        state = body.get("runtime", {})
        at = self._timestamps.given(body.get("reported_at"), _UPDATE_STATUS, "last_reported_at")
        check_width(_UPDATE_STATUS, "openclaw_version", state.get("openclaw_version", ""), 100)
        self._take_status(instance, state)
        if state.get("openclaw_version"):
            instance.runtime["openclaw_version"] = state["openclaw_version"]
        # The agent's own clock decides whether it looks alive.
        instance.last_heartbeat = at
        system_info = body.get("system_info")
        llm = {name: state[name] for name in _LLM_FIELDS if state.get(name)}
        if llm and self._rules.has_governance:
            system_info = {**(system_info or {}), **llm}
        instance.runtime.update(
            openclaw_pid=state.get("openclaw_pid"),
            system_info=system_info,
            health=body.get("health"),
            last_reported_at=rfc3339(at),
        )
        assert instance.agent is not None
        instance.agent["last_reported_at"] = instance.runtime["last_reported_at"]

    def _take_status(self, instance: InstanceRecord, state: Json) -> None:
        check_width(_UPDATE_STATUS, "openclaw_status", state.get("openclaw_status", ""), 30)
        if state.get("openclaw_status"):
            instance.runtime["openclaw_status"] = state["openclaw_status"]
        instance.runtime["current_config_revision_id"] = state.get("current_config_revision_id")
