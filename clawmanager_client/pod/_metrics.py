"""The pod's `/metrics`."""

from collections import Counter
from collections.abc import Iterator
from typing import Any

from prometheus_client import Metric
from prometheus_client.core import CounterMetricFamily as Total
from prometheus_client.core import GaugeMetricFamily as Gauge

from clawmanager_client.pod._overview import STATES

_OF_TENANT: tuple[tuple[type[Gauge] | type[Total], str, str], ...] = (
    (Total, "cpu_seconds", "CPU time that its processes have used."),
    (Gauge, "memory_bytes", "Memory of its processes, without the page cache."),
    (Gauge, "memory_limit_bytes", "The memory that it may use, or 0 for no limit."),
    (Gauge, "disk_bytes", "The size of its files, when they were last measured."),
    (Gauge, "disk_limit_bytes", "Its disk quota, or 0 for none."),
    (Total, "restarts", "Restarts of its gateway after a failure."),
    (Total, "programs_ended", "Its programs that were killed for passing a limit."),
)


def metrics_of(pod: dict[str, Any]) -> Iterator[Metric]:
    for name, text, value in (
        ("online", "Whether ClawManager has taken a heartbeat in the last 10 s.", pod["online"]),
        ("draining", "Whether it refuses new tenants.", pod["draining"]),
        ("confined", "Whether the kernel confines its tenants wholly.", not pod["confinement_gap"]),
        ("capacity", "How many tenants it may have.", pod["capacity"]),
        ("waiting_starts", "Starts that queue for the CPU.", pod["waiting_starts"]),
    ):
        yield Gauge(f"clawmanager_pod_{name}", text, value)
    yield Total("clawmanager_pod_wakes", "Sleeping gateways that a request woke.", pod["wakes"])
    states = Counter(dict.fromkeys(STATES, 0))
    states.update(tenant["state"] for tenant in pod["tenants"])
    for family, values in (
        (Gauge("clawmanager_pod_info", "Its version.", labels=["version"]), {pod["version"]: 1}),
        (Gauge("clawmanager_pod_tenants", "Tenants by state.", labels=["state"]), states),
        (
            Total("clawmanager_pod_restarts", "Restarts after a failure.", labels=["process"]),
            pod["restarts"],
        ),
    ):
        for label, value in values.items():
            family.add_metric([label], value)
        yield family
    for kind, name, text in _OF_TENANT:
        family = kind(f"clawmanager_tenant_{name}", text, labels=["instance_id"])
        for tenant in pod["tenants"]:
            if tenant[name] is not None:
                family.add_metric([str(tenant["instance_id"])], tenant[name])
        yield family
