"""Builds what a worker tells the server, in the forms that every server reads rightly."""

import re
import secrets
from datetime import UTC, datetime
from typing import Any

from clawmanager_client.models.team import Envelope, Event
from clawmanager_client.team._envelopes import revision_of, root_of, work_of
from clawmanager_client.team._settings import TeamSettings

Json = dict[str, Any]
_SHORT_RESULT = 180
_HANDING_ON = re.compile(
    r"^(?=.*dispatch)(?=.*(worker|member))|^redisteamtask(processing)?completed$"
    r"|resultalreadydelivered|结果已反馈|在线空闲|派单|已派发|等待其|任务分派"
)


def event(
    settings: TeamSettings, envelope: Envelope, name: str, event_id: str = "", **fields: Any
) -> Json:
    work = envelope.assignment_id or envelope.work_id
    whole = {
        "v": 1,
        "protocol_version": 4,
        "event": name,
        "event_id": event_id or secrets.token_hex(16),
        "team_id": settings.team_id,
        "member_id": settings.member_id,
        "at": datetime.now(UTC),
        "message_id": envelope.message_id,
        "task_id": envelope.task_id,
        "root_task_id": root_of(envelope),
        "root_message_id": envelope.root_message_id,
        "work_id": envelope.work_id or work,
        "assignment_id": work,
        "revision": revision_of(envelope),
        "phase_id": envelope.phase_id,
    }
    return Event.model_validate(whole | fields).model_dump(mode="json", exclude_none=True)


def progress(settings: TeamSettings, envelope: Envelope, summary: str, **fields: Any) -> Json:
    """Always `running`: July's server takes most other words for an outcome."""
    fields |= {"status": "running", "event_kind": "worker_progress", "summary": summary}
    return event(settings, envelope, "task_progress", **fields)


def completion_id(settings: TeamSettings, envelope: Envelope, reissue: str) -> str:
    """The server counts one outcome for each completion id."""
    ids = (settings.team_id, root_of(envelope), settings.member_id, work_of(envelope))
    return f"completion:{':'.join(ids)}:r{revision_of(envelope)}" + (reissue and f":{reissue}")


def outcome(
    settings: TeamSettings, envelope: Envelope, attempt_id: str, status: str, **fields: Any
) -> Json:
    if status == "failed":  # With these words, July's server would only note a warning.
        for name in ("summary", "error"):
            fields[name] = re.sub(r"(?i)without\s+reply/completion", "with no result", fields[name])
    return event(
        settings,
        envelope,
        "task_failed" if status == "failed" else "completion_proposed",
        attempt_id,
        status=status,
        attempt_id=attempt_id,
        **fields,
    )


def reads_as_handing_on(summary: str, result: str) -> bool:
    """July's server takes such a success for a note that the work has gone to someone else."""
    summary, result = ("".join(text.lower().split()) for text in (summary, result))
    return len(result) < _SHORT_RESULT and bool(_HANDING_ON.search(summary))
