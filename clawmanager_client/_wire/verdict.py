"""Sums a report's `health` up as a `HealthVerdict`.

The agent does this for its own reports, and the fleet command for those of agents that do not.
Problems are plain dictionaries, since an agent makes them every few seconds.
"""

import re
from collections.abc import Iterable, Iterator, Mapping
from typing import Any

from clawmanager_client._base.text import shorten

Problem = dict[str, str]

MOST_PROBLEMS = 20
_SEVERITIES = {"error": "error", "warning": "warning", "unsupported": "warning"}
_REMOVE_IT = "This runtime cannot use it. Remove or replace it in ClawManager, and restart."
_ANY_REMEDY = "Run doctor in the instance, and read its log."

# By code, in the order in which they are listed. A cause comes before what follows from it.
_REMEDIES = {
    "home_too_new": "Run it on an image with the runtime's newer version.",
    "config_file_broken": "Mend that file. The agent changes nothing in it until then.",
    "disk_full": "Delete files, or give the instance more disk.",
    "config_not_applied": "Mend that in ClawManager or in the file, and run apply.",
    "runtime_down": "Read the container's log, and start it from ClawManager.",
    "instance_failed": "Mend the cause, and restart the instance.",
    "agent_offline": "Read the container's log, and run doctor in the instance.",
    "runtime_crashing": "Read the container's log for why it ends.",
    "llm_failed": "Check the key, and in ClawManager the model and its risk rules.",
    "channel_failed": "Check the channel's token in ClawManager, and restart the instance.",
    "messaging_down": "Read the messaging gateway's log.",
    "task_failed": "Read its last output, and check its delivery.",
    "team_turn_stalled": "See `team list`, and end it with `team cancel`.",
    "team_turn_timed_out": "Read its failure report. If the work needs longer, raise the limit.",
    "team_unavailable": "Run doctor in the instance.",
    "agent_fault": "Read the agent's log. If the disk is not full, report it as a bug.",
    "skills_not_reported": "It keeps trying. Read the agent's log.",
    "skill_source_failed": "Check that source's address and login, and run `skills sync`.",
    "skill_broken": "Mend or remove that skill.",
    "plugin_failed": "Mend or disable that plugin.",
    "desktop_down": "If it does not come up, restart the instance.",
    "program_ended": "Make that program use less, or raise the instance's limit.",
    "runtime_stopped": "Start it from ClawManager.",
    "runtime_unknown": "Read the agent's log.",
    "restart_needed": "Restart the runtime from ClawManager.",
    "backups_large": "Delete the backups that are no longer needed.",
    "metrics_failed": "Read the agent's log.",
    "not_confined": "Run the pod on a node with Linux 6.2 or later, and Landlock switched on.",
}
_RANKS = {code: rank for rank, code in enumerate(_REMEDIES)}
# By the name in `health`: the subject, and the code unless the entry gives one.
_ENTRIES = {
    "channels": ("channel", "channel_failed"),
    "scheduled_tasks": ("task", "task_failed"),
    "agents": ("persona", "config_not_applied"),
    "skill_sources": ("source", "skill_source_failed"),
    "config_file": ("config", "config_file_broken"),
    "crashes": ("gateway", "runtime_crashing"),
    "llm": ("llm", "llm_failed"),
    "plugin_problems": ("plugins", "plugin_failed"),
    "desktop": ("desktop", "desktop_down"),
    "messaging": ("messaging", "messaging_down"),
    "team": ("team", "team_unavailable"),
    "confinement": ("confinement", "not_confined"),
    "agent": ("agent", "agent_fault"),
    "bootstrap_config": ("config", "config_not_applied"),
    "metrics_collector": ("metrics", "metrics_failed"),
    "skill_backups": ("backups", "backups_large"),
    "skills": ("skills", "skills_not_reported"),
}
_CAUSES = {"bootstrap_config": "bootstrap_errors", "metrics_collector": "metrics_error"}
# These only sum up entries that are listed one by one.
_LISTED_IN = {"skills": "skill_problems", "access_policy": "channels"}
_SUMMARIES = ("status", "problems")


def problem(code: str, severity: str, subject: str, cause: object, remedy: object = "") -> Problem:
    return {
        "code": code if re.fullmatch(r"[a-z][a-z0-9_]{0,39}", code) else "other",
        "severity": severity,
        "subject": shorten(subject, 100),
        "cause": shorten(str(cause), 500),
        "remedy": shorten(str(remedy or _REMEDIES.get(code, _ANY_REMEDY)), 300),
    }


def verdict_of(found: Iterable[Problem]) -> dict[str, Any]:
    """Worst first. A problem that only repeats another's cause is left out."""
    problems: list[Problem] = []
    ranked = sorted(found, key=_rank)
    # A channel that cannot be applied is also among the errors of the config, under its name.
    named = {one["subject"] for one in ranked if " " in one["subject"]}
    for one in (one for one in ranked if one["cause"].partition(": ")[0] not in named):
        if len(problems) < MOST_PROBLEMS and not any(_repeats(one, other) for other in problems):
            problems.append(one)
    return {"status": problems[0]["severity"] if problems else "ok", "problems": problems}


def problems_in(health: Mapping[str, Any]) -> Iterator[Problem]:
    """`health` may be any agent's, and so have any shape."""
    for name, value in health.items():
        if name in _SUMMARIES or value == "ok":
            continue
        if name.endswith("_process") and isinstance(value, str):
            yield from _of_process(value, health.get(f"{name}_detail"), health)
        elif name == "skill_problems" and isinstance(value, Mapping):
            for skill, cause in value.items():
                yield problem("skill_broken", "warning", f"skill {skill}", cause)
        elif name == "restart_needed" and value:
            yield problem(name, "warning", "gateway", "its new settings need a restart")
        elif isinstance(value, Mapping):
            yield from _of_entries(name, value)
        elif value in ("error", "warning"):
            yield from _of_word(name, value, health)


def _of_process(state: str, detail: object, health: Mapping[str, Any]) -> Iterator[Problem]:
    if state in ("error", "crashed"):
        cause = f"the gateway has failed ({detail or state})"
        yield problem("runtime_down", "error", "gateway", cause)
    elif state == "stopped" and health.get("desired_power_state") != "stopped":
        cause = f"the gateway is not running ({detail or state})"
        yield problem("runtime_stopped", "warning", "gateway", cause)
    elif state == "unknown":
        cause = f"the gateway's state is not known ({detail or 'the runtime does not say'})"
        yield problem("runtime_unknown", "warning", "gateway", cause)


def _of_entries(name: str, value: Mapping[str, Any]) -> Iterator[Problem]:
    """An entry has a `status`, a `reason`, and perhaps a `code` and a `remedy`."""
    subject, code = _ENTRIES.get(name, (name, name))
    is_single = isinstance(value.get("status"), str)
    for key, entry in [("", value)] if is_single else value.items():
        if isinstance(entry, Mapping) and (severity := _SEVERITIES.get(str(entry.get("status")))):
            causes = _as_list(entry.get("reason") or entry.get("problems") or entry["status"])
            remedy = entry.get("remedy") or (entry["status"] == "unsupported" and _REMOVE_IT)
            cause, about = "; ".join(map(str, causes[:3])), f"{subject} {key}".strip()
            yield problem(str(entry.get("code") or code), severity, about, cause, remedy)


def _of_word(name: str, severity: str, health: Mapping[str, Any]) -> Iterator[Problem]:
    """The cause of a bare `error` or `warning` is in a field beside it."""
    subject, code = _ENTRIES.get(name, (name, name))
    fields = (_CAUSES.get(name, ""), f"{name}_error", f"{name}_detail")
    causes = next(filter(None, map(health.get, fields)), None)
    if not health.get(_LISTED_IN.get(name, "")) or (severity == "error" and name == "skills"):
        for cause in _as_list(causes or f"the agent reports {name}: {severity}"):
            yield problem(code, severity, subject, cause)


def _as_list(value: Any) -> list[Any]:
    return value if isinstance(value, list) else [value]


def _rank(one: Problem) -> tuple[bool, int]:
    return one["severity"] != "error", _RANKS.get(one["code"], len(_RANKS))


def _repeats(one: Problem, earlier: Problem) -> bool:
    """Two channels may fail alike, and are still two problems."""
    if " " in one["subject"] and " " in earlier["subject"] and one["subject"] != earlier["subject"]:
        return False
    shorter, longer = sorted((one["cause"], earlier["cause"]), key=len)
    return shorter in longer and (len(shorter) > 15 or one["subject"] == earlier["subject"])
