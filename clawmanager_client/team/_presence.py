"""Tells the Team what this member is doing, and notices a second worker with its identity."""

import json
import secrets
import time
from datetime import UTC, datetime
from typing import Any

from clawmanager_client.models.team import Presence
from clawmanager_client.team import _events
from clawmanager_client.team._bus import Bus
from clawmanager_client.team._journal import Assignment
from clawmanager_client.team._runtime_socket import RuntimeSocket
from clawmanager_client.team._shared_folder import ToolError, segment
from clawmanager_client.team._work import Work

_BEAT_SECONDS = 30


class Announcer:
    def __init__(self, work: Work, runtime: RuntimeSocket, bus: Bus, runtime_name: str) -> None:
        self._work = work
        self._runtime = runtime
        self._bus = bus
        self._runtime_name = runtime_name
        self._worker_id = secrets.token_hex(8)
        self._has_signed = False
        self._twin_until = self._next_beat = 0.0
        self._folder_problem = ""
        self._announced: object = None

    @property
    def problem(self) -> str:
        if time.monotonic() < self._twin_until:
            member = self._work.settings.member_id
            return f"another worker is also {member} of this Team, and takes some of its messages"
        return self._folder_problem

    def repeat(self) -> None:
        """Announce again, since Redis may have lost its data."""
        self._announced = None

    def announce(self) -> None:
        work, is_due = self._work, time.monotonic() >= self._next_beat
        with work.changed:
            running = work.running() if self._runtime.is_connected else None
            latest = running or work.last_ended
            if is_due:
                self._next_beat = time.monotonic() + _BEAT_SECONDS
                work.journal.tidy()
                if running and not running.is_question:
                    running.outbox.append(
                        _events.event(work.settings, running.envelope, "assignment_heartbeat")
                    )
            facts = self._facts(running, latest)
        if not is_due and facts == self._announced:
            return
        whole = Presence.model_validate({**facts, "last_seen_at": datetime.now(UTC)})
        presence = whole.model_dump(mode="json", exclude_none=True)
        self._bus.announce(presence)
        self._sign()
        if latest and not latest.is_question:
            self._bus.note_activity(*latest.work, "running" if running else "finished")
        try:  # July's server tells a leader of no failure, so it looks here.
            name = f"{segment(work.settings.member_id)}.json"
            work.folder.write(("status", name), json.dumps(presence).encode())
            self._folder_problem = ""
        except ToolError as error:
            self._folder_problem = f"the shared folder {work.folder.root} is unusable: {error}"
        self._announced = facts

    def _sign(self) -> None:
        """Detect a second worker. The first id found may be ours, from before a restart."""
        if self._bus.sign_as(self._worker_id) not in ("", self._worker_id) and self._has_signed:
            self._twin_until = time.monotonic() + 2.5 * _BEAT_SECONDS
        self._has_signed = True

    def _facts(self, running: Assignment | None, latest: Assignment | None) -> dict[str, Any]:
        settings = self._work.settings
        can_work = self._runtime.is_connected and settings.autorun
        return {
            "team_id": settings.team_id,
            "member_id": settings.member_id,
            "role": settings.role,
            "runtime": self._runtime_name,
            "liveness": "online",
            "availability": "blocked" if not can_work else "busy" if running else "idle",
            "runtime_status": latest.state if latest else "idle",
            "current_task_id": running and running.envelope.task_id,
            "last_summary": (latest and latest.summary) or None,
        }
