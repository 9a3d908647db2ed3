"""The `status` subcommand shows what the agent last saved. It needs no token and no server."""

import time
from collections.abc import Iterator
from contextlib import suppress
from datetime import datetime
from typing import Any

from clawmanager_client._base.state_file import read_only_state
from clawmanager_client._base.terminal import print_json, print_table
from clawmanager_client._base.variables import Variables
from clawmanager_client.agent._home.records import read_status
from clawmanager_client.cli._context import Context
from clawmanager_client.cli._findings import as_finding, print_finding


def run(context: Context) -> int:
    with read_only_state():
        runtime = context.runtime
        status = {**read_status(runtime.state_dir), "home": runtime.home}
        status["gateway"] = vars(context._runtime_status())
    _show(status, context)
    if context.arguments.alive:
        return 0 if status["running"] or not Variables().flag("CLAWMANAGER_AGENT_ENABLED") else 1
    return 0 if status["online"] else 1


def _show(status: dict[str, Any], context: Context) -> None:
    if context.arguments.json:
        print_json(status)
    else:
        print_table(_rows(status, context))
        if problems := _problems(status):
            print("\nProblems")
            for problem in problems:
                print_finding(as_finding(problem))
        if commands := status.get("recent_commands"):
            print("\nRecent commands")
            fields = ("id", "type", "status", "error")
            rows = [[f"{c['finished_at']:.19}Z", *(c[n] or "" for n in fields)] for c in commands]
            print_table(rows[-10:], "  ")


def _problems(status: dict[str, Any]) -> list[dict[str, str]]:
    return list(status.get("health", {}).get("problems", [])) if status["running"] else []


def _rows(status: dict[str, Any], context: Context) -> Iterator[tuple[str, str, str]]:
    """What is listed under the problems is not said twice."""
    causes = [problem["cause"].removesuffix("…") for problem in _problems(status)]
    for name, state, detail in _all_rows(status, context):
        for cause in causes:
            detail = "see below" if len(detail) > 15 and detail in cause else detail
            detail = detail.replace(cause, "see below")
        yield name, state, detail


def _all_rows(status: dict[str, Any], context: Context) -> Iterator[tuple[str, str, str]]:
    if status["online"]:
        yield "Agent", "online", f"since {_when(status['since'])}, as {status['agent_id']}"
    elif status["running"]:
        why = status["last_error"] or "it has not reached the server yet"
        yield "Agent", "offline", f"since {_when(status['since'])}: {why}"
    else:
        ever = "" if "since" in status else f", and has left no record in {status['home']}"
        yield "Agent", "offline", f"it is not running{ever}; try `{context.program} doctor`"
    yield "Last contact", "", _when(status["last_contact"]) if status["last_contact"] else "none"
    gateway, health = status["gateway"], status.get("health", {})
    version = gateway["version"] and f"version {gateway['version']}"
    facts = (gateway["pid"] and f"pid {gateway['pid']}", version, gateway["detail"])
    yield "Gateway", gateway["state"], ", ".join(filter(None, facts))
    if not status["running"]:
        return
    yield "Health", health.get("status", "unknown"), ""
    errors = health.get("bootstrap_errors", [])
    yield "Config", health.get("bootstrap_config", "unknown"), "; ".join(errors)
    channels = health.get("channels")
    for key, channel in channels.items() if isinstance(channels, dict) else ():
        # A runtime's own health may have any shape.
        fields = channel if isinstance(channel, dict) else {"status": channel}
        yield f"Channel {key}", fields.get("status", ""), fields.get("reason", "")
    tasks = health.get("scheduled_tasks")
    for key, task in tasks.items() if isinstance(tasks, dict) else ():
        if isinstance(task, dict):
            when = task.get("next_run_at") and f"next at {task['next_run_at']}"
            detail = "; ".join(map(str, filter(None, [when, task.get("reason")])))
            yield f"Task {key}", task.get("status", ""), detail
    with suppress(LookupError, TypeError, AttributeError, ValueError):
        yield from [(name, "", text) for name, text in context.runtime.status_lines(health).items()]
    problems = [f"{name}: {text}" for name, text in health.get("skill_problems", {}).items()]
    listed = f"{status['skill_count']} listed"
    yield "Skills", health.get("skills", "unknown"), "; ".join([listed, *problems[:3]])
    for name, source in health.get("skill_sources", {}).items():
        yield f"Source {name}", source["status"], "; ".join(source["problems"][:3])
    if team := health.get("team"):
        about = (
            team.get("member_id") and f"{team['member_id']} of Team {team['team_id']}",
            team.get("working_on") and f"working on {team['working_on']}",
            team.get("queued") and f"{team['queued']} queued",
            team["reason"],
        )
        yield "Team", team["status"], "; ".join(filter(None, about))


def _when(moment: str) -> str:
    seconds = max(0, time.time() - datetime.fromisoformat(moment).timestamp())
    amount, unit = next(
        (seconds // size, unit)
        for size, unit in ((86_400, "days"), (3600, "h"), (60, "min"), (1, "s"))
        if seconds >= 2 * size or size == 1
    )
    return f"{moment} ({amount:.0f} {unit} ago)"
