"""The time that a piece of work has left."""

import threading
import time
from collections.abc import Callable

from clawmanager_client._base.clock import Clock
from clawmanager_client._base.errors import ClawManagerError


class Stopping(BaseException):
    """The agent is shutting down. The work stays in the journal, and the next run takes it up."""


class Deadline:
    """A time limit that work checks for itself."""

    _timer = Clock()
    """What `sleep` waits on. The engine gives its own."""

    def __init__(
        self,
        seconds: float,
        *,
        clock: Callable[[], float] = time.monotonic,
        stop: threading.Event | None = None,
    ) -> None:
        self._seconds = seconds
        self._clock = clock
        self._end = clock() + seconds
        self._stop = stop or threading.Event()

    def remaining(self) -> float:
        """The seconds that are left, or 0."""
        return max(0.0, self._end - self._clock())

    def check(self, doing: str = "") -> None:
        """Raise a `ClawManagerError` if the time is up. `doing` goes into its message."""
        if self._stop.is_set():
            raise Stopping
        if not self.remaining():
            raise ClawManagerError(f"timed out after {self._seconds:g} s {doing}".rstrip())

    def sleep(self, seconds: float, doing: str = "") -> None:
        """Wait, though not past the deadline, and then `check`."""
        until = self._timer.now() + seconds  # `self._clock` stops during an outage.
        while (left := until - self._timer.now()) > 0 and self.remaining():
            if self._timer.wait(self._stop, min(left, max(self.remaining(), 0.05))):
                break
        self.check(doing)
