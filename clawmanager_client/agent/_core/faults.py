"""The agent's own faults. Each is logged ever more rarely, and shown in health for a while."""

import logging
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager

from clawmanager_client._base.errors import ClawManagerError
from clawmanager_client._base.text import shorten

logger = logging.getLogger("clawmanager")

_SHOWN_SECONDS = 300  # Long enough for a fault that passed to be seen in health.


class RepeatedWarning:
    """Logs a recurring problem at once, and then ever more rarely."""

    def __init__(self, clock: Callable[[], float] = time.monotonic) -> None:
        self._clock = clock
        self._quiet_until = 0.0
        self._pause = 60.0
        self._is_active = False

    def log(self, message: str, *, trace: bool = False) -> None:
        if self._clock() >= self._quiet_until:
            logger.log(logging.ERROR if trace else logging.WARNING, "%s", message, exc_info=trace)
            self._quiet_until = self._clock() + self._pause
            self._pause = min(self._pause * 5, 6 * 3600)
            self._is_active = True

    def clear(self, message: str) -> None:
        if self._is_active:
            logger.info("%s", message)
            self._is_active, self._pause = False, 60.0
            self._quiet_until = min(self._quiet_until, self._clock() + self._pause)


class FaultLog:
    """The agent's own recent faults, for `health.agent`."""

    def __init__(self, clock: Callable[[], float] = time.monotonic) -> None:
        self._clock = clock
        self._seen: dict[str, tuple[float, str]] = {}
        self._warnings: dict[str, RepeatedWarning] = {}

    def note(self, where: str, problem: str, *, trace: bool = False) -> None:
        self._seen[where] = self._clock(), shorten(f"{where}: {problem}", 500)
        self._warnings.setdefault(where, RepeatedWarning(self._clock)).log(
            f"{where}: {problem}", trace=trace
        )

    def note_bug(self, where: str, error: Exception) -> None:
        self.note(where, f"unexpected {type(error).__name__}: {error}", trace=True)

    def clear(self, where: str) -> None:
        if self._seen.pop(where, None):
            self._warnings[where].clear(f"{where} works again")

    @contextmanager
    def guard(self, where: str) -> Iterator[None]:
        """Note what the block raises, and go on."""
        try:
            yield
        except ClawManagerError as error:
            self.note(where, str(error))
        except Exception as error:
            self.note_bug(where, error)

    def recent(self) -> list[str]:
        since = self._clock() - _SHOWN_SECONDS
        return [text for moment, text in list(self._seen.values()) if moment > since]
