"""The connection to the server: whether it is up, and how long it has been down."""

import logging
import threading
import time
from collections.abc import Iterator
from contextlib import contextmanager

from clawmanager_client import models
from clawmanager_client._base.clock import Clock
from clawmanager_client._base.errors import AuthenticationError, RejectedError, UnavailableError
from clawmanager_client._wire.client import Client
from clawmanager_client.agent._core.events import Event, Events
from clawmanager_client.agent._core.registration import PacedClient

log = logging.getLogger("clawmanager")

_TURN_SECONDS = 0.5


class Connection:
    def __init__(self, client: PacedClient, clock: Clock, events: Events) -> None:
        self._client = client
        self._now = clock.now
        self._events = events
        self._known_session = client.session
        self._lock = threading.Lock()  # Guards the known session, and the three times below.
        self._turn = threading.Lock()  # Held during a periodic call.
        self._down_since: float | None = None
        self._last_up = self._now()
        self._downtime = 0.0
        self.last_contact: float | None = None
        """When the server last accepted a call, by the wall clock."""

    @property
    def session(self) -> models.Session | None:
        return self._client.session

    @property
    def heartbeat_interval(self) -> float:
        # At more than 20 s, one lost heartbeat could make us stale.
        known = self._known_session
        return min(max(known.heartbeat_interval_seconds, 1), 20) if known else 15

    @property
    def poll_interval(self) -> float:
        known = self._known_session
        return min(max(known.command_poll_interval_seconds, 1), 60) if known else 5

    def reachable_time(self) -> float:
        """A clock that stands still while the server cannot be reached."""
        with self._lock:
            now = self._now() if self._down_since is None else self._down_since
            return now - self._downtime

    @contextmanager
    def calling_in_turn(self) -> Iterator[Client]:
        """For periodic calls: one connection serves them all, unless one of them is slow."""
        has_turn = self._turn.acquire(timeout=_TURN_SECONDS)
        try:
            with self.calling() as client:
                yield client
        finally:
            if has_turn:
                self._turn.release()

    @contextmanager
    def calling(self, *, quick: bool = True) -> Iterator[Client]:
        """Lend the client, and learn from how the call went.

        A transfer that is not `quick` may fail for being slow, which is no sign of an outage.
        """
        began = self._now()
        try:
            yield self._client
        except (UnavailableError, AuthenticationError) as error:
            unsent = isinstance(error, AuthenticationError) or not error.maybe_delivered
            if (quick or unsent or error.status in (502, 504)) and not _is_one_routes_fault(error):
                self._went_down(began)
            raise
        except RejectedError:
            self._went_up()
            raise
        self._went_up()
        self._client.note_session_works()
        self.last_contact = time.time()
        with self._lock:
            session = self._client.session
            renewed = session is not None and session is not self._known_session
            self._known_session = session or self._known_session
        if renewed:
            log.info("registered as %s", self._client.agent_id)
            self._events.emit(Event.NEW_SESSION)

    def _went_down(self, since: float) -> None:
        with self._lock:
            if self._down_since is None:
                self._down_since = max(since, self._last_up)

    def _went_up(self) -> None:
        with self._lock:
            self._last_up = self._now()
            if self._down_since is not None:
                self._downtime += self._last_up - self._down_since
                self._down_since = None


def _is_one_routes_fault(error: UnavailableError | AuthenticationError) -> bool:
    """A 500 from one route comes from a server that is there. A failing heartbeat is an outage."""
    return error.status == 500 and not str(error.route).endswith(("/heartbeat", "/register"))
