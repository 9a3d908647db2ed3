"""The life of an assignment, from its envelope to its one outcome. Nothing here calls Redis.

Hold `changed` for every call. What has to be sent goes into the assignment's outbox.
"""

import hashlib
import logging
import re
import secrets
import threading
import time
from collections.abc import Mapping
from contextlib import suppress
from dataclasses import dataclass
from typing import Any

from clawmanager_client._base.text import mask_secrets, shorten
from clawmanager_client.models.team import Envelope
from clawmanager_client.team import _events, _prompts
from clawmanager_client.team._envelopes import MOST_BYTES, has_work_id, root_of, text_of, work_of
from clawmanager_client.team._events import Json
from clawmanager_client.team._journal import Assignment, TeamJournal
from clawmanager_client.team._settings import TeamSettings
from clawmanager_client.team._shared_folder import (
    Parts,
    SharedFolder,
    ToolError,
    reference,
    segment,
)

log = logging.getLogger("clawmanager")

_MOST_INTERRUPTIONS = 10
_MOST_REMINDERS = _MOST_REJECTIONS = 1
_LONGEST_PAUSE = 15


@dataclass(frozen=True)
class TurnEnd:
    turn: str
    text: str
    """What the runtime said last. It is never a result."""
    model_error: str
    was_interrupted: bool
    """True too if the model was never asked, as while the runtime shuts down."""


class Work:
    def __init__(self, settings: TeamSettings, journal: TeamJournal) -> None:
        self.changed = threading.Condition()
        self.settings = settings
        self.journal = journal
        self.folder = SharedFolder(settings.shared_dir)
        self.last_ended: Assignment | None = None
        self.last_sign_of_work = time.monotonic()
        """When a turn last began, or called a Team's tool."""
        self._not_before = 0.0

    def receive(self, envelope: Envelope) -> None:
        """Raises `OSError` if it could not be stored."""
        if self._is_aside(envelope):
            envelope.intent = "question"
        new = Assignment(envelope)
        revisions = self.journal.by_work.get(new.work, {})
        if _is_repeat(new, revisions):
            return
        envelope.revision = envelope.revision or max(revisions, default=None)
        if known := revisions.get(new.revision):
            if known.is_open or new.revision < max(revisions):
                known.other_messages.append(envelope.message_id)
                self.journal.save(known)
                self.add_note(envelope)
                return
            _reissue(new, known)
        self._admit(new, revisions)

    def end_restored(self, assignment: Assignment, *, was_accepted: bool) -> None:
        """End work that came from a backup. The server ignores a second failure, if any."""
        assignment.drop_progress()
        if was_accepted:
            self._end(assignment, "succeeded", "The server has accepted its result.")
        else:
            # Skip attempt numbers that may already have been sent.
            assignment.rejections += _MOST_REJECTIONS + 1
            why = "The member's home came from an import or a backup, with this work still open."
            self.fail(assignment, "runtime_error", why)

    def completion_id(self, assignment: Assignment) -> str:
        return _events.completion_id(self.settings, assignment.envelope, assignment.reissue)

    def add_note(self, envelope: Envelope) -> None:
        text = f"{envelope.from_ or 'The Team'}: {shorten(text_of(envelope), 4000)}"
        if (note := [root_of(envelope), envelope.message_id, text]) not in self.journal.notes:
            self.journal.notes.append(note)
            self.journal.save_notes()

    def answer_check(self, check: Envelope, *, has_runtime: bool) -> Json:
        root, work = root_of(check), work_of(check)
        revisions = self.journal.by_work.get((root, work))
        numbered = re.fullmatch(r"(.+):r(\d{1,9})", work)
        if not revisions and numbered:
            revisions = self.journal.by_work.get((root, numbered[1]))
        if not revisions and work.startswith("member-"):  # The server's name for work with no id.
            unnamed = [a.work for a in self._work_for(root) if not has_work_id(a.envelope)]
            revisions = self.journal.by_work[unnamed[-1]] if unnamed else None
        found = revisions and revisions.get(
            int(numbered[2]) if numbered else 0, revisions[max(revisions)]
        )
        status, summary = "unknown", "This member has no record of that assignment."
        if found:
            status = "running" if found.is_open else found.state
            summary = found.summary or f"The assignment is {found.state}."
        if found and found.is_open and not has_runtime:
            status, summary = "unknown", "The member's runtime is away, so nobody is working on it."
        return _events.event(
            self.settings,
            check,
            "task_progress",
            f"{self.settings.member_id}:{check.message_id}",
            event_kind="assignment_check_result",
            check_id=check.check_id or check.message_id,
            status=status if status in ("running", "succeeded", "failed") else "unknown",
            summary=summary,
            **({"revision": found.revision} if found else {}),
        )

    def running(self) -> Assignment | None:
        return next((a for a in self.journal.active if a.state == "running"), None)

    def next_to_run(self) -> Assignment | None:
        if not self.settings.autorun or time.monotonic() < self._not_before:
            return None
        return next((a for a in self.journal.active if a.state == "queued"), None)

    def of_turn(self, turn: str) -> Assignment | None:
        return next((a for a in self.journal.active if turn and a.turn == turn), None)

    def begin_turn(self, assignment: Assignment) -> Json:
        """Returns the order for the runtime."""
        if not assignment.turn and not assignment.is_question:
            assignment.outbox.append(self._event(assignment, "task_started", status="running"))
        assignment.state, assignment.turn = "running", secrets.token_hex(16)
        self.last_sign_of_work = time.monotonic()
        assignment.started_at = assignment.started_at or time.time()
        self.journal.save(assignment)
        notes = [text for root, _, text in self.journal.notes if root == assignment.work[0]]
        earlier = self.journal.by_work[assignment.work].get(assignment.revision - 1)
        folder = reference(self.own_folder(assignment))
        text = _prompts.prompt(self.settings, assignment, folder, notes, earlier)
        return {"turn": assignment.turn, "session": self.journal.id_of(assignment), "text": text}

    def end_turn(self, end: TurnEnd) -> None:
        assignment, said = self.of_turn(end.turn), shorten(mask_secrets(end.text), 4000)
        if assignment is None or assignment.state != "running":
            return
        if end.model_error:
            why = f"The model failed: {shorten(mask_secrets(end.model_error), 1000)}"
            self.fail(assignment, "runtime_error", why)
        elif end.was_interrupted and assignment.interruptions < _MOST_INTERRUPTIONS:
            self._not_before = time.monotonic() + min(
                2**assignment.interruptions - 1, _LONGEST_PAUSE
            )
            assignment.interruptions += 1
            self._queue_again(assignment, _prompts.INTERRUPTED)
        elif end.was_interrupted:
            self.fail(assignment, "runtime_error", "The runtime could not finish any turn.", said)
        elif assignment.reminders < _MOST_REMINDERS and not assignment.is_question:
            assignment.reminders += 1
            self._queue_again(assignment, _prompts.REMINDER)
        else:
            why = "The model stopped, and did not call team_complete_task."
            self.fail(assignment, "runtime_processing", why, said)

    def skip(self, assignment: Assignment) -> None:
        assignment.drop_progress()
        assignment.turn = ""
        self._end(assignment, "skipped", "Its root task was over before it was done.")

    def abort(self, assignment: Assignment, why: str) -> None:
        """Fail it now, unless it has ended. A turn that belongs to no assignment is cancelled."""
        assignment.turn = ""
        if assignment.is_open:
            self.fail(assignment, "runtime_error", why)

    def report_progress(self, assignment: Assignment, summary: str, **fields: Any) -> None:
        event = _events.progress(self.settings, assignment.envelope, summary, **fields)
        assignment.outbox.append(event)
        assignment.summary = shorten(summary, 500)
        self.changed.notify_all()

    def succeed(self, assignment: Assignment, summary: str, **fields: Any) -> None:
        explicit = {"completion_source": "team_complete_task", "explicit_completion": True}
        self._conclude(assignment, "succeeded", summary=summary, **explicit, **fields)

    def fail(
        self,
        assignment: Assignment,
        source: str,
        why: str,
        details: str = "",
        files: list[str] | None = None,
    ) -> None:
        if assignment.is_question:
            self._end(assignment, "answered")
            return
        report, files = (*self.own_folder(assignment), "failure-result.md"), files or []
        title = f"# {assignment.work[1]}, revision {assignment.revision}, has failed"
        content = "\n\n".join(filter(None, (title, why, details))).encode()
        with suppress(ToolError):  # The model's own report, or that of an earlier revision.
            content += b"\n\n---\n\n" + self.folder.read(report, 0, MOST_BYTES)[0]
        try:
            self.folder.write(report, content)
        except ToolError as error:
            log.warning("team: a failure has no report: %s", error)
            why = f"{why} No report could be written: {error}"
        self._conclude(
            assignment,
            "failed",
            summary=why,
            error=why,
            completion_source=source,
            # Even if it is missing: July's server counts no failure that names no file.
            artifact_refs=list(dict.fromkeys((reference(report), *files))),
        )

    def take_rejection(self, assignment: Assignment, reason: str) -> None:
        """The server has not counted the success, so the assignment still needs its outcome."""
        assignment.outcome, assignment.ended_at = None, 0
        assignment.rejections += 1
        if max(self.journal.by_work[assignment.work]) > assignment.revision:
            self._end(assignment, "superseded")
        elif (
            assignment.rejections <= _MOST_REJECTIONS and reason != "invalid_root_completion_owner"
        ):
            self._queue_again(assignment, _prompts.REJECTED.format(reason=reason))
        else:
            self.fail(
                assignment, "runtime_processing", f"The server rejected the result: {reason}."
            )

    def own_folder(self, assignment: Assignment) -> Parts:
        root, work = map(segment, assignment.work)
        return "artifacts", root, "members", segment(self.settings.member_id), work

    def _admit(self, new: Assignment, revisions: Mapping[int, Assignment]) -> None:
        if any(revision > new.revision for revision in revisions):
            new.state, new.ended_at = "superseded", time.time()
        elif not new.is_question:
            new.outbox.append(self._event(new, "task_received"))
        # The old ones go first. After a kill in between, the new one is delivered again.
        for old in revisions.values():
            if old.revision < new.revision and old.is_open:
                old.drop_progress()
                self._end(old, "superseded")
        self.journal.add(new)
        self.changed.notify_all()

    def _work_for(self, root: str) -> list[Assignment]:
        found = (r.values() for work, r in self.journal.by_work.items() if work[0] == root)
        return [a for revisions in found for a in revisions if not a.is_question]

    def _is_aside(self, envelope: Envelope) -> bool:
        """A message with no work id beside other work: July's server would mix their outcomes."""
        is_from_server = (envelope.from_ or "").startswith("clawmanager")
        if has_work_id(envelope) or envelope.requires_completion or is_from_server:
            return False
        others = self._work_for(root_of(envelope))
        is_known = any(a.envelope.message_id == envelope.message_id for a in others)
        return not is_known and any(has_work_id(a.envelope) for a in others)

    def _event_id(self, assignment: Assignment, name: str) -> str:
        return f"{self.journal.id_of(assignment)}{assignment.reissue}-{name}"

    def _event(self, assignment: Assignment, name: str, **fields: Any) -> Json:
        event_id = self._event_id(assignment, name)
        return _events.event(self.settings, assignment.envelope, name, event_id, **fields)

    def _queue_again(self, assignment: Assignment, remark: str) -> None:
        assignment.state, assignment.remark = "queued", remark
        self.journal.save(assignment)
        self.changed.notify_all()

    def _conclude(self, assignment: Assignment, status: str, **fields: Any) -> None:
        attempt = self._event_id(assignment, f"attempt-{assignment.rejections + 1}")
        fields["completion_id"], assignment.sent_at = self.completion_id(assignment), 0
        assignment.outcome = _events.outcome(
            self.settings, assignment.envelope, attempt, status, **fields
        )
        assignment.outbox.append(assignment.outcome)
        self.last_ended = assignment
        self._end(assignment, status, fields["summary"])

    def _end(self, assignment: Assignment, state: str, summary: str = "") -> None:
        assignment.state, assignment.ended_at = state, time.time()
        assignment.summary = shorten(summary, 500)
        self.journal.save(assignment)
        log.info("team: %s, revision %d: %s", assignment.work[1], assignment.revision, state)
        self.changed.notify_all()


def _is_repeat(new: Assignment, revisions: Mapping[int, Assignment]) -> bool:
    """A new revision is new work, even under a known message's id."""
    is_known = any(new.envelope.message_id in a.messages for a in revisions.values())
    return is_known and (new.envelope.revision is None or new.revision in revisions)


def _reissue(new: Assignment, ended: Assignment) -> None:
    """The server has reopened the work, and waits for another outcome."""
    new.reissue = hashlib.sha256(new.envelope.message_id.encode()).hexdigest()[:12]
    new.other_messages, new.outbox = ended.messages, list(ended.outbox)
    new.remark = _prompts.REISSUED.format(summary=ended.summary or ended.state)
