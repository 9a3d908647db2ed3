"""The Hermes gateway: whether it really runs, and starting and stopping it."""

import signal
import socket
from datetime import datetime
from pathlib import Path
from typing import Any

from clawmanager_client import ClawManagerError
from clawmanager_client.agent import Deadline, Process, Status, runtime_environment
from clawmanager_client.agent._cached_file import Cached, read_object
from clawmanager_client.agent._process import ProcessId
from clawmanager_client.agent._s6 import Service
from hermes_agent import installation

_DRAIN_SECONDS = 60


def launch_command() -> list[str]:
    return [installation.require_executable(), "gateway", "run", "--no-supervise"]


def launch_environment(home: Path) -> dict[str, str]:
    return {**runtime_environment(), "HERMES_HOME": str(home)}


def accepts_connections(port: int) -> bool:
    with socket.socket() as probe:
        probe.settimeout(1)
        return probe.connect_ex(("127.0.0.1", port)) == 0


class Gateway:
    """Hermes's files outlive the process and go on saying `running`, so each is verified."""

    def __init__(self, home: Path, state_dir: Path, service: Path) -> None:
        self._home = home
        self._service = Service(service)
        self._child = Process(state_dir / "gateway.json")
        self._pid_file = Cached(home / "gateway.pid", read_object)
        self._state_file = Cached(home / "gateway_state.json", read_object)
        self._seen: ProcessId | None = None  # An import deletes the files of a live gateway.
        self._seen_running = False
        self._should_run = False
        self._ending: ProcessId | None = None
        self._outdated_state: dict[str, Any] | None = None

    def status(self) -> Status:
        state, process = self._state_file.get(), self._find()
        if process is None:
            return self._why_not_running(state)
        if process != self._seen:
            self._seen, self._seen_running = process, False
        if _named_in(state) == process:
            self._seen_running |= state.get("gateway_state") in ("running", "degraded", "draining")
        self._should_run |= self._seen_running
        return Status("running" if self._seen_running else "starting", process.pid)

    def platforms(self) -> dict[str, Any] | None:
        """What the running gateway says of its channels, less what an earlier one left there."""
        state, process = self._state_file.get(), self._seen
        if process is None or _named_in(state) != process or not process.is_alive():
            return None
        entries = state.get("platforms")
        started = process.started_at()
        return {
            name: entry
            for name, entry in (entries.items() if isinstance(entries, dict) else ())
            if isinstance(entry, dict) and _moment(entry.get("updated_at")) >= started
        }

    def start(self, deadline: Deadline) -> None:
        if self._find() is not None and not self._service.process():
            return
        if self._find() is None:
            self._expect_a_new_one()
        if self._service.exists():
            self._service.want(up=True)
        else:
            self._home.mkdir(parents=True, exist_ok=True)
            self._child.start(
                launch_command(), env=launch_environment(self._home), cwd=self._home.parent
            )

    def stop(self, deadline: Deadline) -> None:
        if self._service.exists():
            self._service.want(up=False)
        self._end(deadline, drain=False)

    def restart(self, deadline: Deadline) -> None:
        if self._service.process():  # It stays wanted, so it comes back even if we do not.
            self._service.want(up=True)
        else:
            installation.require_executable()
        self._end(deadline, drain=True)
        self.start(deadline)

    def _end(self, deadline: Deadline, *, drain: bool) -> None:
        process, ready = self._find(), self._seen_running
        if process is not None:
            # SIGUSR1 lets conversations finish. SIGINT is Hermes's clean stop; SIGTERM is not.
            first = signal.SIGTERM if not ready else signal.SIGUSR1 if drain else signal.SIGINT
            self._ending = process
            process.end(deadline, first, _DRAIN_SECONDS if drain else 20)
        self._child.stop(deadline)
        self._expect_a_new_one()
        self._should_run = False

    def _expect_a_new_one(self) -> None:
        self._seen, self._seen_running, self._should_run = None, False, True
        self._outdated_state = self._state_file.get()

    def _find(self) -> ProcessId | None:
        if self._seen and self._seen_running and self._seen.is_alive():
            return self._seen
        own = self._child.status().pid
        candidates = (
            _named_in(self._pid_file.get()),
            _named_in(self._state_file.get()),
            self._service.process(),
            ProcessId.of(own) if own else None,
            self._seen,
        )
        return next((process for process in candidates if process and process.is_alive()), None)

    def _why_not_running(self, state: dict[str, Any]) -> Status:
        said = state.get("gateway_state") if state is not self._outdated_state else None
        own = self._child.status()
        if self._seen is not None and self._seen == self._ending:
            return Status("stopped")
        if said == "startup_failed":
            return Status("error", detail=f"it refused to start: {state.get('exit_reason')}"[:300])
        if said == "stopped" and self._seen_running:
            return Status("stopped")
        if own.state == "error":
            return own
        if self._seen is not None and self._should_run:
            return Status("error", detail=f"process {self._seen.pid} ended unexpectedly")
        return Status("stopped")


class PodGateway:
    """In Hermes Lite the pod agent starts and stops the gateway, and we only watch it."""

    def __init__(self, pid: int, port: int) -> None:
        self._process = ProcessId.of(pid)
        self._port = port
        self._seen_running = False

    def status(self) -> Status:
        if self._process is None or not self._process.is_alive():
            return Status("stopped")
        self._seen_running = self._seen_running or accepts_connections(self._port)
        return Status("running" if self._seen_running else "starting", self._process.pid)

    def platforms(self) -> None:
        return None

    def start(self, deadline: Deadline) -> None:
        raise ClawManagerError(
            "in Hermes Lite the pod starts and stops the gateway, not this agent"
        )

    stop = restart = start


def _named_in(record: dict[str, Any]) -> ProcessId | None:
    pid, start_time = record.get("pid"), record.get("start_time")
    return ProcessId(pid, start_time) if type(pid) is int and type(start_time) is int else None


def _moment(text: Any) -> float:
    try:
        return datetime.fromisoformat(text).timestamp()
    except (TypeError, ValueError):
        return 0
