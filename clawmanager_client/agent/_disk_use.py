"""How much disk the instance itself uses. The file system's figure may include its neighbours."""

import os
import time
from collections.abc import Callable, Iterator
from contextlib import suppress
from pathlib import Path

REMEASURE_SECONDS = 300


def walk_status(folder: Path) -> Iterator[tuple[str, os.stat_result]]:
    """Everything below `folder` that can be read. Links are not followed."""
    pending = [os.fspath(folder)]
    while pending:
        with suppress(OSError), os.scandir(pending.pop()) as entries:
            for entry in entries:
                try:
                    yield entry.name, entry.stat(follow_symlinks=False)
                except OSError:
                    continue
                if entry.is_dir(follow_symlinks=False):
                    pending.append(entry.path)


def used_bytes(folder: Path) -> int:
    """What `du` would say: blocks in use, with a hard link counted once."""
    total = 0
    linked: set[int] = set()
    for _, status in walk_status(folder):
        if status.st_nlink > 1:
            if status.st_ino in linked:
                continue
            linked.add(status.st_ino)
        total += status.st_blocks * 512
    return total


def pause_after(cpu_seconds: float, *, least: float) -> float:
    """How long to rest after a walk, so that walking costs 1/4000 of a core on any tree."""
    return min(max(least, cpu_seconds * 4000), 3600)


class DiskUse:
    def __init__(self, home: Path, limit_bytes: int | None) -> None:
        self.home = home
        self.used_bytes: int | None = None
        self.on_outdated: Callable[[], None] = lambda: None
        """Called when the file system has changed so much that `measure` should run early."""
        self._limit_bytes = limit_bytes
        # A desktop's volume is the user's whole folder, and downloads count against it too.
        in_volume = str(home.parent) == os.environ.get("HOME") and os.path.ismount(home.parent)
        self._folder = home.parent if in_volume and home.parent != Path("/") else home
        self._file_system_used: int | None = None
        self._rested_at = 0.0

    def measure(self) -> float:
        began = time.thread_time()
        self.used_bytes = used_bytes(self._folder)
        cost = time.thread_time() - began
        self._rested_at = time.monotonic() + pause_after(cost, least=0)
        return pause_after(cost, least=REMEASURE_SECONDS)

    def share_of(self, used: int, total: int) -> tuple[int | None, int]:
        """The instance's used and total bytes, given those of its file system.

        One that is far above the limit, as with a host path or NFS, is shared with others.
        """
        if not self._limit_bytes or total <= self._limit_bytes * 1.25:
            return used, total
        before = self._file_system_used
        if before is None:
            self._file_system_used = used
        elif abs(used - before) > self._limit_bytes / 200 and time.monotonic() >= self._rested_at:
            self._file_system_used = used
            self.on_outdated()
        return self.used_bytes, self._limit_bytes
