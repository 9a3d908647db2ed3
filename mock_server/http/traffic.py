"""A bounded record of the requests that agents made, with each breach of the contract."""

import itertools
import time
from collections import Counter, deque
from collections.abc import Mapping
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

from aiohttp import web

from clawmanager_client._base.text import mask_secrets, scrub, shorten
from mock_server.common import Json
from mock_server.contract import Breach, Operation
from mock_server.masking import (
    NOT_JSON,
    listing,
    masked,
    masked_header,
    parse,
    readable,
    secrets_in,
)

_KEPT_REQUESTS, _KEPT_BROKEN_REQUESTS = 5000, 200
_KEPT_BODY_BYTES = 32 * 1024
_KEPT_LARGE_BODIES, _KEPT_BROKEN_BYTES = 20, 1 << 20
_TOO_LARGE = "({:,} bytes, which is too much to keep)"
_DETAILS = ("headers", "reply", "broken_fields", "request_bytes", "lacks_body")
_PERIODIC = {
    *("heartbeat", "reportState", "nextCommand"),
    *("podHeartbeat", "reportPodMetrics", "reportGateways", "reportPodSkills"),
}


@dataclass(frozen=True)
class PackageReply:
    file: Path
    filename: str


@dataclass(slots=True)
class LoggedRequest:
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
    """The body, or a note that stands in for it, such as a zip's name."""
    broken_fields: list[Breach] = field(default_factory=list)
    request_bytes: int = 0
    lacks_body: bool = False
    """The request's JSON has not arrived yet, or was cut off."""

    def view(self, *, with_body: bool = True) -> Json:
        view = {name: getattr(self, name) for name in self.__slots__ if name not in _DETAILS}
        if not with_body:
            view["request"] = None
        elif isinstance(self.request, bytes):
            body = parse(self.request)
            view["request"] = None if body is NOT_JSON else body
        return view

    def details(self) -> Json:
        """For a person to read, with no token in it."""
        too_large = _TOO_LARGE.format(self.request_bytes)
        request = too_large if self.request is None and self.request_bytes else self.request
        bodies = {"request": readable(request), "reply": readable(self.reply)}
        secrets = [text for part in (self.headers, *bodies.values()) for text in secrets_in(part)]
        fields = masked({**self.view(with_body=False), **bodies}, secrets)
        fields["request_lines"] = listing(request, secrets, self.broken_fields)
        fields["reply_lines"] = listing(self.reply, secrets)
        headers = [[name, masked_header(name, value)] for name, value in self.headers.items()]
        return dict(scrub({**fields, "headers": headers}))


_EXCHANGE = web.RequestKey("exchange", LoggedRequest)


def note(request: web.Request) -> LoggedRequest:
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
    is_notable = request["command_id"] or request["breaches"] or request["fault"]
    return request["operation"] in _PERIODIC and request["status"] == 200 and not is_notable


class Traffic:
    def __init__(self) -> None:
        self._numbers = itertools.count(1)
        self.recent: deque[LoggedRequest] = deque(maxlen=_KEPT_REQUESTS)
        self.broken: deque[LoggedRequest] = deque(maxlen=_KEPT_BROKEN_REQUESTS)
        """Kept apart, so that good requests do not push out those that broke the contract."""
        self.breaches: deque[str] = deque(maxlen=100)
        self._with_large_bodies: deque[LoggedRequest] = deque()
        self.breach_counts: Counter[int | None] = Counter()
        """By instance. None is a pod, or a caller that no token identifies."""

    def clear(self) -> None:
        for kept in (self.recent, self.broken, self.breaches, self.breach_counts):
            kept.clear()

    def begin(self, request: web.Request, operation: str) -> LoggedRequest:
        peer = request.transport and request.transport.get_extra_info("peername")
        exchange = LoggedRequest(
            next(self._numbers),
            time.time(),
            operation,
            request.method,
            shorten(request.path, 200),
            peer[1] if peer else None,
            headers=request.headers,
        )
        request[_EXCHANGE] = exchange
        self.recent.append(exchange)
        return exchange

    def keep_request(self, exchange: LoggedRequest, raw: bytes) -> None:
        exchange.request = raw if 0 < len(raw) <= _KEPT_BODY_BYTES else None
        exchange.request_bytes, exchange.lacks_body = len(raw), False

    def keep_reply(self, exchange: LoggedRequest, reply: web.Response | PackageReply) -> None:
        if isinstance(reply, PackageReply):
            exchange.reply = f"(the zip {reply.filename})"
        elif isinstance(reply.body, bytes):
            size = len(reply.body)
            exchange.reply = reply.body if size <= _KEPT_BODY_BYTES else _TOO_LARGE.format(size)

    def check_request(self, exchange: LoggedRequest, operation: Operation, raw: bytes) -> None:
        self.keep_request(exchange, raw)
        if (body := parse(raw)) is NOT_JSON:
            exchange.breaches.append("the body is not JSON")
        else:
            exchange.broken_fields = operation.request_breaches(body)
            secrets = list(secrets_in(body)) if exchange.broken_fields else []
            exchange.breaches += masked(list(map(str, exchange.broken_fields)), secrets)
        if exchange.breaches and _KEPT_BODY_BYTES < len(raw) <= _KEPT_BROKEN_BYTES:
            exchange.request = raw
            self._with_large_bodies.append(exchange)
            if len(self._with_large_bodies) > _KEPT_LARGE_BODIES:
                self._with_large_bodies.popleft().request = None

    def check_reply(
        self, exchange: LoggedRequest, operation: Operation, reply: web.Response
    ) -> None:
        body: Any = parse(reply.body) if isinstance(reply.body, bytes) else None
        if reply.status >= 400:
            exchange.error = shorten(mask_secrets(body["error"]), 500)
        exchange.breaches += [f"reply: {b}" for b in operation.reply_breaches(reply.status, body)]

    def end(self, exchange: LoggedRequest) -> None:
        exchange.seconds = time.time() - exchange.at
        exchange.breaches = [mask_secrets(breach) for breach in exchange.breaches]
        self.breach_counts[exchange.instance_id] += len(exchange.breaches)
        self.breaches += (f"{exchange.method} {exchange.path}: {b}" for b in exchange.breaches)
        if exchange.breaches:
            self.broken.append(exchange)
