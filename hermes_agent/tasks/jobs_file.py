"""Merges our jobs into `cron/jobs.json`. The user's jobs and all run history stay."""

import hashlib
import json
from collections.abc import Callable, Mapping
from contextlib import AbstractContextManager
from datetime import UTC, datetime, tzinfo
from pathlib import Path
from typing import Any

from clawmanager_client.toolkit import FileError, UserFile, file_lock
from hermes_agent.tasks import next_runs
from hermes_agent.tasks.mapping import JOB_PREFIX, MappedTask
from hermes_agent.tasks.next_runs import Job

_Records = dict[str, dict[str, Any]]
"""By job id: its task's `key`, and a digest of each of the `fields` that we wrote."""


class JobsFile(UserFile):
    def __init__(self, path: Path) -> None:
        super().__init__(path)
        try:
            document = json.loads(self.text, strict=False) if self.text.strip() else {"jobs": []}
        except (ValueError, RecursionError):
            raise self.error("is not JSON") from None
        self._document = {"jobs": document} if isinstance(document, list) else document
        jobs = self._document.setdefault("jobs", []) if isinstance(self._document, dict) else None
        if not isinstance(jobs, list) or not all(isinstance(job, dict) for job in jobs):
            raise self.error("holds no list of jobs")
        self.jobs: list[Job] = jobs

    def records_for_official_jobs(self, tasks: Mapping[str, MappedTask]) -> _Records:
        """The official script names its jobs as we do."""
        ids = (str(job.get("id")) for job in self.jobs)
        keys = {task.job_id: key for key, task in tasks.items()}
        return {id_: {"key": keys.get(id_, id_)} for id_ in ids if id_.startswith(JOB_PREFIX)}

    def merge(
        self,
        tasks: Mapping[str, MappedTask],
        records: _Records,
        must_keep: Callable[[str, str | None], bool],
        zone: tzinfo | None,
    ) -> tuple[_Records, list[str]]:
        """Returns what to remember, and what changed."""
        remembered: _Records = {}
        changes = []
        for key, task in tasks.items():
            if task.job is not None:
                fields = {name: _digest(value) for name, value in task.job.items()}
                if self._put(
                    task, task.job, records.get(task.job_id, {}).get("fields") or {}, zone
                ):
                    changes.append(f"schedule the task {key}")
                remembered[task.job_id] = {"key": key, "fields": fields}
        for job_id, last in records.items():
            if job_id in remembered:
                continue
            if must_keep("scheduled_tasks", last.get("key")):
                remembered[job_id] = last
            elif job := self._find(job_id):
                self.jobs.remove(job)
                changes.append(f"remove the task {last.get('key')}")
        return remembered, changes

    def follow_model(self, old: str, new: str, *, is_new_provider: bool) -> list[str]:
        """Hermes skips a job that was made under another default, unless it names its own."""
        changes = []
        for job in self.jobs:
            if str(job.get("model_snapshot")).lower() == old.lower() and not job.get("model"):
                job["model_snapshot"] = new
                if is_new_provider:
                    job["provider_snapshot"] = None
                changes.append(f"move the job {job.get('id')} to the new default model")
        return changes

    def save(self, *, private: bool = True) -> None:
        self.text = json.dumps(self._document, indent=2)
        super().save(private=private)

    def _put(
        self, task: MappedTask, wanted: Job, last: dict[str, str], zone: tzinfo | None
    ) -> bool:
        job, schedule, now = self._find(task.job_id), wanted["schedule"], datetime.now(UTC)
        news = {name: value for name, value in wanted.items() if last.get(name) != _digest(value)}
        native = next_runs.native_schedule(schedule)
        was_native = job is not None and _is_timed_as(job, native)
        if native and last.get("schedule") == _digest(native) and not was_native:
            # Only our way of writing it is new, so the user's edit or deletion stands.
            news = {name: value for name, value in news.items() if "schedule" not in name}
        # Hermes would fire a one-shot that is only just past, and one that has run must not again.
        past = schedule["kind"] == "once" and datetime.fromisoformat(schedule["run_at"]) <= now
        if past:
            task.status = "expired"
            task.reasons.append("its time has passed")
        if job is None:
            deleted_by_user = not news and bool(self.text.strip())
            if deleted_by_user and not past:
                task.status, task.reasons = "disabled", ["it was deleted in Hermes"]
            if past or deleted_by_user:
                return False
            job = {"id": task.job_id, **wanted, "state": "scheduled", "created_at": now.isoformat()}
            next_runs.start(job, now.timestamp(), zone)
            self.jobs.append(job)
            return True
        before = dict(job)
        rescheduled = "schedule" in news and job.get("schedule") != schedule
        restarts = rescheduled and not was_native
        if "repeat" in news and not restarts and isinstance(job.get("repeat"), dict):
            news["repeat"] = {**job["repeat"], "times": wanted["repeat"]["times"]}
        if past:
            news.pop("enabled", None)
        job.update(news)
        if restarts or (job.get("enabled") and not before.get("enabled")):
            job.pop("next_run_at", None)
            job.update(state="scheduled", enabled=wanted["enabled"] and not past)
        if (
            job.get("schedule") == schedule
            and not past
            and (rescheduled or "next_run_at" not in job)
        ):
            next_runs.start(job, now.timestamp(), zone, was_native=was_native)
        next_runs.unpark(job, now.timestamp(), zone)
        if rescheduled and schedule["kind"] == "once" and not past:
            job["repeat"] = wanted["repeat"]
        return job != before

    def _find(self, job_id: str) -> Job | None:
        return next((job for job in self.jobs if job.get("id") == job_id), None)


def _digest(value: Any) -> str:
    return hashlib.sha256(json.dumps(value).encode()).hexdigest()[:32]


def _is_timed_as(job: Job, native: dict[str, Any] | None) -> bool:
    schedule = job.get("schedule")
    if not (native and isinstance(schedule, dict)):
        return False
    return all(schedule.get(name) == native.get(name) for name in ("kind", "expr", "minutes"))


def jobs_lock(home: Path, seconds: float) -> AbstractContextManager[None]:
    """The one that Hermes takes."""
    return file_lock(home / "cron/.jobs.lock", timeout=seconds, create=True)


def read_jobs(path: Path) -> list[Job] | FileError | None:
    """For those who only read the file. None if there is none."""
    try:
        file = JobsFile(path)
    except FileError as error:
        return error
    return file.jobs if file.text.strip() else None
