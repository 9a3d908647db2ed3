"""The pod and its tenants at one moment, for `status`, `doctor` and `/metrics`."""

from collections.abc import Iterator
from typing import Any

from clawmanager_client._version import __version__
from clawmanager_client._wire.verdict import Problem, problem, problems_in, verdict_of
from clawmanager_client.agent._reporting.pod_share import limits_health
from clawmanager_client.pod._confinement import confinement_gap
from clawmanager_client.pod._pool import Pool
from clawmanager_client.pod._reports import Reports
from clawmanager_client.pod._supervisor import Supervisor

STATES = ("starting", "running", "asleep", "error", "stopped")
_ONLINE_SECONDS = 10  # After that, the server moves the tenants elsewhere.


def overview(pool: Pool, reports: Reports) -> dict[str, Any]:
    """Any thread may call it."""
    settings, counts = pool.pod.settings, pool.pod.counts.copy()
    return {
        "pod": settings.identity.pod_name,
        "version": __version__,
        "online": reports.is_known_to_server and reports.silence_seconds < _ONLINE_SECONDS,
        "draining": pool.draining,
        "capacity": settings.capacity,
        "confinement_gap": confinement_gap(),
        "waiting_starts": pool.pod.starts.waiting,
        "wakes": counts.pop("wakes", 0),
        "restarts": {"gateway": 0, **counts},
        "tenants": [_describe(s) for _, s in sorted(pool.supervisors.copy().items())],
    }


def _describe(supervisor: Supervisor) -> dict[str, Any]:
    tenant, usage = supervisor.tenant, supervisor.processes.usage
    is_asleep = tenant.state == "running" and supervisor.gateway.phase == "asleep"
    # The gap in confinement is the pod's, and is shown once.
    problems = (one for one in _problems(supervisor) if one["code"] != "not_confined")
    return {
        "instance_id": tenant.instance_id,
        "state": "asleep" if is_asleep else tenant.state,
        **verdict_of(problems if tenant.state != "stopped" else ()),
        **usage.describe(),
        "cpu_seconds": usage.cpu_seconds,
        "programs_ended": usage.programs_ended,
        "restarts": supervisor.gateway.restarts,
    }


def _problems(supervisor: Supervisor) -> Iterator[Problem]:
    tenant, helpers = supervisor.tenant, supervisor.helpers
    if tenant.state == "error":
        yield problem("instance_failed", "error", "instance", tenant.message)
    if helpers and (why := helpers.why_agent_is_silent()):
        yield problem("agent_offline", "error", "agent", why)
    elif helpers and helpers.verdict:
        for one in helpers.verdict.problems:
            yield problem(one.code, one.severity, one.subject, one.cause, one.remedy)
        return
    yield from problems_in(limits_health(supervisor.processes.usage.describe(), ""))
