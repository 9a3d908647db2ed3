"""How much disk the instance itself uses. The file system's figure may include its neighbours."""

import os
import time
from pathlib import Path

from clawmanager_client._base.storage import walk_status
from clawmanager_client.agent._core.events import Event
from clawmanager_client.agent._core.loop import Loop
from clawmanager_client.agent._core.shared import Shared

_REMEASURE_SECONDS = 900  # Sooner if the file system fills or empties.


def used_bytes(folder: Path, owner: int | None = None) -> int:
    """What `du` would say: blocks in use, with a hard link counted once."""
    total = 0
    linked: set[int] = set()
    for _, status in walk_status(folder):
        if owner not in (None, status.st_uid):
            continue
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
    def __init__(self, home: Path, shared: Shared) -> None:
        self.home = home
        self.used_bytes: int | None = None
        self.loop = Loop("disk use", self._measure, shared)
        self.loops = [] if shared.options.in_lite_pod else [self.loop]  # A pod agent measures.
        self._shared = shared
        self._limit_bytes = shared.options.settings.disk_limit_bytes
        # A desktop's volume is the user's whole folder, and downloads count against it too.
        parent = home.parent
        in_volume = str(parent) == shared.options.environ.get("HOME") and os.path.ismount(parent)
        self._folder = parent if in_volume and parent != Path("/") else home
        self._file_system_used: int | None = None
        self._rested_at = 0.0

    def summary(self) -> dict[str, int | None]:
        return {"disk_used_bytes": self.used_bytes, "disk_limit_bytes": self._limit_bytes}

    def share_of(self, used: int, total: int) -> tuple[int | None, int]:
        """The instance's used and total bytes, given those of its file system.

        One that is far above the limit, as with a host path or NFS, is shared with others.
        """
        limit = self._limit_bytes or total
        before, is_rested = self._file_system_used, self._shared.clock.now() >= self._rested_at
        if before is None:
            self._file_system_used = used
        elif abs(used - before) > limit / 200 and is_rested:
            self._file_system_used = used
            self._shared.events.emit(Event.DISK_CHANGED)
        return (used, total) if total <= limit * 1.25 else (self.used_bytes, limit)

    def _measure(self) -> float:
        began, is_first = time.thread_time(), self.used_bytes is None
        self.used_bytes = used_bytes(self._folder)
        cost = time.thread_time() - began
        self._rested_at = self._shared.clock.now() + pause_after(cost, least=0)
        if is_first:
            self._shared.events.emit(Event.DISK_MEASURED)
        return pause_after(cost, least=_REMEASURE_SECONDS)
