"""Puts the agent's parts together, and runs their loops."""

import logging
import os
import socket
import threading
import time
from typing import Any

from clawmanager_client._client import Client
from clawmanager_client._deadline import Deadline
from clawmanager_client._storage import sweep_temporaries
from clawmanager_client._text import scrub
from clawmanager_client._version import __version__
from clawmanager_client.agent._commands import Commands
from clawmanager_client.agent._control import Control
from clawmanager_client.agent._disk_use import DiskUse
from clawmanager_client.agent._home import (
    AlreadyRunning,
    HeldFolder,
    lock_home,
    wait_until_unpacked,
)
from clawmanager_client.agent._inventory import Inventory
from clawmanager_client.agent._job import Handler, Job
from clawmanager_client.agent._journal import Journal
from clawmanager_client.agent._link import Link
from clawmanager_client.agent._loop import Loop, Troubles
from clawmanager_client.agent._options import Options
from clawmanager_client.agent._process import ProcessId, hide_own_memory
from clawmanager_client.agent._records import (
    Record,
    dump_session,
    load_session,
    session_file,
    status_file,
)
from clawmanager_client.agent._reporter import Reporter, Sources
from clawmanager_client.agent._runtime import Runtime
from clawmanager_client.agent._skill_commands import SkillCommands
from clawmanager_client.agent._source_sync import SourceSync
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
_RECORDS_SECONDS = 5


class Engine:
    def __init__(self, runtime: Runtime, options: Options, stop: threading.Event) -> None:
        settings = options.settings
        self._runtime = runtime
        self._options = options
        self._stop = stop
        self._troubles = troubles = Troubles()
        self._home, self._state_dir = HeldFolder(runtime.home), HeldFolder(runtime.state_dir)
        lock_home(self._home)
        hide_own_memory()
        self._hold_state_dir()

        owner = {"instance_id": settings.instance_id, "base_url": settings.base_url}
        self._agent_id = f"{runtime.name}-{settings.instance_id}-main"
        self._session_record = Record(session_file(runtime.state_dir, owner), troubles)
        self._status_record = Record(status_file(runtime.state_dir, owner), troubles)
        self._client = Client(
            settings,
            agent_id=self._agent_id,
            capabilities=CAPABILITIES,
            host_info=self._host_info(),
            session=load_session(self._session_record.file, self._agent_id),
        )
        self._link = link = Link(self._client, self._on_new_session)
        self._store = SkillStore(runtime.skill_layout(), runtime.state_dir, settings.instance_id)
        self._disk_use = DiskUse(runtime.home)
        self._configured = threading.Event()
        self._importing = False
        self._failure: AlreadyRunning | None = None
        self._presence: tuple[bool, float] = (False, time.time())
        self._records_due = 0.0
        self._process = ProcessId.of(os.getpid())

        sources = Sources(self._health, self._summary, lambda: self._control.revision_id)
        self._reporter = reporter = Reporter(runtime, link, sources, troubles, stop)
        self._inventory = Inventory(
            self._store,
            link,
            troubles,
            stop,
            runtime_name=runtime.name,
            poll_seconds=options.skill_poll_seconds,
            is_steady=self._is_steady,
            on_change=self._on_skills_changed,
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

    def run(self) -> None:
        settings, reporter = self._options.settings, self._reporter
        log.info(
            "agent %s for instance %d at %s", __version__, settings.instance_id, settings.base_url
        )
        first = [reporter.heartbeats, self._housekeeping, self._configuring]
        rest = [reporter.reports, *self._inventory.loops, *self._commands.loops, self._measuring]
        rest.append(self._sources.loop)
        for loop in first:
            loop.thread.start()
        self._configured.wait(2)  # So that the first report can say how that went.
        for loop in rest:
            loop.thread.start()
        self._stop.wait()
        self._shut_down([*first, *rest])
        if self._failure:
            raise self._failure

    def _shut_down(self, loops: list[Loop]) -> None:
        give_up = time.monotonic() + _SHUTDOWN_SECONDS
        for loop in loops:
            loop.hurry()
        # A poll that is under way may hold a command, so it is waited for first.
        for loop in (*self._commands.loops, *loops):
            loop.thread.join(max(0, give_up - 0.5 - time.monotonic()))
        last_words = threading.Thread(target=self._commands.outbox.flush, daemon=True)
        last_words.start()
        last_words.join(max(0, give_up - time.monotonic()))
        if not self._failure and not self._state_dir.was_replaced():
            self._write_records()
        log.info("stopped")
        self._client.close()
        self._home.release()
        self._state_dir.release()

    def _handlers(self) -> dict[str, Handler]:
        def collect_system_info(job: Job) -> dict[str, Any]:
            sample, _, reported = self._reporter.report_now()
            info = sample.model_dump(mode="json", exclude_none=True)
            return {"sampled_at": info["sampled_at"], "system_info": info, "reported": reported}

        def health_check(job: Job) -> dict[str, Any]:
            sample, health, reported = self._reporter.report_now()
            info = sample.model_dump(mode="json", include={"sampled_at"})
            status = self._reporter.status.state
            return {"status": status, "health": health, "system_info": info, "reported": reported}

        skills = SkillCommands(
            self._store, self._inventory, self._link, self._runtime.name, self._control.stop
        )
        return {
            "collect_system_info": Handler("checks", collect_system_info),
            "health_check": Handler("checks", health_check),
            **skills.handlers(),
            **self._control.handlers(),
        }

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
        return self._configured.is_set() and not (self._importing or self._state_dir.was_replaced())

    def _on_new_session(self) -> None:
        log.info("registered as %s", self._agent_id)
        self._records_due = 0
        for loop in (self._housekeeping, self._inventory.loop, self._reporter.reports):
            loop.wake()

    def _on_finished(self) -> None:
        self._records_due = 0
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
        self._records_due = 0
        self._inventory.note_change(None)
        self._reporter.changed()

    def _on_skills_changed(self, first_scan: bool) -> None:
        self._records_due = 0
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
        at_start, imported = not self._configured.is_set(), self._importing
        if at_start:
            state_dir = self._runtime.state_dir
            for folder in (self._runtime.home, state_dir, *state_dir.glob("*/")):
                sweep_temporaries(folder)
        if imported:
            wait_until_unpacked(self._runtime.home, Deadline(60, stop=self._stop))
            self._take_back_state_dir()
        deadline = Deadline(_APPLY_SECONDS, stop=self._stop)
        self._control.apply(deadline, after_import=imported)
        self._configured.set()
        if imported:
            self._importing = False
            self._on_applied()
            self._housekeeping.wake()
            self._measuring.wake()
            self._sources.loop.wake()
        self._control.bring_in_line(deadline, at_start=at_start)
        return 60 if self._control.has_problems else None

    def _take_back_state_dir(self) -> None:
        self._hold_state_dir()
        self._session_record.forget()
        self._status_record.forget()
        self._journal.write_back(everything=True)
        self._control.write_back()
        self._store.after_import()
        log.info("the home was replaced; this instance's state is back in place")

    def _hold_state_dir(self) -> None:
        with self._troubles.writing("the state folder"):
            self._state_dir.release()
            self._state_dir.hold()

    def _keep_house(self) -> float:
        self._reporter.look_at_runtime()
        if time.monotonic() < self._records_due and not self._state_dir.was_replaced():
            return 1
        self._records_due = time.monotonic() + _RECORDS_SECONDS
        try:
            lock_home(self._home)
        except AlreadyRunning as error:  # The folder itself was replaced, and another was quicker.
            self._failure = error
            self._stop.set()
        if self._importing or self._stop.is_set():
            return 1
        records = (self._session_record, self._status_record)
        if self._state_dir.was_replaced() or any(record.was_overwritten() for record in records):
            self._importing = True
            self._configuring.hurry()
            return 1
        if not self._state_dir.is_held:
            self._hold_state_dir()
        self._journal.write_back(everything=False)
        self._write_records()
        return 1

    def _write_records(self) -> None:
        link, reporter = self._link, self._reporter
        if session := link.session:
            self._session_record.keep(dump_session(session, self._agent_id))
        online = bool(
            link.last_contact and not reporter.heartbeat_error and not self._stop.is_set()
        )
        if online != self._presence[0]:
            self._presence = online, time.time()
        status = {
            "agent_id": self._agent_id,
            "agent_version": __version__,
            "process": self._process and self._process._asdict(),
            "stopped": self._stop.is_set(),
            "online": online,
            "since": self._presence[1],
            "ever_connected": link.last_contact is not None,
            "last_error": reporter.heartbeat_error,
            "runtime": vars(reporter.status),
            "health": reporter.health,
            "skill_count": self._inventory.summary().get("skill_count"),
            "unfinished_commands": len(self._journal),
            "recent_commands": list(self._commands.recent.copy()),
        }
        self._status_record.keep(status)
        if link.last_contact:
            self._status_record.touch(link.last_contact)
