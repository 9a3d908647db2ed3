"""Samples CPU, memory, disk and network as the container sees them."""

import os
import platform
import socket
import time
from collections.abc import Callable
from contextlib import suppress
from dataclasses import dataclass
from datetime import UTC, datetime
from pathlib import Path
from typing import Any

import psutil

from clawmanager_client import models
from clawmanager_client.agent._cgroup import Cgroup

_INTERFACES_SECONDS = 60  # Addresses rarely change, and cost more to list than all the rest.


@dataclass(frozen=True)
class Sample:
    system_info: models.SystemInfo
    problems: list[str]
    taken_at: float


class Metrics:
    def __init__(self, runtime_name: str, home: Path, cgroup: Cgroup | None = None) -> None:
        self._runtime_name = runtime_name
        self._home = home
        self._cgroup = cgroup or Cgroup()
        self._os = models.OperatingSystem(os_release=_os_release(), kernel=os.uname().release)
        self._interfaces: dict[str, tuple[str, list[str]]] = {}
        self._interfaces_at = 0.0

    def sample(self) -> Sample:
        """A collector that fails is named in `problems`, and the others still count."""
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
        return Sample(system_info, problems, time.monotonic())

    def _cpu(self) -> models.Cpu:
        usable = len(os.sched_getaffinity(0))
        one, five, fifteen = (round(load, 2) for load in psutil.getloadavg())
        load = models.Load(one_minute=one, five_minutes=five, fifteen_minutes=fifteen)
        return models.Cpu(cores=min(self._cgroup.cpu_cores() or usable, usable), load=load)

    def _memory(self) -> models.Memory:
        limited = self._cgroup.memory()
        if limited and limited[0] <= os.sysconf("SC_PHYS_PAGES") * os.sysconf("SC_PAGE_SIZE"):
            limit, used = limited
            return models.Memory(mem_total_bytes=limit, mem_available_bytes=max(limit - used, 0))
        host = psutil.virtual_memory()
        return models.Memory(mem_total_bytes=host.total, mem_available_bytes=host.available)

    def _disk(self) -> models.Disk:
        usage = psutil.disk_usage(str(self._home))
        return models.Disk(
            mount_path=str(self._home), root_total_bytes=usage.total, root_free_bytes=usage.free
        )

    def _network(self) -> models.Network:
        counters = psutil.net_io_counters(pernic=True, nowrap=False)
        counters.pop("lo", None)
        stale = time.monotonic() - self._interfaces_at > _INTERFACES_SECONDS
        if stale or counters.keys() != self._interfaces.keys():
            self._interfaces = _describe_interfaces(list(counters))
            self._interfaces_at = time.monotonic()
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
        return models.Network(interfaces=interfaces)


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
