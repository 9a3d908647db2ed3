"""Each route of `openapi/agent.yaml`, described once for both clients."""

from collections.abc import Mapping, Sequence
from datetime import UTC, datetime
from typing import IO, Any, Literal, Protocol
from urllib.parse import quote

from clawmanager_client import models
from clawmanager_client._base.errors import RejectedError
from clawmanager_client._wire.call import Call
from clawmanager_client._wire.settings import API_PREFIX

# The contract's `x-permanent-errors`. A test holds the two together.
DOWNLOAD_REFUSALS = (
    "invalid skill version",
    "skill version not found",
    "skill blob not found",
    "The specified key does not exist",
)
UPLOAD_REFUSALS = (
    "only .zip skill archives are supported",
    "failed to read zip archive",
    "failed to open zip entry",
    "failed to read zip entry",
    "archive must contain",
    "must contain exactly one skill directory",
    "must contain SKILL.md",
    "skill package md5 mismatch",
    "skill scanner is disabled",
    "skill package scan failed",
    "Object name contains unsupported characters",
)


class Caller(Protocol):
    @property
    def agent_id(self) -> str: ...


def path_segment(value: str | int) -> str:
    text = str(value)
    if text in ("", ".", ".."):  # These survive quoting, and would change the route.
        raise RejectedError(f"{text!r} is not an id")
    return quote(text, safe="", errors="replace")


def accepted(reply: Any) -> None:
    models.EmptyResponse.model_validate(reply)


def register(request: models.RegisterRequest, timeout: float) -> Call[models.Session]:
    return Call(
        "POST",
        f"{API_PREFIX}/register",
        lambda reply: models.RegisterResponse.model_validate(reply).data,
        timeout,
        body=request,
    )


def heartbeat(
    self: Caller,
    *,
    status: str | None = None,
    summary: models.Summary | None = None,
    config_revision_id: int | None = None,
    timeout: float = 10,
) -> Call[models.HeartbeatReply]:
    """Stay online. The server clears the revision id when it is left out."""
    request = models.HeartbeatRequest(
        agent_id=self.agent_id,
        timestamp=datetime.now(UTC),
        openclaw_status=status,
        current_config_revision_id=config_revision_id,
        summary=summary,
    )
    return Call(
        "POST",
        f"{API_PREFIX}/heartbeat",
        lambda reply: models.HeartbeatResponse.model_validate(reply).data,
        timeout,
        body=request,
        exclusive=True,
    )


def report_state(
    self: Caller,
    *,
    runtime: models.RuntimeState | None = None,
    system_info: models.SystemInfo | None = None,
    health: Mapping[str, Any] | None = None,
    timeout: float = 6,
) -> Call[None]:
    """Replace the reported state. The server erases what is left out."""
    # No `reported_at`: the server would judge liveness by it, and our clock may be slow.
    request = models.StateReportRequest(
        agent_id=self.agent_id,
        runtime=runtime,
        system_info=system_info,
        health=None if health is None else dict(health),
    )
    path = f"{API_PREFIX}/state/report"
    return Call("POST", path, accepted, timeout, body=request, exclusive=True)


def next_command(self: Caller, *, timeout: float = 30) -> Call[models.Command | None]:
    """Take the oldest pending command. The server never delivers it again, so store it first."""
    return Call(
        "GET",
        f"{API_PREFIX}/commands/next",
        lambda reply: models.NextCommandResponse.model_validate(reply).data.command,
        timeout,
    )


def start_command(self: Caller, command_id: int, *, timeout: float = 10) -> Call[None]:
    """Mark a command as running. Safe to repeat."""
    request = models.StartCommandRequest(agent_id=self.agent_id, started_at=datetime.now(UTC))
    path = f"{API_PREFIX}/commands/{path_segment(command_id)}/start"
    return Call("POST", path, accepted, timeout, body=request)


def finish_command(
    self: Caller,
    command_id: int,
    status: Literal["succeeded", "failed"],
    *,
    result: Mapping[str, Any] | None = None,
    error_message: str | None = None,
    finished_at: datetime | None = None,
    timeout: float = 10,
) -> Call[None]:
    """Deliver a command's result. Safe to repeat: the first one stands."""
    request = models.FinishCommandRequest(
        agent_id=self.agent_id,
        status=status,
        finished_at=finished_at or datetime.now(UTC),
        result=None if result is None else dict(result),
        error_message=error_message,
    )
    path = f"{API_PREFIX}/commands/{path_segment(command_id)}/finish"
    return Call("POST", path, accepted, timeout, body=request)


def report_inventory(
    self: Caller,
    skills: Sequence[models.SkillRecord],
    *,
    mode: Literal["full", "incremental"],
    trigger: str | None = None,
    timeout: float = 60,
) -> Call[None]:
    """Report skills. A full report marks every skill that it leaves out as removed."""
    # No `reported_at`: by a slow clock's, an old uninstall would seem to come after this report.
    request = models.InventoryRequest(
        agent_id=self.agent_id, skills=list(skills), mode=mode, trigger=trigger
    )
    return Call("POST", f"{API_PREFIX}/skills/inventory", accepted, timeout, body=request)


def upload_skill(
    self: Caller, package: IO[bytes], record: models.SkillRecord, *, timeout: float = 600
) -> Call[models.UploadedSkill]:
    """Stream a zip from a seekable file, as the package of the skill that `record` describes."""
    fields = record.model_dump(include=set(models.SkillUploadForm.model_fields), exclude_none=True)
    return Call(
        "POST",
        f"{API_PREFIX}/skills/upload",
        lambda reply: models.SkillUploadResponse.model_validate(reply).data,
        timeout,
        form={**fields, "agent_id": self.agent_id},
        upload=package,
        stall=150,  # The server scans for up to 120 s before it answers.
        refusals=UPLOAD_REFUSALS,
    )


def download_skill(
    self: Caller, version: str, destination: IO[bytes], *, timeout: float = 300
) -> Call[int]:
    """Stream a version's zip over the content of a seekable file, and return its size."""
    return Call(
        "GET",
        f"{API_PREFIX}/skills/versions/{path_segment(version)}/download",
        int,
        timeout,
        download=destination,
        stall=30,
        refusals=DOWNLOAD_REFUSALS,
    )


def get_config_revision(
    self: Caller, revision_id: int, *, timeout: float = 10
) -> Call[models.ConfigRevision]:
    """Fetch a published revision. Its content is a manifest, not a configuration."""
    return Call(
        "GET",
        f"{API_PREFIX}/config/revisions/{path_segment(revision_id)}",
        lambda reply: models.ConfigRevisionResponse.model_validate(reply).data.revision,
        timeout,
    )
