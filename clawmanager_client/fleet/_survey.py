"""Reads every instance, and judges it."""

import threading
from collections.abc import Callable, Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass
from datetime import datetime

from clawmanager_client._base.clock import utc_text
from clawmanager_client._base.errors import ClawManagerError, SettingsError, UnavailableError
from clawmanager_client._wire.verdict import Problem, problem, problems_in, verdict_of
from clawmanager_client.fleet._api import UserApi
from clawmanager_client.fleet._options import STATUSES
from clawmanager_client.models import user as wire

_AT_ONCE = 4
_MOST_FAILURES_IN_A_ROW = 8
_STALE_SECONDS = 120
_AT_REST = ("stopped", "deleting")
_HAVE_AGENTS = ("hermes", "openclaw")


@dataclass(frozen=True, slots=True)
class FleetRow:
    id: int
    name: str
    user_id: int | None
    type: str
    mode: str
    agent_version: str
    runtime_version: str
    status: str
    problems: Sequence[Problem]


def survey(api: UserApi, progress: Callable[[int, int], None] = lambda *_: None) -> list[FleetRow]:
    """Worst first. Raises if the instances cannot even be listed."""
    instances, rows = api.instances(), []
    with ThreadPoolExecutor(_AT_ONCE) as threads:
        try:
            for done, row in enumerate(threads.map(_Reader(api).read, instances), 1):
                rows += [row] if row else []
                progress(done, len(instances))
        finally:
            threads.shutdown(cancel_futures=True)
    return sorted(rows, key=lambda row: (STATUSES.index(row.status), row.id))


class _Reader:
    def __init__(self, api: UserApi) -> None:
        self._api = api
        self._lock = threading.Lock()  # Guards `_failures`.
        self._failures = 0

    def read(self, instance: wire.Instance) -> FleetRow | None:
        """None if it has been deleted meanwhile."""
        if instance.status in _AT_REST:
            return judge(instance, wire.RuntimeDetails())
        if self._failures >= _MOST_FAILURES_IN_A_ROW:
            return _unread(instance, "it was not asked for, since the server keeps failing")
        try:
            details = self._api.details(instance.id)
        except SettingsError:
            raise
        except ClawManagerError as error:
            if isinstance(error, UnavailableError):
                with self._lock:
                    self._failures += 1
            is_gone = error.status == 404 and not isinstance(error, UnavailableError)
            return None if is_gone else _unread(instance, str(error))
        with self._lock:
            self._failures = 0
        return judge(instance, details)


def judge(instance: wire.Instance, details: wire.RuntimeDetails) -> FleetRow:
    if instance.status in _AT_REST:
        return _row(instance, details, "stopped", [])
    verdict = verdict_of(_problems(instance, details))
    status, runtime = verdict["status"], details.runtime
    if status == "ok" and instance.status != "running":
        status = "starting"
    elif status == "ok" and not (details.agent and runtime and runtime.health):
        status = "unknown"
    elif status == "ok" and runtime and runtime.openclaw_status == "starting":
        status = "starting"
    if status == "unknown" and instance.type in _HAVE_AGENTS:
        cause, remedy = "its agent has sent no health", "See that its image runs an agent."
        verdict["problems"] = [problem("no_report", "warning", "agent", cause, remedy)]
    return _row(instance, details, status, verdict["problems"])


def _problems(instance: wire.Instance, details: wire.RuntimeDetails) -> Iterator[Problem]:
    if instance.status == "error":
        cause = instance.runtime_error_message or "ClawManager gives no cause"
        yield problem("instance_failed", "error", "instance", cause)
    agent = details.agent
    if agent is None:
        return
    if agent.status != "online":  # What it last reported may no longer be true.
        if instance.status == "running":
            cause = f"it has sent no heartbeat since {_moment(agent.last_heartbeat_at)}"
            yield problem("agent_offline", "error", "agent", cause)
    elif _is_stale(agent):
        cause = f"it sends heartbeats, but no report since {_moment(agent.last_reported_at)}"
        yield problem("report_stale", "warning", "agent", cause)
    elif details.runtime and agent.last_reported_at:
        yield from _reported(details.runtime)


def _is_stale(agent: wire.AgentRecord) -> bool:
    """Both times are the server's, so our own clock does not count."""
    if not (agent.last_heartbeat_at and agent.last_reported_at):
        return False
    return (agent.last_heartbeat_at - agent.last_reported_at).total_seconds() > _STALE_SECONDS


def _reported(runtime: wire.RuntimeRecord) -> list[Problem]:
    health = runtime.health or {}
    listed = health.get("problems")
    found = list(filter(None, map(_as_problem, listed))) if isinstance(listed, list) else []
    # Another agent lists no problems, so its plain fields are read.
    facts = {} if found else {k: v for k, v in health.items() if not k.endswith("_process")}
    if not any(one["subject"] == "gateway" for one in found):
        details = (value for name, value in health.items() if name.endswith("_process_detail"))
        facts |= {"its_process": runtime.openclaw_status, "its_process_detail": next(details, None)}
        facts["desired_power_state"] = health.get("desired_power_state")
    found += problems_in(facts)
    severities = {one["severity"] for one in found}
    if severities.isdisjoint(("error", str(health.get("status")))):
        found += problems_in({"health": health.get("status")})
    return found


def _as_problem(value: object) -> Problem | None:
    match value:
        case {"code": code, "severity": severity, "cause": cause}:
            assert isinstance(value, dict)
            level = "warning" if severity == "warning" else "error"
            return problem(
                str(code), level, str(value.get("subject", "")), cause, value.get("remedy")
            )
    return None


def _unread(instance: wire.Instance, cause: str) -> FleetRow:
    known = verdict_of(_problems(instance, wire.RuntimeDetails()))["problems"]
    unread = problem(
        "unreadable", "warning", "server", cause, "Try again, and read the server's log."
    )
    return _row(instance, wire.RuntimeDetails(), "error" if known else "unknown", [*known, unread])


def _row(
    instance: wire.Instance, details: wire.RuntimeDetails, status: str, problems: list[Problem]
) -> FleetRow:
    return FleetRow(
        instance.id,
        instance.name or "",
        instance.user_id,
        instance.type or "",
        instance.instance_mode or "pro",
        (details.agent and details.agent.agent_version) or "",
        (details.runtime and details.runtime.openclaw_version) or "",
        status,
        problems,
    )


def _moment(moment: datetime | None) -> str:
    return utc_text(moment.timestamp()) if moment else "it was made"
