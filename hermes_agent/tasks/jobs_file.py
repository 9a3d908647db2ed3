"""Merges our jobs into `cron/jobs.json`. The user's jobs and all run history stay."""

import hashlib
import json
from collections.abc import Callable, Mapping
from datetime import UTC, datetime
from pathlib import Path
from typing import Any

from clawmanager_client.toolkit import UserFile
from hermes_agent.tasks.mapping import MappedTask

_Job = dict[str, Any]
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
        self._jobs: list[_Job] = jobs

    def records_for_official_jobs(self, tasks: Mapping[str, MappedTask]) -> _Records:
        """The official script names its jobs as we do."""
        ids = (str(job.get("id")) for job in self._jobs)
        keys = {task.job_id: key for key, task in tasks.items()}
        return {id_: {"key": keys.get(id_, id_)} for id_ in ids if id_.startswith("cm-st-")}

    def merge(
        self,
        tasks: Mapping[str, MappedTask],
        records: _Records,
        must_keep: Callable[[str, str | None], bool],
    ) -> tuple[_Records, list[str]]:
        """Returns what to remember, and what changed."""
        remembered: _Records = {}
        changes = []
        for key, task in tasks.items():
            if task.job is not None:
                fields = {name: _digest(value) for name, value in task.job.items()}
                if self._put(task, task.job, records.get(task.job_id, {}).get("fields")):
                    changes.append(f"schedule the task {key}")
                remembered[task.job_id] = {"key": key, "fields": fields}
        for job_id, last in records.items():
            if job_id in remembered:
                continue
            if must_keep("scheduled_tasks", last.get("key")):
                remembered[job_id] = last
            elif job := self._find(job_id):
                self._jobs.remove(job)
                changes.append(f"remove the task {last.get('key')}")
        if changes:
            self.text = json.dumps(self._document, indent=2)
        return remembered, changes

    def _put(self, task: MappedTask, wanted: _Job, last: dict[str, str] | None) -> bool:
        job, schedule = self._find(task.job_id), wanted["schedule"]
        news = {
            name: value
            for name, value in wanted.items()
            if (last or {}).get(name) != _digest(value)
        }
        now = datetime.now(UTC)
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
            # With no `next_run_at`, Hermes works out the first run and does not fire at once.
            self._jobs.append(
                {"id": task.job_id, **wanted, "state": "scheduled", "created_at": now.isoformat()}
            )
            return True
        before = dict(job)
        rescheduled = "schedule" in news and job.get("schedule") != schedule
        if "repeat" in news and not rescheduled and isinstance(job.get("repeat"), dict):
            news["repeat"] = {**job["repeat"], "times": wanted["repeat"]["times"]}
        if past:
            news.pop("enabled", None)
        job.update(news)
        if rescheduled or (job.get("enabled") and not before.get("enabled")):
            job.pop("next_run_at", None)
            job.update(state="scheduled", enabled=wanted["enabled"] and not past)
        if rescheduled and schedule["kind"] == "once" and not past:
            # Hermes works out no time for a one-shot that has a last run.
            job.update(next_run_at=schedule["run_at"], repeat=wanted["repeat"])
        return job != before

    def _find(self, job_id: str) -> _Job | None:
        return next((job for job in self._jobs if job.get("id") == job_id), None)


def _digest(value: Any) -> str:
    return hashlib.sha256(json.dumps(value).encode()).hexdigest()[:32]


def jobs_in(document: dict[str, Any]) -> list[dict[str, Any]] | None:
    """For those who only read the file. None if it has no list of jobs."""
    jobs = document.get("jobs")
    return [job for job in jobs if isinstance(job, dict)] if isinstance(jobs, list) else None
