"""Serves `openapi/skills.yaml` until it is told to stop."""

import asyncio
import hmac
import logging
import re
import signal
import tempfile
from collections.abc import Awaitable, Callable, Collection
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path
from typing import IO, Any, TypeVar
from weakref import WeakValueDictionary

import pydantic
from aiohttp import web

from clawmanager_client._base.deadline import Deadline
from clawmanager_client._base.errors import ClawManagerError, describe_invalid
from clawmanager_client._base.listen import listen
from clawmanager_client._base.terminal import say
from clawmanager_client._base.text import encodable
from clawmanager_client.models import skills_api as wire
from clawmanager_client.skills._api.lock import WORK_SECONDS
from clawmanager_client.skills._api.service import Service
from clawmanager_client.skills._api.upload import MOST_BODY_BYTES, TooLarge, read_upload
from clawmanager_client.skills._model import NameClash, SkillError
from clawmanager_client.skills._sources.bucket import BucketError, NoSuchObject
from clawmanager_client.skills._sources.installer import count_outcomes
from clawmanager_client.skills._sources.tenant import BucketTenant, NotFound, tenants_in
from clawmanager_client.skills._sources.tenant_manifest import Damaged

T = TypeVar("T")
_Handler = Callable[[web.Request], Awaitable[web.StreamResponse]]
_NAME = re.compile(r"[A-Za-z0-9][A-Za-z0-9._-]{0,63}")
_THREADS = 16
_STATUSES: dict[type[Exception], int] = {
    NotFound: 404,
    NoSuchObject: 404,
    NameClash: 409,
    Damaged: 409,
    TooLarge: 413,
    BucketError: 503,
    SkillError: 422,
    ClawManagerError: 503,  # The time was up.
    OSError: 503,
}


class ApiServer:
    def __init__(
        self, service: Service, administrator_key: str, trust: str, skipped_names: Collection[str]
    ) -> None:
        self._skipped_names = skipped_names
        self._service = service
        self._administrator_key = administrator_key.encode()
        self._trust = trust
        self._queues: WeakValueDictionary[str, asyncio.Lock] = WeakValueDictionary()

    async def run(self, host: str, port: int, on_ready: Callable[[], None]) -> None:
        loop, stop = asyncio.get_running_loop(), asyncio.Event()
        loop.set_default_executor(ThreadPoolExecutor(_THREADS))
        for number in (signal.SIGTERM, signal.SIGINT):
            loop.add_signal_handler(number, stop.set)
        app = web.Application(middlewares=[_answer_errors])
        app.router.add_get("/v1/skills", self._list, allow_head=False)
        skill = app.router.add_resource("/v1/skills/{name:[^/]+}")
        for method, handler in (("GET", self._get), ("PUT", self._put), ("DELETE", self._delete)):
            skill.add_route(method, handler)
        app.router.add_post("/v1/tenants", self._create_tenant)
        keys = "/v1/tenants/{tenant}/keys"
        app.router.add_get(keys, self._list_keys, allow_head=False)
        app.router.add_post(keys, self._issue_key)
        app.router.add_delete(keys + "/{id}", self._revoke_key)
        runner = await listen(app, host, port, shutdown_seconds=20)
        on_ready()
        syncing = asyncio.create_task(self._sync_all())
        await stop.wait()
        syncing.cancel()
        await runner.cleanup()

    async def _sync_all(self) -> None:
        """Beside the requests, so that a start with many tenants is no outage."""
        if self._service.built_in is None:
            return
        try:
            tenants = await asyncio.to_thread(tenants_in, self._service.bucket)
        except (ClawManagerError, OSError) as error:
            say("error", f"no tenant was synced: {error}")
            return
        for tenant in tenants:
            try:
                events = await self._in_turn(tenant.id, self._service.sync, tenant)
                say(f"synced {tenant.id}: {count_outcomes(events)}")
            except (ClawManagerError, OSError) as error:
                say("error", f"{tenant.id} was not synced: {error}")

    async def _in_turn(self, tenant_id: str, work: Callable[..., T], *arguments: Any) -> T:
        """A tenant's requests queue here, so that they cannot take every thread."""
        async with self._queues.setdefault(tenant_id, asyncio.Lock()):
            return await asyncio.to_thread(work, *arguments)

    async def _tenant(self, request: web.Request) -> BucketTenant:
        if tenant := await asyncio.to_thread(self._service.tenant_of, _bearer(request)):
            return tenant
        raise _unauthorized("a tenant's")

    def _require_administrator(self, request: web.Request) -> None:
        if not hmac.compare_digest(_bearer(request).encode(), self._administrator_key):
            raise _unauthorized("the administrator's")

    async def _list(self, request: web.Request) -> web.Response:
        return _json(
            await asyncio.to_thread(self._service.list_skills, await self._tenant(request))
        )

    async def _get(self, request: web.Request) -> web.Response:
        tenant, name = await self._tenant(request), request.match_info["name"]
        return _json(await asyncio.to_thread(self._service.get_skill, tenant, name))

    async def _put(self, request: web.Request) -> web.Response:
        tenant, name = await self._tenant(request), request.match_info["name"]
        if not _NAME.fullmatch(name):
            raise SkillError("a name is up to 64 letters, digits and ._-, and starts with no sign")
        if name in self._skipped_names:
            raise SkillError(f"the runtime loads no skill from a folder called {name}")

        def store() -> wire.StoredSkill:
            with tempfile.TemporaryDirectory() as scratch:
                upload = read_upload(body, name, self._trust, Path(scratch), Deadline(WORK_SECONDS))
                return self._service.put_skill(tenant, name, upload)

        with tempfile.TemporaryFile() as body:
            await _receive(request, body)
            stored = await self._in_turn(tenant.id, store)
        say(f"stored {tenant.id}/{name}")
        return _json(stored)

    async def _delete(self, request: web.Request) -> web.Response:
        tenant, name = await self._tenant(request), request.match_info["name"]
        await self._in_turn(tenant.id, self._service.delete_skill, tenant, name)
        say(f"deleted {tenant.id}/{name}")
        return web.Response(status=204)

    async def _create_tenant(self, request: web.Request) -> web.Response:
        self._require_administrator(request)
        try:
            tenant_id = wire.NewTenant.model_validate_json(await request.read()).id
        except pydantic.ValidationError as error:
            raise SkillError(describe_invalid(error)) from None
        return _new_key(await self._in_turn(tenant_id, self._service.create_tenant, tenant_id))

    async def _issue_key(self, request: web.Request) -> web.Response:
        self._require_administrator(request)
        return _new_key(
            await asyncio.to_thread(self._service.issue_key, request.match_info["tenant"])
        )

    async def _list_keys(self, request: web.Request) -> web.Response:
        self._require_administrator(request)
        return _json(await asyncio.to_thread(self._service.list_keys, request.match_info["tenant"]))

    async def _revoke_key(self, request: web.Request) -> web.Response:
        self._require_administrator(request)
        tenant_id, key_id = request.match_info["tenant"], request.match_info["id"]
        await asyncio.to_thread(self._service.revoke_key, tenant_id, key_id)
        say(f"revoked the key {key_id} of {tenant_id}")
        return web.Response(status=204)


@web.middleware
async def _answer_errors(request: web.Request, handler: _Handler) -> web.StreamResponse:
    headers = {}
    try:
        return await handler(request)
    except web.HTTPException as error:
        status, reason = error.status, error.text or error.reason
        headers = {k: v for k, v in error.headers.items() if k in ("Allow", "WWW-Authenticate")}
    except (web.RequestPayloadError, ConnectionError):
        status, reason = 400, "the body is cut short, or wrongly encoded"
    except (ClawManagerError, OSError) as error:
        status = next(status for kind, status in _STATUSES.items() if isinstance(error, kind))
        reason = str(error)
        if isinstance(error, BucketError | OSError) and status == 503:
            say("error", error)  # It names the bucket's address, which is not for tenants.
            reason = "the storage has failed; try again"
    except Exception:
        logging.getLogger("clawmanager").exception("%s met an unexpected error", request.method)
        status, reason = 500, "the service met an unexpected error"
    response = _json(wire.Refusal(error=encodable(reason)), status)
    response.headers.update(headers)
    return response


async def _receive(request: web.Request, file: IO[bytes]) -> None:
    too_large = TooLarge("the body is over the limit of 16 MiB")
    if (request.content_length or 0) > MOST_BODY_BYTES:
        raise too_large
    try:
        async with asyncio.timeout(WORK_SECONDS):
            async for chunk in request.content.iter_any():
                if file.tell() + len(chunk) > MOST_BODY_BYTES:
                    raise too_large
                file.write(chunk)
    except TimeoutError:
        raise web.HTTPRequestTimeout(text="the body did not arrive in time") from None


def _bearer(request: web.Request) -> str:
    scheme, _, key = request.headers.get("Authorization", "").partition(" ")
    return key.strip() if scheme.lower() == "bearer" and key.isascii() else ""


def _unauthorized(whose: str) -> web.HTTPUnauthorized:
    text = f"this needs {whose} key, as `Authorization: Bearer KEY`"
    return web.HTTPUnauthorized(text=text, headers={"WWW-Authenticate": "Bearer"})


def _new_key(key: wire.NewKey) -> web.Response:
    say(f"issued the key {key.id} of {key.tenant}")
    fields = {**key.model_dump(mode="json"), "api_key": key.api_key.get_secret_value()}
    return web.json_response(fields, status=201, headers={"Cache-Control": "no-store"})


def _json(model: pydantic.BaseModel, status: int = 200) -> web.Response:
    return web.json_response(model.model_dump(mode="json"), status=status)
