"""Runs a Team's worker: one thread reads the inbox, one sends, and one serves the runtime."""

import json
import logging
import threading
import time
from collections.abc import Callable, Mapping
from contextlib import suppress
from datetime import UTC, datetime
from pathlib import Path
from typing import Any

from clawmanager_client._base.errors import ClawManagerError
from clawmanager_client._base.variables import Variables
from clawmanager_client.models.team import Presence
from clawmanager_client.team import _events
from clawmanager_client.team._bus import Bus, BusError, describe
from clawmanager_client.team._envelopes import BadEnvelope, kind_of, parse
from clawmanager_client.team._journal import KEPT_SECONDS, Assignment, Journal
from clawmanager_client.team._runtime_socket import RuntimeSocket
from clawmanager_client.team._settings import TeamSettings, socket_path
from clawmanager_client.team._shared_folder import Refused, segment
from clawmanager_client.team._tools import Tools
from clawmanager_client.team._work import Work

log = logging.getLogger("clawmanager")

_BEAT_SECONDS = 30
_WATCH_SECONDS = 300  # For so long an outcome awaits its verdict, and is repeated after an outage.
_LONGEST_PAUSE = 5


class TeamWorker:
    """Journals each assignment, has the runtime work on it, and sends its one outcome.

    `Agent` runs one for a runtime that `joins_teams`. It raises `ClawManagerError` if the
    variables are wrong, or the member is the leader.
    """

    def __init__(
        self,
        runtime_name: str,
        home: Path,
        state_dir: Path,
        environ: Mapping[str, str] | None = None,
    ) -> None:
        self._settings = settings = TeamSettings.from_env(Variables(environ))
        if settings.why_unsupported:
            raise ClawManagerError(settings.why_unsupported)
        self._runtime_name = runtime_name
        try:
            self._bus = Bus(settings)
        except ValueError as error:
            raise ClawManagerError(f"Redis: {describe(error)}") from None
        self._work = Work(settings, Journal(state_dir / "team", settings))
        try:
            self._runtime = RuntimeSocket(
                socket_path(home), self._work, Tools(self._work, self._bus).call
            )
        except OSError as error:
            raise ClawManagerError(f"cannot listen for the runtime: {error}") from None
        self._stop = threading.Event()
        self._problems: dict[str, str] = {}
        self._has_joined = False
        self._must_repeat = True
        self._waits_for_maintenance = False
        self._announced: object = None
        self._next_beat = self._next_verdicts = 0.0

    def start(self) -> None:
        """Start its threads."""
        threading.Thread(
            target=self._runtime.serve_forever, args=(2,), name="team socket", daemon=True
        ).start()
        for name, step in (("inbox", self._read), ("events", self._send)):
            threading.Thread(
                target=self._repeat, args=(name, step), name=f"team {name}", daemon=True
            ).start()

    def stop(self) -> None:
        """Take and send no more. The next worker in this home goes on from the journal."""
        self._stop.set()
        with self._work.changed:
            self._runtime.hang_up()
            self._work.changed.notify_all()
        threading.Thread(target=self._close_socket, daemon=True).start()

    def after_import(self) -> None:
        """Write the journal again. An import has replaced the home."""
        with self._work.changed:
            self._work.journal.save_all()

    def health(self) -> dict[str, Any]:
        """The `status`, with a `reason` unless it is `ok`, and what the member is doing."""
        status, reason = "ok", ""
        if problems := list(self._problems.values()):
            status, reason = "error", problems[0]
        elif not self._has_joined:
            status, reason = "starting", "it has not reached Redis yet"
        elif not self._settings.autorun:
            status, reason = "warning", "CLAWMANAGER_TEAM_AUTORUN is off, so no work is started"
        elif self._waits_for_maintenance:
            status, reason = "warning", "the Team is in maintenance, so work has to wait"
        elif not self._runtime.is_connected:
            status, reason = (
                "warning",
                f"{self._runtime_name} is not connected, so work has to wait",
            )
        running, last = self._work.running(), self._work.last_ended
        return {
            "status": status,
            "reason": reason,
            "team_id": self._settings.team_id,
            "member_id": self._settings.member_id,
            "working_on": running.work[1] if running else None,
            "queued": sum(a.state == "queued" for a in self._work.journal.active),
            "last_outcome": last and f"{last.work[1]}: {last.state}",
        }

    def _close_socket(self) -> None:
        self._runtime.shutdown()
        self._runtime.server_close()

    def _repeat(self, name: str, step: Callable[[], None]) -> None:
        failures = 0
        while not self._stop.is_set():
            try:
                step()
                failures = 0
                self._problems.pop(name, None)
            except Exception as error:
                is_expected = isinstance(error, BusError | OSError)
                problem = f"{'Redis' if isinstance(error, BusError) else name}: {describe(error)}"
                if problem not in self._problems.values():
                    log.warning("team: %s; retrying", problem, exc_info=not is_expected)
                self._problems[name] = problem
                self._has_joined, self._must_repeat, self._announced = False, True, None
                self._stop.wait(min(0.1 * 2 ** min(failures := failures + 1, 10), _LONGEST_PAUSE))

    def _read(self) -> None:
        is_catching_up = not self._has_joined
        if is_catching_up:
            self._bus.join()
        entries = self._bus.read(pending=is_catching_up)
        for entry_id, payload in entries:
            if self._stop.is_set():
                return
            self._take(entry_id, payload)
            self._bus.acknowledge(entry_id)
        if is_catching_up and not entries:
            self._has_joined = True

    def _take(self, entry_id: str, payload: bytes | None) -> None:
        try:
            envelope = parse(payload, self._settings)
            if int(entry_id.partition("-")[0]) / 1000 < time.time() - KEPT_SECONDS:
                raise BadEnvelope("it is older than the journal, so it may have been done")
        except BadEnvelope as error:
            log.warning("team: entry %s goes to the dead letters: %s", entry_id, error)
            self._bus.bury(entry_id, payload, str(error))
            return None
        kind, work = kind_of(envelope), self._work
        with work.changed:
            if kind != "check":
                return work.add_note(envelope) if kind == "note" else work.receive(envelope)
            answer = work.answer_check(envelope)
        return self._bus.publish(answer)

    def _send(self) -> None:
        self._end_restored()
        self._flush()
        self._direct_runtime()
        self._flush()
        self._follow_outcomes()
        self._announce()
        with self._work.changed:
            active = self._work.journal.active
            may_start = self._is_idle() and not self._waits_for_maintenance
            can_start = may_start and self._work.next_to_run()
            if not (can_start or any(a.outbox for a in active) or self._stop.is_set()):
                self._work.changed.wait(1 if active else _LONGEST_PAUSE)

    def _end_restored(self) -> None:
        work = self._work
        while restored := work.journal.restored:
            was_accepted = self._bus.has_accepted(work.completion_id(restored[0]))
            with work.changed:
                if (assignment := restored.pop(0)).is_open:
                    work.end_restored(assignment, was_accepted=was_accepted)

    def _flush(self) -> None:
        work = self._work
        with work.changed:
            if self._must_repeat:  # A Redis that has restarted may have lost its last entries.
                self._must_repeat = False
                for assignment in work.journal.active:
                    if assignment.outcome and assignment.outcome not in assignment.outbox:
                        assignment.outbox.append(assignment.outcome)
            waiting = [(a, list(a.outbox)) for a in work.journal.active if a.outbox]
        for assignment, events in waiting:
            for event in events:
                self._bus.publish(event)
                with work.changed, suppress(ValueError):  # A new revision may have emptied it.
                    assignment.outbox.remove(event)
            with work.changed:
                if assignment.outcome in events:
                    assignment.sent_at = assignment.sent_at or time.time()
                work.journal.save(assignment)

    def _is_idle(self) -> bool:
        return self._runtime.is_connected and not self._runtime.turn

    def _direct_runtime(self) -> None:
        work = self._work
        with work.changed:
            current = work.of_turn(self._runtime.turn)
            if self._runtime.turn and (current is None or current.state == "superseded"):
                self._runtime.cancel_turn()
            assignment = work.next_to_run() if self._is_idle() else None
        self._waits_for_maintenance = assignment is not None and self._bus.is_in_maintenance()
        if assignment and not self._waits_for_maintenance:
            is_over = self._bus.is_over(assignment.work[0])
            with work.changed:
                if assignment.state == "queued" and is_over:
                    work.skip(assignment)
                elif assignment.state == "queued" and self._is_idle():
                    self._runtime.start_turn(work.begin_turn(assignment))

    def _follow_outcomes(self) -> None:
        if time.monotonic() < self._next_verdicts:
            return
        self._next_verdicts, work = time.monotonic() + 1, self._work
        with work.changed:
            sent = [(a, a.outcome) for a in work.journal.active if a.outcome and not a.outbox]
        for assignment, outcome in sent:
            verdict = self._bus.verdict_on(outcome) if assignment.state == "succeeded" else None
            is_accepted = verdict and verdict.decision == "accepted"
            with work.changed:
                if assignment.outcome is not outcome:  # It was reissued meanwhile.
                    continue
                if verdict and verdict.decision == "rejected":
                    work.take_rejection(assignment, verdict.reason or "it gave no reason")
                elif assignment.turn != self._runtime.turn and (
                    is_accepted or time.time() > assignment.sent_at + _WATCH_SECONDS
                ):
                    assignment.outcome = None
                    work.journal.save(assignment)
        with work.changed:
            work.journal.retire()

    def _announce(self) -> None:
        work, is_due = self._work, time.monotonic() >= self._next_beat
        with work.changed:
            running, last = work.running(), work.last_ended
            if is_due:
                self._next_beat = time.monotonic() + _BEAT_SECONDS
                work.journal.tidy()
                if running and not running.is_question:
                    running.outbox.append(
                        _events.event(self._settings, running.envelope, "assignment_heartbeat")
                    )
            facts = self._presence(running, last)
        if not is_due and facts == self._announced:
            return
        whole = Presence.model_validate({**facts, "last_seen_at": datetime.now(UTC)})
        presence = whole.model_dump(mode="json", exclude_none=True)
        self._bus.announce(presence)
        if (latest := running or last) and not latest.is_question:
            self._bus.note_activity(*latest.work, "running" if running else "finished")
        try:  # July's server tells a leader of no failure, so it looks here.
            name = f"{segment(self._settings.member_id)}.json"
            work.folder.write(("status", name), json.dumps(presence).encode())
            self._problems.pop("folder", None)
        except Refused as error:
            self._problems["folder"] = f"the shared folder {work.folder.root} is unusable: {error}"
        self._announced = facts

    def _presence(self, running: Assignment | None, last: Assignment | None) -> dict[str, Any]:
        can_work, latest = self._runtime.is_connected and self._settings.autorun, running or last
        return {
            "team_id": self._settings.team_id,
            "member_id": self._settings.member_id,
            "role": self._settings.role,
            "runtime": self._runtime_name,
            "liveness": "online",
            "availability": "blocked" if not can_work else "busy" if running else "idle",
            "runtime_status": latest.state if latest else "idle",
            "current_task_id": running and running.envelope.task_id,
            "last_summary": (latest and latest.summary) or None,
        }
