"""How the server judges a worker's events, including the ones that July's server misreads."""

import re
from dataclasses import dataclass, field
from pathlib import Path

from mock_server.common import Json

_TAKEN_FOR_RESULTS = ("reply", "outbound", "team_send", "task_completed")
_IDS = ("eventId", "completionId", "taskId", "rootTaskId", "memberId", "summary")
_HANDING_ON = ("在线空闲", "派单", "已派发", "等待其", "任务分派")
_FAILURE_SOURCES = ("team_complete_task", "runtime_error", "runtime_processing")


@dataclass
class WorkItem:
    root_task_id: str
    assignment_id: str
    revision: int
    text: str
    status: str = "dispatched"
    summary: str = ""
    artifact_refs: list[str] = field(default_factory=list)
    outcomes: list[str] = field(default_factory=list)
    """Every outcome that the server counted. A correct worker causes exactly one."""


@dataclass(frozen=True)
class Judge:
    is_july: bool
    shared_dir: Path
    _used_completions: set[str] = field(default_factory=set)

    def take(self, item: WorkItem, event: Json) -> tuple[str, str]:
        """Returns the decision and the reason."""
        name = event.get("event")
        if name in ("completion_proposed", "task_failed"):
            if (completion := str(event.get("completionId"))) in self._used_completions:
                return "accepted", "already_accepted"
            verdict = (self._failure if name == "task_failed" else self._proposal)(item, event)
            if verdict[0] == "accepted":
                self._used_completions.add(completion)
            return verdict
        has_text = event.get("text") or event.get("summary")
        if self.is_july and name in _TAKEN_FOR_RESULTS and has_text:
            return _count(item, "succeeded", event)
        is_passive = (
            name == "assignment_heartbeat" or event.get("eventKind") == "assignment_check_result"
        )
        if name in ("task_received", "task_started", "task_progress") and not is_passive:
            if item.outcomes and not self.is_july:
                return "ignored", "the work has ended"
            item.status = "running"
            return "noted", "it reopens the work" if item.outcomes else ""
        return "noted", ""

    def _proposal(self, item: WorkItem, event: Json) -> tuple[str, str]:
        status = event.get("status")
        if status in ("failed", "cancelled"):
            is_misread = event.get("assignmentResultOnly") or status == "cancelled"
            return _count(item, "succeeded" if self.is_july and is_misread else "failed", event)
        is_from_tool = event.get("completionSource") == "team_complete_task"
        is_whole = all(map(event.get, (*_IDS, "resultMarkdown", "explicitCompletion")))
        is_valid = status == "succeeded" and is_from_tool and is_whole
        if not is_valid or (self.is_july and _only_hands_on(event)):
            return "rejected", "invalid_completion_envelope"
        files = (self.shared_dir / ref.removeprefix("/team/") for ref in _references(event))
        if not self.is_july and not all(file.is_file() for file in files):
            return "rejected", "missing_artifacts"
        return _count(item, "succeeded", event)

    def _failure(self, item: WorkItem, event: Json) -> tuple[str, str]:
        if not all(map(event.get, _IDS)) or event.get("completionSource") not in _FAILURE_SOURCES:
            return "warning", "it lacks an id, a summary or a source"
        if "without reply/completion" in f"{event.get('summary')} {event.get('error')}":
            return "warning", "its wording marks it as no real failure"
        if self.is_july and not any(ref.startswith("/team/") for ref in _references(event)):
            return "warning", "it names no report"
        return _count(item, "failed", event)


def _only_hands_on(event: Json) -> bool:
    """Whether a success is worded like a note that the work has gone to someone else."""
    body = str(event.get("resultMarkdown")).strip()
    if len("".join(body.split())) >= 180 or re.search(r"\n(##+ |\||- |1\.)", body):
        return False
    said = " ".join(str(event.get(name) or "") for name in ("summary", "title", "intent")).lower()
    if re.search("result already delivered|结果已反馈", said):
        return True
    names_another = "dispatch" in said and ("worker" in said or "member" in said)
    is_brief = len("".join(said.split())) <= 120
    return is_brief and (names_another or any(word in said for word in _HANDING_ON))


def _references(event: Json) -> list[str]:
    references = event.get("artifactRefs")
    return list(map(str, references)) if isinstance(references, list) else []


def _count(item: WorkItem, status: str, event: Json) -> tuple[str, str]:
    item.status, item.summary = status, str(event.get("summary") or event.get("text"))
    item.artifact_refs = _references(event)
    item.outcomes.append(status)
    return "accepted", ""
