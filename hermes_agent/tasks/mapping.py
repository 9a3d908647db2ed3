"""Turns a scheduled task into the fields of a Hermes cron job."""

import math
import re
from dataclasses import dataclass, field
from datetime import UTC, datetime
from typing import Any

from clawmanager_client.models.bootstrap import Resource
from clawmanager_client.toolkit import register_secrets
from hermes_agent.config.fields import Unusable, as_text
from hermes_agent.config.platforms import platform_named
from hermes_agent.tasks.targets import chat_target

_MONTHS = "jan feb mar apr may jun jul aug sep oct nov dec"
_DAYS = "sun mon tue wed thu fri sat"
_CRON_FIELDS = (
    (0, 59, ""),
    (0, 23, ""),
    (1, 31, "l"),
    (1, 12, _MONTHS),
    (0, 7, _DAYS),
    (0, 59, ""),
)
_ADDRESS = r"https?://([^\s/?#]*@)?([^\s/?#:@]+|\[[\da-f:.]+\])(:\d{1,5})?([/?#]\S*)?"
_CRON_ALIASES = ("@hourly", "@daily", "@midnight", "@weekly", "@monthly", "@yearly", "@annually")


@dataclass
class MappedTask:
    job_id: str
    status: str = "applied"
    reasons: list[str] = field(default_factory=list)
    job: dict[str, Any] | None = None
    webhook: str = field(default="", repr=False)


def map_task(resource: Resource) -> MappedTask:
    task = MappedTask(f"cm-st-{resource.id or resource.key}")
    config = resource.content.config
    if not config:
        task.status, task.reasons = "stored", ["it has no schedule"]
        return task
    try:
        task.job = _job(resource, _object(config, "config"), task)
    except Unusable as unusable:
        task.status, task.reasons = "error", [str(unusable)]
    return task


def _job(resource: Resource, config: dict[str, Any], task: MappedTask) -> dict[str, Any]:
    schedule = _schedule(_object(config.get("schedule"), "schedule"), task.reasons)
    payload = _object(config.get("payload"), "payload")
    prompt = payload.get("message") or payload.get("text")
    if not isinstance(prompt, str) or not prompt.strip():
        raise Unusable("its payload has no message or text")
    name, model = config.get("name"), payload.get("model")
    once = schedule["kind"] == "once"
    return {
        "name": name if isinstance(name, str) and name else resource.name or resource.key,
        "prompt": prompt,
        "model": model if isinstance(model, str) and model else None,
        "enabled": config.get("enabled") is not False,
        "deliver": _destination(_object(config.get("delivery") or {}, "delivery"), task),
        "schedule": schedule,
        "schedule_display": schedule["display"],
        "repeat": {"times": 1 if once and config.get("deleteAfterRun") else None, "completed": 0},
    }


def _schedule(schedule: dict[str, Any], reasons: list[str]) -> dict[str, Any]:
    kind = _keyword(schedule.get("kind"))
    if kind == "cron":
        expression = " ".join(str(schedule.get("expr", "")).split())
        if not _is_cron(expression.lower()):
            raise Unusable("its cron expression is not valid")
        if schedule.get("tz"):
            reasons.append("Hermes has no per-job time zone, so it runs in Hermes's own")
        return {"kind": "cron", "expr": expression, "display": expression}
    if kind == "every":
        every = schedule.get("everyMs")
        if isinstance(every, bool) or not isinstance(every, int | float) or not 0 < every < 1e13:
            raise Unusable("its everyMs is not a positive number")
        minutes = math.ceil(every / 60_000)
        if every % 60_000:
            reasons.append(f"Hermes counts whole minutes, so it runs every {minutes}")
        return {"kind": "interval", "minutes": minutes, "display": f"every {minutes}m"}
    if kind == "at":
        try:
            moment = datetime.fromisoformat(schedule.get("at", ""))
        except (TypeError, ValueError):
            raise Unusable("its time is not in ISO 8601 form") from None
        run_at = moment.replace(tzinfo=moment.tzinfo or UTC).isoformat()
        return {"kind": "once", "run_at": run_at, "display": f"once at {run_at}"}
    raise Unusable("its schedule's kind is not cron, every or at")


def _is_cron(expression: str) -> bool:
    """Hermes would accept a bad one, never run it, and say nothing."""

    def fits(text: str, low: int, high: int, names: str) -> bool:
        for item in text.split(","):
            match = re.fullmatch(
                r"(?:[*?]|(\w{1,3})(?:-(\w{1,3}))?)(?:/[1-9]\d?|#[1-5])?", item, re.ASCII
            )
            bounds = filter(None, match.groups()) if match else ["?"]
            if not all(
                low <= int(b) <= high if b.isdigit() else b in names.split() for b in bounds
            ):
                return False
        return True

    parts = expression.split()
    return expression in _CRON_ALIASES or (
        len(parts) in (5, 6) and all(fits(p, *f) for p, f in zip(parts, _CRON_FIELDS, strict=False))
    )


def _destination(delivery: dict[str, Any], task: MappedTask) -> str:
    mode, channel = _keyword(delivery.get("mode")), _keyword(delivery.get("channel"))
    to = as_text(delivery.get("to"))
    if mode == "webhook":
        if not re.fullmatch(_ADDRESS, to, re.IGNORECASE):
            raise Unusable("its delivery.to is not an http or https address")
        register_secrets(to, secret=True)
        task.webhook = to
    elif mode in ("announce", ""):
        # A target such as `telegram:123` names its platform too.
        platform = platform_named(to.partition(":")[0] if channel in ("", "last") else channel)
        if platform and to:
            return f"{platform.name}:{chat_target(platform, to)}"
        if platform:
            task.reasons.append(f"it names no chat, so it needs a home chat on {platform.name}")
            return platform.name
        if channel in ("", "last") and not to:
            return "origin"  # Hermes then takes the first home chat, if there is one.
        task.reasons.append("it names no channel of Hermes, so the output stays in cron/output")
    elif mode != "none":
        raise Unusable("its delivery's mode is not announce, webhook or none")
    return "local"


def _keyword(value: Any) -> str:
    """The server passes these in any letter case, and with spaces around."""
    return as_text(value).lower()


def _object(value: Any, name: str) -> dict[str, Any]:
    if not isinstance(value, dict):
        raise Unusable(f"its {name} is missing or not an object")
    return value
