"""Counts what has happened in the last ten minutes."""

import time
from collections import deque

_SECONDS = 600


class RecentEvents:
    def __init__(self) -> None:
        self._times: deque[float] = deque(maxlen=100)

    def note(self) -> None:
        self._times.append(time.monotonic())

    def count(self) -> int:
        since = time.monotonic() - _SECONDS
        return sum(moment > since for moment in tuple(self._times))
