"""What `doctor` checks for a member of a Team. It reads nothing from the inbox."""

import os
from collections.abc import Iterator

from clawmanager_client._base.errors import SettingsError
from clawmanager_client._base.variables import Variables
from clawmanager_client.agent._home.records import read_status
from clawmanager_client.agent._runtime import Runtime
from clawmanager_client.agent._team import why_no_worker
from clawmanager_client.toolkit._finding import Finding


def check_team(runtime: Runtime) -> Iterator[Finding]:
    if not Variables().flag("CLAWMANAGER_TEAM_ENABLED"):
        return
    if why := why_no_worker(runtime):
        yield Finding("team", "error", why, "Use an image that can join a Team.")
        return
    from clawmanager_client.team._bus import Bus, BusError, describe
    from clawmanager_client.team._settings import TeamSettings

    try:
        settings = TeamSettings(Variables())
    except SettingsError as error:
        yield Finding("team", "error", str(error), "ClawManager sets these for a member.")
        return
    if settings.why_unsupported:
        yield Finding("team", "error", settings.why_unsupported, "Give the leader another image.")
        return
    is_reachable = False
    try:
        Bus(settings).ping()
        is_reachable = True
        yield Finding(
            "team", "ok", f"{settings.member_id} of Team {settings.team_id}; Redis answers"
        )
    except (BusError, ValueError, TypeError) as error:  # The last two: an option in the URL.
        yield Finding("team", "error", f"Redis: {describe(error)}", "Check the Team's Redis URL.")
    if not (is_writable := os.access(settings.shared_dir, os.W_OK | os.X_OK)):
        detail = f"the shared folder {settings.shared_dir} is missing, or cannot be written"
        yield Finding("team", "error", detail, "It has to be writable by the group 1000.")
    status = read_status(runtime.state_dir)
    health = status.get("health", {}).get("team", {}) if status["running"] else {}
    if health.get("status") == "warning":
        yield Finding("team", "warning", health["reason"], "See the gateway, and its plugin.")
    elif health.get("status") == "error" and is_reachable and is_writable:
        yield Finding("team", "error", health["reason"], "See the agent's log.")
