"""How the agent speaks of its own problems: rarely in the log, and for a while in health."""

import logging
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager

from clawmanager_client._text import shorten

log = logging.getLogger("clawmanager")

_SHOWN_SECONDS = 300  # Long enough for a fault that passed to be seen in health.


class Complaint:
    """Logs a recurring problem at once, and then ever more rarely."""

    def __init__(self, clock: Callable[[], float] = time.monotonic) -> None:
        self._clock = clock
        self._quiet_until = 0.0
        self._pause = 60.0
        self._standing = False

    def make(self, message: str, *, trace: bool = False) -> None:
        if self._clock() >= self._quiet_until:
            log.log(logging.ERROR if trace else logging.WARNING, "%s", message, exc_info=trace)
            self._quiet_until = self._clock() + self._pause
            self._pause = min(self._pause * 5, 6 * 3600)
            self._standing = True

    def withdraw(self, message: str) -> None:
        if self._standing:
            log.info("%s", message)
            self._standing, self._pause = False, 60.0
            self._quiet_until = min(self._quiet_until, self._clock() + self._pause)


class Troubles:
    """The agent's own recent faults, for `health.agent`."""

    def __init__(self) -> None:
        self._seen: dict[str, tuple[float, str]] = {}
        self._complaints: dict[str, Complaint] = {}

    def note(self, where: str, problem: str, *, trace: bool = False) -> None:
        self._seen[where] = time.monotonic(), shorten(f"{where}: {problem}", 500)
        self._complaints.setdefault(where, Complaint()).make(f"{where}: {problem}", trace=trace)

    def note_bug(self, where: str, error: Exception) -> None:
        self.note(where, f"unexpected {type(error).__name__}: {error}", trace=True)

    def clear(self, where: str) -> None:
        if self._seen.pop(where, None):
            self._complaints[where].withdraw(f"{where} works again")

    @contextmanager
    def guard(self, where: str) -> Iterator[None]:
        """Note what the block raises, and go on."""
        try:
            yield
        except Exception as error:
            self.note_bug(where, error)

    @contextmanager
    def writing(self, what: str) -> Iterator[None]:
        """On a full or read-only disk, memory carries on."""
        try:
            yield
        except OSError as error:
            self.note(what, f"cannot be written: {error.strerror or error}")
        else:
            self.clear(what)

    def recent(self) -> list[str]:
        since = time.monotonic() - _SHOWN_SECONDS
        return [text for moment, text in list(self._seen.values()) if moment > since]
