"""What the real server's MySQL does to the values that it is given."""

import math

from mock_server.common import Refusal, ServerClock, rfc3339
from mock_server.dialects import Rules
from mock_server.go_json import parse_time

_GO_ZERO_TIME = -62135596800


def check_width(action: str, column: str, value: str | bytes, width: int) -> None:
    if len(value) > width:
        error = f"Error 1406 (22001): Data too long for column '{column}' at row 1"
        raise Refusal(500, f"failed to {action}: {error}")


class Timestamps:
    def __init__(self, clock: ServerClock, rules: Rules) -> None:
        self._clock = clock
        self._is_mysql = rules.has_real_storage

    def now(self) -> float:
        return self._rounded(self._clock.now())

    def given(self, text: str | None, action: str, column: str) -> float:
        """A time from a request as the column holds it, or the server's own if there is none."""
        moment = _GO_ZERO_TIME if text is None else parse_time(text)
        if moment == _GO_ZERO_TIME:
            return self.now()
        if self._is_mysql and not 1 <= moment < 2**31:
            value = rfc3339(moment).removesuffix("T00:00:00Z")
            error = f"Incorrect datetime value: '{value}' for column '{column}' at row 1"
            raise Refusal(500, f"failed to {action}: Error 1292 (22007): {error}")
        return self._rounded(moment)

    def _rounded(self, moment: float) -> float:
        return math.floor(moment + 0.5) if self._is_mysql else moment
