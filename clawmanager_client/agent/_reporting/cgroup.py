"""The CPU and memory of our cgroup, v2 or v1. psutil knows only the host."""

from collections import Counter
from collections.abc import Iterator
from contextlib import suppress
from pathlib import Path

_NO_LIMIT = 1 << 60  # v1 spells "none" as a huge number.


class Cgroup:
    def __init__(self, root: Path = Path("/")) -> None:
        self._mount = root / "sys/fs/cgroup"
        self._own: dict[str, str] = {}
        with suppress(OSError, ValueError):
            for line in (root / "proc/self/cgroup").read_text().splitlines():
                _, controllers, path = line.split(":", 2)
                self._own.update(dict.fromkeys(controllers.split(","), path))
        self._cpu_max = self._files("", "cpu.max")
        self._cpu_quota = [
            (file, file.with_name("cpu.cfs_period_us"))
            for file in self._files("cpu", "cpu.cfs_quota_us")
        ]
        self._memory_max = self._files("", "memory.max")
        self._memory_limit = self._files("memory", "memory.limit_in_bytes")
        self._cpu_stat = self._files("", "cpu.stat")[:1]
        self._cpu_usage = self._files("cpuacct", "cpuacct.usage")[:1]

    def own_folder(self, controller: str) -> Path | None:
        """Our group of a v1 controller, or with "" our v2 group."""
        folders = (f for f in self._lineage(controller) if (f / "cgroup.procs").exists())
        return next(folders, None) if controller in self._own else None

    def cpu_cores(self) -> float | None:
        quotas = [_read(file).split() for file in self._cpu_max]
        quotas += [[_read(quota), _read(period)] for quota, period in self._cpu_quota]
        limits = [
            int(quota) / int(period) for quota, period in quotas if quota not in ("max", "-1")
        ]
        return min(limits, default=None)

    def cpu_seconds(self) -> float | None:
        """The CPU time that our group has used."""
        for file in self._cpu_stat:
            return _read_stat(file)["usage_usec"] / 1e6
        for file in self._cpu_usage:
            return int(_read(file)) / 1e9
        return None

    def memory(self) -> tuple[int, int] | None:
        """The tightest limit, and how much of it is in use. The kernel can take page cache back."""
        limits = [
            (int(text), file)
            for file in (*self._memory_max, *self._memory_limit)
            if (text := _read(file)) != "max" and int(text) < _NO_LIMIT
        ]
        if not limits:
            return None
        limit, file = min(limits)
        return limit, _memory_use(file)[1]

    def memory_use(self) -> tuple[int, int] | None:
        """Our own group's, with and without the page cache."""
        return next(map(_memory_use, (*self._memory_max, *self._memory_limit)), None)

    def _files(self, controller: str, name: str) -> list[Path]:
        return [file for folder in self._lineage(controller) if (file := folder / name).exists()]

    def _lineage(self, controller: str) -> Iterator[Path]:
        """Our folder and those above it. In a container, the mount itself is often ours."""
        own = Path(self._own.get(controller, "/").lstrip("/"))
        for folder in (own, *own.parents):
            yield self._mount / controller / folder


def _memory_use(limit_file: Path) -> tuple[int, int]:
    is_v2, folder = limit_file.name == "memory.max", limit_file.parent
    used = int(_read(folder / ("memory.current" if is_v2 else "memory.usage_in_bytes")))
    stat, prefix = _read_stat(folder / "memory.stat"), "" if is_v2 else "total_"
    # These two leave out tmpfs and shared memory, which cannot be dropped.
    cache = stat[f"{prefix}active_file"] + stat[f"{prefix}inactive_file"]
    return used, max(used - cache, 0)


def _read(file: Path) -> str:
    with open(file, "rb", buffering=0) as stream:
        return stream.read(8192).decode().strip()


def _read_stat(file: Path) -> Counter[str]:
    """A sandbox such as gVisor may lack the file, or a line of it."""
    with suppress(FileNotFoundError):
        words = _read(file).split()
        return Counter(dict(zip(words[::2], map(int, words[1::2]), strict=True)))
    return Counter()
