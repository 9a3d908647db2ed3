"""A tenant's processes. Each that the pod starts leads a session of its own."""

import asyncio
import os
import signal
import time
from collections import Counter
from collections.abc import Callable, Collection, Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass, field

from clawmanager_client.models.pod_control import CreateGateway
from clawmanager_client.pod._launcher import Launcher
from clawmanager_client.pod._limits.cgroups import Cgroups
from clawmanager_client.pod._limits.watch import Watch
from clawmanager_client.pod._settings import PodSettings
from clawmanager_client.pod._spawner import Child, Spawner
from clawmanager_client.pod._starts import StartQueue
from clawmanager_client.pod._tenant import (
    Tenant,
    confinement_of,
    environment_for,
    kill_all_of_uid,
    requested_variables,
)
from clawmanager_client.pod._tenant_log import TenantLog
from clawmanager_client.pod._watchdog import all_running, family
from clawmanager_client.toolkit._process import ProcessId


@dataclass(frozen=True)
class PodResources:
    """What the tenants share."""

    settings: PodSettings
    launcher: Launcher
    spawner: Spawner
    cgroups: Cgroups
    watch: Watch
    starts: StartQueue
    changed: Callable[[], None]
    """Has every tenant's state reported, and its processes guarded."""
    counts: Counter[str] = field(default_factory=Counter)
    """The number of `wakes`, and of restarts by process name, since the pod agent started."""


class Processes:
    def __init__(self, pod: PodResources, tenant: Tenant, request: CreateGateway) -> None:
        self.sessions: set[int] = set()
        self.requested = requested_variables(request)
        self.confinement = confinement_of(tenant, pod.settings)
        self.log = TenantLog(
            tenant.instance_id, self.requested, as_json=pod.settings.logging.as_json
        )
        self.usage = pod.watch.add(tenant, self.sessions)
        self._pod = pod
        self._tenant = tenant

    def environment(self) -> dict[str, str]:
        return environment_for(self._tenant, self.requested, self._pod.settings, self._pod.launcher)

    async def spawn(
        self, command: Sequence[str], stdin: int, more: Mapping[str, str] | None = None
    ) -> Child:
        """Raises `OSError`."""
        own_stdin = os.dup(stdin)  # It may outlive this call.
        spawning = asyncio.ensure_future(self._spawn(command, own_stdin, more or {}))
        spawning.add_done_callback(lambda _: os.close(own_stdin))
        try:
            return await asyncio.shield(spawning)
        except asyncio.CancelledError:  # The fork server may be slow, and the lease cannot wait.
            spawning.add_done_callback(_kill_late_comer)
            raise

    async def has_children(self, child: Child) -> bool:
        running = await asyncio.to_thread(list, all_running())
        return bool(family(running, self._tenant.uid, [child.pid]) - {child.pid})

    async def end(self, child: Child) -> None:
        """End the child and its session. Processes that a user has detached keep running."""

        def session() -> set[ProcessId]:
            members = (p.pid for p in all_running() if (p.session, p.uid) == (child.pid, uid))
            return set(filter(None, map(ProcessId.of, members)))

        uid = self._tenant.uid
        await self._end(session, self._pod.settings.stop_seconds)
        self.sessions.discard(child.pid)

    async def end_all(self, patience: float) -> None:
        if not patience:
            self.kill_at_once()
        await self._end(self._all, patience, of_uid=True)
        await self.kill_strays()
        self.sessions.clear()
        self._pod.cgroups.lift(self._tenant.gateway_id)

    async def end_all_but(self, spared: Callable[[], object]) -> None:
        """`spared` gives the pid of a process that we started, whose session runs on."""

        def others() -> set[ProcessId]:
            running = [p for p in all_running() if p.uid == self._tenant.uid]
            ours = family(running, self._tenant.uid, set(self.sessions))
            found = (p for p in running if self.confinement.owns_uid or p.pid in ours)
            return set(filter(None, (ProcessId.of(p.pid) for p in found if p.session != spared())))

        await self._end(others, self._pod.settings.stop_seconds)
        self.sessions.intersection_update({spared()})

    def kill_at_once(self) -> None:
        for leader in self.sessions:
            with suppress(OSError):
                if os.stat(f"/proc/{leader}").st_uid == self._tenant.uid:
                    os.killpg(leader, signal.SIGKILL)

    async def kill_strays(self) -> None:
        if self._pod.settings.owns_uids:
            await asyncio.to_thread(kill_all_of_uid, self._tenant)

    async def _spawn(self, command: Sequence[str], stdin: int, more: Mapping[str, str]) -> Child:
        pod, tenant = self._pod, self._tenant
        env = {**self.environment(), **more}
        child = await pod.spawner.spawn(self.confinement, command, env, stdin, self.log.writer)
        self.sessions.add(child.pid)
        limits = tenant.cpu_cores, tenant.memory_limit_bytes >> 20
        pod.cgroups.impose(tenant.gateway_id, child.pid, *limits)
        pod.changed()
        return child

    async def _end(
        self, find: Callable[[], set[ProcessId]], patience: float, *, of_uid: bool = False
    ) -> None:
        kill_at = time.monotonic() + patience
        alive = await asyncio.to_thread(find)
        _signal(alive, signal.SIGTERM, signal.SIGCONT)  # A stopped process takes no SIGTERM.
        killed: set[ProcessId] = set()
        while alive:
            # Only once: a killed process stays for as long as its file server is away.
            if time.monotonic() >= kill_at and not alive <= killed:
                killed = alive
                _signal(alive, signal.SIGKILL)
                if of_uid:
                    await self.kill_strays()
            await asyncio.sleep(0.05 if time.monotonic() < kill_at + 2 else 1)
            alive = {process for process in alive if process.is_alive()}
            if not alive:  # Look for processes that were forked meanwhile.
                _signal(alive := await asyncio.to_thread(find), signal.SIGTERM)

    def _all(self) -> set[ProcessId]:
        running, uid = list(all_running()), self._tenant.uid
        in_cgroup = self._pod.cgroups.members(self._tenant.gateway_id)
        pids = family(running, uid, set(self.sessions))
        pids |= {p.pid for p in running if p.uid == uid and p.pid in in_cgroup}
        return set(filter(None, map(ProcessId.of, pids)))


def _kill_late_comer(spawning: "asyncio.Future[Child]") -> None:
    if not (spawning.cancelled() or spawning.exception()):
        with suppress(OSError):
            os.killpg(spawning.result().pid, signal.SIGKILL)


def _signal(processes: Collection[ProcessId], *numbers: int) -> None:
    for number in numbers:
        for process in processes:
            process.send(number)
