"""Sleeps until a process ends or a file changes, so that nobody has to poll for either."""

import os
import select
import threading
from collections.abc import Callable, Collection
from contextlib import ExitStack, suppress
from pathlib import Path

from clawmanager_client._base.inotify import NameWatch


class Notifier:
    def __init__(self, on_change: Callable[[], None]) -> None:
        """`on_change` is called on a thread of its own, once. Then call `watch` again."""
        self._on_change = on_change
        self._epoll = select.epoll()
        self._closing = os.eventfd(0, os.EFD_CLOEXEC)
        self._epoll.register(self._closing, select.EPOLLIN)
        self._lock = threading.Lock()  # Guards the three below.
        self._open = ExitStack()
        self._names: NameWatch | None = None
        self._watching: frozenset[int | Path] | None = None
        self._thread = threading.Thread(target=self._run, name="notifier", daemon=True)
        self._thread.start()

    def watch(self, targets: Collection[int | Path]) -> bool:
        """Watch these pids and paths, and no others. Returns whether it did so already.

        If not, a change may have been missed. Raises `OSError` if the system cannot watch them.
        """
        with self._lock:
            if frozenset(targets) == self._watching:
                return True
            self._watching = None
            self._open.close()
            if not hasattr(os, "pidfd_open") and any(isinstance(t, int) for t in targets):
                raise OSError("this build of Python cannot wait for a process")
            self._names = self._names or NameWatch()
            self._names.watch([target for target in targets if isinstance(target, Path)])
            self._register(self._names.fileno())
            for pid in (target for target in targets if isinstance(target, int)):
                descriptor = os.pidfd_open(pid)
                self._open.callback(os.close, descriptor)
                self._register(descriptor)
            self._watching = frozenset(targets)
            return False

    def close(self) -> None:
        os.eventfd_write(self._closing, 1)
        self._thread.join()
        self._open.close()
        if self._names:
            self._names.close()
        self._epoll.close()
        os.close(self._closing)

    def _register(self, descriptor: int) -> None:
        self._epoll.register(descriptor, select.EPOLLIN)
        self._open.callback(self._epoll.unregister, descriptor)

    def _run(self) -> None:
        while self._closing not in (ready := {descriptor for descriptor, _ in self._epoll.poll()}):
            with self._lock, suppress(OSError):
                if self._names and ready == {self._names.fileno()} and not self._names.changed():
                    continue
                self._watching = None
                self._open.close()
            self._on_change()
