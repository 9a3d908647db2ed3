"""The versions of ClawManager that the mock can be, and how they differ."""

from dataclasses import dataclass
from typing import Literal

Dialect = Literal["recorded", "2026-07", "later"]


@dataclass(frozen=True)
class Rules:
    """Each field is false for the server of April 2026."""

    needs_skill_md: bool = False
    """A zip must have `SKILL.md`. Litter in it is dropped, and a backslash is a separator."""
    repeats_skill_commands: bool = False
    """Every attach and detach queues a command, and an uninstall names the skill's number."""
    hides_removed_rows: bool = False

    removal_is_final: bool = False
    """Only an attach or an upload revives a removed row, and a finished uninstall removes one."""
    discovered_skills_hold_keys: bool = False
    """An import joins the discovered skill of that name, and so never reaches the library."""
    has_real_storage: bool = False
    """MySQL's whole seconds and range of dates, and MinIO's rules for object names."""
    drops_pod_skill_reports: bool = False
    pod_chooses_port: bool = False
    """A create names no port. One that is still bound to another instance fails it for good."""
    keeps_unreported_gateways: bool = False
    """A gateways report is no snapshot, and registering again does not make a pod ready."""
    writes_lite_skills: bool = False
    """An attach or a detach changes a Lite home itself, and resets every mode in it."""
    proxies_with_bearer_token: bool = False

    detach_is_final: bool = False
    """Only an attach revives a row that the user removed."""
    matches_library_by_key: bool = False
    """A discovered record matches the library's skill of that name, and makes no duplicate."""
    only_full_removes: bool = False
    inventory_finishes_sync: bool = False
    download_needs_session: bool = False
    has_newer_upload_replies: bool = False


_SINCE_JULY = {"needs_skill_md": True, "repeats_skill_commands": True, "hides_removed_rows": True}
RULES: dict[Dialect, Rules] = {
    "recorded": Rules(),
    "2026-07": Rules(
        **_SINCE_JULY,
        removal_is_final=True,
        discovered_skills_hold_keys=True,
        has_real_storage=True,
        drops_pod_skill_reports=True,
        pod_chooses_port=True,
        keeps_unreported_gateways=True,
        writes_lite_skills=True,
        proxies_with_bearer_token=True,
    ),
    "later": Rules(
        **_SINCE_JULY,
        detach_is_final=True,
        matches_library_by_key=True,
        only_full_removes=True,
        inventory_finishes_sync=True,
        download_needs_session=True,
        has_newer_upload_replies=True,
    ),
}
