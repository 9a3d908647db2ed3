"""One thread scans the tenants' processes, and applies their limits. It never waits for I/O."""

import shutil
import threading
import time
from collections import defaultdict
from collections.abc import Collection
from concurrent.futures import Future, ThreadPoolExecutor
from contextlib import suppress

from clawmanager_client._base.libc import SET_NAME, prctl
from clawmanager_client.agent._core.faults import RepeatedWarning
from clawmanager_client.pod._limits.cpu import CpuShare
from clawmanager_client.pod._limits.disk import DiskLimit
from clawmanager_client.pod._limits.memory import PodMemory, hold_to_limit
from clawmanager_client.pod._limits.usage import Usage
from clawmanager_client.pod._settings import PodSettings
from clawmanager_client.pod._tenant import Tenant, has_own_uid
from clawmanager_client.pod._watchdog import Running, all_running, family

_IDLE_SECONDS, _BUSY_SECONDS = 3, 0.5
_BUSY_CORES = 0.2
_MOST_ROUTINE_WALKS = 4


class Watch:
    def __init__(self, settings: PodSettings, runtime_type: str) -> None:
        self._settings = settings
        self._runtime_type = runtime_type
        # Enough that a volume which hangs holds up no `renice`.
        self._threads = ThreadPoolExecutor(3 * settings.capacity + 2, initializer=_name_thread)
        self._watched: dict[Usage, tuple[CpuShare, DiskLimit]] = {}
        self._memory = PodMemory()
        self._free_bytes: int | None = None
        self._asking_volume: Future[None] | None = None
        self._stop = threading.Event()
        threading.Thread(target=self._run, name="watch", daemon=True).start()

    def add(self, tenant: Tenant, sessions: Collection[int]) -> Usage:
        usage = Usage(tenant, sessions, self._runtime_type, self._threads)
        disk = DiskLimit(usage, self._threads, owns_uid=self._owns_uid(tenant))
        self._watched[usage] = CpuShare(usage, self._threads), disk
        return usage

    def remove(self, usage: Usage) -> None:
        self._watched.pop(usage, None)

    def close(self) -> None:
        self._stop.set()
        self._threads.shutdown(wait=False, cancel_futures=True)

    def _run(self) -> None:
        _name_thread()
        complaint, next_scan = RepeatedWarning(), 0.0
        while not self._stop.wait(self._memory.seconds_to_next_look() if self._watched else 0.25):
            try:
                watched = self._watched.copy()
                if watched and (self._memory.look() or time.monotonic() >= next_scan):
                    is_busy = self._scan(watched)
                    next_scan = time.monotonic() + (_BUSY_SECONDS if is_busy else _IDLE_SECONDS)
            except Exception as error:
                if not self._stop.wait(1):
                    complaint.log(f"the tenants' limits cannot be watched: {error}", trace=True)

    def _scan(self, watched: dict[Usage, tuple[CpuShare, DiskLimit]]) -> bool:
        """Returns whether the next scan should come soon."""
        by_uid = defaultdict[int, list[Running]](list)
        for process in all_running():
            by_uid[process.uid].append(process)
        for usage, (_, disk) in watched.items():
            disk.forget_old_writes()
            usage.update(self._processes_of(usage, by_uid[usage.tenant.uid]))
            hold_to_limit(usage)
        self._memory.relieve(watched)
        walks = sum(disk.is_measuring for _, disk in watched.values())
        for usage, (cpu, disk) in watched.items():
            cpu.step()
            if usage.processes:
                was_measuring = disk.is_measuring
                disk.step(self._free_bytes, may_do_routine=walks < _MOST_ROUTINE_WALKS)
                walks += disk.is_measuring - was_measuring
        if self._asking_volume is None or self._asking_volume.done():
            self._asking_volume = self._threads.submit(self._ask_volume)
        return any(
            usage.cpu_cores > _BUSY_CORES or disk.may_be_growing
            for usage, (_, disk) in watched.items()
        )

    def _processes_of(self, usage: Usage, of_uid: list[Running]) -> list[Running]:
        if not usage.sessions:  # Any processes of this uid are an earlier generation's.
            return []
        if self._owns_uid(usage.tenant):
            return of_uid
        pids = family(of_uid, usage.tenant.uid, usage.sessions)
        return [process for process in of_uid if process.pid in pids]

    def _owns_uid(self, tenant: Tenant) -> bool:
        return self._settings.owns_uids and has_own_uid(tenant)

    def _ask_volume(self) -> None:
        with suppress(OSError):
            self._free_bytes = shutil.disk_usage(self._settings.workspace_root).free


def _name_thread() -> None:
    """So that `top -H` shows what all this costs."""
    prctl(SET_NAME, b"limits")
