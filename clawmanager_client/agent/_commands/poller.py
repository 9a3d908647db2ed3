"""Takes commands from the server, and puts each in the journal before anything else happens."""

import threading
from collections import deque

from clawmanager_client import models
from clawmanager_client._base.deadline import Stopping
from clawmanager_client._base.errors import ClawManagerError, UnavailableError
from clawmanager_client.agent._commands.journal import CommandJournal, JournalEntry
from clawmanager_client.agent._core.connection import Connection
from clawmanager_client.agent._core.events import Event
from clawmanager_client.agent._core.faults import RepeatedWarning
from clawmanager_client.agent._core.loop import Loop
from clawmanager_client.agent._core.shared import Shared

_POLL_SECONDS = 30


class Poller:
    def __init__(self, connection: Connection, journal: CommandJournal, shared: Shared) -> None:
        self._connection = connection
        self._journal = journal
        self._shared = shared
        self._polling = threading.Lock()  # Held from a poll until its command is in a lane.
        self._lost_poll = RepeatedWarning(shared.clock.now)
        self.received: deque[JournalEntry] = deque()
        """What has arrived and is in no lane yet, oldest first."""
        self.loop = Loop("command poll", self._step, shared)

    def take_all(self, timeout: float) -> list[JournalEntry]:
        """Poll until the server has no more, and return every command that is still to do."""
        deadline = self._shared.deadline(timeout)
        while self._take_one(min(deadline.remaining(), _POLL_SECONDS)):
            deadline.check("taking commands")
        return self._journal.to_do()

    def _step(self) -> float:
        if self._take_one(_POLL_SECONDS):
            return 0
        return self._shared.until_next(self._connection.poll_interval)

    def _take_one(self, timeout: float) -> bool:
        if not self._polling.acquire(timeout=timeout):
            raise ClawManagerError("an earlier poll is still under way")
        try:
            command = self._next_command()
            entry = command and self._journal.add(command)
            if entry:
                self.received.append(entry)
                self._shared.events.emit(Event.COMMAND_RECEIVED)
            return entry is not None
        finally:
            self._polling.release()

    def _next_command(self) -> models.Command | None:
        try:
            with self._connection.calling_in_turn() as client:
                if self._shared.stop.is_set():  # A command taken now might be lost.
                    raise Stopping
                command = client.next_command()
        except UnavailableError as error:
            if error.maybe_delivered:
                self._lost_poll.log(
                    f"the reply to a poll was lost; if it held a command, the platform shows that "
                    f"one as dispatched, and it must be issued again: {error}"
                )
            raise
        self._lost_poll.clear("polls are answered again")
        return command
