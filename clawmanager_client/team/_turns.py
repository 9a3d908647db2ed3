"""Starts the runtime's turns, and sees to it that each one ends."""

import time

from clawmanager_client.team._bus import Bus
from clawmanager_client.team._runtime_socket import RuntimeSocket
from clawmanager_client.team._work import Work

_SHOWN_SECONDS = 3600
_ROOT_SECONDS = 2  # How often a turn's root task is looked up.


class Turns:
    def __init__(self, work: Work, runtime: RuntimeSocket, bus: Bus, runtime_name: str) -> None:
        self.waits_for_maintenance = False
        self._work = work
        self._runtime = runtime
        self._bus = bus
        self._runtime_name = runtime_name
        self._runtime_seen_at = time.monotonic()
        self._next_root_check = 0.0
        self._timed_out: tuple[float, str] | None = None

    def trouble(self) -> tuple[str, str] | None:
        """A problem's code and cause, if a turn seems to hang, or one has of late."""
        work, now = self._work, time.monotonic()
        running, silence = work.running(), now - work.last_sign_of_work
        if running and silence > work.settings.turn_seconds / 4:
            since = _in_words(silence // 60 * 60 if silence >= 120 else silence // 1)
            return "team_turn_stalled", f"{running.work[1]} has reported no progress for {since}"
        if self._timed_out and now - self._timed_out[0] < _SHOWN_SECONDS:
            return "team_turn_timed_out", self._timed_out[1]
        return None

    def can_start(self) -> bool:
        """Call it with `work.changed` held."""
        return self._is_idle() and not self.waits_for_maintenance and bool(self._work.next_to_run())

    def end_overdue(self) -> None:
        """It needs no Redis, so a turn ends during an outage too."""
        work, runtime, now = self._work, self._runtime, time.monotonic()
        limit, patience = work.settings.turn_seconds, work.settings.runtime_seconds
        with work.changed:
            if runtime.is_connected:
                self._runtime_seen_at = now
            # A turn can also hang after it has delivered its result.
            for begun in [a for a in work.journal.active if a.turn]:
                if not (begun.is_open or begun.turn == runtime.turn):
                    continue
                begun.started_at = begun.started_at or time.time()  # An earlier release kept none.
                if time.time() - begun.started_at > limit:
                    what = f"was stopped at its time limit of {_in_words(limit)}"
                    self._timed_out = now, f"{begun.work[1]} {what}"
                    work.abort(begun, f"It {what}.")
                elif now - self._runtime_seen_at > patience:
                    why = f"{self._runtime_name} went away, and was not back after"
                    work.abort(begun, f"The member's {why} {_in_words(patience)}.")
            current = work.of_turn(runtime.turn)
            if runtime.turn and (current is None or current.state == "superseded"):
                runtime.cancel_turn()

    def follow_root_task(self) -> None:
        with self._work.changed:
            running = self._work.running()
        if running and time.monotonic() >= self._next_root_check:
            self._next_root_check = time.monotonic() + _ROOT_SECONDS
            if self._bus.is_over(running.work[0]):
                with self._work.changed:
                    if running.is_open:
                        self._work.skip(running)

    def start_next(self) -> None:
        work = self._work
        with work.changed:
            assignment = work.next_to_run() if self._is_idle() else None
        self.waits_for_maintenance = assignment is not None and self._bus.is_in_maintenance()
        if assignment and not self.waits_for_maintenance:
            is_over = self._bus.is_over(assignment.work[0])
            with work.changed:
                if assignment.state == "queued" and is_over:
                    work.skip(assignment)
                elif assignment.state == "queued" and self._is_idle():
                    self._runtime.start_turn(work.begin_turn(assignment))

    def _is_idle(self) -> bool:
        return self._runtime.is_connected and not self._runtime.turn


def _in_words(seconds: float) -> str:
    return f"{seconds / 60:g} minutes" if seconds >= 120 else f"{seconds:g} seconds"
