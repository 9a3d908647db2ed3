"""Every assignment, on disk from before it is acknowledged until a week after it has ended."""

import hashlib
import json
import time
from collections import deque
from contextlib import suppress
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

from clawmanager_client._base.state_file import StateFile, delete_others
from clawmanager_client.models.team import Envelope
from clawmanager_client.team._envelopes import kind_of, revision_of, root_of, work_of
from clawmanager_client.team._events import Json
from clawmanager_client.team._settings import TeamSettings

KEPT_SECONDS = 7 * 24 * 3600
_KEPT_NOTES = 20


@dataclass
class Assignment:
    """A question is kept as one too, though it has no events and no outcome."""

    envelope: Envelope
    received_ns: int = field(default_factory=time.time_ns)
    state: str = "queued"
    """Then `running`, and `succeeded`, `failed`, `superseded`, `skipped` or `answered`."""
    turn: str = ""
    """The latest turn that the runtime was given for it."""
    started_at: float = 0
    """When its first turn began. The time limit counts from then."""
    remark: str = ""
    """What the next turn is told of the last."""
    interruptions: int = 0
    reminders: int = 0
    rejections: int = 0
    reissue: str = ""
    """Set if this revision is reopened. Derived from the message id, so unique after a restore."""
    other_messages: list[str] = field(default_factory=list)
    """The ids of the other envelopes that it has come in. None of them starts it again."""
    outbox: list[Json] = field(default_factory=list)
    outcome: Json | None = None
    """The outcome's event, kept for as long as it may have to be sent again."""
    sent_at: float = 0
    """When the outcome first went to Redis."""
    summary: str = ""
    ended_at: float = 0

    @property
    def is_open(self) -> bool:
        return self.state in ("queued", "running")

    @property
    def messages(self) -> list[str]:
        return [*self.other_messages, self.envelope.message_id]

    @property
    def is_question(self) -> bool:
        return kind_of(self.envelope) == "question"

    @property
    def work(self) -> tuple[str, str]:
        """The root task and work id, which all its revisions share."""
        name = f"?{self.envelope.message_id}" if self.is_question else work_of(self.envelope)
        return root_of(self.envelope), name

    @property
    def revision(self) -> int:
        return revision_of(self.envelope)

    def drop_progress(self) -> None:
        """A reissue may still hold the earlier outcome, which has to go out."""
        self.outbox = [event for event in self.outbox if "completionId" in event]


class TeamJournal:
    def __init__(self, folder: Path, settings: TeamSettings) -> None:
        self._folder = folder
        self._owner = {"team_id": settings.team_id, "member_id": settings.member_id}
        files = (StateFile(path, self._owner) for path in folder.glob("work-*.json"))
        loaded = [(assignment, file) for file in files if (assignment := file.load(_parse))]
        self.restored = [a for a, file in loaded if file.is_copy and a.is_open]
        """Assignments that were open when a backup was made. They may have ended since."""
        self.by_work: dict[tuple[str, str], dict[int, Assignment]] = {}
        self.active: list[Assignment] = []
        """Assignments that are open or have something to send, oldest first."""
        for assignment, _ in sorted(loaded, key=lambda pair: pair[0].received_ns):
            self._index(assignment)
        self._notes_file = StateFile(folder / "notes.json", self._owner)
        self.notes: deque[list[str]] = deque(self._notes_file.load(list) or (), _KEPT_NOTES)
        """Each is a root task, a message's id and its text, for the next turn of that task."""
        self.tidy()

    def id_of(self, assignment: Assignment) -> str:
        """The same after any loss of the journal, so that the server knows a repeated event."""
        facts = [*self._owner.values(), *assignment.work, assignment.revision]
        return hashlib.sha256(json.dumps(facts).encode()).hexdigest()[:24]

    def add(self, assignment: Assignment) -> None:
        """Raises `OSError`, so that what is not on disk is not acknowledged."""
        self._file(assignment).save(_as_stored(assignment))
        if replaced := self._find(assignment):
            replaced.outcome = None
            self.active = [other for other in self.active if other is not replaced]
        self._index(assignment)

    def save(self, assignment: Assignment) -> None:
        if self._find(assignment) is assignment:  # A reissue may have taken its place.
            self._file(assignment).save_eventually(_as_stored(assignment))

    def save_all(self) -> None:
        """After an import, which has replaced the files."""
        known = [a for revisions in self.by_work.values() for a in revisions.values()]
        delete_others(self._folder.glob("work-*.json"), {self._file(a).path.stem for a in known})
        for assignment in known:
            self.save(assignment)
        self.save_notes()

    def save_notes(self) -> None:
        self._notes_file.save_eventually(list(self.notes))

    def retire(self) -> None:
        self.active = [a for a in self.active if a.is_open or a.outbox or a.outcome]

    def tidy(self) -> None:
        """Forget what ended long ago."""
        self.retire()
        for work, revisions in list(self.by_work.items()):
            if all(0 < a.ended_at < time.time() - KEPT_SECONDS for a in revisions.values()):
                for assignment in self.by_work.pop(work).values():
                    with suppress(OSError):
                        self._file(assignment).delete()

    def _find(self, like: Assignment) -> Assignment | None:
        return self.by_work.get(like.work, {}).get(like.revision)

    def _index(self, assignment: Assignment) -> None:
        self.by_work.setdefault(assignment.work, {})[assignment.revision] = assignment
        self.active.append(assignment)

    def _file(self, assignment: Assignment) -> StateFile:
        return StateFile(self._folder / f"work-{self.id_of(assignment)}.json", self._owner)


def _as_stored(assignment: Assignment) -> Json:
    envelope = assignment.envelope
    if not (assignment.is_open or assignment.outcome):  # Only the ids are needed from now on.
        envelope.text = envelope.prompt = envelope.context_refs = None
        (envelope.model_extra or {}).clear()
    return {**vars(assignment), "envelope": envelope.model_dump(mode="json", exclude_none=True)}


def _parse(data: Any) -> Assignment:
    return Assignment(**{**data, "envelope": Envelope.model_validate(data["envelope"])})
