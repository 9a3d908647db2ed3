"""Ends the program that takes its tenant over the limit, or the pod to the end of its memory."""

from collections.abc import Collection

import psutil

from clawmanager_client.agent._reporting.cgroup import Cgroup
from clawmanager_client.pod._limits.usage import TenantProcess, Usage, in_megabytes

_GROWTH = 32 << 20
_FASTEST = 4 << 30  # How much a program may take in a second.


def hold_to_limit(usage: Usage) -> None:
    limit = usage.tenant.memory_limit_bytes
    if not 0 < limit < usage.memory_bytes:
        return
    sizes = usage.exact_memory()
    used = left = sum(sizes.values())
    why = f"this instance used {in_megabytes(used)} of memory, and may use {in_megabytes(limit)}"
    # The services are spared if they fit by themselves.
    services_fit = sum(size for process, size in sizes.items() if process.is_service) <= limit
    for process in sorted(sizes, key=sizes.__getitem__, reverse=True):
        if left > limit and not (process.is_service and services_fit):
            usage.end(process, why)
            left -= sizes[process]


class PodMemory:
    """The kubelet has the kernel end the whole container at the first OOM kill, so we act first."""

    def __init__(self) -> None:
        self._cgroup = Cgroup()
        self._left = self._reserve = self._ordinary_use = 0
        self._use = self._use_at_scan = (0, 0)
        self._tenants_use_when_ample = 0

    def look(self) -> bool:
        """Returns whether the pod has grown enough to scan the tenants at once."""
        host = psutil.virtual_memory()
        total, self._left = host.total, host.available
        if limited := self._cgroup.memory():
            total, self._left = min(total, limited[0]), min(self._left, limited[0] - limited[1])
        self._reserve = min(max(total // 8, 64 << 20), 512 << 20)
        # A tenant that only chats is not to blame, and would just start again.
        self._ordinary_use = min(total // 4, 512 << 20)
        # The count with the page cache shows a writer, and the one without shows the rest.
        self._use = self._cgroup.memory_use() or (host.total - host.free, host.used)
        growth = max(now - then for now, then in zip(self._use, self._use_at_scan, strict=True))
        return growth > _GROWTH

    def seconds_to_next_look(self) -> float:
        return min(max(abs(self._left - self._reserve) / _FASTEST, 0.02), 0.25)

    def relieve(self, usages: Collection[Usage]) -> None:
        """Call it after each scan."""
        self._use_at_scan, used = self._use, sum(usage.memory_bytes for usage in usages)
        if self._left >= self._reserve or used < self._tenants_use_when_ample:
            self._tenants_use_when_ample = used
        # If the tenants have not grown, another pod is to blame, and ending ours would not help.
        elif used > self._tenants_use_when_ample + _GROWTH // 2:
            self._tenants_use_when_ample = used
            largest = max(usages, key=lambda usage: usage.memory_bytes)
            if largest.memory_bytes > self._ordinary_use:
                process = max(largest.processes, key=_programs_first)
                size = in_megabytes(largest.memory_bytes)
                why = f"the pod ran out of memory, and this instance used most: {size}"
                largest.end(process, why)


def _programs_first(process: TenantProcess) -> float:
    return process.memory_bytes / (4 if process.is_service else 1)
