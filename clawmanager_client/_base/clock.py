"""Time, as something that a test can replace."""

import threading
import time


class Clock:
    """The agent's sense of time. Subclass it to test days of waiting in a moment.

    Its loops, backoffs, grace periods and command deadlines follow it. Timeouts of sockets and
    waits for a runtime's methods stay in real time.
    """

    def now(self) -> float:
        """Seconds that only ever grow, as `time.monotonic` gives them."""
        return time.monotonic()

    def wait(self, event: threading.Event, seconds: float | None) -> bool:
        """Wait until `event` is set or `seconds` have passed, and return whether it is set."""
        return event.wait(seconds)


def utc_text(moment: float | None = None) -> str:
    """A Unix time, or else the present one, as in `2026-07-01T09:30:00Z`."""
    return time.strftime("%Y-%m-%dT%H:%M:%SZ", time.gmtime(moment))
