"""What to do about each of Hermes's problems. Health and `doctor` both say it."""

from collections.abc import Mapping
from typing import Any

# By a text in the reason. The first that fits counts.
_CHANNEL_REMEDIES = (
    ("lacks its", "Install that in Hermes's own environment, and restart the gateway."),
    ("not connected it", "Read that log, and restart the gateway."),
    ("not in .env", "Run `clawmanager-hermes apply`, or put them back by hand."),
    ("never match", "Change its allowFrom in ClawManager, and restart the instance."),
    ("cannot enforce", "Change the channel in ClawManager, or switch it off."),
    ("approved.json", "Run `hermes pairing revoke`, or add them to allowFrom in ClawManager."),
    (" in .env", "Mend or remove that line, and restart the gateway."),
    (" in config.yaml", "Mend or remove that line, and restart the gateway."),
    (" beats ", "Remove that setting, and restart the gateway."),
    ("", "Check the channel's token in ClawManager, and restart the instance."),
)

_WITH_STALLED_JOBS = "Ask Hermes to set each one's provider and model, or make it anew."
_WITH_APPROVALS_OFF = (
    "The official image sets that. To be asked, remove approvals.mode, approvals.cron_mode and "
    "delegation.subagent_auto_approve from config.yaml."
)


def add_remedies(health: Mapping[str, Any]) -> None:
    """To each entry that is a problem, unless the library's remedy fits."""
    for channel in _problems(health.get("channels"), "error"):
        signs = (text for sign, text in _CHANNEL_REMEDIES if sign in channel["reason"])
        channel["remedy"] = next(signs)
    for task in _problems(health.get("scheduled_tasks"), "error"):
        task["remedy"] = "Read its last file in cron/output, and check its settings and delivery."
    for task in _problems(health.get("scheduled_tasks"), "warning"):
        task["remedy"] = "Give it a chat to deliver to."
    for name, code, remedy in (
        ("own_jobs", "jobs_skipped", _WITH_STALLED_JOBS),
        ("approvals", "approvals_off", _WITH_APPROVALS_OFF),
    ):
        if entry := health.get(name):
            entry.update(code=code, remedy=remedy)
    if (llm := health.get("llm")) and llm["status"] == "warning":
        llm.update(code="model_unsuitable", remedy="Choose another model, or mend config.yaml.")


def plugin_problems(plugins: Mapping[str, Any]) -> dict[str, dict[str, str]]:
    problems = {}
    for name, plugin in plugins.items():
        if (reason := plugin.get("reason", "")).startswith("Hermes cannot load"):
            status, remedy = "error", f"Mend its code, or run: hermes plugins disable {name}"
        elif reason:
            status, (reason, _, remedy) = "warning", reason.partition("; ")
        else:
            continue
        remedy = remedy or "Add or mend that file."
        problems[name] = {"status": status, "reason": reason, "remedy": remedy}
    return problems


def _problems(entries: Any, status: str) -> list[dict[str, str]]:
    return [entry for entry in (entries or {}).values() if entry["status"] == status]
