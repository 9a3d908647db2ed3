"""What happens around each handler: the request is recorded, checked, and perhaps struck."""

import asyncio
import re
from collections.abc import Awaitable, Callable, Iterator
from contextlib import suppress
from email.utils import formatdate

from aiohttp import web
from aiohttp.typedefs import Handler as WebHandler

from mock_server.common import Refusal, failure
from mock_server.contract import Operation
from mock_server.http import hints
from mock_server.http.faults import Fault, Faults
from mock_server.http.requests import OPERATION
from mock_server.http.traffic import LoggedRequest, PackageReply, Traffic, bearer_token
from mock_server.state.platform import State

Handler = Callable[[web.Request], Awaitable[web.Response | PackageReply]]
_ERROR_PAGE = "<html><head><title>{0}</title></head><body><h1>{0} {1}</h1></body></html>\n"


class Pipeline:
    def __init__(
        self, state: State, faults: Faults, traffic: Traffic, restart: Callable[[Fault], None]
    ) -> None:
        self._state = state
        self._faults = faults
        self._traffic = traffic
        self._restart = restart
        self._operations: list[Operation] = []
        self._expired_logins: set[str] = set()

    def around(self, operation: Operation, handler: Handler) -> WebHandler:
        self._operations.append(operation)

        async def serve(request: web.Request) -> web.StreamResponse:
            request[OPERATION] = operation
            exchange = self._traffic.begin(request, operation.id)
            caller = self._state.instances.of_session(bearer_token(request))
            exchange.instance_id = self._owner_id(bearer_token(request))
            try:
                if operation.request_schema:
                    exchange.lacks_body = True
                    self._traffic.check_request(exchange, operation, await request.read())
                fault = self._faults.draw(operation, exchange.instance_id)
                exchange.fault = fault.kind if fault else None
                if fault and fault.kind == "expire_session" and caller:
                    caller.session_expires = 0
                instead = await self._strike_before(fault, request) if fault else None
                if instead is not None:
                    exchange.status = instead.status
                    self._traffic.keep_reply(exchange, instead)
                    return instead
                try:
                    reply = await handler(request)
                except Refusal as refusal:
                    reply = failure(refusal.status, str(refusal))
                    is_bootstrap = caller is None and exchange.instance_id is not None
                    exchange.hint = hints.for_refusal(
                        refusal, operation, request, is_bootstrap_token=is_bootstrap
                    )
                self._traffic.keep_reply(exchange, reply)
                if not isinstance(reply, PackageReply):
                    self._traffic.check_reply(exchange, operation, reply)
                    reply.headers["Date"] = formatdate(self._state.clock.now(), usegmt=True)
                return await _deliver(request, exchange, reply, fault)
            except ConnectionError:
                return _hang_up(request)
            finally:
                self._traffic.end(exchange)

        return serve

    def around_user_route(self, operation: Operation, handler: WebHandler) -> WebHandler:
        """Faults can strike a user's requests too, but only agents' requests are recorded."""

        async def serve(request: web.Request) -> web.StreamResponse:
            request[OPERATION] = operation
            number = request.match_info.get("id", "")
            has_id = "/instances/" in operation.path and re.fullmatch(r"[0-9]{1,18}", number)
            fault = self._faults.draw(operation, int(number) if has_id else None)
            if fault and fault.kind == "expire_session":
                self._expired_logins.add(bearer_token(request))
            if operation.id != "login" and bearer_token(request) in self._expired_logins:
                return failure(401, "Invalid or expired token")
            try:
                instead = await self._strike_before(fault, request) if fault else None
            except ConnectionError:
                return _hang_up(request)
            return await handler(request) if instead is None else instead

        return serve

    async def unknown_route(self, request: web.Request) -> web.Response:
        reply = web.Response(status=404, text="404 page not found")
        if "/api/" in request.path or any(name in request.headers for name in hints.TOKEN_HEADERS):
            exchange = self._traffic.begin(request, "")
            exchange.status, exchange.breaches = 404, ["no such route"]
            exchange.hint = hints.for_unknown_route(request.method, exchange.path, self._operations)
            exchange.instance_id = self._owner_id(bearer_token(request))
            with suppress(ConnectionError):
                self._traffic.keep_request(exchange, await request.read())
            self._traffic.keep_reply(exchange, reply)
            self._traffic.end(exchange)
        return reply

    def _owner_id(self, token: str) -> int | None:
        """The instance whose session token or bootstrap token this is."""
        instances = self._state.instances
        # Skip the search for session tokens: after a restart, a whole fleet sends unknown ones.
        if not token or token.startswith("agt_sess_"):
            return owner.id if (owner := instances.of_session(token)) else None
        return next((i.id for i in instances.values() if i.bootstrap_token == token), None)

    async def _strike_before(self, fault: Fault, request: web.Request) -> web.Response | None:
        message = (fault.message or "injected fault").replace("{token}", bearer_token(request))
        reply = None
        if fault.kind == "status":
            reply = failure(fault.status or 500, message)
        elif fault.kind == "html":
            page = _ERROR_PAGE.format(fault.status or 502, message)
            reply = web.Response(status=fault.status or 502, text=page, content_type="text/html")
        elif fault.kind == "rate_limit":
            reply = failure(429, message)
            reply.headers["Retry-After"] = str(round(fault.seconds))
        elif fault.kind == "delay":
            await asyncio.sleep(fault.seconds)
        elif fault.kind == "hang":
            while request.transport is not None:
                if not await request.content.readany():  # Unread data would hide the hang-up.
                    await asyncio.sleep(0.2)
            raise ConnectionResetError
        elif fault.kind in ("drop_before", "restart"):
            if fault.kind == "restart":
                self._restart(fault)
            raise ConnectionResetError
        return reply


async def _deliver(
    request: web.Request,
    exchange: LoggedRequest,
    reply: web.Response | PackageReply,
    fault: Fault | None,
) -> web.StreamResponse:
    kind = fault.kind if fault else None
    if kind == "drop_after":
        raise ConnectionResetError
    if isinstance(reply, PackageReply):
        disposition = f'attachment; filename="{reply.filename}"'
        stream = web.StreamResponse(headers={"Content-Disposition": disposition})
        stream.content_type = "application/octet-stream"
        size, chunks = reply.file.stat().st_size, _file_chunks(reply)
    elif kind in ("drip", "cut") and isinstance(reply.body, bytes):
        stream = web.StreamResponse(status=reply.status, headers=reply.headers)
        size, chunks = len(reply.body), iter([reply.body])
        stream.content_length = size
    else:
        exchange.status = reply.status
        return reply
    await stream.prepare(request)
    sent = 0
    for chunk in chunks:
        if kind == "cut" and sent + len(chunk) > size // 2:
            await stream.write(chunk[: size // 2 - sent])
            raise ConnectionResetError
        if fault and kind == "drip":
            for byte in chunk:
                await stream.write(bytes([byte]))
                await asyncio.sleep(fault.seconds)
        else:
            await stream.write(chunk)
        sent += len(chunk)
    exchange.status = stream.status
    return stream


def _file_chunks(download: PackageReply) -> Iterator[bytes]:
    with download.file.open("rb") as file:
        while chunk := file.read(1 << 18):
            yield chunk


def _hang_up(request: web.Request) -> web.Response:
    if request.transport is not None:
        request.transport.close()
    return web.Response()
