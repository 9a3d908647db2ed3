"""Serves the fleet as Prometheus metrics. A scrape never reaches ClawManager."""

import time
from collections import Counter
from collections.abc import Iterator
from typing import NoReturn

from prometheus_client import Metric
from prometheus_client.core import GaugeMetricFamily as Gauge

from clawmanager_client._base.errors import ClawManagerError, SettingsError
from clawmanager_client._base.prometheus import serve_metrics
from clawmanager_client._base.terminal import print_error, say
from clawmanager_client._base.text import one_line, shorten
from clawmanager_client.fleet._api import UserApi
from clawmanager_client.fleet._options import STATUSES
from clawmanager_client.fleet._survey import FleetRow, survey


class Exporter:
    def __init__(self, api: UserApi) -> None:
        self._api = api
        self._rows: list[FleetRow] | None = None
        """None unless the last survey succeeded, so that old health never passes for new."""
        self._succeeded_at = self._took = 0.0

    def run(self, host: str, port: int, pause: float) -> NoReturn:
        serve_metrics(host, port, self._collect)
        say(f"Serving http://{f'[{host}]' if ':' in host else host}:{port}/metrics")
        while True:
            began = time.monotonic()
            try:
                self._rows = survey(self._api)
                self._succeeded_at, self._took = time.time(), time.monotonic() - began
            except SettingsError:
                raise
            except ClawManagerError as error:
                self._rows = None
                print_error(error)
            time.sleep(pause)

    def _collect(self) -> Iterator[Metric]:
        rows = self._rows
        for name, text, value in (
            ("up", "Whether the last survey could list the instances.", rows is not None),
            ("last_success_timestamp_seconds", "When a survey last ended.", self._succeeded_at),
            ("survey_duration_seconds", "How long that survey took.", self._took),
        ):
            yield Gauge(f"clawmanager_fleet_{name}", text, value)
        if rows is None:
            return
        counts = Counter(row.status for row in rows)
        by_status = Gauge("clawmanager_fleet_instances", "Instances by status.", labels=["status"])
        for status in STATUSES:
            by_status.add_metric([status], counts[status])
        yield by_status
        yield from _of_instances(rows)


def _of_instances(rows: list[FleetRow]) -> Iterator[Metric]:
    facts = ["name", "mode", "type", "agent_version", "runtime_version", "status"]
    info = Gauge("clawmanager_instance_info", "Always 1.", labels=["instance_id", *facts])
    kinds = ["code", "severity", "subject"]
    text = "How many such problems it has. `clawmanager-fleet show` has their causes."
    problems = Gauge("clawmanager_instance_problems", text, labels=["instance_id", "name", *kinds])
    for row in rows:
        info.add_metric([str(row.id), *(_label(getattr(row, fact)) for fact in facts)], 1)
        # Prometheus refuses a series that comes twice.
        found = Counter(tuple(_label(one[kind]) for kind in kinds) for one in row.problems)
        for labels, count in found.items():
            problems.add_metric([str(row.id), _label(row.name), *labels], count)
    yield from (info, problems)


def _label(text: str) -> str:
    return shorten(one_line(text), 100)
