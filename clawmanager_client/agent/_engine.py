"""Puts the agent's parts together, and runs their loops."""

import logging
import os
import socket
import threading
import time
from typing import Any

from clawmanager_client._deadline import Deadline
from clawmanager_client._text import scrub
from clawmanager_client._version import __version__
from clawmanager_client.agent._commands import Commands
from clawmanager_client.agent._control import Control
from clawmanager_client.agent._disk_use import DiskUse
from clawmanager_client.agent._home import AlreadyRunning
from clawmanager_client.agent._inventory import Inventory
from clawmanager_client.agent._job import Handler
from clawmanager_client.agent._journal import Journal
from clawmanager_client.agent._keeper import Keeper
from clawmanager_client.agent._link import Link
from clawmanager_client.agent._loop import Loop
from clawmanager_client.agent._metrics import Metrics
from clawmanager_client.agent._options import Options
from clawmanager_client.agent._registration import PacedClient
from clawmanager_client.agent._reporter import Reporter, Sources
from clawmanager_client.agent._runtime import Runtime
from clawmanager_client.agent._secrecy import hide_own_memory
from clawmanager_client.agent._skill_commands import SkillCommands
from clawmanager_client.agent._source_sync import SourceSync
from clawmanager_client.agent._troubles import Troubles
from clawmanager_client.skills._store import SkillStore

log = logging.getLogger("clawmanager")

CAPABILITIES = (
    "runtime.status",
    "runtime.health",
    "metrics.report",
    "skills.inventory",
    "skills.upload",
    "commands.poll",
)
_SHUTDOWN_SECONDS = 2.5  # s6 kills after 3.
_APPLY_SECONDS = 300


class Engine:
    def __init__(self, runtime: Runtime, options: Options, stop: threading.Event) -> None:
        settings = options.settings
        self._runtime = runtime
        self._options = options
        self._stop = stop
        self._troubles = troubles = Troubles()
        owner = {"instance_id": settings.instance_id, "base_url": settings.base_url}
        self._agent_id = f"{runtime.name}-{settings.instance_id}-main"
        self._keeper = Keeper(runtime, self._agent_id, owner, troubles)
        hide_own_memory()
        self._client = PacedClient(
            settings,
            agent_id=self._agent_id,
            capabilities=CAPABILITIES,
            host_info=self._host_info(),
            session=self._keeper.stored_session(),
        )
        self._link = link = Link(self._client, self._on_new_session)
        self._store = SkillStore(
            runtime.skill_layout(),
            runtime.state_dir,
            settings.instance_id,
            options.skill_grace_seconds,
        )
        self._disk_use = DiskUse(runtime.home, settings.disk_limit_bytes)
        self._registered, self._configured = threading.Event(), threading.Event()
        self._failure: AlreadyRunning | None = None

        sources = Sources(self._health, self._summary, lambda: self._control.revision_id)
        metrics = Metrics(runtime.name, self._disk_use)
        self._reporter = reporter = Reporter(runtime, link, sources, metrics, troubles, stop)
        self._inventory = Inventory(
            self._store,
            link,
            troubles,
            stop,
            options,
            runtime_name=runtime.name,
            is_steady=self._is_steady,
            on_change=self._on_skills_changed,
            take_commands=lambda timeout: self._commands.take_all(timeout),
        )
        self._control = Control(
            runtime,
            self._store,
            link,
            troubles,
            instance_id=settings.instance_id,
            look=reporter.look_at_runtime,
            on_applied=self._on_applied,
        )
        self._journal = Journal(runtime.state_dir / "journal", owner, troubles)
        self._commands = Commands(
            link,
            self._journal,
            self._handlers(),
            troubles,
            stop,
            is_ready=self._is_steady,
            on_finished=self._on_finished,
        )
        reporter.on_pending_command = self._commands.poller.hurry
        reporter.on_reconnect = self._on_reconnect
        self._configuring = Loop("configuration", self._configure, troubles, stop)
        self._housekeeping = Loop("housekeeping", self._keep_house, troubles, stop)
        self._sources = SourceSync(self._store, troubles, stop, self._is_steady, self._on_applied)
        self._measuring = Loop("disk use", self._measure_disk, troubles, stop)
        self._disk_use.on_outdated = self._measuring.wake

    def run(self) -> None:
        settings, reporter = self._options.settings, self._reporter
        log.info(
            "agent %s for instance %d at %s", __version__, settings.instance_id, settings.base_url
        )
        first = [self._housekeeping, self._configuring]
        rest = [reporter.reports, *self._inventory.loops, *self._commands.loops, self._measuring]
        rest.append(self._sources.loop)
        reporter.heartbeats.thread.start()
        self._registered.wait(0.05)  # Registering is quick while nothing else competes with it.
        for loop in first:
            loop.thread.start()
        self._configured.wait(2)  # So that the first report can say how that went.
        for loop in rest:
            loop.thread.start()
        self._stop.wait()
        self._shut_down([reporter.heartbeats, *first, *rest])
        if self._failure:
            raise self._failure

    def _shut_down(self, loops: list[Loop]) -> None:
        give_up = time.monotonic() + _SHUTDOWN_SECONDS
        for loop in loops:
            loop.hurry()
        self._inventory.watcher.recheck()
        # A poll that is under way may hold a command, so it is waited for first.
        for loop in (*self._commands.loops, *loops):
            loop.thread.join(max(0, give_up - 0.5 - time.monotonic()))
        last_words = threading.Thread(target=self._commands.outbox.flush, daemon=True)
        last_words.start()
        last_words.join(max(0, give_up - time.monotonic()))
        if not self._failure and self._keeper.is_intact:
            self._write_records()
        log.info("stopped")
        self._client.close()
        self._keeper.release()

    def _handlers(self) -> dict[str, Handler]:
        skills = SkillCommands(
            self._store, self._inventory, self._link, self._journal, self._control.stop
        )
        return {**self._reporter.handlers(), **skills.handlers(), **self._control.handlers()}

    def _host_info(self) -> dict[str, Any]:
        machine = os.uname().machine
        info = {
            "runtime": self._runtime.name,
            "hostname": socket.gethostname(),
            "arch": {"x86_64": "amd64", "aarch64": "arm64"}.get(machine, machine),
            "persistent_dir": self._runtime.home,
        }
        with self._troubles.guard("runtime host_info"):
            info.update(self._runtime.host_info())
        return dict(scrub(info))

    def _health(self) -> dict[str, Any]:
        return {**self._control.health(), **self._inventory.health(), **self._sources.health}

    def _summary(self) -> dict[str, Any]:
        return {
            "disk_used_bytes": self._disk_use.used_bytes,
            "disk_limit_bytes": self._options.settings.disk_limit_bytes,
            **self._inventory.summary(),
        }

    def _is_steady(self) -> bool:
        return self._configured.is_set() and self._keeper.is_intact

    def _on_new_session(self) -> None:
        self._registered.set()
        log.info("registered as %s", self._agent_id)
        self._keeper.note_news()
        for loop in (self._housekeeping, self._inventory.loop, self._reporter.reports):
            loop.wake()

    def _on_finished(self) -> None:
        self._keeper.note_news()
        self._reporter.reports.wake()

    def _on_reconnect(self) -> None:
        commands = self._commands
        for loop in (
            self._reporter.reports,
            self._inventory.loop,
            commands.poller,
            commands.outbox.loop,
        ):
            loop.hurry()

    def _on_applied(self) -> None:
        self._keeper.note_news()
        self._inventory.note_change(None)
        self._reporter.changed()

    def _on_skills_changed(self, first_scan: bool) -> None:
        self._keeper.note_news()
        self._reporter.changed()
        if not first_scan:
            with self._troubles.guard("runtime skills_changed"):
                self._runtime.skills_changed()

    def _measure_disk(self) -> float:
        first = self._disk_use.used_bytes is None
        pause = self._disk_use.measure()
        if first:
            self._reporter.heartbeats.wake()
        return pause

    def _configure(self) -> float | None:
        """Runs at start, after an import, and now and then while something could not be applied."""
        at_start, imported = not self._configured.is_set(), self._keeper.importing
        if at_start:
            self._keeper.sweep()
        if imported:
            self._keeper.take_back(Deadline(60, stop=self._stop))
            self._journal.write_back(everything=True)
            self._control.write_back()
            self._store.after_import()
            log.info("the home was replaced; this instance's state is back in place")
        deadline = Deadline(_APPLY_SECONDS, stop=self._stop)
        self._control.apply(deadline, after_import=imported)
        self._configured.set()
        if imported:
            self._keeper.importing = False
            self._on_applied()
            for loop in (self._housekeeping, self._measuring, self._sources.loop):
                loop.wake()
        self._control.bring_in_line(deadline, at_start=at_start)
        return 60 if self._control.has_problems else None

    def _keep_house(self) -> float:
        self._inventory.watcher.recheck()
        self._reporter.look_at_runtime()
        if self._keeper.importing or not self._keeper.is_due():
            return 1
        try:
            self._keeper.inspect()
        except AlreadyRunning as error:
            self._failure = error
            self._stop.set()
            return 1
        if self._keeper.importing:
            self._configuring.hurry()
        else:
            self._journal.write_back(everything=False)
            self._write_records()
        return 1

    def _write_records(self) -> None:
        details = {
            "last_error": self._reporter.heartbeat_error,
            "runtime": vars(self._reporter.status),
            "health": self._reporter.health,
            "skill_count": self._inventory.summary().get("skill_count"),
            "unfinished_commands": len(self._journal),
            "recent_commands": list(self._commands.recent.copy()),
        }
        self._keeper.write(self._link, details, stopped=self._stop.is_set())
