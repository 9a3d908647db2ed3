"""Loops that run for ever: they back off, log repeats rarely, and survive their own bugs."""

import threading
from collections.abc import Callable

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
        name, clock, stop = self.thread.name, self._shared.clock, self._shared.stop
        warning = RepeatedWarning(clock.now)
        while True:
            self._woken.clear()
            self._hurried.clear()
            if stop.is_set():
                return
            try:
                delay = self._step()
            except Stopping:
                return
            except ClawManagerError as error:
                warning.log(f"{name}: {error}; retrying")
                told_to_wait = isinstance(error, UnavailableError) and error.retry_after
                clock.wait(stop if told_to_wait else self._hurried, self.backoff.after(error))
            except Exception as error:
                self._shared.faults.note_bug(name, error)
                clock.wait(self._hurried, self.backoff.after())
            else:
                warning.clear(f"{name} works again")
                self.backoff.failures = 0
                rested_at = clock.now() + self._gap
                clock.wait(self._woken, delay)
                if (left := rested_at - clock.now()) > 0:
                    clock.wait(stop, left)
