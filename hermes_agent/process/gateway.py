"""The Hermes gateway: whether it really runs, and starting and stopping it."""

import os
import signal
from datetime import datetime
from pathlib import Path
from typing import Any

from clawmanager_client import ClawManagerError
from clawmanager_client.agent import Deadline, Status, runtime_environment
from clawmanager_client.cli import Context
from clawmanager_client.toolkit import (
    CachedFile,
    PodGateway,
    Process,
    ProcessId,
    S6Service,
    Variables,
)
from hermes_agent.config.newer_home import REMEDY, why_too_new
from hermes_agent.config.values import read_variables
from hermes_agent.process import installation

# A pod that is deleted has 30 s. The service's `timeout-kill` leaves the agent the last few.
DRAIN_SECONDS = 20
_END_SECONDS = 60  # The user may have set a longer drain.
_STAY_DOWN = 78  # The service's `finish` script knows this code.
_SHARED_DIR = "CLAWMANAGER_TEAM_SHARED_DIR"  # The server's prompt has the model's commands use it.
_OFF = ("0", "false", "no", "n", "off", "disabled")


def launch_command(home: Path) -> list[str]:
    # Without `-p`, `hermes profile use` would move the gateway to a home that has no channels.
    profile = [] if home.parent.name == "profiles" else ["-p", "default"]
    return [installation.require_executable(), *profile, "gateway", "run", "--no-supervise"]


def launch_environment(home: Path) -> dict[str, str]:
    # By default, Hermes interrupts running turns when it is restarted.
    # Since 0.22, it first refuses all new work for up to 30 minutes.
    drain = {
        "HERMES_RESTART_DRAIN_TIMEOUT": str(DRAIN_SECONDS),
        "HERMES_RESTART_AFTER_TURN_TIMEOUT": "0",
    }
    env = {**drain, **runtime_environment(), "HERMES_HOME": str(home)}
    if PodGateway.from_env(Variables()):  # The server may send these. Only the dashboard needs any.
        for name in ("PASSWORD", "PASSWORD_HASH", "SECRET"):
            env.pop(f"HERMES_DASHBOARD_BASIC_AUTH_{name}", None)
    if is_in_team():  # Members get it for the Team's turns. It would open every chat channel.
        env.pop("GATEWAY_ALLOW_ALL_USERS", None)
        env[_SHARED_DIR] = Variables().text(_SHARED_DIR, default="/team")
    return env


def gateway_environment(home: Path) -> dict[str, str]:
    if not is_in_team():
        return launch_environment(home)
    from clawmanager_client.team import socket_path

    return {**launch_environment(home), "HERMES_TEAM_SOCKET": str(socket_path(home))}


def is_in_team() -> bool:
    return Variables().flag("CLAWMANAGER_TEAM_ENABLED")


def why_switched_off(home: Path) -> str | None:
    name = "HERMES_GATEWAY_ENABLED"
    value = read_variables(home / ".env").get(name) or Variables().text(name, default="")
    return f"{name} switches the gateway off" if value.lower() in _OFF else None


def become_gateway(context: Context, **more: str) -> int:
    """For a service script: replace this process with the gateway, which gets no secret of ours."""
    from hermes_agent.process.unused_platforms import without_unused_platforms

    if context.is_stopped:
        print("The gateway was stopped from ClawManager, and stays down until it is started there.")
        return _STAY_DOWN
    if installation.executable() is None:
        context.warn("Hermes is not installed, so there is no gateway to run")
        return _STAY_DOWN
    home = context.runtime.home
    if why := why_switched_off(home):
        print(f"{why}.")
        return _STAY_DOWN
    if why := why_too_new(home):
        context.warn(f"{why}. {REMEDY}")
        return _STAY_DOWN
    command = launch_command(home)
    env = {**gateway_environment(home), **without_unused_platforms(home), **more}
    return os.execve(command[0], command, env)


class HermesGateway:
    """Hermes's files outlive the process and go on saying `running`, so each is verified."""

    def __init__(self, home: Path, state_dir: Path, service: Path) -> None:
        self._home = home
        self._service = S6Service(service)
        self._child = Process(state_dir / "gateway.json")
        self._pid_file = CachedFile[dict[str, Any]](home / "gateway.pid")
        self._state_file = CachedFile[dict[str, Any]](home / "gateway_state.json")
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
            if why := why_switched_off(self._home) or why_too_new(self._home):
                raise ClawManagerError(why)
            self._expect_a_new_one()
        if self._service.exists():
            self._service.start()
        else:
            self._home.mkdir(parents=True, exist_ok=True)
            self._child.start(
                launch_command(self._home),
                env=gateway_environment(self._home),
                cwd=self._home.parent,
            )

    def stop(self, deadline: Deadline) -> None:
        if self._service.exists():
            self._service.stop()
        self._end(deadline, restart=False)

    def restart(self, deadline: Deadline) -> None:
        if self._service.process():  # It stays wanted, so it comes back even if we do not.
            self._service.start()
        else:
            installation.require_executable()
        self._end(deadline, restart=True)
        self.start(deadline)

    def _end(self, deadline: Deadline, *, restart: bool) -> None:
        process, ready = self._find(), self._seen_running
        if process is not None:
            # Hermes takes SIGUSR1 for a restart and SIGINT for a stop. Both let turns finish.
            first = signal.SIGTERM if not ready else signal.SIGUSR1 if restart else signal.SIGINT
            self._ending = process
            process.end(deadline, first, _END_SECONDS if ready else 20)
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
            return Status("error", detail=f"it refused to start: {state.get('exit_reason')}")
        if said == "stopped" and self._seen_running:
            return Status("stopped")
        if own.state == "error":
            return own
        if self._seen is not None and self._should_run:
            return Status("error", detail=f"process {self._seen.pid} ended unexpectedly")
        return Status("stopped")


def _named_in(record: dict[str, Any]) -> ProcessId | None:
    pid, start_time = record.get("pid"), record.get("start_time")
    return ProcessId(pid, start_time) if type(pid) is int and type(start_time) is int else None


def _moment(text: Any) -> float:
    try:
        return datetime.fromisoformat(text).timestamp()
    except (TypeError, ValueError):
        return 0
