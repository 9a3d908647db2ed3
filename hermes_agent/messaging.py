"""In Hermes Lite, the messaging gateway runs beside the dashboard, for a tenant that needs it."""

import fcntl
import os
import signal
import subprocess
import tempfile
import time
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

from clawmanager_client.toolkit import CachedFile, FileError, ProcessId, YamlFile
from hermes_agent.config.env_values import read_variables
from hermes_agent.config.platforms import PLATFORMS
from hermes_agent.gateway import (
    Gateway,
    gateway_environment,
    is_in_team,
    launch_command,
    why_switched_off,
)
from hermes_agent.tasks.jobs_file import read_jobs

# Hermes exits with 0 when it was stopped or refuses its config, with 78 on a fatal conflict, and
# with 75 to be restarted. Five quick failures in a row end the loop, as when another one runs.
_SUPERVISE = """
failures=0
while began=$(date +%s); "$@"; code=$?; [ $code != 0 ] && [ $code != 78 ]; do
  if [ $code = 75 ] || [ $(($(date +%s) - began)) -gt 60 ]; then failures=0; fi
  failures=$((failures + 1))
  [ $failures -lt 5 ] || exit
  sleep $failures
done
"""
_RETRY_SECONDS = _IDLE_SECONDS = 300


class Messaging:
    """It shares the dashboard's session, so the pod agent ends the two together."""

    def __init__(self, home: Path, state_dir: Path) -> None:
        self._home = home
        self.gateway = Gateway(home, state_dir, service=Path(os.devnull))
        self._has_channel = CachedFile(home / ".env", _has_channel)
        self._has_platform = CachedFile(home / "config.yaml", _has_platform)
        self._has_job = CachedFile(home / "cron/jobs.json", _has_job)
        self._supervisor: subprocess.Popen[bytes] | None = None
        self._retry_at = 0.0
        self._last_needed: float | None = None

    def is_needed(self) -> bool:
        """The user's own channels and jobs count, like those from ClawManager."""
        files = self._has_job, self._has_channel, self._has_platform
        return is_in_team() or any(file.get() for file in files)

    def start_or_stop(self) -> None:
        now, is_running = time.monotonic(), bool(self.gateway.status().pid)
        if self.is_needed():
            self._last_needed = now
            if now >= self._retry_at and not is_running and not why_switched_off(self._home):
                self._supervise()
        # The wait lets a job's last run be delivered. It may also serve a platform unknown to us.
        elif self._last_needed and now - self._last_needed > _IDLE_SECONDS:
            self._last_needed, self._retry_at = None, 0
            if not self.gateway.platforms():
                self._signal(signal.SIGINT)

    def reload(self) -> None:
        """Its settings have changed. Running turns may finish first."""
        self._retry_at = 0
        self._signal(signal.SIGUSR1)

    def describe(self) -> dict[str, str] | None:
        status = self.gateway.status()
        if status.pid:
            return {"status": status.state, "reason": ""}
        if not self.is_needed():
            return None
        if why := why_switched_off(self._home):
            return {"status": "stopped", "reason": why}
        with _lock() as lock:
            if lock is None:
                return {"status": "starting", "reason": ""}
        return {"status": "error", "reason": status.detail or "it ended; see logs/gateway.log"}

    def _signal(self, number: int) -> None:
        if (pid := self.gateway.status().pid) and (process := ProcessId.of(pid)):
            process.send(number)

    def _supervise(self) -> None:
        with _lock() as lock:
            if lock is None:
                return
            self._retry_at = time.monotonic() + _RETRY_SECONDS
            if self._supervisor:
                self._supervisor.wait()  # It has let go of the lock, so it has ended.
            self._supervisor = subprocess.Popen(
                ["/bin/sh", "-c", _SUPERVISE, "messaging", *launch_command(self._home)],
                # With this, a restart leaves the starting to the supervisor.
                env={**gateway_environment(self._home), "HERMES_S6_SUPERVISED_CHILD": "1"},
                cwd=self._home.parent,
                stdin=subprocess.DEVNULL,
                pass_fds=[lock],
            )


@contextmanager
def _lock() -> Iterator[int | None]:
    """None while a supervisor runs, whether the tenant's start or its agent made that one."""
    with Path(tempfile.gettempdir(), "hermes-messaging.lock").open("a") as file:
        try:
            fcntl.flock(file, fcntl.LOCK_EX | fcntl.LOCK_NB)
        except BlockingIOError:
            yield None
        else:
            yield file.fileno()


def _has_platform(path: Path) -> bool:
    try:
        platforms = YamlFile(path).get(("platforms",))
    except FileError:
        return False
    blocks = platforms.values() if isinstance(platforms, dict) else ()
    return any(isinstance(block, dict) and block.get("enabled") is True for block in blocks)


def _has_channel(path: Path) -> bool:
    variables = read_variables(path)
    return any(platform.is_set_up(variables) for platform in PLATFORMS.values())


def _has_job(path: Path) -> bool:
    jobs = read_jobs(path)
    return isinstance(jobs, list) and any(job.get("enabled", True) for job in jobs)
