"""CPU and memory limits for each gateway, where the pod may write to its cgroup."""

import os
from contextlib import suppress
from pathlib import Path
from typing import Any

from clawmanager_client.agent._reporting.cgroup import Cgroup

_PERIOD = 100_000


class Cgroups:
    def __init__(self, cgroup: Cgroup | None) -> None:
        """With None, they are not used."""
        self._unified = False
        self._parents: dict[str, Path] = {}
        if cgroup is not None:
            with suppress(OSError):
                self._open(cgroup)

    def describe(self) -> dict[str, str]:
        """How each limit is held."""
        return {
            "cpu": "cgroup" if "cpu" in self._parents else "priority",
            "memory": "cgroup" if "memory" in self._parents else "watched",
            "disk": "watched",
        }

    def impose(self, name: str, pid: int, cores: float | None, memory_mb: int | None) -> None:
        """A limit that cannot be set is left to the watch."""
        quota, size = max(1000, round((cores or 0) * _PERIOD)), (memory_mb or 0) << 20
        cpu = {"cpu.max": f"{quota} {_PERIOD}"} if self._unified else {"cpu.cfs_quota_us": quota}
        memory = {"memory.max" if self._unified else "memory.limit_in_bytes": size}
        # With `cpuacct`, the tenant's CPU figure is its own.
        limits: dict[str, Any] = {"cpu": cpu, "cpuacct": {}, "memory": memory}
        for controller in self._parents:
            if memory_mb if controller == "memory" else cores:
                with suppress(OSError):
                    (folder := self._parents[controller] / name).mkdir(exist_ok=True)
                    for file, value in {**limits[controller], "cgroup.procs": pid}.items():
                        (folder / file).write_text(str(value))

    def members(self, name: str) -> set[int]:
        pids: set[int] = set()
        for parent in self._parents.values():
            with suppress(OSError):
                pids.update(map(int, (parent / name / "cgroup.procs").read_text().split()))
        return pids

    def lift(self, name: str) -> None:
        for parent in self._parents.values():
            with suppress(OSError):
                (parent / name).rmdir()

    def _open(self, cgroup: Cgroup) -> None:
        for controller in ("cpu", "cpuacct", "memory"):
            folder = cgroup.own_folder(controller)
            if folder and os.access(folder, os.W_OK):
                self._parents[controller] = folder
        folder = cgroup.own_folder("")
        if self._parents or folder is None:
            return
        folder = folder.parent if folder.name == "pod-agent" else folder
        controllers = {"cpu", "memory"} & set((folder / "cgroup.controllers").read_text().split())
        # A v2 group that limits its children may hold no process itself, so we move down one.
        # Any other process than the container's init means that the group is not ours.
        members = set((folder / "cgroup.procs").read_text().split())
        if controllers and members <= {"1", str(os.getpid())}:
            (folder / "pod-agent").mkdir(exist_ok=True)
            for pid in members:
                (folder / "pod-agent/cgroup.procs").write_text(pid)
            (folder / "cgroup.subtree_control").write_text(
                " ".join(f"+{c}" for c in sorted(controllers))
            )
            self._unified, self._parents = True, dict.fromkeys(controllers, folder)
