"""Heartbeats and state reports. Both carry the whole present state, and are never queued."""

import logging
import threading
import time
from collections.abc import Callable, Mapping
from dataclasses import dataclass
from typing import Any

from clawmanager_client import models
from clawmanager_client._errors import ClawManagerError
from clawmanager_client._text import scrub
from clawmanager_client.agent._job import Handler, Job
from clawmanager_client.agent._link import Link
from clawmanager_client.agent._loop import Loop
from clawmanager_client.agent._metrics import Metrics, Sample
from clawmanager_client.agent._runtime import Runtime, Status
from clawmanager_client.agent._troubles import Troubles

log = logging.getLogger("clawmanager")

STATE_INTERVAL = 5
_LEAST_GAP = 0.25  # A burst of changes makes one extra report.
_LEAST_SAMPLE_AGE = 2  # The UI derives rates from neighbouring samples.


@dataclass(frozen=True)
class Sources:
    """Where the reporter gets what it does not measure itself."""

    health: Callable[[], Mapping[str, Any]]
    summary: Callable[[], Mapping[str, Any]]
    revision_id: Callable[[], int | None]


class Reporter:
    def __init__(
        self,
        runtime: Runtime,
        link: Link,
        sources: Sources,
        metrics: Metrics,
        troubles: Troubles,
        stop: threading.Event,
    ) -> None:
        self._runtime = runtime
        self._link = link
        self._sources = sources
        self._troubles = troubles
        self._metrics = metrics
        self._reporting = threading.Lock()
        self._looking = threading.Lock()
        self._sample: Sample | None = None
        self._runtime_summary: Mapping[str, Any] = {}
        self._desired_state: str | None = None
        self.status = Status("unknown")
        self.health: dict[str, Any] = {}
        self.heartbeat_error: str | None = None
        self.on_pending_command: Callable[[], None] = lambda: None
        self.on_reconnect: Callable[[], None] = lambda: None
        self.heartbeats = Loop("heartbeat", self._heartbeat, troubles, stop, gap=_LEAST_GAP)
        self.reports = Loop("state report", self._periodic_report, troubles, stop, gap=_LEAST_GAP)
        self.reports.backoff.cap = 15

    def changed(self) -> None:
        """Something that the platform shows has changed."""
        self.heartbeats.wake()
        self.reports.wake()

    def look_at_runtime(self) -> Status:
        with self._looking:
            status = Status("unknown")
            with self._troubles.guard("runtime status"):
                said: object = self._runtime.status()
                if not isinstance(said, Status):
                    raise TypeError(f"status() must return a Status, not a {type(said).__name__}")
                status = said
            before, self.status = self.status, status
        if (status.state, status.pid) != (before.state, before.pid):
            why = f"pid {status.pid}" if status.pid else status.detail
            log.info("%s is %s%s", self._runtime.name, status.state, why and f" ({why})")
            self.changed()
        return status

    def handlers(self) -> dict[str, Handler]:
        return {
            "collect_system_info": Handler("checks", self._collect_system_info),
            "health_check": Handler("checks", self._health_check),
        }

    def _collect_system_info(self, job: Job) -> dict[str, Any]:
        sample, reported = self._report_now()
        info = sample.system_info.model_dump(mode="json", exclude_none=True)
        return {"sampled_at": info["sampled_at"], "system_info": info, "reported": reported}

    def _health_check(self, job: Job) -> dict[str, Any]:
        sample, reported = self._report_now()
        return {
            "status": self.status.state,
            "health": self.health,
            "system_info": sample.system_info.model_dump(mode="json", include={"sampled_at"}),
            "reported": reported,
        }

    def _report_now(self) -> tuple[Sample, bool]:
        """A fresh sample, and whether the server took its report."""
        with self._reporting:
            sample = self._sample = self._metrics.sample()
            try:
                self._report(sample, periodic=False)
            except ClawManagerError:
                return sample, False
            return sample, True

    def _heartbeat(self) -> float:
        # Only cached values, so that a runtime or a disk that hangs cannot delay it.
        began = time.monotonic()
        self.heartbeats.backoff.cap = min(max(self._link.heartbeat_interval, 2), 10)
        status, name = self.status, self._runtime.name
        summary = {
            "runtime": name,
            f"{name}_status": status.state,
            f"{name}_pid": status.pid,
            "openclaw_pid": status.pid,
            **self._sources.summary(),
            **self._runtime_summary,
        }
        try:
            with self._link.calling_in_turn() as client:
                reply = client.heartbeat(
                    status=status.state,
                    summary=models.Summary.model_construct(**summary),
                    config_revision_id=self._sources.revision_id(),
                )
        except ClawManagerError as error:
            self.heartbeat_error = str(error)
            raise
        self._desired_state = reply.desired_power_state
        if self.heartbeat_error:
            self.heartbeat_error = None
            self.on_reconnect()
        if reply.has_pending_command:
            self.on_pending_command()
        return max(0, began + self._link.heartbeat_interval - time.monotonic())

    def _periodic_report(self) -> float:
        with self._reporting:
            began = time.monotonic()
            if self._sample is None or began - self._sample.taken_at >= _LEAST_SAMPLE_AGE:
                self._sample = self._metrics.sample()
            self._report(self._sample, periodic=True)
        return max(0, began + STATE_INTERVAL - time.monotonic())

    def _report(self, sample: Sample, *, periodic: bool) -> None:
        status = self.look_at_runtime()
        self.health = self._gather_health(status, sample)
        with self._troubles.guard("runtime summary"):
            summary = scrub(self._runtime.summary())
            if summary != self._runtime_summary:
                self._runtime_summary = summary
                self.heartbeats.wake()
        state = models.RuntimeState(
            openclaw_status=status.state,
            openclaw_pid=status.pid,
            openclaw_version=status.version and scrub(status.version)[:100],
            current_config_revision_id=self._sources.revision_id(),
        )
        with self._link.calling_in_turn() if periodic else self._link.calling() as client:
            client.report_state(runtime=state, system_info=sample.system_info, health=self.health)

    def _gather_health(self, status: Status, sample: Sample) -> dict[str, Any]:
        process = f"{self._runtime.name}_process"
        health: dict[str, Any] = {
            process: "ok" if status.state == "running" else status.state,
            f"{process}_detail": status.detail,
            "metrics_collector": "error" if sample.problems else "ok",
            "metrics_error": "; ".join(sample.problems),
            "metrics_sample_interval_seconds": STATE_INTERVAL,
            **self._sources.health(),
        }
        if self._desired_state and status.state != "unknown":
            agrees = (self._desired_state == "running") == (status.state in ("starting", "running"))
            health["power_state"] = "ok" if agrees else "mismatch"
            health["desired_power_state"] = self._desired_state
        with self._troubles.guard("runtime health"):
            health.update(self._runtime.health())
        faults = self._troubles.recent()
        health.update(agent="error" if faults else "ok", agent_error="; ".join(faults))
        return dict(scrub({name: value for name, value in health.items() if value != ""}))
