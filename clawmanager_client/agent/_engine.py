"""Puts the agent's parts together, says what follows from each event, and runs the loops."""

import logging
import os
import socket
import threading
import time
from collections.abc import Mapping, Sequence
from typing import Any

import httpx

from clawmanager_client._base.text import register_own_word, scrub
from clawmanager_client._base.variables import Variables
from clawmanager_client._version import __version__
from clawmanager_client.agent._commands.journal import CommandJournal
from clawmanager_client.agent._commands.lanes import Lanes
from clawmanager_client.agent._commands.outbox import Outbox
from clawmanager_client.agent._commands.poller import Poller
from clawmanager_client.agent._config.configurator import Configurator
from clawmanager_client.agent._config.control import Control
from clawmanager_client.agent._core.connection import Connection
from clawmanager_client.agent._core.events import Event, Reaction
from clawmanager_client.agent._core.guarded_call import GuardedCall
from clawmanager_client.agent._core.loop import Loop
from clawmanager_client.agent._core.registration import PacedClient
from clawmanager_client.agent._core.shared import Shared
from clawmanager_client.agent._home.imports import ImportDetector
from clawmanager_client.agent._home.state_directory import StateDirectory
from clawmanager_client.agent._housekeeping import Housekeeping
from clawmanager_client.agent._reporting.disk_use import DiskUse
from clawmanager_client.agent._reporting.monitor import RuntimeMonitor
from clawmanager_client.agent._reporting.pod_share import PodShare
from clawmanager_client.agent._reporting.reporter import STATE_INTERVAL, Reporter
from clawmanager_client.agent._runtime import Runtime
from clawmanager_client.agent._skills.commands import SkillCommands
from clawmanager_client.agent._skills.inventory import Inventory
from clawmanager_client.agent._skills.lite_attaches import LiteAttaches
from clawmanager_client.agent._skills.source_sync import SourceSync
from clawmanager_client.agent._team import Membership
from clawmanager_client.skills._store.store import SkillStore
from clawmanager_client.toolkit._pod_gateway import PodGateway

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


class Engine:
    def __init__(
        self, runtime: Runtime, shared: Shared, transport: httpx.BaseTransport | None
    ) -> None:
        self._runtime = runtime
        self._shared = shared
        settings, layout = shared.options.settings, runtime.skill_layout()
        owner = {"instance_id": settings.instance_id, "base_url": settings.base_url}
        agent_id = f"{runtime.name}-{settings.instance_id}-main"
        register_own_word(runtime.name)

        self._directory = directory = StateDirectory(runtime, agent_id, owner)
        imports = ImportDetector(directory, layout.roots, shared)
        self._client = PacedClient(
            settings,
            shared.clock,
            agent_id=agent_id,
            capabilities=CAPABILITIES,
            host_info=self._host_info(runtime),
            session=directory.stored_session(),
            transport=transport,
        )
        connection = Connection(self._client, shared.clock, shared.events)
        self._store = store = SkillStore(
            layout,
            runtime.state_dir,
            settings.instance_id,
            grace_seconds=shared.options.skill_grace_seconds,
            clock=shared.clock,
            is_importing=imports.is_importing_or_restoring,
        )
        self._monitor = monitor = RuntimeMonitor(runtime, shared)
        self._control = control = Control(runtime, store, connection, monitor, shared)
        self._configurator = configurator = Configurator(control, directory, imports, shared)

        self._journal = journal = CommandJournal(runtime.state_dir / "journal", owner)
        self._poller = poller = Poller(connection, journal, shared)
        self._outbox = outbox = Outbox(connection, journal, shared)
        self._inventory = inventory = Inventory(
            runtime.name, store, connection, poller, journal, configurator, shared
        )
        self._attaches = LiteAttaches(
            runtime.name, store, inventory, connection, poller, configurator, shared
        )
        self._sources = sources = SourceSync(store, configurator, shared)
        self._team = Membership(runtime, configurator, shared)
        self._disk_use = disk_use = DiskUse(runtime.home, shared)
        pod = PodGateway.from_env(Variables(shared.options.environ))
        self._reporter = reporter = Reporter(
            runtime.name,
            connection,
            monitor,
            disk_use,
            PodShare(pod) if pod else None,
            control,
            shared,
            health_from=[control.health, inventory.health, sources.health, self._team.health],
            summary_from=[disk_use.summary, inventory.summary],
        )
        skill_commands = SkillCommands(store, inventory, connection, journal, control, shared)
        handlers = {**reporter.handlers(), **skill_commands.handlers(), **control.handlers()}
        self._lanes = Lanes(handlers, poller, journal, outbox, connection, configurator, shared)
        self._housekeeping = Housekeeping(
            directory,
            imports,
            monitor,
            connection,
            journal,
            inventory,
            reporter,
            self._lanes,
            shared,
        )
        self._maintenance = Loop("runtime maintain", self._maintain, shared)
        shared.events.reactions = self._reactions()

    def run(self) -> None:
        settings, reporter = self._shared.options.settings, self._reporter
        log.info(
            "agent %s for instance %d at %s", __version__, settings.instance_id, settings.base_url
        )
        commands = [self._poller.loop, self._outbox.loop, *self._lanes.loops]
        first = [reporter.heartbeats, self._housekeeping.loop, self._configurator.loop]
        rest = [reporter.reports, *self._inventory.loops, *self._attaches.loops, *commands]
        rest += [*self._disk_use.loops, self._sources.loop, *self._team.loops]
        if type(self._runtime).maintain is not Runtime.maintain:
            rest.append(self._maintenance)
        for loop in first:
            loop.thread.start()
        self._configurator.has_run.wait(2)  # So that the first report can say how that went.
        for loop in rest:
            loop.thread.start()
        self._shared.stop.wait()
        # A poll that is under way may hold a command, so it is waited for first.
        self._shut_down([*commands, *first, *rest])
        if self._housekeeping.failure:
            raise self._housekeeping.failure

    def _reactions(self) -> Mapping[Event, Sequence[Reaction]]:
        """What follows from each event. `wake` leaves a backoff alone, and `hurry` ends it."""
        heartbeats, reports = self._reporter.heartbeats, self._reporter.reports
        inventory, housekeeping = self._inventory, self._housekeeping.loop
        copies = self._attaches.copies_loop
        report = [heartbeats.wake, reports.wake]
        return {
            Event.NEW_SESSION: [
                housekeeping.wake,  # It saves the session.
                inventory.loop.wake,
                reports.wake,
            ],
            Event.RECONNECTED: [
                reports.hurry,
                inventory.loop.hurry,
                self._poller.loop.hurry,
                self._outbox.loop.hurry,
            ],
            Event.STATE_REPORTED: [self._housekeeping.follow_report],
            Event.COMMAND_PENDING: [self._poller.loop.hurry],
            Event.COMMAND_RECEIVED: [self._lanes.take_received],
            Event.COMMAND_FINISHED: [reports.wake, inventory.loop.wake],
            Event.HOME_REPLACED: [self._configurator.loop.hurry],
            Event.IMPORTED: [
                self._directory.reopen,
                self._journal.save_all,
                self._team.after_import,
                self._control.save,
                self._store.after_import,
                inventory.list.restart_grace,
            ],
            Event.IMPORT_APPLIED: [
                inventory.rescan,
                housekeeping.wake,
                self._disk_use.loop.wake,
                self._sources.sync_now,
                *report,
            ],
            Event.CONFIG_CHANGED: [inventory.rescan, self._maintenance.wake, *report],
            Event.SKILLS_FOUND: [*report, copies.wake],
            Event.ARRIVAL_HELD: [self._attaches.loop.wake],
            Event.SKILLS_CHANGED: [*report, copies.wake, self._monitor.tell_skills_changed],
            Event.SERVER_CHANGED_HOME: [self._attaches.loop.hurry, inventory.rescan, copies.wake],
            Event.RUNTIME_CHANGED: [housekeeping.wake, *report],
            Event.DISK_CHANGED: [self._disk_use.loop.wake],
            Event.DISK_MEASURED: [heartbeats.wake],
        }

    def _maintain(self) -> float:
        if not self._configurator.is_ready:
            return 0.5
        self._runtime.maintain()
        return self._shared.until_next(STATE_INTERVAL)

    def _shut_down(self, loops: list[Loop]) -> None:
        give_up = time.monotonic() + _SHUTDOWN_SECONDS
        self._team.close()
        for loop in loops:
            loop.hurry()
        self._inventory.watcher.recheck()
        for loop in loops:
            loop.thread.join(max(0, give_up - 0.5 - time.monotonic()))
        flushing = threading.Thread(target=self._outbox.flush, daemon=True)
        flushing.start()
        flushing.join(max(0, give_up - time.monotonic()))
        self._housekeeping.close()
        log.info("stopped")
        self._monitor.close()
        self._client.close()
        self._directory.release()

    def _host_info(self, runtime: Runtime) -> dict[str, Any]:
        machine = os.uname().machine
        info = {
            "runtime": runtime.name,
            "hostname": socket.gethostname(),
            "arch": {"x86_64": "amd64", "aarch64": "arm64"}.get(machine, machine),
            "persistent_dir": runtime.home,
        }
        worker = GuardedCall(
            "runtime host_info", lambda: dict(runtime.host_info()), self._shared.faults
        )
        info.update(worker.call() or {})
        worker.close()
        return dict(scrub(info))
