"""Reads what arrives in the inbox, and says what kind of message it is."""

import json
from typing import Literal

import pydantic

from clawmanager_client._base.json_size import MOST_VALUES, has_too_many_values, too_deep
from clawmanager_client.models.team import Envelope
from clawmanager_client.team._settings import TeamSettings

MOST_BYTES = 8 << 20
_QUESTIONS = ("question", "peer_request")
_CONTEXT = {
    *("context", "context_update", "notification", "reminder", "follow_up", "monitor"),
    *("ambiguous", "member_result_confirmed", "assignment_recovery_request"),
    "leader_synthesis_reminder",
}
_IDS = ("teamId", "team_id", "taskId", "task_id", "rootTaskId", "root_task_id")


class BadEnvelope(Exception):
    pass


def parse(payload: bytes | None, settings: TeamSettings) -> Envelope:
    if payload is None or len(payload) > MOST_BYTES:
        raise BadEnvelope("it has no payload, or one over the limit of 8 MiB")
    if has_too_many_values(payload):
        raise BadEnvelope(f"it is over the limit of {MOST_VALUES:,} values")
    try:
        fields = json.loads(payload.decode("utf-8-sig"))
        if not isinstance(fields, dict):
            raise BadEnvelope("its payload is not a JSON object")
        if too_deep(fields):
            raise BadEnvelope("it is over the limit of 100 levels")
        fields.update({name: str(fields[name]) for name in _IDS if type(fields.get(name)) is int})
        envelope = Envelope.model_validate(fields)
        envelope.model_dump_json()  # The journal and the events need text that UTF-8 can carry.
    except pydantic.ValidationError as error:
        first = error.errors()[0]
        raise BadEnvelope(f"{'.'.join(map(str, first['loc']))}: {first['msg']}") from None
    except (ValueError, RecursionError):
        raise BadEnvelope("its payload is not JSON in UTF-8") from None
    if envelope.team_id not in (None, "", settings.team_id):
        raise BadEnvelope("it is for another Team")
    if envelope.to not in (None, "", "broadcast", settings.member_id):
        raise BadEnvelope("it is for another member")
    return envelope


def kind_of(envelope: Envelope) -> Literal["assignment", "question", "note", "check"]:
    words = {(word or "").lower() for word in (envelope.intent, envelope.business_delivery_kind)}
    if "assignment_status_check" in words:
        return "check"
    if not words.isdisjoint(_QUESTIONS):
        return "question"
    is_context = envelope.requires_completion is False or not words.isdisjoint(_CONTEXT)
    return "note" if is_context else "assignment"


def root_of(envelope: Envelope) -> str:
    return envelope.root_task_id or envelope.task_id


def has_work_id(envelope: Envelope) -> bool:
    return bool(envelope.assignment_id or envelope.work_id)


def work_of(envelope: Envelope) -> str:
    """A task that a user sends straight to a worker has no id of its own."""
    return envelope.assignment_id or envelope.work_id or envelope.message_id


def revision_of(envelope: Envelope) -> int:
    return max(envelope.revision or 1, 1)


def text_of(envelope: Envelope) -> str:
    return envelope.text or envelope.prompt or envelope.title or ""
