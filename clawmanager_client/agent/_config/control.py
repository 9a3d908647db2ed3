"""Applies configuration to the runtime, and starts and stops it."""

import logging
import threading
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import replace
from pathlib import Path
from typing import Any

from clawmanager_client import models
from clawmanager_client._base.deadline import Deadline
from clawmanager_client._base.errors import ClawManagerError
from clawmanager_client._base.state_file import StateFile
from clawmanager_client.agent._commands.job import Handler, Job
from clawmanager_client.agent._config.apply import apply_bootstrap, unsupported
from clawmanager_client.agent._config.bootstrap import Bootstrap
from clawmanager_client.agent._config.revision import missing_resources, verify_checksum
from clawmanager_client.agent._core.connection import Connection
from clawmanager_client.agent._core.events import Event
from clawmanager_client.agent._core.shared import Shared
from clawmanager_client.agent._reporting.monitor import RuntimeMonitor
from clawmanager_client.agent._runtime import Applied, Runtime
from clawmanager_client.skills._store.store import SkillStore

log = logging.getLogger("clawmanager")

_Result = dict[str, Any]
_UP = ("starting", "running")


def was_stopped(state_dir: Path, instance_id: int | None) -> bool:
    """Whether a command stopped the runtime. Nothing but a start command may undo that."""
    return _stored(state_dir, instance_id)[1][0]


def _stored(state_dir: Path, instance_id: int | None) -> tuple[StateFile, tuple[bool, int | None]]:
    def parse(data: Any) -> tuple[bool, int | None]:
        return bool(data["stopped"]), data["revision_id"] and int(data["revision_id"])

    file = StateFile(
        state_dir / "control.json", {"instance_id": instance_id} if instance_id else None
    )
    return file, file.load(parse) or (False, None)


class Control:
    def __init__(
        self,
        runtime: Runtime,
        store: SkillStore,
        connection: Connection,
        monitor: RuntimeMonitor,
        shared: Shared,
    ) -> None:
        self._runtime = runtime
        self._store = store
        self._connection = connection
        self._monitor = monitor
        self._shared = shared
        # Held for each apply, start, stop and restart, so that a runtime never sees two at once.
        self._lock = threading.RLock()
        self._saving = threading.Lock()  # Guards `control.json`.
        instance_id = shared.options.settings.instance_id
        self._file, (self._stopped, self.revision_id) = _stored(runtime.state_dir, instance_id)
        self._bootstrap = Bootstrap.from_env(shared.options.environ)
        self._unsupported = unsupported(runtime, self._bootstrap)
        self._problems: list[str] | None = None
        self._restart_pending = False

    def handlers(self) -> dict[str, Handler]:
        handlers = {
            "reload_config": Handler("runtime", self._reload),
            "apply_config_revision": Handler("runtime", self._apply_revision),
        }
        for noun in ("openclaw", "runtime"):
            handlers[f"start_{noun}"] = Handler("runtime", self._start)
            handlers[f"stop_{noun}"] = Handler("runtime", self.stop)
            handlers[f"restart_{noun}"] = Handler("runtime", self._restart, repeatable=False)
        return handlers

    @property
    def has_problems(self) -> bool:
        return bool(self._problems)

    def health(self) -> dict[str, Any]:
        if self._problems is None:
            return {"bootstrap_config": "unknown"}
        stored = {
            kind: getattr(self._bootstrap, kind) for kind in ("session_templates", "log_policies")
        }
        ignored: dict[str, Any] = {}
        for kind, keys in self._unsupported.items():
            entry = {"status": "unsupported", "reason": f"this agent applies no {kind}"}
            ignored[kind] = entry if kind == "llm" else dict.fromkeys(keys, entry)
        return {
            **ignored,
            "bootstrap_config": "error" if self._problems else "partial" if ignored else "ok",
            "bootstrap_errors": self._problems[:20] or "",
            "bootstrap_stored": {
                kind: [r.key for r in items] for kind, items in stored.items() if items
            }
            or "",
            "restart_needed": self._restart_pending or "",
        }

    def apply(self, deadline: Deadline, *, after_import: bool = False) -> Applied:
        with self._exclusively(deadline):
            bootstrap = replace(self._bootstrap, after_import=after_import)
            try:
                applied = apply_bootstrap(self._runtime, self._store, bootstrap, deadline)
            except Exception as error:
                self._shared.faults.note_bug("apply", error)
                applied = Applied(problems=[f"unexpected {type(error).__name__}: {error}"])
            for change in applied.changes:
                log.info("config: %s", change)
            for problem in applied.problems:
                if problem not in (self._problems or ()):
                    log.error("config: %s", problem)
            problems_before, self._problems = self._problems, list(applied.problems)
            self._restart_pending |= applied.restart_needed and self._monitor.refresh().state in _UP
        if applied.changes or problems_before != self._problems:
            self._shared.events.emit(Event.CONFIG_CHANGED)
        return applied

    def start_or_restart_if_needed(self, deadline: Deadline, *, at_start: bool) -> None:
        """After an `apply` that no command asked for: start or restart the runtime, if due."""
        try:
            with self._exclusively(deadline):
                if at_start and self._runtime.autostart and not self._stopped:
                    self._runtime.start(deadline)
                self._restart_if_pending(deadline)
        except ClawManagerError as error:
            self._shared.faults.note(f"starting {self._runtime.name}", str(error))

    def save(self) -> None:
        with self._saving:
            self._file.save_eventually({"stopped": self._stopped, "revision_id": self.revision_id})

    def stop(self, job: Job) -> _Result:
        with self._exclusively(job.deadline), self._noting_stopped(True):
            self._runtime.stop(job.deadline)
            while (status := self._monitor.refresh()).state in _UP or self._monitor.is_stuck:
                job.deadline.sleep(0.1, f"waiting for {self._runtime.name} to stop")
            self._restart_pending = False
            return {"status": status.state}

    def _start(self, job: Job) -> _Result:
        with self._exclusively(job.deadline):
            with self._noting_stopped(False):
                self._runtime.start(job.deadline)
            return self._await_running(job.deadline)

    def _restart(self, job: Job) -> _Result:
        with self._exclusively(job.deadline):
            before = self._monitor.refresh().pid
            with self._noting_stopped(False):
                self._runtime.restart(job.deadline)
            self._restart_pending = False
            return self._await_running(job.deadline, before)

    def _reload(self, job: Job, *, may_restart: bool = True) -> _Result:
        with self._exclusively(job.deadline):
            applied = self.apply(job.deadline)
            # After a crash the files are in place, and only the journal knows of the restart.
            self._restart_pending |= bool(job.notes.get("restart_pid")) and (
                job.notes["restart_pid"] == self._monitor.refresh().pid
            )
            if self._restart_pending:
                job.remember(restart_pid=self._monitor.refresh().pid)
            restarted = may_restart and self._restart_if_pending(job.deadline)
        if applied.problems:
            raise ClawManagerError(f"not all was applied: {'; '.join(applied.problems)}")
        return {
            "changes": applied.changes,
            "restarted": restarted,
            "status": self._monitor.refresh().state,
        }

    def _apply_revision(self, job: Job) -> _Result:
        payload = job.payload(models.RevisionPayload)

        def fetch(timeout: float) -> models.ConfigRevision:
            with self._connection.calling() as client:
                return client.get_config_revision(payload.revision_id, timeout=min(timeout, 10))

        revision = job.retry(fetch)
        verify_checksum(revision)
        if missing := missing_resources(revision, self._bootstrap):
            raise ClawManagerError(
                f"revision {revision.id} names resources that this container was not given "
                f"({', '.join(missing)}); restart the instance to bring them in"
            )
        result = self._reload(job, may_restart=payload.reload is not False)
        self.revision_id = revision.id
        self.save()
        self._shared.events.emit(Event.CONFIG_CHANGED)
        return {"revision_id": revision.id, **result}

    def _restart_if_pending(self, deadline: Deadline) -> bool:
        status = self._monitor.refresh()
        due = self._restart_pending and not self._stopped and status.state in _UP
        if due:
            self._runtime.restart(deadline)
            self._await_running(deadline, status.pid)
        self._restart_pending = False
        return due

    def _await_running(self, deadline: Deadline, old_pid: int | None = None) -> _Result:
        name = self._runtime.name
        while (status := self._monitor.refresh()).state not in ("running", "ready") or (
            old_pid and status.pid == old_pid
        ):
            if status.state == "error":
                raise ClawManagerError(
                    f"{name} did not start: {status.detail or 'no reason given'}"
                )
            deadline.sleep(0.1, f"waiting for {name} to run; it is {status.state}")
        return {"status": status.state, "pid": status.pid}

    @contextmanager
    def _noting_stopped(self, stopped: bool) -> Iterator[None]:
        """A service script reads `stopped`, so it is saved first, and restored after a failure."""
        before, self._stopped = self._stopped, stopped
        self.save()
        try:
            yield
        except Exception:
            self._stopped = before
            self.save()
            raise

    @contextmanager
    def _exclusively(self, deadline: Deadline) -> Iterator[None]:
        while not self._lock.acquire(timeout=0.25):
            deadline.check("waiting for an earlier change to the runtime")
        try:
            yield
        finally:
            self._lock.release()
