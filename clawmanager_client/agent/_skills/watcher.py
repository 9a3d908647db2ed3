"""Turns file events under the skill roots into batches of changed paths."""

import os
import select
import stat
import threading
import time
import weakref
from collections.abc import Callable
from contextlib import closing, suppress

from clawmanager_client._base.inotify import EventsLost, TreeWatch, are_local
from clawmanager_client.agent._core.faults import RepeatedWarning
from clawmanager_client.skills._discovery import destination
from clawmanager_client.skills._store.store import SkillStore

_QUIET_SECONDS = 0.35  # A burst ends after this long with no new path...
_LONGEST_BURST_SECONDS = 1  # ...or after this long in any case.
_FLOOD = 4000  # With more paths than this, looking at everything is cheaper.

_Stamps = dict[str, tuple[int, int, int]]


class Watcher:
    def __init__(
        self, store: SkillStore, on_change: Callable[[set[str] | None], None], stop: threading.Event
    ) -> None:
        """`on_change` gets None when anything may have changed."""
        self._store = store
        self._roots = set(map(os.fspath, store.layout.roots))
        self._on_change = on_change
        self._stop = stop
        self._warning = RepeatedWarning()
        self._watched: tuple[set[str], _Stamps] | None = None
        self._wake_reader, self._wake_writer = os.pipe()
        for descriptor in (self._wake_reader, self._wake_writer):
            os.set_blocking(descriptor, False)
            weakref.finalize(self, os.close, descriptor)
        self.works = True
        self.is_local = False
        """Whether all that it watches is on this machine, where every writer causes events."""

    def watch(self) -> float:
        """Watch until the folders to be watched are other ones, and return the pause after that."""
        try:
            with closing(TreeWatch(self._is_ignored)) as tree, suppress(EventsLost):
                self._follow(tree)
        except OSError as error:
            self.works = False
            self._warning.log(f"skills cannot be watched, so they are scanned: {error.strerror}")
            self._on_change(None)
            return 300
        finally:
            self._watched = None
        return _QUIET_SECONDS

    def recheck(self) -> None:
        """Call it often, and to stop. No event tells of a root that appears, or is replaced."""
        if self._stop.is_set() or self._is_outdated():
            with suppress(BlockingIOError):
                os.write(self._wake_writer, b".")

    def _follow(self, tree: TreeWatch) -> None:
        with suppress(BlockingIOError):
            os.read(self._wake_reader, 1 << 16)
        before = _stamp(self._roots_and_links())  # First, so that a change just now is noticed.
        tops = self._tops()
        self._watched = tops, (stamps := _stamp(tops) | before)
        for top in tops & stamps.keys():
            tree.add(top)
        self.works, self.is_local = True, are_local(tops)
        self._warning.clear("skills are watched again")
        self._on_change(None)  # Rescan, for changes made before the watch began.
        waiting = select.poll()
        for source in (tree, self._wake_reader):
            waiting.register(source, select.POLLIN)
        while not self._stop.is_set() and self._wake_reader not in dict(waiting.poll()):
            paths = self._burst(tree)
            if self._is_outdated():
                return
            if len(paths) > _FLOOD:
                self._on_change(None)
            elif relevant := set(filter(_may_matter, paths)):
                self._on_change(relevant)

    def _burst(self, tree: TreeWatch) -> set[str]:
        paths, end = tree.changes(), time.monotonic() + _LONGEST_BURST_SECONDS
        while time.monotonic() < end and not self._stop.wait(_QUIET_SECONDS):
            if (more := tree.changes()) <= paths:
                break
            paths |= more
        return paths

    def _is_outdated(self) -> bool:
        if (watched := self._watched) is None:
            return False
        tops, stamps = watched
        return _stamp(tops | self._roots_and_links()) != stamps

    def _roots_and_links(self) -> set[str]:
        return self._roots | self._store.links

    def _tops(self) -> set[str]:
        """The real folders to watch."""
        tops = set(map(os.path.realpath, self._roots))
        for link in self._store.links:
            if top := destination(link, os.path.realpath(os.path.dirname(link))):
                tops.add(top)
        return tops

    def _is_ignored(self, name: str) -> bool:
        """Watch `node_modules` too: it counts in the hash. Hidden folders do not."""
        return name in self._store.layout.skip and (name.startswith(".") or name == "__pycache__")


def _stamp(paths: set[str]) -> _Stamps:
    """A watch does not follow a name to a new folder, and cannot be set on a closed one."""
    stamps = {}
    for path in paths:
        with suppress(OSError):
            if stat.S_ISDIR((status := os.stat(path)).st_mode):
                stamps[path] = status.st_ino, status.st_mode, status.st_uid
    return stamps


def _may_matter(path: str) -> bool:
    """Runtimes keep counters in hidden files, and running a skill writes bytecode."""
    hidden_file = path.rpartition("/")[2].startswith(".") and os.path.isfile(path)
    return not hidden_file and "/__pycache__/" not in path
