"""A bounded record of the requests that agents made, with each breach of the contract."""

import itertools
import json
import time
from collections import deque
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

from aiohttp import web

from clawmanager_client._base.text import mask_secrets
from mock_server.common import Json
from mock_server.contract import Operation

_KEPT_REQUESTS = 5000
_KEPT_BODY_BYTES = 32 * 1024
_NOT_JSON = object()
_PERIODIC = {
    *("heartbeat", "reportState", "nextCommand"),
    *("podHeartbeat", "reportPodMetrics", "reportGateways", "reportPodSkills"),
}


@dataclass(frozen=True)
class Download:
    file: Path
    filename: str


@dataclass(slots=True)
class Exchange:
    number: int
    at: float
    operation: str
    method: str
    path: str
    client_port: int | None
    instance_id: int | None = None
    command_id: int | None = None
    request: Any = None
    status: int | None = None
    """None while it is being handled, and if it was never answered."""
    seconds: float | None = None
    error: str | None = None
    fault: str | None = None
    breaches: list[str] = field(default_factory=list)

    def view(self) -> Json:
        view = {name: getattr(self, name) for name in self.__slots__}
        if isinstance(self.request, bytes):
            body = _parse(self.request)
            view["request"] = None if body is _NOT_JSON else body
        return view


_EXCHANGE = web.RequestKey("exchange", Exchange)


def note(request: web.Request) -> Exchange:
    return request[_EXCHANGE]


def bearer_token(request: web.Request) -> str:
    scheme, _, token = request.headers.get("Authorization", "").strip().partition(" ")
    return token.strip() if scheme.lower() == "bearer" else ""


def describe(request: Json) -> str:
    notes = [
        request["error"],
        request["fault"] and f"fault: {request['fault']}",
        *request["breaches"],
    ]
    outcome = " ".join(map(str, filter(None, [request["status"] or "no answer", *notes])))
    return f"{request['method']} {request['path']} -> {outcome}"


def is_routine(request: Json) -> bool:
    periodic = request["operation"] in _PERIODIC
    return (
        periodic and request["status"] == 200 and not (request["command_id"] or request["breaches"])
    )


class Traffic:
    def __init__(self) -> None:
        self._numbers = itertools.count(1)
        self.recent: deque[Exchange] = deque(maxlen=_KEPT_REQUESTS)
        self.breaches: deque[str] = deque(maxlen=100)

    def begin(self, request: web.Request, operation: str) -> Exchange:
        peer = request.transport and request.transport.get_extra_info("peername")
        exchange = Exchange(
            next(self._numbers),
            time.time(),
            operation,
            request.method,
            request.path[:200],
            peer[1] if peer else None,
        )
        request[_EXCHANGE] = exchange
        self.recent.append(exchange)
        return exchange

    def check_request(self, exchange: Exchange, operation: Operation, raw: bytes) -> None:
        exchange.request = raw if len(raw) <= _KEPT_BODY_BYTES else None
        body = _parse(raw)
        found = ["the body is not JSON"] if body is _NOT_JSON else operation.request_breaches(body)
        exchange.breaches += found

    def check_reply(self, exchange: Exchange, operation: Operation, reply: web.Response) -> None:
        body: Any = _parse(reply.body) if isinstance(reply.body, bytes) else None
        if reply.status >= 400:
            exchange.error = mask_secrets(body["error"])[:500]
        exchange.breaches += [f"reply: {b}" for b in operation.reply_breaches(reply.status, body)]

    def end(self, exchange: Exchange) -> None:
        exchange.seconds = time.time() - exchange.at
        exchange.breaches = [mask_secrets(breach) for breach in exchange.breaches]
        self.breaches += (f"{exchange.method} {exchange.path}: {b}" for b in exchange.breaches)


def _parse(raw: bytes) -> Any:
    try:
        return json.loads(raw, parse_constant=int)  # `int` refuses NaN and Infinity.
    except (ValueError, RecursionError):
        return _NOT_JSON
