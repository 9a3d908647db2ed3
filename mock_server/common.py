"""What every part of the mock shares: its refusals, its clock and its envelopes."""

import time
from datetime import UTC, datetime
from typing import Any

from aiohttp import web

Json = dict[str, Any]


class Refusal(ValueError):
    """An error reply, with the real server's status and text."""

    def __init__(self, status: int, message: str) -> None:
        super().__init__(message)
        self.status = status


class ServerClock:
    skew = 0.0

    def now(self) -> float:
        return time.time() + self.skew


def rfc3339(moment: float) -> str:
    """As Go writes it: no trailing zeros in the fraction."""
    moment = min(max(moment, 0), 2.5e11)  # An agent may claim any time.
    text = f"{datetime.fromtimestamp(moment, UTC):%Y-%m-%dT%H:%M:%S.%f}"
    return text.rstrip("0").rstrip(".") + "Z"


def present(fields: Json) -> Json:
    return {name: value for name, value in fields.items() if value is not None}


def success(message: str, data: Json | list[Json] | None = None, status: int = 200) -> web.Response:
    return web.json_response({"success": True, "message": message, "data": data}, status=status)


def failure(status: int, message: str) -> web.Response:
    return web.json_response({"success": False, "error": message}, status=status)
