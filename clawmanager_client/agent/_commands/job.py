"""What a command's handler is, and what it is given."""

import re
from collections import deque
from collections.abc import Callable, Mapping
from dataclasses import dataclass
from typing import Any, Literal, TypeVar

import pydantic

from clawmanager_client._base.backoff import Backoff
from clawmanager_client._base.deadline import Deadline
from clawmanager_client._base.errors import AuthenticationError, ClawManagerError, UnavailableError
from clawmanager_client._wire.payloads import parse_payload
from clawmanager_client.agent._commands.journal import CommandJournal, JournalEntry

T = TypeVar("T")
M = TypeVar("M", bound=pydantic.BaseModel)

# The server answers 500 to a caller's faults too. One that comes this often, which takes about a
# minute, will not pass, unless it says that the server could not reach a service of its own.
_SAME_ANSWERS = 12
_PASSING = re.compile(r"dial tcp|connection|time(d )?out|deadline|EOF", re.IGNORECASE)

Lane = Literal["checks", "runtime", "skills", "uploads"]
"""Commands in one lane run in order. Lanes run side by side."""


class Job:
    def __init__(self, entry: JournalEntry, journal: CommandJournal, deadline: Deadline) -> None:
        self._entry = entry
        self._journal = journal
        self.deadline = deadline
        self.type = entry.command.command_type
        self.idempotency_key = entry.command.idempotency_key
        self.notes: Mapping[str, Any] = entry.notes
        """What an earlier, interrupted attempt chose to `remember`."""

    def payload(self, model: type[M]) -> M:
        return parse_payload(self._entry.command, model)

    def remember(self, **notes: Any) -> None:
        self._entry.notes.update(notes)
        self._journal.save(self._entry)

    def mark_work_done(self) -> None:
        """Only a report is left, so a crash from here on is not this command's doing."""
        self._entry.work_done, self._entry.attempts = True, 0
        self._journal.save(self._entry)

    def retry(self, call: Callable[[float], T]) -> T:
        """Repeat `call` through passing faults, for as long as the command has time.

        It is given the timeout to use.
        """
        backoff, answers = Backoff(10), deque[str](maxlen=_SAME_ANSWERS)

        def wait(error: Exception, seconds: float) -> None:
            if not isinstance(error, UnavailableError | AuthenticationError):
                raise error
            answers.append(error.reason)
            is_stuck = answers.count(error.reason) == _SAME_ANSWERS and error.status == 500
            if is_stuck and not _PASSING.search(error.reason):
                raise ClawManagerError(f"{error} ({_SAME_ANSWERS} times in a row)") from None
            # The delay grows during an outage, and must not use up the command's remaining time.
            most = max(0.5, self.deadline.remaining() / 4, getattr(error, "retry_after", 0) or 0)
            self.deadline.sleep(min(seconds, most), f"and {backoff.failures} tries: {error}")

        return backoff.retry(lambda: call(max(self.deadline.remaining(), 1)), wait)


@dataclass(frozen=True)
class Handler:
    lane: Lane
    run: Callable[[Job], Mapping[str, Any]]
    repeatable: bool = True
    """Whether running it again after a crash can do no harm."""
    subjects: Callable[[Mapping[str, Any]], frozenset[str]] | None = None
    """What a payload is about. Across lanes, commands about one thing keep their order."""
