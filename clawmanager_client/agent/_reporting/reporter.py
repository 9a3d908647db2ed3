"""Heartbeats and state reports. Both carry the whole present state, and are never queued."""

import threading
from collections.abc import Callable, Mapping, Sequence
from typing import Any

from clawmanager_client import models
from clawmanager_client._base.errors import ClawManagerError
from clawmanager_client._base.state_file import state_problems
from clawmanager_client._base.text import scrub
from clawmanager_client._wire.verdict import problems_in, verdict_of
from clawmanager_client.agent._commands.job import Handler, Job
from clawmanager_client.agent._config.control import Control
from clawmanager_client.agent._core.connection import Connection
from clawmanager_client.agent._core.events import Event
from clawmanager_client.agent._core.loop import Loop
from clawmanager_client.agent._core.shared import Shared
from clawmanager_client.agent._reporting.disk_use import DiskUse
from clawmanager_client.agent._reporting.governance import llm_fields
from clawmanager_client.agent._reporting.metrics import Metrics, Sample
from clawmanager_client.agent._reporting.monitor import RuntimeMonitor
from clawmanager_client.agent._reporting.pod_share import PodShare
from clawmanager_client.toolkit._process import Status

STATE_INTERVAL = 5
_CRASH_LOOP = 3
_LEAST_GAP = 0.25  # A burst of changes makes one extra report.
_LEAST_SAMPLE_AGE = 2  # The UI derives rates from neighbouring samples.


_Fields = Callable[[], Mapping[str, Any]]


class Reporter:
    def __init__(
        self,
        runtime_name: str,
        connection: Connection,
        monitor: RuntimeMonitor,
        disk_use: DiskUse,
        pod_share: PodShare | None,
        control: Control,
        shared: Shared,
        *,
        health_from: Sequence[_Fields],
        summary_from: Sequence[_Fields],
    ) -> None:
        self._runtime_name = runtime_name
        self._connection = connection
        self._monitor = monitor
        self._metrics = Metrics(runtime_name, disk_use, pod_share=pod_share)
        self._pod_share = pod_share
        self._control = control
        self._shared = shared
        self._health_from = [*health_from, pod_share.health] if pod_share else health_from
        self._summary_from = [*summary_from, pod_share.summary] if pod_share else summary_from
        self._reporting = threading.Lock()  # Held from taking a sample until it has been sent.
        self._sample: Sample | None = None
        self._sampled_at = 0.0
        self._desired_state: str | None = None
        self.health: dict[str, Any] = {}
        self.heartbeat_error: str | None = None
        self.heartbeats = Loop("heartbeat", self._heartbeat, shared, gap=_LEAST_GAP)
        self.reports = Loop("state report", self._periodic_report, shared, gap=_LEAST_GAP)
        self.reports.backoff.cap = 15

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
            "status": self._monitor.wire_state,
            "health": self.health,
            "system_info": sample.system_info.model_dump(mode="json", include={"sampled_at"}),
            "reported": reported,
        }

    def _report_now(self) -> tuple[Sample, bool]:
        """A fresh sample, and whether the server took its report."""
        with self._reporting:
            sample = self._take_sample()
            try:
                self._report(sample, periodic=False)
            except ClawManagerError:
                return sample, False
            return sample, True

    def _heartbeat(self) -> float:
        # Only cached values, so that a runtime or a disk that hangs cannot delay it.
        self.heartbeats.backoff.cap = min(max(self._connection.heartbeat_interval, 2), 10)
        status, name = self._monitor.status, self._runtime_name
        summary: dict[str, Any] = {
            "runtime": name,
            f"{name}_status": self._monitor.wire_state,
            f"{name}_pid": status.pid,
            "openclaw_pid": status.pid,
        }
        for part in self._summary_from:
            summary.update(part())
        summary.update(self._monitor.summary)
        try:
            with self._connection.calling_in_turn() as client:
                reply = client.heartbeat(
                    status=self._monitor.wire_state,
                    summary=models.Summary.model_construct(**summary),
                    config_revision_id=self._control.revision_id,
                )
        except ClawManagerError as error:
            self.heartbeat_error = str(error)
            raise
        self._desired_state = reply.desired_power_state
        if self.heartbeat_error:
            self.heartbeat_error = None
            self._shared.events.emit(Event.RECONNECTED)
        if reply.has_pending_command:
            self._shared.events.emit(Event.COMMAND_PENDING)
        return self._shared.until_next(self._connection.heartbeat_interval)

    def _periodic_report(self) -> float:
        with self._reporting:
            is_recent = self._shared.clock.now() - self._sampled_at < _LEAST_SAMPLE_AGE
            self._report((is_recent and self._sample) or self._take_sample(), periodic=True)
        return self._shared.until_next(STATE_INTERVAL)

    def _take_sample(self) -> Sample:
        self._sample, self._sampled_at = self._metrics.sample(), self._shared.clock.now()
        return self._sample

    def _report(self, sample: Sample, *, periodic: bool) -> None:
        status = self._monitor.refresh()
        self.health = self._gather_health(status, sample)
        state = models.RuntimeState(
            openclaw_status=self._monitor.wire_state,
            openclaw_pid=status.pid,
            openclaw_version=status.version and scrub(status.version)[:100],
            current_config_revision_id=self._control.revision_id,
            **scrub(llm_fields(self._monitor.llm_provider, self._shared.options.environ)),
        )
        with (
            self._connection.calling_in_turn() if periodic else self._connection.calling() as client
        ):
            client.report_state(runtime=state, system_info=sample.system_info, health=self.health)
        self._shared.events.emit(Event.STATE_REPORTED)

    def _gather_health(self, status: Status, sample: Sample) -> dict[str, Any]:
        process = f"{self._runtime_name}_process"
        health: dict[str, Any] = {
            process: "ok" if status.state in ("running", "ready") else status.state,
            f"{process}_detail": status.detail,
            "metrics_collector": "error" if sample.problems else "ok",
            "metrics_error": "; ".join(sample.problems),
            "metrics_sample_interval_seconds": STATE_INTERVAL,
        }
        pod = self._pod_share
        crashes = pod.recent_crashes() if pod else self._monitor.crashes.count()
        if crashes >= _CRASH_LOOP and status.state != "error":
            health["crashes"] = {
                "status": "warning",
                "reason": f"it has ended {crashes} times in the last 10 minutes",
            }
        for part in self._health_from:
            health.update(part())
        if self._desired_state and status.state != "unknown":
            agrees = (self._desired_state == "running") == (
                status.state not in ("stopped", "error")
            )
            health["power_state"] = "ok" if agrees else "mismatch"
            health["desired_power_state"] = self._desired_state
        health.update(self._monitor.health())
        faults = [*self._shared.faults.recent(), *state_problems(self._shared.options.home)]
        health.update(agent="error" if faults else "ok", agent_error="; ".join(faults))
        health = scrub({name: value for name, value in health.items() if value != ""})
        verdict = verdict_of(problems_in(health))
        if pod:
            pod.tell(verdict)
        return {**health, **verdict}
