"""Turns a scheduled task into the fields of a Hermes cron job."""

import re
import time
from collections.abc import Sequence
from dataclasses import dataclass, field
from datetime import UTC, datetime
from typing import Any

import pydantic

from clawmanager_client.models.bootstrap import Resource, ScheduledTask, TaskDelivery, TaskSchedule
from clawmanager_client.toolkit import register_secrets
from hermes_agent.config.fields import Unusable, as_text
from hermes_agent.config.platforms import platform_named
from hermes_agent.tasks.next_runs import parked_schedule
from hermes_agent.tasks.schedule import recurring
from hermes_agent.tasks.targets import chat_target

JOB_PREFIX = "cm-st-"
_ADDRESS = r"https?://([^\s/?#]*@)?([^\s/?#:@]+|\[[\da-f:.]+\])(:\d{1,5})?([/?#]\S*)?"


@dataclass
class MappedTask:
    job_id: str
    status: str = "applied"
    reasons: list[str] = field(default_factory=list)
    job: dict[str, Any] | None = None
    webhook: str = field(default="", repr=False)


def map_task(resource: Resource, platforms: Sequence[str] = ()) -> MappedTask:
    """`platforms` are those that have a channel."""
    task = MappedTask(f"{JOB_PREFIX}{resource.id or resource.key}")
    config = resource.content.config
    if not config:
        task.status, task.reasons = "stored", ["it has no schedule"]
        return task
    try:
        task.job = _job(resource, _read(config), task, platforms)
    except Unusable as unusable:
        task.status, task.reasons = "error", [str(unusable)]
    return task


def _read(config: Any) -> ScheduledTask:
    try:
        return ScheduledTask.model_validate(config)
    except pydantic.ValidationError as error:
        first = error.errors()[0]
        what = "is missing" if first["type"] == "missing" else "has the wrong type"
        raise Unusable(f"its {'.'.join(map(str, first['loc'][:2])) or 'config'} {what}") from None


def _job(
    resource: Resource, config: ScheduledTask, task: MappedTask, platforms: Sequence[str]
) -> dict[str, Any]:
    schedule, payload = _schedule(config.schedule, task), config.payload
    prompt = payload.message or payload.text
    if not (prompt and prompt.strip()):
        raise Unusable("its payload has no message or text")
    delivery = config.delivery or TaskDelivery(
        mode="none" if payload.deliver is False else None, channel=payload.channel, to=payload.to
    )
    if unused := _unused_fields(config):
        task.reasons.append(f"Hermes has no use for {', '.join(unused)}")
    once = schedule["kind"] == "once"
    return {
        "name": config.name or resource.name or resource.key,
        "prompt": prompt,
        "model": payload.model or None,
        "enabled": config.enabled is not False,
        "deliver": _destination(delivery, task, platforms),
        "schedule": schedule,
        "schedule_display": schedule["display"],
        "repeat": {"times": 1 if once and config.delete_after_run else None, "completed": 0},
    }


def _unused_fields(config: ScheduledTask) -> list[str]:
    """Each run of Hermes's has a session of its own, under its one agent."""
    kind, given = _keyword(config.schedule.kind), config.schedule
    extra = config.delivery and config.delivery.model_extra
    fields = {
        "agentId": config.agent_id not in ("main", "default") and config.agent_id,
        "sessionKey": config.session_key,
        "sessionTarget": _keyword(config.session_target) not in ("", "isolated"),
        "payload.thinking": config.payload.thinking,
        "payload.timeoutSeconds": config.payload.timeout_seconds,
        "schedule.tz": kind == "at" and given.tz,
        **{f"schedule.{name}": value for name, value in (given.model_extra or {}).items()},
        **{f"delivery.{name}": value for name, value in (extra or {}).items()},
    }
    return [name for name, is_set in fields.items() if is_set]


def _schedule(given: TaskSchedule, task: MappedTask) -> dict[str, Any]:
    given = given.model_copy(update={"kind": _keyword(given.kind)})
    if given.kind == "at":
        run_at = _moment(as_text(given.at)).isoformat()
        return {"kind": "once", "run_at": run_at, "display": f"once at {run_at}"}
    if given.kind not in ("cron", "every"):
        raise Unusable("its schedule's kind is not cron, every or at")
    schedule = recurring(given, task.job_id)
    task.reasons += schedule.notes
    if schedule.next_run(time.time(), None, None) is None:
        task.status = "expired"
        task.reasons.append("it has no run to come")
    return parked_schedule(given, schedule.display)


def _moment(text: str) -> datetime:
    try:
        if text.isdigit() and len(text) > 8:  # Up to there, it is a date.
            return datetime.fromtimestamp(int(text) / 1000, UTC)
        moment = datetime.fromisoformat(text.upper())
    except (ValueError, OverflowError, OSError):
        raise Unusable("its time is not in ISO 8601 form") from None
    return moment.replace(tzinfo=moment.tzinfo or UTC)


def _destination(delivery: TaskDelivery, task: MappedTask, platforms: Sequence[str]) -> str:
    mode, channel = _keyword(delivery.mode), _keyword(delivery.channel)
    to = as_text(delivery.to)
    if mode == "webhook":
        if not re.fullmatch(_ADDRESS, to, re.IGNORECASE):
            raise Unusable("its delivery.to is not an http or https address")
        register_secrets(to, secret=True)
        task.webhook = to
    elif mode in ("announce", ""):
        # A target such as `telegram:123` names its platform too.
        platform = platform_named(to.partition(":")[0] if channel in ("", "last") else channel)
        if to and not platform and channel in ("", "last") and len(platforms) == 1:
            platform = platform_named(platforms[0])
        if platform and to:
            thread = as_text(delivery.thread_id)
            return f"{platform.name}:{chat_target(platform, f'{to}:{thread}' if thread else to)}"
        if platform:
            return platform.name
        if channel in ("", "last") and not to:
            return "origin"  # `Readers` says which chat that is.
        task.status = "warning"
        task.reasons.append("it names no channel of Hermes, so the output stays in cron/output")
    elif mode != "none":
        raise Unusable("its delivery's mode is not announce, webhook or none")
    return "local"


def _keyword(value: Any) -> str:
    """The server passes these in any letter case, and with spaces around."""
    return as_text(value).lower()
