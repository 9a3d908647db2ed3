"""Everything that the pod tells ClawManager."""

import asyncio
import json
import logging
import os
import sys
import time
from collections.abc import Awaitable, Callable, Sequence
from contextlib import suppress
from typing import Any

import psutil

from clawmanager_client._base.errors import ClawManagerError, RejectedError
from clawmanager_client.agent._core.faults import RepeatedWarning
from clawmanager_client.agent._core.loop import Backoff
from clawmanager_client.agent._reporting.disk_use import REMEASURE_SECONDS
from clawmanager_client.models import pod_reports as wire
from clawmanager_client.pod._clients import AsyncReportClient
from clawmanager_client.pod._launcher import Launcher
from clawmanager_client.pod._pool import Pool
from clawmanager_client.pod._settings import PodSettings
from clawmanager_client.pod._tenant import Tenant

log = logging.getLogger("clawmanager")

_BEAT_SECONDS, _METRICS_SECONDS = 2, 5


class Reports:
    def __init__(self, settings: PodSettings, launcher: Launcher, pool: Pool) -> None:
        self._settings = settings
        self._launcher = launcher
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
        self._disk: dict[int, tuple[float, int]] = {}
        self._cpu: tuple[float, dict[int, float]] = (time.monotonic(), {})

    def loops(self) -> list[Awaitable[None]]:
        return [
            self._repeat("heartbeat", self.heartbeat, _BEAT_SECONDS),
            self._repeat("gateway report", self.gateways, _BEAT_SECONDS, self._pool.changed),
            self._repeat("metrics report", self._metrics, _METRICS_SECONDS),
            self._repeat("skills report", self.skills, self._settings.skills_seconds),
        ]

    async def heartbeat(self) -> None:
        async with self._beating:
            if self._registered.is_set():
                try:
                    return await self.client.heartbeat(
                        wire.PodHeartbeat(**self._names, **self._load())
                    )
                except RejectedError as error:
                    if error.status != 404:
                        raise
                    self._registered.clear()
            update = {**self._load(), "capacity": self._settings.capacity}
            pod = await self.client.register(self._settings.identity.model_copy(update=update))
            log.info("registered as pod %d", pod.id)
            self._registered.set()
            self._pool.changed.set()
            return None

    async def gateways(self) -> None:
        async with self._listing:
            states = [
                wire.GatewayState(
                    instance_id=gateway.tenant.instance_id,
                    generation=gateway.tenant.generation,
                    state=gateway.tenant.state,
                    gateway_id=gateway.tenant.gateway_id,
                    gateway_port=gateway.tenant.port,
                    gateway_pid=gateway.tenant.pid,
                    error_message=gateway.tenant.message,
                    health_at=gateway.health_at,
                )
                for gateway in self._pool.gateways.values()
            ]
            await self.client.report_gateways(wire.GatewayReport(**self._names, gateways=states))

    async def skills(self, instance_id: int = 0) -> int:
        """Returns how many instances were reported. One that cannot be read is left out."""
        tenants = [gateway.tenant for gateway in self._pool.gateways.values()]
        chosen = [
            t
            for t in tenants
            if t.instance_id == instance_id or (t.state == "running" and not instance_id)
        ]
        instances = []
        for found in await self._survey(chosen):
            instances.append(
                wire.InstanceSkills(instance_id=found["instance_id"], skills=found["skills"])
            )
            if found["disk_bytes"] is not None:
                self._disk[found["instance_id"]] = time.monotonic(), found["disk_bytes"]
        report = wire.PodSkillReport(**self._names, mode="full", instances=instances)
        await self.client.report_skills(report)
        return len(instances)

    def _load(self) -> dict[str, Any]:
        pool = self._pool
        state = "draining" if pool.draining else "ready"
        return {"state": state, "used_slots": pool.used_slots, "draining": pool.draining}

    async def _survey(self, tenants: Sequence[Tenant]) -> list[dict[str, Any]]:
        if not tenants:
            return []
        kept = ("PATH", "LANG", "LC_ALL", "LD_LIBRARY_PATH", "PYTHONHOME", "PYTHONPATH")
        survey = await asyncio.create_subprocess_exec(
            *(sys.executable, "-P", "-m", "clawmanager_client.pod._survey"),
            env={name: os.environ[name] for name in kept if name in os.environ},
            stdin=asyncio.subprocess.PIPE,
            stdout=asyncio.subprocess.PIPE,
        )
        try:
            output, _ = await survey.communicate(json.dumps(list(map(self._job, tenants))).encode())
        finally:
            with suppress(ProcessLookupError):
                survey.kill()
        return [json.loads(line) for line in output.splitlines()]

    def _job(self, tenant: Tenant) -> dict[str, Any]:
        name = self._launcher.name
        layout = self._launcher.skill_layout(tenant.persistent_dir(name))
        measured = self._disk.get(tenant.instance_id)
        return {
            **vars(tenant),
            "runtime": name,
            "state_dir": str(tenant.persistent_dir(name) / f"{name}-agent"),
            "roots": list(map(str, layout.roots)),
            "skip": list(layout.skip),
            "skip_in_skill": list(layout.skip_in_skill),
            "scratch": layout.scratch,
            "measure_disk": not measured or time.monotonic() - measured[0] > REMEASURE_SECONDS,
        }

    async def _metrics(self) -> None:
        gateways = self._pool.gateways
        sessions = {g.tenant.pid for g in gateways.values() if g.tenant.is_live and g.tenant.pid}
        cpu, memory = await asyncio.to_thread(_use_of, sessions)
        (then, before), now = self._cpu, time.monotonic()
        self._cpu = now, cpu
        spent = sum(max(0, seconds - before.get(pid, 0)) for pid, seconds in cpu.items())
        self._disk = {key: use for key, use in self._disk.items() if key in gateways}
        counters = [c for name, c in psutil.net_io_counters(pernic=True).items() if name != "lo"]
        metrics = wire.PodMetrics(
            **self._names,
            cpu_millis_used=round(1000 * spent / (now - then)) if before else None,
            memory_bytes_used=memory,
            disk_bytes_used=sum(size for _, size in self._disk.values()),
            network_rx_bytes=sum(counter.bytes_recv for counter in counters),
            network_tx_bytes=sum(counter.bytes_sent for counter in counters),
            metrics={
                "gateway_count": len(sessions),
                "resource_limits": self._pool.limits.describe(),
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
        complaint, backoff, wake = RepeatedWarning(), Backoff(cap=seconds), wake or asyncio.Event()
        while True:
            if send != self.heartbeat:
                await self._registered.wait()
            wake.clear()
            began = time.monotonic()
            try:
                await send()
            except Exception as error:
                complaint.log(
                    f"{name}: {error}; retrying", trace=not isinstance(error, ClawManagerError)
                )
                await asyncio.sleep(min(backoff.after(error), 5))
                continue
            complaint.clear(f"{name} works again")
            backoff.failures = 0
            await asyncio.sleep(0.1)  # A burst of changes makes one report.
            with suppress(TimeoutError):
                await asyncio.wait_for(wake.wait(), began + seconds - time.monotonic())


def _use_of(sessions: set[int]) -> tuple[dict[int, float], int]:
    """The CPU seconds by pid, and the memory, of this agent and the gateways' sessions."""
    cpu, memory = {}, 0
    for process in psutil.process_iter():
        with suppress(psutil.Error, OSError):
            if process.pid == os.getpid() or os.getsid(process.pid) in sessions:
                cpu[process.pid] = sum(process.cpu_times()[:4])
                memory += process.memory_info().rss
    return cpu, memory
