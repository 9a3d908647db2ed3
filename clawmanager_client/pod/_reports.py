"""Everything that the pod tells ClawManager."""

import asyncio
import logging
import time
from collections.abc import Awaitable, Callable
from contextlib import suppress
from datetime import UTC, datetime, timedelta
from typing import Any

import psutil

from clawmanager_client._base.backoff import Backoff
from clawmanager_client._base.errors import ClawManagerError, RejectedError
from clawmanager_client.agent._core.faults import RepeatedWarning
from clawmanager_client.models import pod_reports as wire
from clawmanager_client.pod._clients import AsyncReportClient
from clawmanager_client.pod._confinement import confinement_gap
from clawmanager_client.pod._failures import is_retryable
from clawmanager_client.pod._pool import Pool
from clawmanager_client.pod._settings import PodSettings
from clawmanager_client.pod._tenant import Tenant
from clawmanager_client.pod._workspaces import Workspaces

log = logging.getLogger("clawmanager")

_BEAT_SECONDS, _METRICS_SECONDS = 2, 5
_FAILOVER_SECONDS = 10


class Reports:
    def __init__(self, settings: PodSettings, pool: Pool) -> None:
        self._settings = settings
        self._workspaces = Workspaces(pool.pod)
        self._pool = pool
        self.client = AsyncReportClient(
            settings.backend_url,
            settings.report_token,
            proxy=settings.proxy,
            ca_file=settings.ca_file,
        )
        # Not `pod_id`: the server takes an id on trust, so we would never learn that it lost us.
        self._names = settings.identity.model_dump(include={"namespace", "pod_name"})
        self._registered = asyncio.Event()
        # These keep an older heartbeat, or list of gateways, from overtaking a newer one.
        self._beating, self._listing = asyncio.Lock(), asyncio.Lock()
        self._surveys: dict[int, asyncio.Task[None]] = {}
        self._survey_warning = RepeatedWarning()
        self._may_have_lost_gateways = True
        self._silent_until: float | None = None
        self._heard_at = time.monotonic()
        self._cpu = time.monotonic(), time.process_time()

    @property
    def is_known_to_server(self) -> bool:
        return self._registered.is_set() and self._silent_until is None

    @property
    def silence_seconds(self) -> float:
        """Since the server last took a heartbeat, or else since the start."""
        return time.monotonic() - self._heard_at

    def loops(self) -> list[Awaitable[None]]:
        return [
            self._repeat("heartbeat", self.heartbeat, _BEAT_SECONDS),
            self._repeat("gateway report", self.gateways, _BEAT_SECONDS, self._pool.changed),
            self._repeat("metrics report", self._metrics, _METRICS_SECONDS),
            self._repeat("skills report", self._start_surveys, self._settings.skills_seconds),
        ]

    async def heartbeat(self) -> None:
        async with self._beating:
            if await self._is_failing_over():
                return
            if self._registered.is_set():
                try:
                    await self.client.heartbeat(wire.PodHeartbeat(**self._names, **self._load()))
                    self._note_heard()
                    return
                except RejectedError as error:
                    if error.status != 404:
                        raise
                    self._registered.clear()
            update = {**self._load(), "capacity": self._settings.capacity}
            pod = await self.client.register(self._settings.identity.model_copy(update=update))
            log.info("registered as pod %d", pod.id)
            self._registered.set()
            self._note_heard()
            self._pool.changed.set()

    def _note_heard(self) -> None:
        """A failover forgets a tenant that is `error`, and makes no new copy that would end it."""
        before, self._heard_at = self._heard_at, time.monotonic()
        if self._heard_at - before > _FAILOVER_SECONDS:
            self._pool.retire_failed()

    async def gateways(self) -> None:
        async with self._listing:
            states = [_state_of(tenant) for tenant in self._pool.tenants]
            await self.client.report_gateways(wire.GatewayReport(**self._names, gateways=states))

    async def skills(self, instance_id: int = 0) -> int:
        """Report one instance's skills, or with 0 those of all. Returns how many were reported."""
        tenants = [t for t in self._pool.tenants if t.instance_id == instance_id]
        reports = [self._skills_of(t) for t in (tenants if instance_id else self._without_agent())]
        results = await asyncio.gather(*reports, return_exceptions=True)
        if results and all(results):
            raise next(filter(None, results))
        return results.count(None)

    async def _start_surveys(self) -> None:
        """Each tenant has a report of its own, so that a slow workspace delays no other."""
        ended = [self._surveys.pop(n) for n, task in list(self._surveys.items()) if task.done()]
        for tenant in (tenants := self._without_agent()):
            if tenant.instance_id not in self._surveys:
                self._surveys[tenant.instance_id] = asyncio.create_task(self._skills_of(tenant))
        for error in filter(None, [task.exception() for task in ended]):
            self._survey_warning.log(f"skills report: {error}")
        if not tenants:
            await self._send_skills([])

    def _without_agent(self) -> list[Tenant]:
        return [t for t in self._pool.tenants if t.state == "running" and not t.has_agent]

    async def _skills_of(self, tenant: Tenant) -> None:
        await self._send_skills([await self._workspaces.survey(tenant)])

    async def _send_skills(self, instances: list[wire.InstanceSkills]) -> None:
        report = wire.PodSkillReport(**self._names, mode="full", instances=instances)
        await self.client.report_skills(report)

    async def _is_failing_over(self) -> bool:
        """A pod agent that starts again has lost its gateways.

        July's and November's servers go on routing to those, and only a failover makes them create
        the gateways again. So if the server knows this pod, the pod looks dead for a while.
        """
        if self._may_have_lost_gateways:
            long_ago = datetime.now(UTC) - timedelta(days=1)
            beat = wire.PodHeartbeat(
                **self._names, state="draining", draining=True, used_slots=0, reported_at=long_ago
            )
            try:
                await self.client.heartbeat(beat)
            except RejectedError as error:
                if error.status != 404:
                    raise
            else:
                seconds = self._settings.failover_seconds
                log.info("silent for %g s, so that this pod's instances are created again", seconds)
                self._silent_until = time.monotonic() + seconds
            self._may_have_lost_gateways = False
        if self._silent_until is not None and time.monotonic() >= self._silent_until:
            self._silent_until = None
        return self._silent_until is not None

    def _load(self) -> dict[str, Any]:
        pool = self._pool
        state = "draining" if pool.draining else "ready"
        return {"state": state, "used_slots": pool.used_slots, "draining": pool.draining}

    async def _metrics(self) -> None:
        usages = [supervisor.processes.usage for supervisor in self._pool.supervisors.values()]
        (then, before), self._cpu = self._cpu, (time.monotonic(), time.process_time())
        own_cores = (self._cpu[1] - before) / (self._cpu[0] - then)
        counters = [c for name, c in psutil.net_io_counters(pernic=True).items() if name != "lo"]
        metrics = wire.PodMetrics(
            **self._names,
            cpu_millis_used=round(1000 * (own_cores + sum(usage.cpu_cores for usage in usages))),
            memory_bytes_used=psutil.Process().memory_info().rss
            + sum(usage.memory_bytes for usage in usages),
            disk_bytes_used=sum(usage.disk_bytes or 0 for usage in usages),
            network_rx_bytes=sum(counter.bytes_recv for counter in counters),
            network_tx_bytes=sum(counter.bytes_sent for counter in counters),
            metrics={
                "gateway_count": self._pool.used_slots,
                "resource_limits": self._pool.pod.cgroups.describe(),
                "confinement": confinement_gap() or "ok",
            },
        )
        await self.client.report_metrics(metrics)

    async def _repeat(
        self,
        name: str,
        send: Callable[[], Awaitable[object]],
        seconds: float,
        wake: asyncio.Event | None = None,
    ) -> None:
        complaint, wake = RepeatedWarning(), wake or asyncio.Event()

        async def attempt() -> float:
            if send != self.heartbeat:
                await self._registered.wait()
            wake.clear()
            began = time.monotonic()
            await send()
            return began

        async def wait(error: Exception, delay: float) -> None:
            is_bug = not isinstance(error, ClawManagerError)
            complaint.log(f"{name}: {error}; retrying", trace=is_bug)
            await asyncio.sleep(min(delay, 5))

        while True:
            began = await Backoff(cap=seconds).retry_async(attempt, wait)
            complaint.clear(f"{name} works again")
            await asyncio.sleep(0.1)  # A burst of changes makes one report.
            with suppress(TimeoutError):
                await asyncio.wait_for(wake.wait(), began + seconds - time.monotonic())


def _state_of(tenant: Tenant) -> wire.GatewayState:
    failure = tenant.failure
    return wire.GatewayState(
        instance_id=tenant.instance_id,
        generation=tenant.generation,
        state=tenant.state,
        gateway_id=tenant.gateway_id,
        gateway_port=tenant.port,
        gateway_pid=tenant.pid,
        workspace_path=tenant.workspace,
        error_message=tenant.message,
        failure_class=failure.cause if failure else None,
        exit_code=failure.exit_code if failure else None,
        retryable=is_retryable(failure.cause) if failure else None,
        health_at=tenant.health_at,
    )
