"""Calls a runtime's method on a thread of its own, so that one that hangs holds up nothing else."""

import queue
import threading
import time
from collections.abc import Callable
from typing import Generic, TypeVar

from clawmanager_client.agent._core.faults import FaultLog

T = TypeVar("T")

PATIENCE_SECONDS = 10


class GuardedCall(Generic[T]):
    def __init__(self, name: str, function: Callable[[], T], faults: FaultLog) -> None:
        self._name = name
        self._function = function
        self._faults = faults
        self._calling = threading.Lock()  # Lets one caller at a time use the two queues.
        self._requests = queue.SimpleQueue[bool]()
        self._answers = queue.SimpleQueue[T | None]()
        self._began: float | None = None
        self._thread = threading.Thread(target=self._run, name=name, daemon=True)

    @property
    def is_stuck(self) -> bool:
        return self._began is not None and time.monotonic() - self._began >= PATIENCE_SECONDS

    def call(self) -> T | None:
        """None if it raises or takes too long. Either is noted as a fault."""
        with self._calling:
            if self._thread.ident is None:
                self._thread.start()
            if self._began is not None:  # An earlier call was given up on.
                if self._answers.empty():
                    return self._note_stuck(self._began)
                self._answers.get()
                self._faults.clear(self._name)
            self._began = began = time.monotonic()
            self._requests.put(True)
            try:
                answer = self._answers.get(timeout=PATIENCE_SECONDS)
            except queue.Empty:
                return self._note_stuck(began)
            self._began = None
            return answer

    def close(self) -> None:
        self._requests.put(False)

    def _note_stuck(self, began: float) -> T | None:
        self._faults.note(self._name, f"no answer for {time.monotonic() - began:.0f} s")
        return None

    def _run(self) -> None:
        while self._requests.get():
            answer = None
            with self._faults.guard(self._name):
                answer = self._function()
            self._answers.put(answer)
