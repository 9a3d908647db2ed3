"""Loops that run for ever: they back off, log repeats rarely, and survive their own bugs."""

import threading
from collections.abc import Callable
from contextlib import suppress

from clawmanager_client._base.backoff import Backoff
from clawmanager_client._base.deadline import Stopping
from clawmanager_client._base.errors import ClawManagerError, UnavailableError
from clawmanager_client.agent._core.faults import RepeatedWarning
from clawmanager_client.agent._core.shared import Shared


class Loop:
    """Runs `step` on a thread. A step returns the seconds until the next, or None for "on wake"."""

    def __init__(
        self, name: str, step: Callable[[], float | None], shared: Shared, *, gap: float = 0
    ) -> None:
        """However often it is woken, it rests for `gap` seconds after a step that went well."""
        self._gap = gap
        self.backoff = Backoff()
        self.thread = threading.Thread(target=self._run, name=name, daemon=True)
        self._step = step
        self._shared = shared
        self._warning = RepeatedWarning(shared.clock.now)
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
        clock = self._shared.clock
        with suppress(Stopping):
            while True:
                delay = self.backoff.retry(self._try_step, self._wait_after)
                self._warning.clear(f"{self.thread.name} works again")
                rested_at = clock.now() + self._gap
                clock.wait(self._woken, delay)
                if (left := rested_at - clock.now()) > 0:
                    clock.wait(self._shared.stop, left)

    def _try_step(self) -> float | None:
        self._woken.clear()
        self._hurried.clear()
        if self._shared.stop.is_set():
            raise Stopping
        return self._step()

    def _wait_after(self, error: Exception, seconds: float) -> None:
        if isinstance(error, ClawManagerError):
            self._warning.log(f"{self.thread.name}: {error}; retrying")
        else:
            self._shared.faults.note_bug(self.thread.name, error)
        told_to_wait = isinstance(error, UnavailableError) and error.retry_after
        self._shared.clock.wait(self._shared.stop if told_to_wait else self._hurried, seconds)
