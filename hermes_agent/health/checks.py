"""What `doctor` checks for Hermes, beyond the library's own checks."""

from collections.abc import Iterator, Mapping
from pathlib import Path
from typing import Any

from clawmanager_client.cli import Context
from clawmanager_client.toolkit import Finding
from hermes_agent.config.apply import map_resources
from hermes_agent.config.values import read_setting
from hermes_agent.health.remedies import plugin_problems
from hermes_agent.process import installation
from hermes_agent.process.gateway import DRAIN_SECONDS
from hermes_agent.runtime import Hermes


def check_hermes(context: Context) -> Iterator[Finding]:
    hermes = context.runtime
    assert isinstance(hermes, Hermes)
    health = hermes.examine(context.bootstrap)
    yield from _check_installation()
    yield from _check_resources(context, health)
    yield from _check_settings(hermes.home, health)
    yield from _check_plugins(health["plugins"]["user"])


def _check_installation() -> Iterator[Finding]:
    if script := installation.executable():
        detail = f"version {installation.version() or 'unknown'} at {script}"
        yield Finding("hermes", "ok", detail)
    else:
        remedy = "Install hermes-agent in a venv of its own, and link `hermes` or set HERMES_BIN."
        yield Finding("hermes", "error", "Hermes is not installed: no `hermes` on PATH", remedy)


def _check_resources(context: Context, health: Mapping[str, Any]) -> Iterator[Finding]:
    """A resource that could not be mapped is reported with the config, and not here."""
    plan = map_resources(context.bootstrap)
    for kind, mapped, entries in (
        ("channel", plan.channels, health["channels"]),
        ("task", plan.tasks, health["scheduled_tasks"]),
    ):
        for key, item in mapped.items():
            status, reason = entries[key]["status"], entries[key]["reason"]
            if status == "error" and item.status != "error":
                yield Finding(kind, "error", f"{key}: {reason}", entries[key]["remedy"])
            elif status == "warning":
                yield Finding(kind, "warning", f"{key}: {reason}", entries[key]["remedy"])
            elif item.reasons and item.status in ("configured", "applied", "unsupported"):
                remedy = "If that is not meant, change it in ClawManager."
                yield Finding(kind, "warning", f"{key}: {'; '.join(item.reasons)}", remedy)
    if stalled := health["own_jobs"]:
        yield Finding("jobs", "warning", stalled["reason"], stalled["remedy"])
    if health.get("access_policy") == "ok":
        yield Finding("access", "ok", "Hermes admits just those whom the channels allow")
    elif why := health.get("access_policy_detail"):
        remedy = "Write to each bot as a stranger, and see that it gives no answer."
        if "Python" in why or "loader" in why:
            remedy = "Set HERMES_BIN to the `hermes` in Hermes's venv, and see that it starts."
        yield Finding("access", "warning", f"not checked: {why}", remedy)
    if (llm := health.get("llm")) and llm["status"] == "error" and "refused" in llm["reason"]:
        remedy = "Check the key in .env, and in ClawManager the model and its risk rules."
        yield Finding("llm", "error", llm["reason"], remedy)


def _check_settings(home: Path, health: Mapping[str, Any]) -> Iterator[Finding]:
    if off := health["approvals"]:
        yield Finding("approvals", "warning", off["reason"], off["remedy"])
    drain = read_setting(home / "config.yaml", "agent", "restart_drain_timeout")
    if isinstance(drain, int | float) and not 0 < drain <= DRAIN_SECONDS:
        detail = f"agent.restart_drain_timeout is {drain}, so a restart can cut a turn short"
        yield Finding("restart", "warning", detail, "Remove that line from config.yaml.")


def _check_plugins(plugins: Mapping[str, Any]) -> Iterator[Finding]:
    for name, problem in (broken := plugin_problems(plugins)).items():
        status: Any = problem["status"]
        yield Finding("plugins", status, f"{name}: {problem['reason']}", problem["remedy"])
    if not broken:
        yield Finding("plugins", "ok", ", ".join(plugins) or "none")
