"""In Hermes Lite, decides which of Hermes's processes a tenant needs beside its dashboard.

A channel needs the messaging gateway all the time. A job needs a process only while it runs.
"""

import os
import signal
import time
from pathlib import Path

from clawmanager_client.toolkit import CachedFile, PodGateway, ProcessId
from hermes_agent.config.platforms import PLATFORMS
from hermes_agent.config.values import read_setting, read_variables
from hermes_agent.process import installation
from hermes_agent.process.gateway import HermesGateway, is_in_team, why_switched_off
from hermes_agent.tasks.jobs_file import read_jobs
from hermes_agent.tasks.next_runs import read_seconds

_IDLE_SECONDS = 300
_FilesWithWork = tuple[CachedFile[bool], CachedFile[bool], CachedFile[list[tuple[float, str]]]]


class Messaging:
    def __init__(
        self, home: Path, state_dir: Path, pod: PodGateway, *, has_agent: bool = True
    ) -> None:
        """With no agent to watch the clock, jobs need the gateway too."""
        self.gateway = HermesGateway(home, state_dir, service=Path(os.devnull))
        self._pod = pod
        self._has_agent = has_agent
        self._has_channel, self._has_platform, self._next_runs = _files_with_work(home)
        self._home, self._serves_profiles = home, not installation.is_before(0, 22)
        self._profiles: dict[Path, _FilesWithWork] = {}
        self._switched_off = CachedFile(home / ".env", lambda _: why_switched_off(home))
        self._settings = [
            CachedFile(home / name, lambda _: time.time_ns()) for name in (".env", "config.yaml")
        ]
        self._last_needed: float | None = None

    def is_needed(self) -> bool:
        """The user's own channels count, like those from ClawManager."""
        has_channel = self._has_channel.get() or self._has_platform.get()
        has_jobs = bool(self._next_runs.get()) and not self._has_agent
        return is_in_team() or has_channel or has_jobs or self._another_profile_has_work()

    def _another_profile_has_work(self) -> bool:
        """Since 0.22 the one gateway serves the channels and the jobs of every profile."""
        folders = list(self._home.glob("profiles/*")) if self._serves_profiles else []
        self._profiles = {f: self._profiles.get(f) or _files_with_work(f) for f in folders}
        return any(file.get() for files in self._profiles.values() for file in files)

    def ask_pod(self) -> None:
        now, is_needed = time.monotonic(), self.is_needed()
        has_gateway, is_on = bool(self.gateway.status().pid), not self._switched_off.get()
        due = [run for run in self._next_runs.get() if run[0] <= time.time()]
        state = is_needed and self._pod.helper("messaging").state
        is_coming = state in ("starting", "running", "unknown")
        reasons = {"messaging": "", "jobs": ""}
        if is_needed and is_on:  # A gateway that refused its settings is retried when they change.
            reasons["messaging"] = str([file.get() for file in self._settings])
        if due and is_on and not (is_coming or has_gateway):
            reasons["jobs"] = str(due[:20])
        self._pod.want(reasons)
        if is_needed:
            self._last_needed = now
        # The wait lets a running turn end. It may also serve a platform unknown to us.
        elif self._last_needed and now - self._last_needed > _IDLE_SECONDS:
            self._last_needed = None
            if not self.gateway.platforms():
                self._signal(signal.SIGINT)

    def reload(self) -> None:
        """Its settings have changed. Running turns may finish first."""
        self._signal(signal.SIGUSR1)

    def describe(self) -> dict[str, str] | None:
        status = self.gateway.status()
        if status.pid:
            return {"status": status.state, "reason": ""}
        if not self.is_needed():
            jobs = self._pod.helper("jobs")
            failure = {"status": "error", "reason": f"the process for its jobs {jobs.detail}"}
            return failure if jobs.state == "error" else None
        if why := self._switched_off.get():
            return {"status": "stopped", "reason": why}
        if self._pod.helper("messaging").state in ("starting", "running"):
            return {"status": "starting", "reason": ""}
        if self._pod.helper("messaging").state != "error" and not status.detail:
            return {"status": "stopped", "reason": ""}
        return {"status": "error", "reason": status.detail or "it ended; see logs/gateway.log"}

    def _signal(self, number: int) -> None:
        if (pid := self.gateway.status().pid) and (process := ProcessId.of(pid)):
            process.send(number)


def _files_with_work(home: Path) -> _FilesWithWork:
    return (
        CachedFile(home / ".env", _has_channel),
        CachedFile(home / "config.yaml", _has_platform),
        CachedFile(home / "cron/jobs.json", _next_runs),
    )


def _has_platform(path: Path) -> bool:
    platforms = read_setting(path, "platforms")
    blocks = platforms.values() if isinstance(platforms, dict) else ()
    return any(isinstance(block, dict) and block.get("enabled") is True for block in blocks)


def _has_channel(path: Path) -> bool:
    variables = read_variables(path)
    return any(platform.is_set_up(variables) for platform in PLATFORMS.values())


def _next_runs(path: Path) -> list[tuple[float, str]]:
    """A job with no time is due, since Hermes works that out when it looks."""
    jobs = read_jobs(path)
    enabled = [job for job in jobs if job.get("enabled", True)] if isinstance(jobs, list) else []
    return sorted(
        (read_seconds(job.get("next_run_at")) or 0, str(job.get("id"))) for job in enabled
    )
