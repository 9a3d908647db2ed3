"""Runs a Team's worker: one thread reads the inbox, one sends, and one serves the runtime."""

import logging
import threading
import time
from collections.abc import Callable, Mapping
from contextlib import suppress
from pathlib import Path
from typing import Any

from clawmanager_client._base.backoff import Backoff
from clawmanager_client._base.errors import ClawManagerError
from clawmanager_client._base.variables import Variables
from clawmanager_client.team._bus import Bus, BusError, describe
from clawmanager_client.team._envelopes import BadEnvelope, kind_of, parse
from clawmanager_client.team._journal import KEPT_SECONDS, TeamJournal
from clawmanager_client.team._presence import Announcer
from clawmanager_client.team._runtime_socket import RuntimeSocket
from clawmanager_client.team._settings import TeamSettings, socket_path
from clawmanager_client.team._tools import Tools
from clawmanager_client.team._turns import Turns
from clawmanager_client.team._work import Work

log = logging.getLogger("clawmanager")

_WATCH_SECONDS = 300  # For so long an outcome awaits its verdict, and is repeated after an outage.
_LONGEST_PAUSE = 5


class TeamWorker:
    """Journals each assignment, has the runtime work on it, and sends its one outcome.

    It raises `ClawManagerError` if the variables are wrong, or the member is the leader.
    """

    def __init__(
        self,
        runtime_name: str,
        home: Path,
        state_dir: Path,
        environ: Mapping[str, str] | None = None,
    ) -> None:
        self._settings = settings = TeamSettings(Variables(environ))
        if settings.why_unsupported:
            raise ClawManagerError(settings.why_unsupported)
        self._runtime_name = runtime_name
        try:
            self._bus = Bus(settings)
        except ValueError as error:
            raise ClawManagerError(f"Redis: {describe(error)}") from None
        self._work = Work(settings, TeamJournal(state_dir / "team", settings))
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
        self._turns = Turns(self._work, self._runtime, self._bus, runtime_name)
        self._announcer = Announcer(self._work, self._runtime, self._bus, runtime_name)
        self._next_verdicts = 0.0
        self._asked_at: dict[str, float] = {}
        """By attempt, when its verdict was last looked up."""

    def start(self) -> None:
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
        status, reason, code = "ok", "", {}
        if problems := list(filter(None, [*self._problems.values(), self._announcer.problem])):
            status, reason = "error", problems[0]
        elif not self._has_joined:
            status, reason = "starting", "it has not reached Redis yet"
        elif not self._settings.autorun:
            status, reason = "warning", "CLAWMANAGER_TEAM_AUTORUN is off, so no work is started"
        elif self._turns.waits_for_maintenance:
            status, reason = "warning", "the Team is in maintenance, so work has to wait"
        elif not self._runtime.is_connected:
            status, reason = (
                "warning",
                f"{self._runtime_name} is not connected, so work has to wait",
            )
        elif trouble := self._turns.trouble():
            status, reason, code = "warning", trouble[1], {"code": trouble[0]}
        running, last = self._work.running(), self._work.last_ended
        return {
            **code,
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
        def attempt() -> None:
            if not self._stop.is_set():
                step()

        def wait(error: Exception, seconds: float) -> None:
            is_expected = isinstance(error, BusError | OSError)
            problem = f"{'Redis' if isinstance(error, BusError) else name}: {describe(error)}"
            if problem not in self._problems.values():
                log.warning("team: %s; retrying", problem, exc_info=not is_expected)
            self._problems[name] = problem
            self._has_joined, self._must_repeat = False, True
            self._announcer.repeat()
            self._bus.reconnect()
            self._stop.wait(seconds)

        while not self._stop.is_set():
            Backoff(_LONGEST_PAUSE, first=0.25).retry(attempt, wait)
            self._problems.pop(name, None)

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
            has_runtime = self._runtime.is_connected or self._runtime.is_expected
            answer = work.answer_check(envelope, has_runtime=has_runtime)
        return self._bus.publish(answer)

    def _send(self) -> None:
        if not self._work.journal.restored:  # The server may have their outcomes already.
            self._turns.end_overdue()
        self._end_restored()
        self._flush()
        self._turns.follow_root_task()
        self._turns.start_next()
        self._flush()
        self._follow_outcomes()
        self._announcer.announce()
        with self._work.changed:
            active = self._work.journal.active
            if not (
                self._turns.can_start() or any(a.outbox for a in active) or self._stop.is_set()
            ):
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

    def _follow_outcomes(self) -> None:
        if time.monotonic() < self._next_verdicts:
            return
        self._next_verdicts, work = time.monotonic() + 1, self._work
        with work.changed:
            sent = [(a, a.outcome) for a in work.journal.active if a.outcome and not a.outbox]
        asked_before, self._asked_at = self._asked_at, {}
        for assignment, outcome in sent:
            now, attempt, verdict = time.time(), outcome["attemptId"], None
            asked_at = asked_before.get(attempt, 0)
            # The longer a verdict takes, the more rarely we ask.
            if assignment.state == "succeeded" and now - asked_at > (now - assignment.sent_at) / 3:
                asked_at, verdict = now, self._bus.verdict_on(outcome)
            self._asked_at[attempt] = asked_at
            is_accepted = verdict and verdict.decision == "accepted"
            with work.changed:
                if assignment.outcome is not outcome:  # It was reissued meanwhile.
                    continue
                if verdict and verdict.decision == "rejected":
                    work.take_rejection(assignment, verdict.reason or "it gave no reason")
                elif not (assignment.turn and assignment.turn == self._runtime.turn) and (
                    is_accepted or time.time() > assignment.sent_at + _WATCH_SECONDS
                ):
                    assignment.outcome = None
                    work.journal.save(assignment)
        with work.changed:
            work.journal.retire()
