"""What health says of scheduled tasks, and of the user's own jobs."""

import time
from collections.abc import Callable, Mapping
from dataclasses import replace

from clawmanager_client.toolkit import FileError
from hermes_agent.tasks.mapping import JOB_PREFIX, MappedTask
from hermes_agent.tasks.next_runs import Job, is_timed_by_us, next_run_of
from hermes_agent.tasks.timer import Timer, needs_reader
from hermes_agent.tasks.webhooks import Webhooks

_NO_READER = (
    "no chat gets its output yet: write to the bot as someone whom allowFrom lists, or name a chat "
    "in delivery.to"
)


class TaskHealth:
    def __init__(self, timer: Timer, quote: Callable[[object], str]) -> None:
        self._jobs = timer.jobs
        self._timer = timer
        self._quote = quote

    def describe(
        self, tasks: Mapping[str, MappedTask], webhooks: Webhooks | None
    ) -> dict[str, dict[str, str]]:
        jobs = self._jobs.get()
        by_id = {str(job.get("id")): job for job in jobs} if isinstance(jobs, list) else {}
        described = {}
        for key, task in tasks.items():
            job = by_id.get(task.job_id)
            next_run = next_run_of(job, time.time(), self._timer.zone.get()) if job else ""
            status, reasons = self._judge(task, job, webhooks, has_next_run=bool(next_run))
            reason = "; ".join(filter(None, reasons))
            described[key] = {"status": status, "reason": reason, "next_run_at": next_run}
            if job and needs_reader(job) and isinstance(origin := job.get("origin"), dict):
                described[key]["reader"] = f"{origin.get('platform')}:{origin.get('chat_id')}"
        return described

    def stalled_jobs(self, default_model: object) -> str:
        """Hermes skips a job of the user's that was made under another default model."""
        jobs = self._jobs.get()
        names = [
            self._quote(job.get("name") or job.get("id"))[:60]
            for job in (jobs if isinstance(jobs, list) else ())
            if not str(job.get("id")).startswith(JOB_PREFIX) and _is_stalled(job, default_model)
        ]
        listed = ", ".join(names[:10]) + (f" and {len(names) - 10} more" if names[10:] else "")
        return listed and f"Hermes skips these since the default model changed: {listed}"

    def _judge(
        self, task: MappedTask, job: Job | None, webhooks: Webhooks | None, *, has_next_run: bool
    ) -> tuple[str, list[str]]:
        if task.status not in ("applied", "expired", "warning"):
            return task.status, task.reasons
        if isinstance(jobs := self._jobs.get(), FileError):
            return "error", [str(jobs)]
        errors = [self._timer.error, webhooks.error(task) if webhooks else ""]
        if job and job.get("last_status") == "error":
            errors.append(f"its last run failed: {self._quote(job.get('last_error'))}")
        has_no_reader = job is not None and needs_reader(job) and not job.get("origin")
        if job and job.get("last_delivery_error"):
            why = self._quote(job["last_delivery_error"])
            errors.append(f"its output was not delivered: {why}")
        is_recurring = task.job is not None and task.job["schedule"]["kind"] != "once"
        if job is None and is_recurring and jobs is not None:
            return "disabled", ["it was deleted in Hermes"]
        if job and is_recurring and not is_timed_by_us(job):
            task = replace(task, reasons=["its schedule was changed in Hermes", *task.reasons])
        if has_no_reader and (has_next_run or (job and job.get("last_run_at"))):
            return "error" if any(errors) else "warning", [*errors, _NO_READER, *task.reasons]
        return "error" if any(errors) else task.status, [*errors, *task.reasons]


def _is_stalled(job: Job, default_model: object) -> bool:
    if not job.get("enabled", True) or job.get("no_agent"):
        return False
    snapshot = "" if job.get("model") else str(job.get("model_snapshot") or "")
    if snapshot and default_model and snapshot.lower() != str(default_model).lower():
        return True
    # Only Hermes can tell which provider it would take.
    is_unpinned = job.get("provider_snapshot") and not job.get("provider")
    return bool(is_unpinned) and "drifted since this job was created (provider" in str(
        job.get("last_error")
    )
