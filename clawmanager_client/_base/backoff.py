"""The retry loop, and how long it waits between tries."""

import random
from collections.abc import Awaitable, Callable
from typing import TypeVar

from clawmanager_client._base.errors import UnavailableError

T = TypeVar("T")


class Backoff:
    """Delays that double up to `cap`, each cut by up to half so that a fleet spreads out."""

    def __init__(self, cap: float = 30, *, first: float = 0.5) -> None:
        self.cap = cap
        self.failures = 0
        self._first = first

    def after(self, error: Exception | None = None) -> float:
        ceiling = min(self.cap, self._first * 2.0 ** min(self.failures, 20))
        self.failures += 1
        asked = error.retry_after if isinstance(error, UnavailableError) else None
        # A longer Retry-After than this would cost the agent its `online`.
        return max(random.uniform(ceiling / 2, ceiling), min(asked or 0, max(self.cap, 20)))

    def retry(self, call: Callable[[], T], wait: Callable[[Exception, float], object]) -> T:
        """Repeat `call` until it returns. `wait` gets each error and its delay, and may raise."""
        self.failures = 0
        while True:
            try:
                return call()
            except Exception as error:
                wait(error, self.after(error))

    async def retry_async(
        self, call: Callable[[], Awaitable[T]], wait: Callable[[Exception, float], Awaitable[None]]
    ) -> T:
        self.failures = 0
        while True:
            try:
                return await call()
            except Exception as error:
                await wait(error, self.after(error))
