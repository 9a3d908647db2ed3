"""The mock as an aiohttp application, and the socket that it listens on."""

import asyncio
import json
import logging
import re
import socket
import tempfile
from collections.abc import Iterator
from pathlib import Path
from typing import Any

from aiohttp import web
from aiohttp.typedefs import Handler
from pydantic.alias_generators import to_snake

from mock_server import contract
from mock_server.common import Refusal, failure
from mock_server.http import desktop_web, lite_proxy, reference
from mock_server.http.agent_routes import AgentRoutes
from mock_server.http.faults import Fault, Faults
from mock_server.http.operator_actions import Operator
from mock_server.http.pipeline import Pipeline
from mock_server.http.pod_routes import PodRoutes
from mock_server.http.traffic import Traffic
from mock_server.http.user_routes import UserRoutes
from mock_server.state.platform import Config, State
from mock_server.state.scheduler import Scheduler
from mock_server.team.team import Teams

_PAGE = Path(__file__).parents[1] / "page"
_PAGE_TYPES = {".css": "text/css", ".js": "text/javascript", ".svg": "image/svg+xml"}
_PAGE_HEADERS = {
    "Content-Security-Policy": "default-src 'self'; frame-ancestors 'none'",
    "X-Content-Type-Options": "nosniff",
    "Cache-Control": "no-cache",
}


class Mock:
    """Use it only on its event loop."""

    def __init__(self, config: Config) -> None:
        self._scratch = tempfile.TemporaryDirectory(prefix="clawmanager-mock-")
        self.state = State(config, Path(self._scratch.name, "packages"))
        self.traffic = Traffic()
        served = map(contract.operations, ("agent", "pod-reports", "user"))
        self.faults = Faults([operation for by_id in served for operation in by_id.values()])
        self._teams = Teams(self.state, self.traffic.breaches.append)
        self.operator = Operator(self.state, self.faults, self.traffic, self._teams, self._restart)
        self._scheduler = Scheduler(self.state)
        self._proxy = lite_proxy.LiteProxy(self.state)
        self.operator.actions.update(
            self._scheduler.actions(), open_gateway=self._proxy.open_gateway
        )
        logger = logging.getLogger("mock_server.http")
        logger.addFilter(_is_worth_logging)
        self._runner = web.AppRunner(
            self._application(), access_log=None, logger=logger, shutdown_timeout=0.1
        )
        self._site: web.BaseSite | None = None
        self._restarting: asyncio.Task[None] | None = None

    async def start(self, host: str, port: int) -> str:
        """Returns the URL."""
        # This socket never listens. It reserves the port during a restart.
        self._holder = _bound_socket(host, port)
        await self._runner.setup()
        await self._listen()
        self.state.is_on_loopback = host in ("localhost", "::1") or host.startswith("127.")
        self._scheduler.start()
        host = {"0.0.0.0": "127.0.0.1", "::": "::1"}.get(host, host)
        name = f"[{host}]" if ":" in host else host
        self.state.url = f"http://{name}:{self._holder.getsockname()[1]}"
        return self.state.url

    async def stop(self) -> None:
        await self._scheduler.stop()
        await self._teams.close()
        if self._restarting:
            self._restarting.cancel()
        if self._runner.server is not None:
            self._drop_connections()
            await self._runner.cleanup()
            self._holder.close()
        self._scratch.cleanup()

    async def _listen(self) -> None:
        listener = _bound_socket(*self._holder.getsockname()[:2])
        self._site = web.SockSite(self._runner, listener, backlog=4096)
        await self._site.start()

    def _restart(self, fault: Fault) -> None:
        async def go_down_and_up() -> None:
            await asyncio.sleep(0.01)  # Lets the operator's own request be answered.
            if self._site is not None:
                await self._site.stop()
            self._drop_connections()
            if not fault.keep_state:
                self.state.lose_database()
            await asyncio.sleep(fault.seconds)
            await self._listen()

        if self._restarting is None or self._restarting.done():
            self._restarting = asyncio.create_task(go_down_and_up())

    def _drop_connections(self) -> None:
        assert self._runner.server is not None
        for connection in self._runner.server.connections:
            if connection.transport is not None:
                connection.transport.abort()

    def _application(self) -> web.Application:
        app = web.Application(client_max_size=1 << 30, middlewares=[_refusals])
        pipeline = Pipeline(self.state, self.faults, self.traffic, self._restart)
        for name, routes in ("agent", AgentRoutes), ("pod-reports", PodRoutes):
            for operation, handler in _handlers(name, routes(self.state)):
                served = pipeline.around(operation, handler)
                app.router.add_route(operation.method, operation.path, served)
                app.router.add_route(operation.method, f"{operation.path}/", _without_slash)
        for operation, handler in _handlers("user", UserRoutes(self.state, self._scheduler)):
            served = pipeline.around_user_route(operation, _for_own_site(handler))
            app.router.add_route(operation.method, operation.path, served)
        app.router.add_route("*", lite_proxy.ROUTE, self._proxy.serve)
        if self.state.rules.has_desktop_web:
            page = desktop_web.DesktopWeb(self.state, self._proxy)
            app.router.add_route("*", desktop_web.ROUTE, page.serve)
        app.router.add_route("*", "/_mock/{action}", self._operate)
        for file in contract.FOLDER.iterdir():
            app.router.add_get(f"/openapi/{file.name}", _static(file, "text/plain"))
        app.router.add_get(f"/reference/{{name:{'|'.join(reference.NAMES)}}}", _reference)
        app.router.add_get("/", _static(_PAGE / "index.html", "text/html"))
        for file in _PAGE.iterdir():
            if kind := _PAGE_TYPES.get(file.suffix):
                app.router.add_get(f"/{file.name}", _static(file, kind))
        app.router.add_route("*", r"/{path:[\s\S]*}", pipeline.unknown_route)
        return app

    async def _operate(self, request: web.Request) -> web.Response:
        if request.method != "POST":
            refusal = failure(405, "every action is a POST, as with curl -d '{}'")
            refusal.headers["Allow"] = "POST"
            return refusal
        _refuse_other_sites(request)
        try:
            fields = json.loads(await request.read() or b"{}")
        except (ValueError, RecursionError) as error:
            raise Refusal(400, f"the body is not JSON: {error}") from None
        return web.json_response(await self.operator.perform(request.match_info["action"], fields))


def _handlers(document: str, routes: object) -> Iterator[tuple[contract.Operation, Any]]:
    """Each operation has the method of its name: `reportState` has `report_state`."""
    for operation in contract.operations(document).values():
        yield operation, getattr(routes, to_snake(operation.id))


@web.middleware
async def _refusals(request: web.Request, handler: Handler) -> web.StreamResponse:
    try:
        return await handler(request)
    except Refusal as refusal:
        return failure(refusal.status, str(refusal))


async def _without_slash(request: web.Request) -> web.Response:
    status = 301 if request.method == "GET" else 307
    return web.Response(status=status, headers={"Location": request.rel_url.raw_path[:-1]})


async def _reference(request: web.Request) -> web.Response:
    text = reference.page(request.match_info["name"])
    return web.Response(text=text, content_type="text/html", headers=_PAGE_HEADERS)


def _static(file: Path, content_type: str) -> Handler:
    async def serve(request: web.Request) -> web.Response:
        text = file.read_text(encoding="utf-8")
        return web.Response(text=text, content_type=content_type, headers=_PAGE_HEADERS)

    return serve


def _for_own_site(handler: Handler) -> Handler:
    async def serve(request: web.Request) -> web.StreamResponse:
        _refuse_other_sites(request)
        return await handler(request)

    return serve


def _refuse_other_sites(request: web.Request) -> None:
    """Browsers send an Origin with every POST. Host names are refused, to stop DNS rebinding."""
    origin = request.headers.get("Origin")
    if origin is None:
        return
    named_plainly = re.fullmatch(r"(localhost|[\d.]+|\[[\da-f:.]+\])(:\d+)?", request.host)
    if not named_plainly or origin != f"http://{request.host}":
        raise Refusal(
            403, "only the mock's own page, opened by address or as localhost, may do this"
        )


def _bound_socket(host: str, port: int) -> socket.socket:
    bound = socket.socket(socket.AF_INET6 if ":" in host else socket.AF_INET)
    bound.setsockopt(socket.SOL_SOCKET, socket.SO_REUSEADDR, 1)
    try:
        bound.bind((host, port))
    except OSError as error:
        bound.close()
        raise OSError(f"cannot listen on {host}:{port}: {error.strerror}") from None
    return bound


def _is_worth_logging(record: logging.LogRecord) -> bool:
    """A mock expects malformed requests, so aiohttp's traceback for one is left out."""
    is_malformed = record.exc_info and "aiohttp.http_exceptions" in str(record.exc_info[0])
    return not (is_malformed and "Error handling request" in record.msg)
