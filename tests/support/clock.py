"""A clock that moves only when a test says so."""

import threading

from clawmanager_client.agent import Clock


class ManualClock(Clock):
    def __init__(self):
        self.time = 0.0
        self._moved = threading.Condition()

    def now(self):
        return self.time

    def advance(self, seconds):
        with self._moved:
            self.time += seconds
            self._moved.notify_all()

    def wait(self, event, seconds):
        if seconds is None:
            return event.wait()
        with self._moved:
            until = self.time + seconds
            while self.time < until and not event.is_set():
                self._moved.wait(0.01)  # An event cannot tell a condition that it was set.
        return event.is_set()
