"""Takes commands from the server, and sees that each gets exactly one truthful result."""

import logging
import threading
from collections import deque
from collections.abc import Callable, Mapping
from functools import partial
from typing import Any, get_args

from clawmanager_client import models
from clawmanager_client._deadline import Deadline, Stopping
from clawmanager_client._errors import ClawManagerError, UnavailableError
from clawmanager_client.agent._job import Handler, Job, Lane
from clawmanager_client.agent._journal import Entry, Journal, Outcome
from clawmanager_client.agent._link import Link
from clawmanager_client.agent._loop import Loop
from clawmanager_client.agent._outbox import Outbox, make_outcome
from clawmanager_client.agent._troubles import Complaint, Troubles
from clawmanager_client.skills._model import describe_os_error

log = logging.getLogger("clawmanager")

_MAX_ATTEMPTS = 3
_DEFAULT_TIMEOUT = 300
_POLL_SECONDS = 30


class Commands:
    def __init__(
        self,
        link: Link,
        journal: Journal,
        handlers: Mapping[str, Handler],
        troubles: Troubles,
        stop: threading.Event,
        *,
        is_ready: Callable[[], bool],
        on_finished: Callable[[], None],
    ) -> None:
        """Only checks run while `is_ready` is false, as it is at start and during an import."""
        self._link = link
        self._journal = journal
        self._handlers = handlers
        self._troubles = troubles
        self._stop = stop
        self._is_ready = is_ready
        self._on_finished = on_finished
        self._polling = threading.Lock()  # Held from a poll until its command is in the journal.
        self._lost_poll = Complaint()
        self._queues: dict[Lane, deque[Entry]] = {lane: deque() for lane in get_args(Lane)}
        self._subjects: dict[Entry, frozenset[str]] = {}
        self._lanes = {
            lane: Loop(f"{lane} commands", partial(self._work, lane), troubles, stop)
            for lane in self._queues
        }
        self.recent: deque[dict[str, Any]] = deque(maxlen=20)
        self.outbox = Outbox(link, journal, troubles, stop)
        self.poller = Loop("command poll", self._poll, troubles, stop)
        self.loops = [self.poller, self.outbox.loop, *self._lanes.values()]
        for entry in journal.open():
            self._resume(entry)

    def take_all(self, timeout: float) -> list[Entry]:
        """Poll until the server has no more, and return every command that is still to do."""
        deadline = Deadline(timeout, stop=self._stop)
        while self._take_one(min(deadline.remaining(), _POLL_SECONDS)):
            deadline.check("taking commands")
        return self._journal.to_do()

    def _poll(self) -> float:
        return 0 if self._take_one(_POLL_SECONDS) else self._link.poll_interval

    def _take_one(self, timeout: float) -> bool:
        if not self._polling.acquire(timeout=timeout):
            raise ClawManagerError("an earlier poll is still under way")
        try:
            command = self._next_command()
            entry = command and self._journal.add(command)
            if entry:
                self._enqueue(entry)
            return entry is not None
        finally:
            self._polling.release()

    def _next_command(self) -> models.Command | None:
        try:
            with self._link.calling_in_turn() as client:
                if self._stop.is_set():  # Meanwhile. A command taken now might be lost.
                    raise Stopping
                command = client.next_command()
        except UnavailableError as error:
            if error.maybe_delivered:
                self._lost_poll.make(
                    f"the reply to a poll was lost; if it held a command, the platform shows that "
                    f"one as dispatched, and it must be issued again: {error}"
                )
            raise
        self._lost_poll.withdraw("polls are answered again")
        return command

    def _resume(self, entry: Entry) -> None:
        if entry.outcome:
            self.outbox.put(entry)
        elif entry.copied:
            self._conclude(entry, _unknown_effect("its journal came from an import or a backup"))
        elif entry.attempts and not self._handler(entry).repeatable:
            self._conclude(entry, _unknown_effect("it was interrupted, and is not safe to repeat"))
        elif entry.attempts >= _MAX_ATTEMPTS:
            why = (
                f"it was given up after it was interrupted by {entry.attempts} crashes of the agent"
            )
            self._conclude(entry, _unknown_effect(why))
        else:
            self._enqueue(entry)

    def _handler(self, entry: Entry) -> Handler:
        return self._handlers.get(entry.command.command_type) or Handler("checks", _unsupported)

    def _enqueue(self, entry: Entry) -> None:
        handler = self._handler(entry)
        if handler.subjects:
            with self._troubles.guard("command order"):
                self._subjects[entry] = handler.subjects(entry.command.payload or {})
        self._queues[handler.lane].append(entry)
        self._lanes[handler.lane].wake()

    def _work(self, lane: Lane) -> float | None:
        queue = self._queues[lane]
        if not queue:
            return None
        entry = queue[0]
        if (lane != "checks" and not self._is_ready()) or self._must_wait(entry, lane):
            return 0.05
        if self._journal.holds(entry):
            self._conclude(entry, self._run(entry))
        queue.popleft()
        self._subjects.pop(entry, None)
        return 0

    def _must_wait(self, entry: Entry, lane: Lane) -> bool:
        subjects = self._subjects.get(entry, frozenset())
        return bool(subjects) and any(
            other.sequence < entry.sequence
            and not subjects.isdisjoint(self._subjects.get(other, ()))
            for other_lane, queue in self._queues.items()
            if other_lane != lane
            for other in queue.copy()
        )

    def _run(self, entry: Entry) -> Outcome:
        handler, seconds = self._handler(entry), entry.command.timeout_seconds
        self.outbox.announce_start(entry)
        if self._stop.is_set():
            raise Stopping
        entry.attempts += 1
        self._journal.save(entry)
        deadline = Deadline(
            min(seconds, 86_400) if seconds > 0 else _DEFAULT_TIMEOUT,
            clock=self._link.reachable_time,
            stop=self._stop,
        )
        try:
            return make_outcome(handler.run(Job(entry, self._journal, deadline)))
        except Stopping:
            if handler.repeatable:  # An orderly stop is no crash.
                entry.attempts -= 1
                self._journal.save(entry)
            raise
        except ClawManagerError as error:
            return make_outcome(None, str(error))
        except OSError as error:
            return make_outcome(None, describe_os_error(error))
        except Exception as error:
            self._troubles.note_bug(entry.command.command_type, error)
            return make_outcome(None, f"unexpected {type(error).__name__} in the agent: {error}")

    def _conclude(self, entry: Entry, outcome: Outcome) -> None:
        entry.outcome = outcome
        self._journal.save(entry)
        self.outbox.put(entry)
        if outcome.error is None:
            log.info("%s succeeded", entry)
        else:
            log.warning("%s failed: %s", entry, outcome.error)
        self.recent.append(
            {
                "id": entry.command.id,
                "type": entry.command.command_type[:100],
                "status": outcome.status,
                "error": outcome.error,
                "finished_at": outcome.finished_at,
            }
        )
        self._on_finished()


def _unknown_effect(why: str) -> Outcome:
    return make_outcome(None, f"{why}; it may or may not have taken effect")


def _unsupported(job: Job) -> Mapping[str, Any]:
    raise ClawManagerError(f"unsupported command type {job.type!r}")
