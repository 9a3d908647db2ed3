"""The versions of ClawManager that the mock can be, and how they differ."""

from dataclasses import dataclass, replace
from typing import Literal

Dialect = Literal["recorded", "2026-07", "2026-08", "later"]


@dataclass(frozen=True)
class Rules:
    """Each field is false for the server of April 2026."""

    needs_skill_md: bool = False
    """A zip must have `SKILL.md`. Litter in it is dropped, and a backslash is a separator."""
    repeats_skill_commands: bool = False
    """Every attach and detach queues a command, and an uninstall names the skill's number."""
    hides_removed_rows: bool = False

    removal_is_final: bool = False
    """No inventory revives a row that a full one has left out."""
    uninstall_removes_rows: bool = False
    """A finished uninstall removes the rows of its id and its name, unless they are newer."""
    discovered_skills_hold_keys: bool = False
    """An import joins the discovered skill of that name, and so never reaches the library."""
    has_real_storage: bool = False
    """MySQL's whole seconds and range of dates, and MinIO's rules for object names."""
    drops_pod_skill_reports: bool = False
    pod_chooses_port: bool = False
    """A create names no port. One that is still bound to another instance fails it for good."""
    keeps_unreported_gateways: bool = False
    """A gateway that a report leaves out stays bound, and stays running."""
    register_keeps_pod_state: bool = False
    writes_lite_skills: bool = False
    """An attach or a detach changes a Lite home itself, and resets every mode in it."""
    proxies_with_bearer_token: bool = False

    detach_is_final: bool = False
    """No inventory revives a row that the user removed."""
    matches_library_by_key: bool = False
    """A discovered record matches the library's skill of that name, and makes no duplicate."""
    only_full_removes: bool = False
    inventory_finishes_sync: bool = False
    download_needs_session: bool = False
    has_newer_replies: bool = False
    identifier_is_path: bool = False
    """Its last part makes the key. In Lite the server reads and deletes that path by itself."""
    has_skill_hub: bool = False
    has_governance: bool = False

    ignores_pod_clock: bool = False
    restarts_failed_gateways: bool = False
    """By the words of the failure. This, and every stop, needs the pod's `pod_uid`."""
    describes_models: bool = False
    has_single_member_tasks: bool = False
    """And a Team's maintenance."""
    has_desktop_web: bool = False
    """Its own page chats with a Lite Hermes, if the pod offers that capability."""


_SINCE_JULY = Rules(
    needs_skill_md=True,
    repeats_skill_commands=True,
    hides_removed_rows=True,
    uninstall_removes_rows=True,
    discovered_skills_hold_keys=True,
    has_real_storage=True,
    register_keeps_pod_state=True,
    writes_lite_skills=True,
    proxies_with_bearer_token=True,
    detach_is_final=True,
)
_SINCE_AUGUST = replace(
    _SINCE_JULY,
    matches_library_by_key=True,
    only_full_removes=True,
    inventory_finishes_sync=True,
    download_needs_session=True,
    has_newer_replies=True,
    identifier_is_path=True,
    has_skill_hub=True,
    has_governance=True,
)
RULES: dict[Dialect, Rules] = {
    "recorded": Rules(),
    "2026-07": replace(
        _SINCE_JULY,
        removal_is_final=True,
        drops_pod_skill_reports=True,
        pod_chooses_port=True,
        keeps_unreported_gateways=True,
    ),
    "2026-08": _SINCE_AUGUST,
    "later": replace(
        _SINCE_AUGUST,
        keeps_unreported_gateways=True,
        ignores_pod_clock=True,
        restarts_failed_gateways=True,
        describes_models=True,
        has_single_member_tasks=True,
        has_desktop_web=True,
    ),
}
