"""Serves metrics to Prometheus. Import it only when that is asked for."""

from collections.abc import Callable, Iterable

from prometheus_client import CollectorRegistry, Metric, start_http_server
from prometheus_client.registry import Collector

from clawmanager_client._base.errors import SettingsError


def serve_metrics(host: str, port: int, collect: Callable[[], Iterable[Metric]]) -> None:
    """On threads of its own, until the process ends."""

    class OnDemand(Collector):
        def collect(self) -> Iterable[Metric]:
            return collect()

    (registry := CollectorRegistry()).register(OnDemand())
    try:
        start_http_server(port, host, registry)
    except OSError as error:
        raise SettingsError(f"cannot serve metrics on {host}:{port}: {error.strerror}") from None
