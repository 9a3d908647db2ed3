"""Checks a config revision against its checksum, and against what this container was given."""

import hashlib
import json

import pydantic

from clawmanager_client import models
from clawmanager_client._base.errors import ClawManagerError, describe_invalid
from clawmanager_client.agent._config.bootstrap import Bootstrap
from clawmanager_client.models.bootstrap import Manifest

_RESOURCE_FIELDS = {
    "skill": "skills",
    "session_template": "session_templates",
    "log_policy": "log_policies",
    "agent": "agents",
    "scheduled_task": "scheduled_tasks",
}


def verify_checksum(revision: models.ConfigRevision) -> None:
    text = json.dumps(revision.content, sort_keys=True, separators=(",", ":"), ensure_ascii=False)
    as_go = text.translate({ord(char): f"\\u{ord(char):04x}" for char in "<>&\u2028\u2029"})
    digests = {hashlib.sha256(form.encode(errors="replace")).hexdigest() for form in (text, as_go)}
    if revision.checksum.lower().removeprefix("sha256:") not in digests:
        raise ClawManagerError(f"the content of revision {revision.id} does not match its checksum")


def missing_resources(revision: models.ConfigRevision, bootstrap: Bootstrap) -> list[str]:
    try:
        wanted = Manifest.model_validate(revision.content).resources or []
    except pydantic.ValidationError as error:
        reason = describe_invalid(error)
        raise ClawManagerError(f"revision {revision.id} is not a manifest: {reason}") from None
    given: dict[tuple[str, str], int | None] = {
        ("channel", key): None for key in bootstrap.channels
    }
    for item in (bootstrap.manifest and bootstrap.manifest.resources) or []:
        if item.type == "channel":  # Only the manifest has their versions, and folded keys.
            given["channel", item.key] = item.version
    for kind, field in _RESOURCE_FIELDS.items():
        given.update({(kind, item.key): item.version for item in getattr(bootstrap, field)})
    return [
        f"{item.type} {item.key}" + (f" version {item.version}" if item.version else "")
        for item in wanted
        if (item.type, item.key) not in given
        or (item.version and given[item.type, item.key] not in (None, item.version))
    ]
