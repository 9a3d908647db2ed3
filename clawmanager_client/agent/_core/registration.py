"""One schedule of registrations, however many loops find that they need a session."""

import copy
from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any

from clawmanager_client._base.backoff import Backoff
from clawmanager_client._base.clock import Clock
from clawmanager_client._base.errors import AuthenticationError, ClawManagerError, UnavailableError
from clawmanager_client._wire.client import Client
from clawmanager_client._wire.settings import Settings

_REFUSED_SECONDS = 30  # This cap allows at most 9 attempts in the first minute.
_OUTAGE_SECONDS = 5  # The loops have backoffs of their own, so this one need not be long.


class PacedClient(Client):
    """A call that needs a registration before its time fails as the last attempt did."""

    def __init__(self, settings: Settings, clock: Clock, **options: Any) -> None:
        super().__init__(settings, **options)
        self._clock = clock
        self._backoff = Backoff()
        self._not_before = 0.0
        self._last_error: ClawManagerError = AuthenticationError("a new session was refused")

    def note_session_works(self) -> None:
        if self.session is not None:
            self._backoff.failures, self._not_before = 0, 0.0

    @contextmanager
    def _registering(self) -> Iterator[None]:
        if self._clock.now() < self._not_before:
            raise copy.copy(self._last_error)
        # A registration counts as failed until a call has succeeded in its session.
        error: ClawManagerError = AuthenticationError("a new session was refused")
        try:
            with super()._registering():
                yield
        except ClawManagerError as failure:
            error = failure
            raise
        finally:
            outage = isinstance(error, UnavailableError)
            self._backoff.cap = _OUTAGE_SECONDS if outage else _REFUSED_SECONDS
            self._last_error = error
            self._not_before = self._clock.now() + self._backoff.after(error)
