"""The one place that decides whether the home has been replaced, and when that is over.

An import empties the home under the running agent, and unpacks an archive into it. Nothing
announces that, and the stream can stall for any time.
"""

import os
import stat
import time
from collections.abc import Sequence
from contextlib import suppress
from itertools import starmap
from os.path import basename
from pathlib import Path

from clawmanager_client._base.deadline import Deadline
from clawmanager_client._base.storage import walk_status
from clawmanager_client.agent._core.events import Event
from clawmanager_client.agent._core.shared import Shared
from clawmanager_client.agent._home.state_directory import StateDirectory

_QUIET_SECONDS = 2
_LATE_SECONDS = 600
_NOTICED_WITHIN_NS = 60 * 10**9
_MOST_WATCHED = 100  # Configuration lies near the top, so the shortest paths are watched.


class ImportDetector:
    def __init__(
        self, directory: StateDirectory, skill_roots: Sequence[Path], shared: Shared
    ) -> None:
        self._directory = directory
        self._shared = shared
        self._ignored = {*map(os.fspath, skill_roots), os.fspath(directory.path)}
        self._noticed_at_ns = 0
        self._watch_until = 0.0
        self._written_here: set[str] = set()
        self._arrived_late: set[str] = set()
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
        if self.is_importing_or_restoring() or self._shared.clock.now() >= self._watch_until:
            return
        # An archive's files keep their old times. If one replaces a file that we have just
        # written, the stream had only stalled.
        if late := set(filter(self._is_old, self._written_here)):
            self._arrived_late |= late
            self._notice(is_new=False)

    def wait_until_unpacked(self, deadline: Deadline) -> None:
        """Return once nothing has been added for a while, or the time is up."""
        now = self._shared.clock.now
        seen, quiet_since = None, now()
        while now() - quiet_since < _QUIET_SECONDS and deadline.remaining() > 1:
            files = list(walk_status(self._directory.home))
            sizes = [status.st_size for path, status in files if ".log" not in basename(path)]
            if (len(sizes), sum(sizes)) != seen or any(starmap(self._is_being_unpacked, files)):
                seen, quiet_since = (len(sizes), sum(sizes)), now()
            deadline.sleep(0.25)

    def finish(self) -> None:
        """Call it once the configuration has been applied."""
        files = walk_status(self._directory.home, skip=self._ignored)
        new = {path for path, status in files if status.st_mtime_ns >= self._noticed_at_ns}
        self._written_here = set(sorted(new - self._arrived_late, key=len)[:_MOST_WATCHED])
        self._is_pending = False

    def _notice(self, *, is_new: bool = True) -> None:
        if is_new:
            self._noticed_at_ns, self._arrived_late = time.time_ns(), set()
            self._watch_until = self._shared.clock.now() + _LATE_SECONDS
        self._is_pending = True
        self._shared.events.emit(Event.HOME_REPLACED)

    def _is_being_unpacked(self, path: str, status: os.stat_result) -> bool:
        """Root's `tar` keeps a folder closed until it is whole, so we see no progress there."""
        is_new = status.st_ctime_ns > self._noticed_at_ns - _NOTICED_WITHIN_NS
        is_foreign = stat.S_ISDIR(status.st_mode) and status.st_uid != os.geteuid()
        return is_new and is_foreign and not os.access(path, os.R_OK | os.X_OK)

    def _is_old(self, path: str) -> bool:
        with suppress(OSError):
            return os.path.isfile(path) and os.lstat(path).st_mtime_ns < self._noticed_at_ns
        return False
