"""Runs each command in its lane, and sees that it gets exactly one true result."""

import logging
from collections import deque
from collections.abc import Mapping
from dataclasses import dataclass
from functools import partial
from typing import Any, get_args

from clawmanager_client._base.deadline import Stopping
from clawmanager_client._base.errors import ClawManagerError
from clawmanager_client.agent._commands.job import Handler, Job, Lane
from clawmanager_client.agent._commands.journal import CommandJournal, CommandResult, JournalEntry
from clawmanager_client.agent._commands.outbox import Outbox, make_outcome
from clawmanager_client.agent._commands.poller import Poller
from clawmanager_client.agent._config.configurator import Configurator
from clawmanager_client.agent._core.connection import Connection
from clawmanager_client.agent._core.events import Event
from clawmanager_client.agent._core.loop import Loop
from clawmanager_client.agent._core.shared import Shared
from clawmanager_client.skills._model import describe_os_error

log = logging.getLogger("clawmanager")

_MAX_ATTEMPTS = 3
_DEFAULT_TIMEOUT = 300


@dataclass
class Lanes:
    _handlers: Mapping[str, Handler]
    _poller: Poller
    _journal: CommandJournal
    _outbox: Outbox
    _connection: Connection
    _configurator: Configurator
    _shared: Shared

    def __post_init__(self) -> None:
        self._queues: dict[Lane, deque[JournalEntry]] = {lane: deque() for lane in get_args(Lane)}
        self._subjects: dict[JournalEntry, frozenset[str]] = {}
        self._lanes = {
            lane: Loop(f"{lane} commands", partial(self._work, lane), self._shared)
            for lane in self._queues
        }
        self.recent: deque[dict[str, Any]] = deque(maxlen=20)
        self.loops = list(self._lanes.values())
        for entry in self._journal.open():
            self._resume(entry)

    def take_received(self) -> None:
        while self._poller.received:
            self._enqueue(self._poller.received.popleft())

    def _resume(self, entry: JournalEntry) -> None:
        if entry.outcome:
            self._outbox.put(entry)
        elif entry.is_copy:
            self._finish(entry, _unknown_effect("its journal came from an import or a backup"))
        elif entry.attempts and not self._handler(entry).repeatable:
            self._finish(entry, _unknown_effect("it was interrupted, and is not safe to repeat"))
        elif entry.attempts >= _MAX_ATTEMPTS:
            why = (
                f"it was given up after it was interrupted by {entry.attempts} crashes of the agent"
            )
            self._finish(entry, _unknown_effect(why))
        else:
            self._enqueue(entry)

    def _handler(self, entry: JournalEntry) -> Handler:
        return self._handlers.get(entry.command.command_type) or Handler("checks", _unsupported)

    def _enqueue(self, entry: JournalEntry) -> None:
        handler = self._handler(entry)
        if handler.subjects:
            with self._shared.faults.guard("command order"):
                self._subjects[entry] = handler.subjects(entry.command.payload or {})
        self._queues[handler.lane].append(entry)
        self._lanes[handler.lane].wake()

    def _work(self, lane: Lane) -> float | None:
        queue = self._queues[lane]
        if not queue:
            return None
        entry = queue[0]
        # At start and during an import, only checks run.
        if (lane != "checks" and not self._configurator.is_ready) or self._must_wait(entry, lane):
            return 0.05
        if self._journal.holds(entry):
            self._finish(entry, self._run(entry))
        queue.popleft()
        self._subjects.pop(entry, None)
        return 0

    def _must_wait(self, entry: JournalEntry, lane: Lane) -> bool:
        subjects = self._subjects.get(entry, frozenset())
        return bool(subjects) and any(
            other.sequence < entry.sequence
            and not subjects.isdisjoint(self._subjects.get(other, ()))
            for other_lane, queue in self._queues.items()
            if other_lane != lane
            for other in queue.copy()
        )

    def _run(self, entry: JournalEntry) -> CommandResult:
        handler, seconds = self._handler(entry), entry.command.timeout_seconds
        self._outbox.announce_start(entry)
        if self._shared.stop.is_set():
            raise Stopping
        entry.attempts += 1
        self._journal.save(entry)
        seconds = min(seconds, 86_400) if seconds > 0 else _DEFAULT_TIMEOUT
        deadline = self._shared.deadline(seconds, self._connection.reachable_time)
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
            self._shared.faults.note_bug(entry.command.command_type, error)
            return make_outcome(None, f"unexpected {type(error).__name__} in the agent: {error}")

    def _finish(self, entry: JournalEntry, outcome: CommandResult) -> None:
        entry.outcome = outcome
        self._journal.save(entry)
        self._outbox.put(entry)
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
        self._shared.events.emit(Event.COMMAND_FINISHED)


def _unknown_effect(why: str) -> CommandResult:
    return make_outcome(None, f"{why}; it may or may not have taken effect")


def _unsupported(job: Job) -> Mapping[str, Any]:
    raise ClawManagerError(f"unsupported command type {job.type!r}")
