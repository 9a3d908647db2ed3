"""Starts queue for the CPU, so that each is quick and none runs into its time limit."""

import asyncio
import time
from collections.abc import AsyncIterator, Callable
from contextlib import asynccontextmanager, suppress

import psutil

_LOOK_SECONDS = 0.5


class Slot:
    def __init__(self, is_urgent: Callable[[], bool]) -> None:
        self.is_urgent = is_urgent
        self.has_come = asyncio.Event()


class StartQueue:
    def __init__(self, cores: int) -> None:
        self._cores = cores
        self._waiting: list[Slot] = []
        self._under_way: set[Slot] = set()

    @property
    def waiting(self) -> int:
        return len(self._waiting)

    @asynccontextmanager
    async def turn(self, is_urgent: Callable[[], bool] = bool) -> AsyncIterator[Slot]:
        self._waiting.append(turn := Slot(is_urgent))
        try:
            self._admit()
            await turn.has_come.wait()
            yield turn
        finally:
            self._end(turn)

    async def keep_while_busy(self, turn: Slot, pid: int, most_seconds: float) -> None:
        """A start that waits for something else than the CPU makes way."""
        give_up, used = time.monotonic() + most_seconds, 0.0
        with suppress(psutil.Error):
            process = psutil.Process(pid)
            while time.monotonic() < give_up:
                await asyncio.sleep(_LOOK_SECONDS)
                before, used = used, sum(process.cpu_times()[:4])
                if used - before < 0.03 and process.status() != psutil.STATUS_RUNNING:
                    break
        self._end(turn)

    def _end(self, turn: Slot) -> None:
        self._under_way.discard(turn)
        if turn in self._waiting:
            self._waiting.remove(turn)
        self._admit()

    def _admit(self) -> None:
        while self._waiting:
            turn = max(self._waiting, key=lambda turn: turn.is_urgent())
            # An urgent start, for which a person waits, may use a second slot for each core.
            if len(self._under_way) >= self._cores * (2 if turn.is_urgent() else 1):
                return
            self._waiting.remove(turn)
            self._under_way.add(turn)
            turn.has_come.set()
