"""The one place that decides whether the home has been replaced, and when that is over.

An import empties the home under the running agent, and unpacks an archive into it. Nothing
announces that, and the stream can stall for any time.
"""

import os
import stat
import time
from collections.abc import Sequence
from pathlib import Path

from clawmanager_client._base.deadline import Deadline
from clawmanager_client._base.storage import walk_status
from clawmanager_client.agent._core.events import Event
from clawmanager_client.agent._core.shared import Shared
from clawmanager_client.agent._home.state_directory import StateDirectory

_QUIET_SECONDS = 2
_LATE_SECONDS = 600


class ImportDetector:
    def __init__(
        self, directory: StateDirectory, skill_roots: Sequence[Path], shared: Shared
    ) -> None:
        self._directory = directory
        self._shared = shared
        # The runtime copies skills in with their old times, and we watch both of these anyway.
        self._ignored = {*map(os.fspath, skill_roots), os.fspath(directory.path)}
        self._noticed_at_ns = 0
        self._unpacked: set[tuple[int, int]] = set()
        self._watch_until = self._next_look = 0.0
        self._is_pending = False

    @property
    def is_importing(self) -> bool:
        """Whether the files are not to be trusted, or written. Any thread may ask."""
        if not self._is_pending and self._directory.was_replaced():
            self._notice()
        return self._is_pending

    def is_importing_or_restoring(self) -> bool:
        """Like `is_importing`, but it also sees at once a backup unpacked over the old files."""
        if not self.is_importing and self._directory.was_overwritten():
            self._notice()
        return self._is_pending

    def look(self) -> None:
        """The checks that cost too much for `is_importing`. Call it every few seconds."""
        if self.is_importing_or_restoring():
            return
        if self._next_look <= self._shared.clock.now() < self._watch_until:
            began = time.thread_time()
            if not self._unpacked_files() <= self._unpacked:  # The stream had only stalled.
                self._notice()
            self._next_look = self._shared.clock.now() + 50 * (time.thread_time() - began)

    def wait_until_unpacked(self, deadline: Deadline) -> None:
        """Return once nothing has been added for a while, or the time is up."""
        now = self._shared.clock.now
        seen, quiet_since = None, now()
        while now() - quiet_since < _QUIET_SECONDS and deadline.remaining() > 1:
            files = walk_status(self._directory.home)
            sizes = [status.st_size for name, status in files if ".log" not in name]
            if (len(sizes), sum(sizes)) != seen:
                seen, quiet_since = (len(sizes), sum(sizes)), now()
            deadline.sleep(0.25)
        self._unpacked = self._unpacked_files()

    def finish(self) -> None:
        self._is_pending = False
        self._watch_until = self._shared.clock.now() + _LATE_SECONDS

    def _notice(self) -> None:
        if self._shared.clock.now() >= self._watch_until or self._directory.was_replaced():
            self._noticed_at_ns = time.time_ns()
        self._is_pending = True
        self._shared.events.emit(Event.HOME_REPLACED)

    def _unpacked_files(self) -> set[tuple[int, int]]:
        """An archive's files keep their old times, while all that is written here has a new one."""
        files = walk_status(self._directory.home, skip=self._ignored)
        return {
            (status.st_ino, status.st_mtime_ns)
            for _, status in files
            if status.st_mtime_ns < self._noticed_at_ns and not stat.S_ISDIR(status.st_mode)
        }
