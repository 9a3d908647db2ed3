"""Serves `openapi/pod-control.yaml`, and runs the pod until it is told to stop."""

import asyncio
import hmac
import logging
import resource
import secrets
import signal
import threading
import time
from collections.abc import Awaitable, Callable, Mapping
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress
from datetime import UTC, datetime
from functools import partial
from typing import TypeVar

import pydantic
from aiohttp import web

from clawmanager_client._base.backoff import Backoff
from clawmanager_client._base.errors import ClawManagerError, describe_invalid
from clawmanager_client._base.listen import listen
from clawmanager_client._base.text import mask_secrets, one_line
from clawmanager_client.models import pod_control as wire
from clawmanager_client.pod._clients import CONTROL_HEADER
from clawmanager_client.pod._confinement import confinement_gap
from clawmanager_client.pod._launcher import Launcher
from clawmanager_client.pod._local_server import serve_locally
from clawmanager_client.pod._overview import overview
from clawmanager_client.pod._pool import Pool, RequestRefused
from clawmanager_client.pod._reports import Reports
from clawmanager_client.pod._settings import PodSettings

M = TypeVar("M", bound=pydantic.BaseModel)
log = logging.getLogger("clawmanager")
_READINESS = "/readyz"
_ECHOED = {"instance_id", "generation", "gateway_id", "operation_id", "pod_uid", "agent_epoch"}
_Handler = Callable[[web.Request], Awaitable[web.StreamResponse]]


class PodServer:
    def __init__(self, settings: PodSettings, launcher: Launcher) -> None:
        self._settings = settings
        self._pool = Pool(settings, launcher)
        self._reports = Reports(settings, self._pool)
        self._stop = asyncio.Event()
        self._epoch = secrets.token_hex(16)
        self._launcher = launcher
        self._capabilities: Mapping[str, object] = {}

    async def run(self) -> None:
        for number in (signal.SIGTERM, signal.SIGINT):
            asyncio.get_running_loop().add_signal_handler(number, self._stop.set)
        # A workspace that hangs keeps its thread, and the heartbeat needs one to look up a name.
        threads = ThreadPoolExecutor(4 * self._settings.capacity + 8)
        asyncio.get_running_loop().set_default_executor(threads)
        most_files = resource.getrlimit(resource.RLIMIT_NOFILE)[1]  # Each connection takes two.
        resource.setrlimit(resource.RLIMIT_NOFILE, (min(most_files, 1 << 16), most_files))
        runner = await self._listen()
        look = partial(overview, self._pool, self._reports)
        local = await serve_locally(self._settings.data_dir, self._pool, look)
        if address := self._settings.metrics_address:
            from clawmanager_client._base.prometheus import serve_metrics
            from clawmanager_client.pod._metrics import metrics_of

            serve_metrics(*address, lambda: metrics_of(look()))
        if confinement_gap():
            log.warning("%s", confinement_gap())
        if not self._settings.identity.pod_uid:
            log.warning(
                "POD_UID is not set, so ClawManager of November 2026 or later cannot stop, restart "
                "or recover this pod's instances; set it from metadata.uid"
            )
        # A daemon, so that a slow check does not hold up the pod's end.
        threading.Thread(target=self._find_capabilities, name="capabilities", daemon=True).start()
        loops = asyncio.gather(*self._reports.loops(), self._pool.feed_watchdog())
        await self._stop.wait()

        log.info("stopping %d gateways", self._pool.used_slots)
        self._pool.draining = True
        await asyncio.gather(self._try(self._reports.heartbeat), self._pool.stop_all())
        await asyncio.gather(self._try(self._reports.gateways), self._try(self._reports.heartbeat))
        loops.cancel()
        with suppress(asyncio.CancelledError):
            await loops
        local.close()
        await runner.cleanup()
        await self._reports.client.aclose()
        log.info("stopped")

    def _find_capabilities(self) -> None:
        def wait(error: Exception, seconds: float) -> None:
            log.warning("%s", error, exc_info=not isinstance(error, ClawManagerError))
            time.sleep(seconds)

        self._capabilities = Backoff(cap=300).retry(self._launcher.capabilities, wait)

    async def _listen(self) -> web.AppRunner:
        app = web.Application(middlewares=[self._guard])
        app.router.add_get(_READINESS, self._readiness, allow_head=False)
        app.router.add_get("/v1/health", self._health, allow_head=False)
        app.router.add_post("/v1/gateways", self._create)
        gateway = r"/v1/gateways/{gateway_id:[^/]+}"
        app.router.add_get(gateway, self._get, allow_head=False)
        app.router.add_delete(gateway, self._delete)
        app.router.add_get("/v1/stop-capabilities", self._stop_capabilities, allow_head=False)
        app.router.add_post("/v1/gateway-stop", self._confirm_stop)
        app.router.add_post("/v1/drain", self._drain)
        app.router.add_post("/v1/skills/resync", self._resync)
        app.router.add_route("*", "/v1/openclaw/{rest:.*}", _unsupported)
        host, port = self._settings.listen_host, self._settings.listen_port
        runner = await listen(app, host, port, shutdown_seconds=1)
        log.info("pod agent listening on %s:%d", host, port)
        return runner

    @web.middleware
    async def _guard(self, request: web.Request, handler: _Handler) -> web.StreamResponse:
        given = request.headers.get(CONTROL_HEADER, "").encode(errors="replace")
        try:
            has_token = hmac.compare_digest(given, self._settings.control_token.encode())
            if not has_token and request.path != _READINESS:
                raise RequestRefused(401, "unauthorized")
            return await handler(request)
        except RequestRefused as refused:
            text = one_line(mask_secrets(str(refused)))[:4000]
            return web.Response(status=refused.status, text=f"{text}\n")
        except web.HTTPMethodNotAllowed as error:
            return web.Response(status=405, headers={"Allow": error.headers["Allow"]})
        except (web.HTTPException, ConnectionError):
            raise
        except Exception:
            log.exception("%s %s met an unexpected error", request.method, request.path)
            raise

    async def _readiness(self, request: web.Request) -> web.Response:
        if self._pool.draining:
            raise RequestRefused(503, "runtime pod is draining")
        if not self._reports.is_known_to_server:
            raise RequestRefused(503, "runtime pod has not registered")
        await self._make_root()
        return web.Response(text="ready\n")

    async def _health(self, request: web.Request) -> web.Response:
        await self._make_root()
        health = {
            "status": "draining" if self._pool.draining else "ready",
            "confinement_gap": confinement_gap() or None,
            "capabilities": self._capabilities or None,
        }
        return _json(wire.PodHealth.model_validate(health))

    async def _make_root(self) -> None:
        root = self._settings.workspace_root
        try:
            await asyncio.to_thread(root.mkdir, mode=0o755, parents=True, exist_ok=True)
        except OSError as error:
            raise RequestRefused(
                503, f"the workspace root cannot be made: {error.strerror}"
            ) from None

    async def _create(self, request: web.Request) -> web.Response:
        tenant = self._pool.create(await _body(request, wire.CreateGateway))
        gateway = wire.Gateway(
            gateway_id=tenant.gateway_id,
            instance_id=tenant.instance_id,
            port=tenant.port,
            pid=tenant.pid,
            status=tenant.state,
            workspace_path=tenant.workspace,
        )
        return _json(gateway)

    async def _get(self, request: web.Request) -> web.Response:
        tenant = self._pool.find(request.match_info["gateway_id"])
        status = wire.GatewayStatus(
            gateway_id=tenant.gateway_id,
            instance_id=tenant.instance_id,
            generation=tenant.generation,
            state=tenant.state,
            error_message=tenant.message if tenant.state == "error" else None,
        )
        return _json(status)

    async def _delete(self, request: web.Request) -> web.Response:
        await self._pool.delete(request.match_info["gateway_id"])
        return web.Response(status=204)

    async def _stop_capabilities(self, request: web.Request) -> web.Response:
        capabilities = wire.StopCapabilities(
            protocol=1,
            pod_uid=self._pod_uid(),
            agent_epoch=self._epoch,
            graceful_stop=True,
            confirmation_scope="process_group",
            expected_pid_guard=True,
        )
        return _json(capabilities)

    async def _confirm_stop(self, request: web.Request) -> web.Response:
        asked = await _body(request, wire.StopRequest)
        if (asked.pod_uid, asked.agent_epoch) != (self._pod_uid(), self._epoch):
            raise RequestRefused(409, "the request is for another pod, or an earlier pod agent")
        pid = await self._pool.stop_exactly(asked)
        receipt = wire.StopReceipt(
            **asked.model_dump(include=_ECHOED),
            pid=pid,
            confirmed=True,
            confirmation_scope="process_group",
            confirmed_at=datetime.now(UTC),
        )
        return _json(receipt)

    def _pod_uid(self) -> str:
        if not (uid := self._settings.identity.pod_uid):
            raise RequestRefused(501, "a stop cannot be confirmed, since POD_UID is not set")
        return uid

    async def _drain(self, request: web.Request) -> web.Response:
        self._pool.draining = (await _body(request, wire.Drain)).draining or self._stop.is_set()
        await self._try(self._reports.heartbeat)
        return _json(wire.Drain(draining=self._pool.draining))

    async def _resync(self, request: web.Request) -> web.Response:
        asked = await _body(request, wire.Resync)
        if asked.instance_id and asked.instance_id not in self._pool.supervisors:
            # An empty list would remove its skills from the platform.
            raise RequestRefused(404, f"instance {asked.instance_id} is not in this pod")
        echo = asked.model_dump(include={"mode", "trigger", "instance_id"})
        if asked.instance_id and self._pool.supervisors[asked.instance_id].tenant.has_agent:
            return _json(wire.ResyncResult(ok=True, instances=0, **echo), 202)
        try:
            count = await self._reports.skills(asked.instance_id)
        except ClawManagerError as error:
            raise RequestRefused(502, str(error)) from None
        return _json(wire.ResyncResult(ok=True, instances=count, **echo), 202)

    async def _try(self, send: Callable[[], Awaitable[None]]) -> None:
        try:
            await send()
        except ClawManagerError as error:
            log.warning("%s", error)


async def _unsupported(request: web.Request) -> web.Response:
    raise RequestRefused(501, "this pod has no OpenClaw upgrades")


async def _body(request: web.Request, model: type[M]) -> M:
    try:
        return model.model_validate_json(await request.read() or b"{}", strict=True)
    except pydantic.ValidationError as error:
        broken = error.errors()[0]["type"] == "json_invalid"
        raise RequestRefused(
            400, "invalid json" if broken else f"invalid json: {describe_invalid(error)}"
        ) from None


def _json(model: pydantic.BaseModel, status: int = 200) -> web.Response:
    body = model.model_dump_json(exclude_none=True).encode()
    return web.Response(status=status, body=body, content_type="application/json")
