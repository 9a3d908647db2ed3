"""The periodic round: looks at the runtime and the home, and saves what is only in memory."""

from dataclasses import dataclass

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

_POLL_SECONDS = 1


@dataclass
class Housekeeping:
    """It runs after each state report, and when the runtime's process has ended."""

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
        self.loop = Loop("housekeeping", self._step, self.shared)
        self._status_is_fresh = False
        self._next_round = 0.0
        self._saved_session = self.connection.session

    def follow_report(self) -> None:
        """The report has just asked for the runtime's status, and has new health to save."""
        self._status_is_fresh, self._next_round = True, 0
        self.loop.wake()

    def close(self) -> None:
        if not (self.failure or self.imports.is_importing):
            retry_saves(self.directory.path)
            self._save()

    def _step(self) -> float:
        is_fresh, self._status_is_fresh = self._status_is_fresh, False
        status = self.monitor.status if is_fresh else self.monitor.refresh()
        self.inventory.watcher.recheck()
        now, session = self.shared.clock.now(), self.connection.session
        if not self.imports.is_importing and (
            now >= self._next_round or session is not self._saved_session
        ):
            self._next_round, self._saved_session = now + STATE_INTERVAL, session
            self._look_after_files()
        return _POLL_SECONDS if status.state in ("starting", "error") else STATE_INTERVAL + 1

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
