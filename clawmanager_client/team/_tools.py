"""The model's tools during a Team turn. Ids come from that turn, never from the model."""

import json
import re
import secrets
import time
from collections.abc import Mapping
from contextlib import suppress
from typing import Any

import pydantic

from clawmanager_client._base.text import encodable, shorten
from clawmanager_client.models.team import Envelope
from clawmanager_client.team._bus import Bus, BusError, describe
from clawmanager_client.team._events import Json, reads_as_handing_on
from clawmanager_client.team._journal import Assignment
from clawmanager_client.team._shared_folder import Parts, ToolError, reference, segment
from clawmanager_client.team._work import Work

_MOST_READ_BYTES = 1 << 20
# In prose, only an extension shows that a name has not been cut short at a space.
_FILE_IN_TEXT = re.compile(
    r"(?<![\w./~@)-])/team/(?:artifacts|results)/[\w./-]{1,1000}\.[A-Za-z]\w*+(?!\.?[\w/-])",
    re.ASCII,
)


class Tools:
    def __init__(self, work: Work, bus: Bus) -> None:
        self._work = work
        self._bus = bus

    def call(self, turn: str, name: str, arguments: Mapping[str, Any]) -> Json:
        with self._work.changed:
            assignment = self._work.of_turn(turn)
        try:
            if assignment is None or assignment.state == "superseded":
                raise ToolError("this is no Team turn, or its work has been superseded; stop here")
            self._work.last_sign_of_work = time.monotonic()
            run = getattr(_Call(self._work, self._bus, assignment, turn, arguments), name, None)
            if run is None or not name.startswith("team_"):
                raise ToolError(f"there is no tool {name}")
            return {"ok": True, **run()}
        except ToolError as error:
            return {"ok": False, "error": str(error)}
        except pydantic.ValidationError as error:
            return {
                "ok": False,
                "error": "; ".join(f"{e['loc'][0]}: {e['msg']}" for e in error.errors()),
            }
        except BusError as error:
            return {"ok": False, "error": f"the Team cannot be reached just now: {describe(error)}"}


class _Call:
    def __init__(
        self, work: Work, bus: Bus, assignment: Assignment, turn: str, arguments: Mapping[str, Any]
    ) -> None:
        self._work = work
        self._bus = bus
        self._assignment = assignment
        self._turn = turn
        self._arguments = arguments
        self._own = work.own_folder(assignment)

    def team_complete_task(self) -> Json:
        status, summary = self._text("status"), self._text("summary")
        if status not in ("succeeded", "failed", "cancelled"):
            raise ToolError("status must be succeeded, failed or cancelled")
        result, files = self._text("resultMarkdown", summary), self._files("artifactRefs")
        review = {
            "review_verdict": self._text("reviewVerdict", "") or None,
            "reviewed_assignment_id": self._text("reviewedAssignmentId", "") or None,
            "reviewed_revision": self._number("reviewedRevision", 0) or None,
            "reviewed_artifact_refs": self._files("reviewedArtifactRefs") or None,
        }
        if review["review_verdict"] not in (None, "pass", "fail"):
            raise ToolError("reviewVerdict must be pass or fail")
        if status == "succeeded":
            self._check_wording(summary, result, files)
        assignment = self._assignment
        with self._work.changed:
            # The runtime repeats a call whose answer it did not get.
            if assignment.state != ("succeeded" if status == "succeeded" else "failed"):
                self._check_open()
                if status == "succeeded":
                    self._work.succeed(
                        assignment, summary, result_markdown=result, artifact_refs=files, **review
                    )
                else:
                    details = "" if result == summary else result
                    self._work.fail(assignment, "team_complete_task", summary, details, files)
            return {
                "status": assignment.state,
                "summary": assignment.summary,
                "next": "End your turn.",
            }

    def team_update_progress(self) -> Json:
        if self._text("status") in ("succeeded", "failed", "cancelled", "completed"):
            raise ToolError("only team_complete_task ends an assignment")
        percent = min(self._number("progress", 0), 100) or None
        summary, files = self._text("summary", "At work."), self._files("artifactRefs") or None
        with self._work.changed:
            self._check_open()
            self._work.report_progress(
                self._assignment, summary, progress=percent, artifact_refs=files
            )
        return {}

    def team_send(self) -> Json:
        settings, about = self._work.settings, self._assignment.envelope
        leader = settings.leader_id or about.from_ or "leader"
        answers_peer = self._assignment.is_question and not settings.only_to_leader
        to, text = self._text("to", (answers_peer and about.from_) or leader), self._text("text")
        to = leader if to == "leader" else to
        if to == settings.member_id or (settings.only_to_leader and to != leader):
            raise ToolError(f"a worker of this Team writes only to its leader, {leader}")
        fields = {
            "v": 1,
            "protocolVersion": 4,
            "messageId": secrets.token_hex(16),
            "teamId": settings.team_id,
            "from": settings.member_id,
            "to": to,
            "taskId": about.task_id,
            "rootTaskId": self._assignment.work[0],
            "intent": "context",
            "businessDeliveryKind": "context",
            "requiresCompletion": False,
            "title": self._text("title", "") or None,
            "text": text,
        }
        self._bus.send_to(to, Envelope.model_validate(fields).model_dump(exclude_none=True))
        with self._work.changed, suppress(ToolError):
            self._check_open()
            self._work.report_progress(self._assignment, f"To {to}: {shorten(text, 500)}")
        return {"to": to}

    def team_status(self) -> Json:
        wanted, folder, members = self._text("memberId", ""), self._work.folder, []
        for name in [f"{segment(wanted)}.json"] if wanted else folder.names(("status",))[:200]:
            with suppress(ToolError, ValueError, RecursionError):
                members.append(json.loads(folder.read(("status", name), 0, 1 << 16)[0]))
        return {"members": members}

    def team_artifact_write(self) -> Json:
        parts, content = self._writable(), self._arguments.get("content")
        if not isinstance(content, str) or parts == self._own:
            raise ToolError("give a file's path, and its content as text")
        self._work.folder.write(parts, encodable(content).encode())
        return {"path": reference(parts)}

    def team_artifact_mkdir(self) -> Json:
        self._work.folder.make_folder(parts := self._writable())
        return {"path": reference(parts)}

    def team_artifact_read(self) -> Json:
        parts, offset = self._path(), self._number("offset", 0)
        count = min(self._number("maxBytes", 0) or _MOST_READ_BYTES, _MOST_READ_BYTES)
        data, size = self._work.folder.read(parts, offset, count)
        more = {"nextOffset": offset + len(data)} if offset + len(data) < size else {}
        return {
            "path": reference(parts),
            "content": data.decode(errors="replace"),
            "size": size,
            **more,
        }

    def team_artifact_list(self) -> Json:
        if (parts := self._path()) == self._own:
            self._work.folder.make_folder(parts)
        names, limit = self._work.folder.names(parts), min(self._number("limit", 0) or 200, 2000)
        return {"path": reference(parts), "names": names[:limit], "count": len(names)}

    def _check_wording(self, summary: str, result: str, files: list[str]) -> None:
        if reads_as_handing_on(summary, result):
            raise ToolError(
                "the server would take this summary for a note that the work was dispatched; "
                "say in other words what you did"
            )
        folder = self._work.folder
        for path in set(_FILE_IN_TEXT.findall(f"{summary} {result}")):
            is_listed = any(file.startswith(path) for file in files)
            if not (is_listed or folder.has(folder.locate(path, ()))):
                raise ToolError(f"{path} does not exist; write it, or leave it out of the result")

    def _check_open(self) -> None:
        if self._assignment.is_question:
            raise ToolError("this is a question, and no assignment; answer it with team_send")
        self._check_running()

    def _check_running(self) -> None:
        if (self._assignment.state, self._assignment.turn) != ("running", self._turn):
            raise ToolError(f"the assignment is {self._assignment.state} already; end your turn")

    def _path(self) -> Parts:
        base = () if self._text("scope", "member") == "team" else self._own
        return self._work.folder.locate(self._text("path", "."), base)

    def _writable(self) -> Parts:
        self._check_running()  # What a result names must not change under its reader.
        parts, (_, root, _, member, work) = self._path(), self._own
        places = (self._own, ("tmp", member), ("results", root, "reviews", work))
        if not any(parts[: len(place)] == place for place in places):
            raise ToolError(f"you may write only in {', '.join(map(reference, places))}")
        return parts

    def _files(self, name: str) -> list[str]:
        """The files must exist. July's server does not check that."""
        paths = self._arguments.get(name) or []
        if not isinstance(paths, list) or not all(isinstance(path, str) for path in paths):
            raise ToolError(f"{name} must be a list of paths")
        files = [self._work.folder.locate(encodable(path), self._own) for path in paths]
        for parts in files:
            self._work.folder.read(parts, 0, 0)
        return list(map(reference, files))

    def _text(self, name: str, default: str | None = None) -> str:
        value = self._arguments.get(name)
        if isinstance(value, str) and value.strip():
            return encodable(value)
        if default is None or not isinstance(value, str | None):
            raise ToolError(
                f"{name} must be text" + (", and is required" if default is None else "")
            )
        return default

    def _number(self, name: str, default: int) -> int:
        value = self._arguments.get(name) or default
        if not isinstance(value, int | float) or not 0 <= value < 2**53:
            raise ToolError(f"{name} must be a number, and not negative")
        return int(value)
