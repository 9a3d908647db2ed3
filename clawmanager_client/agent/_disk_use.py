"""How much disk the instance itself uses. The file system's figure may include its neighbours."""

import os
import time
from collections.abc import Iterator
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
    def __init__(self, folder: Path) -> None:
        self._folder = folder
        self.used_bytes: int | None = None

    def measure(self) -> float:
        began = time.thread_time()
        self.used_bytes = used_bytes(self._folder)
        return pause_after(time.thread_time() - began, least=REMEASURE_SECONDS)
