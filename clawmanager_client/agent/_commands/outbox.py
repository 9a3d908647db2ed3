"""Tells the server that commands have started and finished, until it has heard."""

import json
import logging
from collections import deque
from collections.abc import Mapping
from contextlib import suppress
from datetime import UTC, datetime, timedelta
from typing import Any

from clawmanager_client import models
from clawmanager_client._base.errors import ClawManagerError, RejectedError
from clawmanager_client._base.text import scrub, shorten
from clawmanager_client.agent._commands.journal import CommandJournal, CommandResult, JournalEntry
from clawmanager_client.agent._core.connection import Connection
from clawmanager_client.agent._core.loop import Loop
from clawmanager_client.agent._core.shared import Shared

log = logging.getLogger("clawmanager")

_MAX_RESULT_BYTES = 60_000
_MAX_ERROR_CHARACTERS = 4_000  # The column takes 65,535 bytes.
_MAX_REFUSALS = 3
_STARTS_BEFORE_FINISH = 3


def make_outcome(result: Mapping[str, Any] | None, error: str | None = None) -> CommandResult:
    """Without secrets, and cut to what the server can store."""
    return CommandResult(
        status="succeeded" if error is None else "failed",
        result=None if result is None else _fit(scrub(result)),
        error=error and shorten(scrub(error), _MAX_ERROR_CHARACTERS),
        finished_at=datetime.now(UTC).isoformat(),
    )


def _fit(result: dict[str, Any]) -> dict[str, Any]:
    """Drop the largest fields until the rest fits."""
    sizes = {name: len(json.dumps({name: value})) for name, value in result.items()}
    total = sum(sizes.values())
    for name in sorted(sizes, key=sizes.__getitem__, reverse=True):
        if total <= _MAX_RESULT_BYTES:
            break
        total -= sizes[name]
        del result[name]
        result["truncated"] = True
    return result


def _finish_time(command: models.Command, outcome: CommandResult) -> datetime:
    """The server lets an uninstall undo every attach up to this time, in whole seconds.

    So we date it before its own detach, which has removed the old row already.
    """
    is_uninstall = command.command_type == "uninstall_skill" and outcome.status == "succeeded"
    if is_uninstall and command.issued_at.year > 1970:  # Go's zero time has no second before it.
        return command.issued_at - timedelta(seconds=1)
    return datetime.fromisoformat(outcome.finished_at)


class Outbox:
    def __init__(self, connection: Connection, journal: CommandJournal, shared: Shared) -> None:
        self._connection = connection
        self._journal = journal
        self._arrivals: deque[JournalEntry] = deque()
        self._retries: deque[JournalEntry] = deque()
        self.loop = Loop("command results", self._step, shared)

    def announce_start(self, entry: JournalEntry) -> None:
        """Try once before the work begins. After a failure, retry in the background."""
        try:
            self._start(entry)
        except ClawManagerError:
            self.put(entry)

    def put(self, entry: JournalEntry) -> None:
        self._arrivals.append(entry)
        self.loop.hurry()  # A result that the server keeps failing holds up no other.

    def _step(self) -> float | None:
        queue = self._arrivals or self._retries
        if not queue:
            return None
        entry = queue.popleft()
        try:
            self._deliver(entry)
        except Exception:
            if entry not in self._retries:
                self._retries.append(entry)
            raise
        return 0

    def flush(self) -> None:
        """A last try on the way out. What fails stays in the journal."""
        with suppress(ClawManagerError):
            while self._arrivals:
                self._deliver(self._arrivals.popleft())

    def _deliver(self, entry: JournalEntry) -> None:
        if not self._journal.holds(entry):
            return
        outcome = entry.outcome
        # The server takes a finish without a start, so a failing start must not block it.
        if not entry.start_accepted and (
            not outcome or entry.failed_starts < _STARTS_BEFORE_FINISH
        ):
            self._start(entry)
        if outcome:
            self._finish(entry, outcome)
            self._journal.remove(entry)

    def _start(self, entry: JournalEntry) -> None:
        try:
            with self._connection.calling() as client:
                client.start_command(entry.command.id)
        except RejectedError as error:
            log.debug("the start of %s was refused: %s", entry, error)
        except ClawManagerError:
            entry.failed_starts += 1
            raise
        entry.start_accepted = True

    def _finish(self, entry: JournalEntry, outcome: CommandResult) -> None:
        result, error = outcome.result, outcome.error
        if entry.refusals == _MAX_REFUSALS - 1:  # The last try is short and ASCII.
            result = result and {"truncated": True}
            error = error and error[:200].encode("ascii", "replace").decode()
        try:
            with self._connection.calling() as client:
                client.finish_command(
                    entry.command.id,
                    outcome.status,
                    result=result,
                    error_message=error,
                    finished_at=_finish_time(entry.command, outcome),
                )
        except RejectedError as refusal:
            entry.refusals += 1
            if entry.refusals < _MAX_REFUSALS:
                raise
            log.error("the result of %s (%s) is dropped: %s", entry, outcome.status, refusal)
