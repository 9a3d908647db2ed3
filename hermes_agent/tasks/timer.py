"""Between two applies, keeps each task's next run and its reader right in `cron/jobs.json`."""

import time
from collections.abc import Callable, Sequence
from datetime import tzinfo
from functools import cache
from pathlib import Path

from clawmanager_client import ClawManagerError
from clawmanager_client.toolkit import CachedFile, Variables
from hermes_agent.config.platforms import PLATFORMS
from hermes_agent.config.values import read_setting, read_variables
from hermes_agent.tasks import next_runs
from hermes_agent.tasks.jobs_file import JobsFile, jobs_lock, read_jobs
from hermes_agent.tasks.mapping import JOB_PREFIX
from hermes_agent.tasks.next_runs import Job
from hermes_agent.tasks.schedule import zone_named

_Origins = Sequence[dict[str, str]]


class Timer:
    def __init__(self, home: Path) -> None:
        self._home = home
        self._path = home / "cron/jobs.json"
        self.jobs = CachedFile(self._path, read_jobs)
        self.zone = Zone(home)
        self.error = ""
        """Why the last change could not be saved."""

    def update(self, choose_readers: Callable[[], _Origins]) -> None:
        jobs = self.jobs.get()
        ours = [job for job in jobs if _is_ours(job)] if isinstance(jobs, list) else []
        try:
            if ours:
                self._bring_up_to_date(ours, cache(choose_readers))
            self.error = ""
        except (ClawManagerError, OSError) as error:
            self.error = f"its next run cannot be set: {error}"

    def _bring_up_to_date(self, ours: list[Job], readers: Callable[[], _Origins]) -> None:
        if any(self._updated(job, readers) != job for job in ours):
            with jobs_lock(self._home, 5):
                file = JobsFile(self._path)
                for job in filter(_is_ours, file.jobs):
                    job.update(self._updated(job, readers))
                file.save()

    def _updated(self, job: Job, readers: Callable[[], _Origins]) -> Job:
        next_runs.unpark(job := dict(job), time.time(), self.zone.get())
        if needs_reader(job):
            fitting = (r for r in readers() if job["deliver"] in ("origin", r["platform"]))
            if (origin := next(fitting, None)) != job.get("origin"):
                job["origin"] = origin
        return job


class Zone:
    """Hermes's own time zone. None is the system's."""

    def __init__(self, home: Path) -> None:
        self._in_env = CachedFile(home / ".env", lambda p: read_variables(p).get("HERMES_TIMEZONE"))
        self._in_config = CachedFile(home / "config.yaml", lambda p: read_setting(p, "timezone"))

    def get(self) -> tzinfo | None:
        inherited = Variables().text("HERMES_TIMEZONE", default="")
        name = self._in_env.get() or inherited or self._in_config.get()
        return zone_named(str(name).strip()) if name else None


def needs_reader(job: Job) -> bool:
    return job.get("deliver") in ("origin", *PLATFORMS)


def _is_ours(job: Job) -> bool:
    return str(job.get("id")).startswith(JOB_PREFIX)
