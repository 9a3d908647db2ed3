"""Lite pods, and where each Lite instance is bound."""

import secrets
from dataclasses import dataclass, field
from pathlib import Path

from mock_server.common import Json, Refusal, ServerClock, present, rfc3339
from mock_server.dialects import Rules
from mock_server.go_json import parse_time

SILENCE_SECONDS = 10
CAPACITY = 100
_MOST_PODS = 1000
_STATES = {
    **dict.fromkeys(("running", "ready", "healthy"), "running"),
    **dict.fromkeys(("error", "failed", "failure", "errored"), "error"),
    **dict.fromkeys(("stopped", "deleted"), "stopped"),
}
_FINAL = (
    *("permission denied", "unauthorized", "invalid configuration", "missing api key"),
    *("missing_llm_credentials", "workspace_unusable"),
)
_PASSING = (
    *("process exited", "gateway exited unexpectedly", "exit status ", "signal: killed"),
    *("out of memory", "oom", "health check failed", "readiness probe failed"),
)
_PASSING_CODES = (
    *("gateway_process_exited", "port_conflict", "http_health_failed", "dashboard_not_ready"),
    *("dashboard_http_unavailable", "gateway_health_unavailable", "websocket_unavailable"),
)


def mapped_state(word: str) -> str:
    """The server reads any state that it does not know, even `unhealthy`, as creating."""
    return _STATES.get(word.strip().lower(), "creating")


def is_worth_a_restart(message: str) -> bool:
    """Whether November's server restarts a gateway that failed with this message."""
    text = message.strip().lower()
    if any(words in text for words in _FINAL):
        return False
    return text in _PASSING_CODES or any(words in text for words in _PASSING)


@dataclass
class PodRecord:
    id: int
    fields: Json
    last_seen: float = 0

    def view(self) -> Json:
        seen = rfc3339(self.last_seen)
        return {**self.fields, "id": self.id, "capacity": CAPACITY, "last_seen_at": seen}


@dataclass
class Binding:
    instance_id: int
    options: Json
    """The fields of the `start_gateway` action."""
    generation: int = 0
    state: str = "pending"
    pod_id: int | None = None
    port: int | None = None
    gateway_id: str | None = None
    pid: int | None = None
    error_message: str | None = None
    untold_pod_id: int | None = None
    """A pod that may still run an earlier generation, because a failover sends it no DELETE."""
    confirmed: float = 0
    restarts: int = 0
    restart_at: float = 0
    token: str = field(default_factory=lambda: f"igt_{secrets.token_hex(32)}")
    access_token: str = field(default_factory=lambda: secrets.token_hex(16))
    """The token that a browser sends to the proxy."""
    home: Path | None = None
    """The runtime's folder in the workspace, once a pod was asked to create the gateway."""

    @property
    def ids(self) -> tuple[int, int]:
        uid = self.options.get("uid", 200_000 + self.instance_id)
        return uid, self.options.get("gid") or uid

    def place(self, pod_id: int, port: int | None = None) -> None:
        self.state, self.error_message, self.pod_id, self.port = "creating", None, pod_id, port

    def release(self, state: str = "pending", error_message: str | None = None) -> None:
        self.state, self.error_message = state, error_message
        self.pod_id = self.port = self.gateway_id = self.pid = None

    def view(self) -> Json:
        hidden = ("options", "confirmed", "restart_at", "token", "access_token", "home")
        return present({name: value for name, value in vars(self).items() if name not in hidden})


class Pods:
    def __init__(self, clock: ServerClock, rules: Rules) -> None:
        self._clock = clock
        self._rules = rules
        self.by_id: dict[int, PodRecord] = {}
        self.bindings: dict[int, Binding] = {}

    def view(self) -> Json:
        return {
            "pods": [pod.view() for pod in self.by_id.values()],
            "gateways": [binding.view() for binding in self.bindings.values()],
        }

    def register(self, body: Json) -> PodRecord:
        if body["runtime_type"].strip().lower() not in ("hermes", "openclaw"):
            raise Refusal(400, "unsupported runtime type")
        pod = self._named(body) or PodRecord(len(self.by_id) + 1, {})
        if pod.id > _MOST_PODS:
            raise Refusal(500, "the mock holds as many pods as it will; reset it")
        self.by_id[pod.id] = pod
        kept = ("state", "draining", "used_slots") if self._rules.register_keeps_pod_state else ()
        before = {name: pod.fields[name] for name in kept if name in pod.fields}
        self.update(pod, {**body, "state": body.get("state") or "ready", **before})
        return pod

    def identify(self, body: Json) -> PodRecord:
        if body.get("pod_id", 0) > 0:  # The server does not check that this pod exists.
            return self.by_id.get(body["pod_id"]) or PodRecord(body["pod_id"], {})
        if not (body.get("namespace") and body.get("pod_name")):
            raise Refusal(400, "pod_id or namespace and pod_name are required")
        pod = self._named(body)
        if pod is None:
            raise Refusal(404, "runtime pod not found")
        return pod

    def update(self, pod: PodRecord, body: Json) -> None:
        """Until November, the agent's own clock decides whether it looks alive."""
        pod.last_seen = self._clock.now()
        if "reported_at" in body and not self._rules.ignores_pod_clock:
            pod.last_seen = parse_time(body["reported_at"])
        pod.fields.update({k: v for k, v in body.items() if k not in ("pod_id", "reported_at")})

    def take_snapshot(self, pod: PodRecord, gateways: list[Json]) -> None:
        now = self._clock.now()
        for item in gateways:
            binding = self.bindings.get(item.get("instance_id", 0))
            if binding and (binding.pod_id, binding.generation) == (pod.id, item.get("generation")):
                binding.state, binding.confirmed = mapped_state(item.get("state", "")), now
                binding.pid = item.get("gateway_pid")
                binding.error_message = (
                    None if binding.state == "running" else item.get("error_message")
                )
        generations = {item.get("instance_id"): item.get("generation") for item in gateways}
        for binding in self.bindings.values():
            is_gone = generations.get(binding.instance_id) in (None, binding.generation)
            if binding.untold_pod_id == pod.id and is_gone:
                binding.untold_pod_id = None
        if self._rules.keeps_unreported_gateways:
            return
        for binding in self.on(pod):
            if binding.state == "running" and now - binding.confirmed >= SILENCE_SECONDS:
                binding.release()

    def fail_over(self) -> None:
        """A silent pod is sent no DELETE, so one that was only cut off goes on running."""
        for pod in self.by_id.values():
            if self._clock.now() - pod.last_seen > SILENCE_SECONDS:
                pod.fields["state"] = "unhealthy"
                for binding in self.on(pod):
                    binding.generation += 1
                    if binding.state in ("creating", "running"):
                        binding.untold_pod_id = pod.id
                    if binding.state == "error" and not self._rules.pod_chooses_port:
                        binding.release("error", binding.error_message)
                    else:
                        binding.release()

    def on(self, pod: PodRecord) -> list[Binding]:
        return [binding for binding in self.bindings.values() if binding.pod_id == pod.id]

    def _named(self, body: Json) -> PodRecord | None:
        names = ("namespace", "pod_name")
        same = (p for p in self.by_id.values() if all(p.fields[n] == body[n] for n in names))
        return next(same, None)
