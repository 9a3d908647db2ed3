"""CPU and memory limits for each gateway, where the pod may write to its cgroup."""

import os
from contextlib import suppress
from pathlib import Path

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

    def impose(self, name: str, pid: int, cores: float | None, memory_mb: int | None) -> list[str]:
        """Returns which of the limits that were asked for are not in force."""
        quota, size = max(1000, round((cores or 0) * _PERIOD)), (memory_mb or 0) << 20
        settings = {
            "cpu": ("cpu.max", f"{quota} {_PERIOD}")
            if self._unified
            else ("cpu.cfs_quota_us", quota),
            "memory": ("memory.max" if self._unified else "memory.limit_in_bytes", size),
        }
        missed = []
        for controller, wanted in (("cpu", cores), ("memory", memory_mb)):
            if not wanted:
                continue
            try:
                folder = self._parents[controller] / name
                folder.mkdir(exist_ok=True)
                (folder / settings[controller][0]).write_text(str(settings[controller][1]))
                (folder / "cgroup.procs").write_text(str(pid))
            except (KeyError, OSError):
                missed.append(controller)
        if cores and "cpuacct" in self._parents:  # So that the tenant's CPU figure is its own.
            with suppress(OSError):
                (self._parents["cpuacct"] / name).mkdir(exist_ok=True)
                (self._parents["cpuacct"] / name / "cgroup.procs").write_text(str(pid))
        return missed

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
