"""Ends the programs that write a tenant past its quota. Nothing is deleted, or made read-only."""

import os
import time
from concurrent.futures import Executor, Future
from contextlib import suppress
from pathlib import Path

from clawmanager_client.agent._reporting.disk_use import used_bytes
from clawmanager_client.pod._imports import homes_during_import
from clawmanager_client.pod._limits.usage import TenantProcess, Usage, in_megabytes
from clawmanager_client.pod._tenant import Tenant

_SLACK = 8 << 20  # So that a chat, in which the user frees space, can still be saved.
_ROUTINE_SECONDS, _OVER_SECONDS = 300, 10
_STRIKES = 3
_HALF_LIFE_SECONDS = 1
_SHARED_FOLDERS = ("/tmp", "/var/tmp", "/dev/shm")


class DiskLimit:
    """A walk is costly, so it is made only when the tenant may have used up its room."""

    def __init__(self, usage: Usage, threads: Executor, *, owns_uid: bool) -> None:
        self.may_be_growing = False
        self._usage = usage
        self._threads = threads
        self._owns_uid = owns_uid
        self._stepped_at = time.monotonic()
        self._walk: Future[int] | None = None
        self._began = self._took = 0.0
        self._written_then = 0
        self._free_then: int | None = None
        self._ceiling = 0
        """Writers are ended when the tenant's files grow past this size."""

    @property
    def is_measuring(self) -> bool:
        return self._walk is not None

    def step(self, free_bytes: int | None, *, may_do_routine: bool) -> None:
        """`free_bytes` is the volume's, which also shows what takes space with no writing."""
        if self._walk and self._walk.done():
            walk, self._walk = self._walk, None
            self._judge(walk.result())
        elif not self._walk:
            self.may_be_growing = self._is_urgent(free_bytes)
            if not (self.may_be_growing or (may_do_routine and self._is_due())):
                return
            self._began, self._free_then = time.monotonic(), free_bytes
            self._written_then = self._usage.written_bytes
            self._walk = self._threads.submit(self._measure)

    def _is_urgent(self, free: int | None) -> bool:
        usage = self._usage
        if not usage.tenant.disk_limit_bytes or time.monotonic() - self._began < 3 * self._took:
            return False
        if free is not None:  # What another has freed must not hide this one's growth.
            self._free_then = max(free, self._free_then or 0)
        taken = (self._free_then or 0) - (free or 0)
        # On a shared volume, another tenant may have taken the space.
        is_suspect = any(p.has_reaped or (p.has_run and not p.is_service) for p in usage.processes)
        growth = max(usage.written_bytes - self._written_then, taken if is_suspect else 0)
        return growth > max(self._ceiling - (usage.disk_bytes or 0), _SLACK)

    def _is_due(self) -> bool:
        used, limit = self._usage.disk_bytes, self._usage.tenant.disk_limit_bytes
        if used is None:
            return True
        if 0 < limit < used:  # So that the user soon sees that space has been freed.
            pause = max(_OVER_SECONDS, 100 * self._took)
        else:
            pause = min(max(_ROUTINE_SECONDS, 40_000 * self._took), 3600)
        return time.monotonic() - self._began > pause

    def _measure(self) -> int:
        began = time.monotonic()
        try:
            return _used_by(self._usage.tenant, self._usage.runtime_type, self._owns_uid)
        finally:
            self._took = time.monotonic() - began

    def forget_old_writes(self) -> None:
        """Within the quota only a program's latest writes count against it. Above, all do."""
        usage, now = self._usage, time.monotonic()
        elapsed, self._stepped_at = now - self._stepped_at, now
        if usage.written_bytes and (usage.disk_bytes or 0) <= usage.tenant.disk_limit_bytes:
            share = 0.5 ** (elapsed / _HALF_LIFE_SECONDS)
            for process in usage.processes:
                process.written *= share
                process.written_by_children *= share

    def _judge(self, used: int) -> None:
        usage, limit = self._usage, self._usage.tenant.disk_limit_bytes
        usage.disk_bytes, ceiling = used, limit if used <= limit else used + _SLACK
        if limit and used > max(self._ceiling, limit):
            why = (
                f"this instance's files take {in_megabytes(used)}, and may take "
                f"{in_megabytes(limit)}; delete some to go on"
            )
            for process in self._offenders():
                usage.end(process, why, with_group=True)
            for process in usage.processes:
                process.written = process.written_by_children = 0
            self._ceiling = ceiling
        else:
            self._ceiling = min(self._ceiling or ceiling, ceiling)
        for process in usage.processes:
            process.has_reaped, process.strikes = False, process.strikes if used > limit else 0

    def _offenders(self) -> list[TenantProcess]:
        """The processes that are writing. A parent of ended writers counts after three strikes."""
        processes = self._usage.processes
        programs = [process for process in processes if not process.is_service]
        writers = _main_writers({p: p.written for p in programs})
        if writers := writers or _main_writers({p: p.written for p in processes}):
            return writers
        parents = _main_writers({p: p.written_by_children for p in processes})
        parents = parents or [program for program in programs if program.has_reaped]
        for parent in parents:
            parent.strikes += 1
        return [parent for parent in parents if parent.strikes >= _STRIKES]


def _main_writers(written: dict[TenantProcess, float]) -> list[TenantProcess]:
    """Empty if all of them together have written too little to be the cause."""
    if sum(written.values()) < _SLACK / 2:
        return []
    least = max(written.values()) / 10
    return [process for process, size in written.items() if size >= least]


def _used_by(tenant: Tenant, runtime_type: str, owns_uid: bool) -> int:
    used = sum(used_bytes(Path(f)) for f in (tenant.workspace, tenant.temp_folder) if f)
    if tenant.team_folder:
        used += used_bytes(Path(tenant.team_folder), owner=tenant.uid)
    for shared in _SHARED_FOLDERS if owns_uid else ():
        with suppress(OSError), os.scandir(shared) as entries:
            for entry in entries:
                with suppress(OSError):
                    if (status := entry.stat(follow_symlinks=False)).st_uid == tenant.uid:
                        is_folder = entry.is_dir(follow_symlinks=False)
                        used += used_bytes(Path(entry)) if is_folder else status.st_blocks * 512
    # An import needs room for two homes for a while, so the smaller is free.
    if len(homes := homes_during_import(tenant.persistent_dir(runtime_type))) > 1:
        used -= sorted(map(used_bytes, homes))[-2]
    return max(used, 0)
