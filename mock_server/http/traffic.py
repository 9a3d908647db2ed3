"""A bounded record of the requests that agents made, with each breach of the contract."""

import itertools
import json
import time
from collections import Counter, deque
from collections.abc import Mapping
from dataclasses import asdict, dataclass, field
from pathlib import Path
from typing import Any

from aiohttp import web

from clawmanager_client._base.text import mask_secrets, scrub
from mock_server.common import Json
from mock_server.contract import Breach, Operation
from mock_server.http.masking import masked, masked_header, secrets_in

_KEPT_REQUESTS = 5000
_KEPT_BODY_BYTES = 32 * 1024
_KEPT_LARGE_BODIES, _KEPT_BROKEN_BYTES = 20, 1 << 20
_NOT_JSON = object()
_DETAILS = ("headers", "reply", "broken_fields", "request_bytes", "lacks_body")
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
    hint: str | None = None
    """The likely cause of a 404 or a refused token."""
    headers: Mapping[str, str] = field(default_factory=dict)
    reply: bytes | str | None = None
    """The body, or what there is to say in its place."""
    broken_fields: list[Breach] = field(default_factory=list)
    request_bytes: int = 0
    lacks_body: bool = False
    """Its JSON is still on its way, or was cut off."""

    def view(self, *, with_body: bool = True) -> Json:
        view = {name: getattr(self, name) for name in self.__slots__ if name not in _DETAILS}
        if not with_body:
            view["request"] = None
        elif isinstance(self.request, bytes):
            body = _parse(self.request)
            view["request"] = None if body is _NOT_JSON else body
        return view

    def details(self) -> Json:
        """For a person to read, with no token in it."""
        too_large = f"({self.request_bytes:,} bytes, which is too much to keep)"
        request = too_large if self.request is None and self.request_bytes else self.request
        bodies = {"request": _readable(request), "reply": _readable(self.reply)}
        secrets = [text for part in (self.headers, *bodies.values()) for text in secrets_in(part)]
        fields = {**self.view(), **bodies, "broken_fields": list(map(asdict, self.broken_fields))}
        headers = [[name, masked_header(name, value)] for name, value in self.headers.items()]
        return dict(scrub({**masked(fields, secrets), "headers": headers}))


def _readable(body: Any) -> Any:
    if not isinstance(body, bytes):
        return body
    return body.decode(errors="replace") if (value := _parse(body)) is _NOT_JSON else value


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
        self._with_large_bodies: deque[Exchange] = deque()
        self.breach_counts: Counter[int | None] = Counter()
        """By instance. None is a pod, or a caller that no token identifies."""

    def clear(self) -> None:
        for kept in (self.recent, self.breaches, self.breach_counts):
            kept.clear()

    def note_breach(self, text: str) -> None:
        """One that is no request's."""
        self.breaches.append(mask_secrets(text))
        self.breach_counts[None] += 1

    def begin(self, request: web.Request, operation: str) -> Exchange:
        peer = request.transport and request.transport.get_extra_info("peername")
        exchange = Exchange(
            next(self._numbers),
            time.time(),
            operation,
            request.method,
            request.path[:200],
            peer[1] if peer else None,
            headers=request.headers,
        )
        request[_EXCHANGE] = exchange
        self.recent.append(exchange)
        return exchange

    def keep_request(self, exchange: Exchange, raw: bytes) -> None:
        exchange.request = raw if 0 < len(raw) <= _KEPT_BODY_BYTES else None
        exchange.request_bytes, exchange.lacks_body = len(raw), False

    def keep_reply(self, exchange: Exchange, reply: web.Response | Download) -> None:
        if isinstance(reply, Download):
            exchange.reply = f"(the zip {reply.filename})"
        elif isinstance(reply.body, bytes):
            exchange.reply = reply.body[:_KEPT_BODY_BYTES]

    def check_request(self, exchange: Exchange, operation: Operation, raw: bytes) -> None:
        self.keep_request(exchange, raw)
        if (body := _parse(raw)) is _NOT_JSON:
            exchange.breaches.append("the body is not JSON")
        else:
            exchange.broken_fields = operation.broken_fields(body)
            secrets = list(secrets_in(body)) if exchange.broken_fields else []
            exchange.breaches += masked(list(map(str, exchange.broken_fields)), secrets)
        if exchange.breaches and _KEPT_BODY_BYTES < len(raw) <= _KEPT_BROKEN_BYTES:
            exchange.request = raw
            self._with_large_bodies.append(exchange)
            if len(self._with_large_bodies) > _KEPT_LARGE_BODIES:
                self._with_large_bodies.popleft().request = None

    def check_reply(self, exchange: Exchange, operation: Operation, reply: web.Response) -> None:
        body: Any = _parse(reply.body) if isinstance(reply.body, bytes) else None
        if reply.status >= 400:
            exchange.error = mask_secrets(body["error"])[:500]
        exchange.breaches += [f"reply: {b}" for b in operation.reply_breaches(reply.status, body)]

    def end(self, exchange: Exchange) -> None:
        exchange.seconds = time.time() - exchange.at
        exchange.breaches = [mask_secrets(breach) for breach in exchange.breaches]
        self.breach_counts[exchange.instance_id] += len(exchange.breaches)
        self.breaches += (f"{exchange.method} {exchange.path}: {b}" for b in exchange.breaches)


def _parse(raw: bytes) -> Any:
    try:
        return json.loads(raw, parse_constant=int)  # `int` refuses NaN and Infinity.
    except (ValueError, RecursionError):
        return _NOT_JSON
