"""Samples CPU, memory, disk and network as the container sees them."""

import os
import platform
import socket
import time
from collections.abc import Callable
from contextlib import suppress
from dataclasses import dataclass
from datetime import UTC, datetime
from typing import Any

import psutil

from clawmanager_client import models
from clawmanager_client.agent._reporting.cgroup import Cgroup
from clawmanager_client.agent._reporting.disk_use import DiskUse
from clawmanager_client.agent._reporting.pod_share import PodShare

_REREAD_SECONDS = 60  # Addresses and limits rarely change, and cost much to read.
_SHORTEST_WINDOW = 1  # Over less than this, a rate is mostly noise.


@dataclass(frozen=True)
class Sample:
    system_info: models.SystemInfo
    problems: list[str]


class _Rate:
    """How fast a counter grows."""

    def __init__(self) -> None:
        self._last: tuple[float, float] | None = None
        self._rate: float | None = None

    def per_second(self, count: float) -> float | None:
        now = time.monotonic()
        if self._last and now - self._last[0] < _SHORTEST_WINDOW:
            return self._rate
        if self._last:
            self._rate = max(count - self._last[1], 0) / (now - self._last[0])
        self._last = now, count
        return self._rate


class Metrics:
    def __init__(
        self,
        runtime_name: str,
        disk_use: DiskUse,
        cgroup: Cgroup | None = None,
        pod_share: PodShare | None = None,
    ) -> None:
        self._pod_share = pod_share
        self._runtime_name = runtime_name
        self._disk_use = disk_use
        self._cpu_rate, self._rx_rate, self._tx_rate = _Rate(), _Rate(), _Rate()
        self._cgroup = cgroup or Cgroup()
        self._os = models.OperatingSystem(os_release=_os_release(), kernel=os.uname().release)
        self._interfaces: dict[str, tuple[str, list[str]]] = {}
        self._cores, self._may_limit_memory, self._reread_at = 0.0, True, 0.0

    def sample(self) -> Sample:
        """A collector that fails is named in `problems`, and the others still count."""
        if (now := time.monotonic()) >= self._reread_at:
            self._cores, self._may_limit_memory, self._interfaces = 0, True, {}
            self._reread_at = now + _REREAD_SECONDS
        collectors: dict[str, Callable[[], Any]] = {
            "cpu": self._cpu,
            "memory": self._memory,
            "disk": self._disk,
            "network": self._network,
        }
        parts, problems = {}, []
        for name, collect in collectors.items():
            try:
                parts[name] = collect()
            except Exception as error:
                problems.append(f"{name}: {error}")
        system_info = models.SystemInfo(
            sampled_at=datetime.now(UTC),
            runtime=self._runtime_name,
            hostname=socket.gethostname(),
            os=self._os,
            **parts,
        )
        return Sample(system_info, problems)

    def _cpu(self) -> models.Cpu:
        usable = len(os.sched_getaffinity(0))
        one, five, fifteen = (round(load, 2) for load in psutil.getloadavg())
        load = models.Load(one_minute=one, five_minutes=five, fifteen_minutes=fifteen)
        self._cores = cores = self._cores or min(self._cgroup.cpu_cores() or usable, usable)
        if self._pod_share:
            own = self._pod_share.usage()
            cores, busy = min(own["cpu_limit"] or cores, cores), own["cpu_cores"]
        else:
            seconds = self._cgroup.cpu_seconds()
            busy = self._cpu_rate.per_second(_host_cpu_seconds() if seconds is None else seconds)
        percent = None if busy is None else round(min(100 * busy / cores, 100), 1)
        return models.Cpu(cores=cores, load=load, usage_percent=percent)

    def _memory(self) -> models.Memory:
        limited = self._cgroup.memory() if self._may_limit_memory else None
        self._may_limit_memory = limited is not None
        if limited and limited[0] <= os.sysconf("SC_PHYS_PAGES") * os.sysconf("SC_PAGE_SIZE"):
            total, used = limited[0], min(limited)
        else:
            host = psutil.virtual_memory()
            total, used = host.total, host.total - host.available
        if self._pod_share:
            own = self._pod_share.usage()
            total = min(own["memory_limit_bytes"] or total, total)
            used = min(own["memory_bytes"], total)
        return models.Memory(
            mem_total_bytes=total,
            mem_available_bytes=total - used,
            total_bytes=total,
            used_bytes=used,
        )

    def _disk(self) -> models.Disk:
        home = str(self._disk_use.home)
        usage = psutil.disk_usage(home)
        if self._pod_share:
            own = self._pod_share.usage()
            used, total = own["disk_bytes"], own["disk_limit_bytes"] or usage.total
        else:
            used, total = self._disk_use.share_of(usage.used, usage.total)
        return models.Disk(
            mount_path=home,
            root_total_bytes=usage.total,
            root_free_bytes=usage.free,
            total_bytes=total,
            used_bytes=used,
        )

    def _network(self) -> models.Network:
        counters = psutil.net_io_counters(pernic=True, nowrap=False)
        counters.pop("lo", None)
        if counters.keys() != self._interfaces.keys():
            self._interfaces = _describe_interfaces(list(counters))
        interfaces = [
            models.NetworkInterface(
                name=name,
                status=status,
                addresses=addresses,
                rx_bytes=counters[name].bytes_recv,
                tx_bytes=counters[name].bytes_sent,
            )
            for name, (status, addresses) in self._interfaces.items()
        ]
        rx = self._rx_rate.per_second(sum(item.rx_bytes for item in interfaces))
        tx = self._tx_rate.per_second(sum(item.tx_bytes for item in interfaces))
        return models.Network(
            interfaces=interfaces,
            rx_bytes_per_second=None if rx is None else round(rx),
            tx_bytes_per_second=None if tx is None else round(tx),
        )


def _host_cpu_seconds() -> float:
    times = psutil.cpu_times()
    return times.user + times.nice + times.system + times.irq + times.softirq


def _describe_interfaces(names: list[str]) -> dict[str, tuple[str, list[str]]]:
    states, addresses = psutil.net_if_stats(), psutil.net_if_addrs()
    families = (socket.AF_INET, socket.AF_INET6)
    return {
        name: (
            "up" if name in states and states[name].isup else "down",
            [item.address for item in addresses.get(name, []) if item.family in families],
        )
        for name in names
    }


def _os_release() -> str:
    with suppress(OSError):
        return platform.freedesktop_os_release()["PRETTY_NAME"]
    return os.uname().sysname
