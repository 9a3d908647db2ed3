"""Loops that run for ever: they back off, complain little, and survive their own bugs."""

import logging
import random
import threading
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager

from clawmanager_client._deadline import Stopping
from clawmanager_client._errors import ClawManagerError, UnavailableError
from clawmanager_client._text import shorten

log = logging.getLogger("clawmanager")

_SHOWN_SECONDS = 300  # Long enough for a fault that passed to be seen in health.


class Backoff:
    """Delays that double up to `cap`, each cut by up to half so that a fleet spreads out."""

    def __init__(self, cap: float = 30) -> None:
        self.cap = cap
        self.failures = 0

    def after(self, error: Exception | None = None) -> float:
        ceiling = min(self.cap, 0.5 * 2.0 ** min(self.failures, 20))
        self.failures += 1
        asked = error.retry_after if isinstance(error, UnavailableError) else None
        # A longer Retry-After than this would cost the agent its `online`.
        return max(random.uniform(ceiling / 2, ceiling), min(asked or 0, max(self.cap, 20)))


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


class Loop:
    """Runs `step` on a thread. A step returns the seconds until the next, or None for "on wake"."""

    def __init__(
        self,
        name: str,
        step: Callable[[], float | None],
        troubles: Troubles,
        stop: threading.Event,
    ) -> None:
        self.backoff = Backoff()
        self.thread = threading.Thread(target=self._run, name=name, daemon=True)
        self._step = step
        self._troubles = troubles
        self._stop = stop
        self._woken = threading.Event()
        self._hurried = threading.Event()

    def wake(self) -> None:
        """Run the next step now, unless the last one failed."""
        self._woken.set()

    def hurry(self) -> None:
        """Run the next step now, even if that cuts a backoff short."""
        self._hurried.set()
        self._woken.set()

    def _run(self) -> None:
        name, complaint = self.thread.name, Complaint()
        while True:
            self._woken.clear()
            self._hurried.clear()
            if self._stop.is_set():
                return
            try:
                delay = self._step()
            except Stopping:
                return
            except ClawManagerError as error:
                complaint.make(f"{name}: {error}; retrying")
                told_to_wait = isinstance(error, UnavailableError) and error.retry_after
                (self._stop if told_to_wait else self._hurried).wait(self.backoff.after(error))
            except Exception as error:
                self._troubles.note_bug(name, error)
                self._hurried.wait(self.backoff.after())
            else:
                complaint.withdraw(f"{name} works again")
                self.backoff.failures = 0
                self._woken.wait(delay)
