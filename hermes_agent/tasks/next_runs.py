"""Keeps `next_run_at` right in the jobs that we time, since Hermes has one zone for all.

To Hermes, such a job recurs every 400 years. So it runs the job at the time that we set, and then
parks it. The calendar repeats after 400 years, so the parked time tells when that happened.
"""

import json
import math
import re
from contextlib import suppress
from datetime import UTC, datetime, timedelta, tzinfo
from functools import lru_cache
from typing import Any

import pydantic

from clawmanager_client.models.bootstrap import TaskSchedule
from hermes_agent.config.fields import Unusable
from hermes_agent.tasks.schedule import END_OF_TIME, Schedule, recurring

Job = dict[str, Any]

_PARKED_FOR = timedelta(days=146_097)
_CLOCK_SLACK_SECONDS = 60
_FOLLOWS = "clawmanager_schedule"  # Inside the job's schedule, so an edit in Hermes ends our part.
_OURS = "clawmanager_timing"  # A copy of the schedule, which outlasts a save of that form.
_PLANNED = "clawmanager_planned_at"


def parked_schedule(given: TaskSchedule, display: str) -> dict[str, Any]:
    fields = given.model_dump(
        mode="json", include=set(TaskSchedule.model_fields), exclude_none=True
    )
    minutes = _PARKED_FOR // timedelta(minutes=1)
    parked = {"kind": "interval", "minutes": minutes, "display": display, _FOLLOWS: fields}
    # Hermes's form shows `expr` and sends it back with any edit, so Hermes must accept it.
    shown = str((native_schedule(parked) or {}).get("display"))
    is_readable = re.fullmatch(r"every \d+m|([\d*,/-]+ ){4}[\d*,/-]+", shown)
    return {**parked, "expr": shown if is_readable else f"every {minutes}m"}


def native_schedule(parked: dict[str, Any]) -> dict[str, Any] | None:
    """How Hermes itself would time it. The first releases and the official image wrote that."""
    if (given := parked.get(_FOLLOWS)) is None:
        return None
    if given["kind"] == "cron":
        expression = " ".join(given["expr"].split())
        return {"kind": "cron", "expr": expression, "display": expression}
    minutes = math.ceil(given["everyMs"] / 60_000)
    return {"kind": "interval", "minutes": minutes, "display": f"every {minutes}m"}


def start(job: Job, now: float, zone: tzinfo | None, *, was_native: bool = False) -> None:
    """Set the first run under a schedule that is new to the job."""
    old = _read_time(job.pop("next_run_at", None))
    job.pop(_PLANNED, None)
    job.pop(_OURS, None)
    if job["schedule"]["kind"] == "once":
        job["next_run_at"] = job["schedule"]["run_at"]
    elif schedule := _schedule_of(job):
        job[_OURS], moment = job["schedule"], schedule.next_run(now, None, zone)
        if was_native and old:
            moment = schedule.take_over(old, now, zone)
        job["next_run_at"] = _text(now + _PARKED_FOR.total_seconds())
        _plan(job, moment, now, zone)


def is_timed_by_us(job: Job) -> bool:
    return _schedule_of(job) is not None


def unpark(job: Job, now: float, zone: tzinfo | None) -> None:
    ours, schedule = job.get(_OURS), job.get("schedule")
    is_rewritten = isinstance(schedule, dict) and _FOLLOWS not in schedule
    if (
        is_rewritten
        and isinstance(ours, dict)
        and job["schedule"].get("display") == ours.get("expr")
    ):
        job.update(schedule=ours, schedule_display=ours.get("display"), next_run_at=None)
    if (
        job.get("enabled", True)
        and (read_seconds(job.get("next_run_at")) or math.inf) >= END_OF_TIME
    ):
        _plan(job, _after_parking(job, now, zone), now, zone)


def next_run_of(job: Job, now: float, zone: tzinfo | None) -> str:
    """In UTC. Empty if there is none."""
    moment = read_seconds(job.get("next_run_at"))
    if moment is None or moment >= END_OF_TIME:
        moment = _after_parking(job, now, zone)
    if moment is None or not job.get("enabled", True):
        return ""
    return f"{datetime.fromtimestamp(moment, UTC):%Y-%m-%dT%H:%M:%SZ}"


def _after_parking(job: Job, now: float, zone: tzinfo | None) -> float | None:
    if (schedule := _schedule_of(job)) is None:
        return None
    parked, planned = read_seconds(job.get("next_run_at")), read_seconds(job.get(_PLANNED))
    since = parked - _PARKED_FOR.total_seconds() if parked else now
    # Hermes adds in wall-clock time, so in a repeated hour `since` alone can be too early.
    past = [since, read_seconds(job.get("last_run_at")) or 0]
    past += [planned] if planned and planned <= now else []
    # A clock that was set back must not repeat a run. One that was far ahead must not stop them.
    return schedule.next_run(min(max(past), now + _CLOCK_SLACK_SECONDS), planned, zone)


def _plan(job: Job, moment: float | None, now: float, zone: tzinfo | None) -> None:
    if moment is None:
        return
    # Hermes compares wall-clock times too. It would do a run of the repeated hour in the first one.
    local, local_now = (datetime.fromtimestamp(t, zone) for t in (moment, now))
    has_begun = local_now.fold and local_now.date() == local.date()
    if zone is None or not local.fold or has_begun or moment <= now:
        job["next_run_at"] = job[_PLANNED] = _text(moment)


def _text(moment: float) -> str:
    return datetime.fromtimestamp(moment, UTC).isoformat()


def _schedule_of(job: Job) -> Schedule | None:
    schedule = job.get("schedule")
    given = schedule.get(_FOLLOWS) if isinstance(schedule, dict) else None
    return _parse(json.dumps(given), str(job.get("id"))) if given else None


@lru_cache(maxsize=256)
def _parse(given: str, job_id: str) -> Schedule | None:
    try:
        return recurring(TaskSchedule.model_validate_json(given), job_id)
    except (pydantic.ValidationError, Unusable):
        return None


def _read_time(text: Any) -> datetime | None:
    with suppress(TypeError, ValueError, OverflowError):
        moment = datetime.fromisoformat(text)
        return moment if moment.tzinfo else moment.astimezone()
    return None


def read_seconds(text: Any) -> float | None:
    moment = _read_time(text)
    return moment.timestamp() if moment else None
