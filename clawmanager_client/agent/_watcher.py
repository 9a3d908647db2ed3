"""Turns file events under the skill roots into batches of changed paths."""

import logging
import os
import stat
import threading
from collections.abc import Callable
from contextlib import suppress

from clawmanager_client.agent._loop import Complaint
from clawmanager_client.skills._store import SkillStore

_QUIET_MS = 350  # A burst ends after this long with no new path...
_LONGEST_BURST_MS = 1000  # ...or after this long in any case.
_RECHECK_MS = 1400
_FLOOD = 4000  # The kernel may have dropped events.


class Watcher:
    def __init__(
        self,
        store: SkillStore,
        on_change: Callable[[set[str] | None], None],
        stop: threading.Event,
    ) -> None:
        """`on_change` gets None when anything may have changed."""
        self._store = store
        self._on_change = on_change
        self._stop = stop
        self._complaint = Complaint()
        self.works = True

    def watch(self) -> float:
        """Watch until the folders to be watched are other ones, and return the pause after that."""
        import watchfiles

        folders = self._folders()
        if not folders:
            return 1
        logging.getLogger("watchfiles").setLevel(logging.ERROR)
        events = watchfiles.watch(
            *folders,
            watch_filter=None,
            step=_QUIET_MS,
            debounce=_LONGEST_BURST_MS,
            rust_timeout=_RECHECK_MS,
            yield_on_timeout=True,
            stop_event=self._stop,
            force_polling=False,
            ignore_permission_denied=True,
        )
        watching = False
        try:
            for batch in events:
                paths = {path for _, path in batch}
                removed = {path for kind, path in batch if kind == watchfiles.Change.deleted}
                if self._folders() != folders or not removed.isdisjoint(folders):
                    self._on_change(None)
                    break
                if not watching or len(paths) > _FLOOD:  # The first covers the time before.
                    self.works = watching = True
                    self._on_change(None)
                elif relevant := set(filter(_may_matter, paths)):
                    self._on_change(relevant)
        except (OSError, RuntimeError, UnicodeError) as error:
            self._on_change(None)
            if watching or isinstance(error, FileNotFoundError):
                return 0.25  # Such as an event for a name that is not UTF-8.
            self.works = False
            self._complaint.make(f"skills cannot be watched, so they are scanned: {error}")
            return 300
        return 0

    def _folders(self) -> dict[str, int]:
        """With their inodes, since a watch does not follow a name to a new folder."""
        folders = {}
        for path in (*map(os.fspath, self._store.layout.roots), *self._store.linked_folders):
            with suppress(OSError):
                if stat.S_ISDIR((status := os.stat(path)).st_mode):
                    folders[path] = status.st_ino
        return folders


def _may_matter(path: str) -> bool:
    """Runtimes keep counters in hidden files, and running a skill writes bytecode."""
    hidden_file = path.rpartition("/")[2].startswith(".") and os.path.isfile(path)
    return not hidden_file and "/__pycache__/" not in path
