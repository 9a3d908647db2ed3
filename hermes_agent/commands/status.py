"""Shows what the running agent last wrote down. It needs no token and calls no server."""

import time
from argparse import Namespace
from collections.abc import Iterator
from datetime import datetime
from typing import Any

from clawmanager_client._environ import EnvReader
from clawmanager_client._terminal import print_json, print_table
from clawmanager_client.agent._records import read_status
from hermes_agent.commands.offline import find_hermes


def run(arguments: Namespace) -> int:
    env = EnvReader()
    hermes = find_hermes(env)
    status = {
        **read_status(hermes.state_dir),
        "home": hermes.home,
        "gateway": vars(hermes.status()),
    }
    if arguments.json:
        print_json(status)
    else:
        print_table(_rows(status))
        if commands := status.get("recent_commands"):
            print("\nRecent commands")
            fields = ("id", "type", "status", "error")
            print_table(
                (
                    [c["finished_at"][:19] + "Z", *(c[name] or "" for name in fields)]
                    for c in commands[-10:]
                ),
                "  ",
            )
    if arguments.alive:
        return 0 if status["running"] or not env.flag("CLAWMANAGER_AGENT_ENABLED") else 1
    return 0 if status["online"] else 1


def _rows(status: dict[str, Any]) -> Iterator[tuple[str, str, str]]:
    if status["online"]:
        yield "Agent", "online", f"since {_when(status['since'])}, as {status['agent_id']}"
    elif status["running"]:
        why = status["last_error"] or "it has not reached the server yet"
        yield "Agent", "offline", f"since {_when(status['since'])}: {why}"
    else:
        ever = "" if "since" in status else f", and has left no record in {status['home']}"
        yield "Agent", "offline", f"it is not running{ever}; try `clawmanager-hermes doctor`"
    yield "Last contact", "", _when(status["last_contact"]) if status["last_contact"] else "none"
    gateway, health = status["gateway"], status.get("health", {})
    facts = (gateway["pid"] and f"pid {gateway['pid']}", gateway["version"], gateway["detail"])
    yield "Gateway", gateway["state"], ", ".join(filter(None, facts))
    if not status["running"]:
        return
    yield (
        "Config",
        health.get("bootstrap_config", "unknown"),
        "; ".join(health.get("bootstrap_errors", [])),
    )
    for key, channel in health.get("channels", {}).items():
        yield f"Channel {key}", channel["status"], channel["reason"]
    problems = [f"{name}: {text}" for name, text in health.get("skill_problems", {}).items()]
    yield (
        "Skills",
        health.get("skills", "unknown"),
        "; ".join([f"{status['skill_count']} listed", *problems[:3]]),
    )
    for name, source in health.get("skill_sources", {}).items():
        yield f"Source {name}", source["status"], "; ".join(source["problems"][:3])
    if health.get("agent") == "error":
        yield "Faults", "error", health["agent_error"]


def _when(moment: str) -> str:
    seconds = max(0, time.time() - datetime.fromisoformat(moment).timestamp())
    amount, unit = next(
        (seconds // size, unit)
        for size, unit in ((86_400, "days"), (3600, "h"), (60, "min"), (1, "s"))
        if seconds >= 2 * size or size == 1
    )
    return f"{moment} ({amount:.0f} {unit} ago)"
