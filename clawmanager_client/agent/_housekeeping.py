"""The periodic round: looks at the runtime and the home, and saves what is only in memory."""

import logging
from dataclasses import dataclass
from pathlib import Path

from clawmanager_client._base.notifier import Notifier
from clawmanager_client._base.state_file import retry_saves
from clawmanager_client.agent._commands.journal import CommandJournal
from clawmanager_client.agent._commands.lanes import Lanes
from clawmanager_client.agent._core.connection import Connection
from clawmanager_client.agent._core.loop import Loop
from clawmanager_client.agent._core.shared import Shared
from clawmanager_client.agent._home.folder import AlreadyRunning
from clawmanager_client.agent._home.imports import ImportDetector
from clawmanager_client.agent._home.state_directory import StateDirectory
from clawmanager_client.agent._reporting.monitor import RuntimeMonitor
from clawmanager_client.agent._reporting.reporter import STATE_INTERVAL, Reporter
from clawmanager_client.agent._skills.inventory import Inventory

log = logging.getLogger("clawmanager")

_POLL_SECONDS = 1
_LEAST_GAP = 0.1  # A file that is written without pause must not keep us busy.


@dataclass
class Housekeeping:
    """It runs after each state report, and when something that it watches has changed."""

    directory: StateDirectory
    imports: ImportDetector
    monitor: RuntimeMonitor
    connection: Connection
    journal: CommandJournal
    inventory: Inventory
    reporter: Reporter
    lanes: Lanes
    shared: Shared

    def __post_init__(self) -> None:
        self.failure: AlreadyRunning | None = None
        self.loop = Loop("housekeeping", self._step, self.shared, gap=_LEAST_GAP)
        self._notifier = Notifier(self.loop.wake)
        self._status_is_fresh = False
        self._next_round = 0.0
        self._saved_session = self.connection.session

    def follow_report(self) -> None:
        """The report has just asked for the runtime's status, and has new health to save."""
        self._status_is_fresh, self._next_round = True, 0
        self.loop.wake()

    def close(self) -> None:
        self._notifier.close()
        if not (self.failure or self.imports.is_importing):
            retry_saves(self.directory.path)
            self._save()

    def _step(self) -> float:
        is_fresh, self._status_is_fresh = self._status_is_fresh, False
        pause, is_watched = STATE_INTERVAL + 1.0, self._watch()
        if not (is_fresh and is_watched):
            self.monitor.refresh()
            is_watched = self._watch()
        if is_watched is False:  # The watch is new, so what came just before it was missed.
            pause = 0
        elif is_watched is None or self.monitor.depends_on is None:
            pause = _POLL_SECONDS
        self.inventory.watcher.recheck()
        now, session = self.shared.clock.now(), self.connection.session
        if not self.imports.is_importing and (
            now >= self._next_round or session is not self._saved_session
        ):
            self._next_round, self._saved_session = now + STATE_INTERVAL, session
            self._look_after_files()
        return pause

    def _watch(self) -> bool | None:
        """Whether all was watched already, or None if it cannot be."""
        folders: list[Path] = [self.directory.path, *self.inventory.roots]
        try:
            return self._notifier.watch([*folders, *(self.monitor.depends_on or ())])
        except OSError as error:  # The process has just ended, or the system has no way to tell.
            log.debug("the runtime is polled, since it cannot be watched: %s", error)
            return None

    def _look_after_files(self) -> None:
        try:
            self.directory.renew_lock()
        except AlreadyRunning as error:
            self.failure = error
            self.shared.stop.set()
            return
        self.imports.look()
        if not self.imports.is_importing:
            retry_saves(self.directory.path)
            self._save()

    def _save(self) -> None:
        details = {
            "last_error": self.reporter.heartbeat_error,
            "runtime": vars(self.monitor.status),
            "health": self.reporter.health,
            "skill_count": self.inventory.summary().get("skill_count"),
            "unfinished_commands": len(self.journal),
            "recent_commands": list(self.lanes.recent.copy()),
        }
        self.directory.save(self.connection, details, stopped=self.shared.stop.is_set())
