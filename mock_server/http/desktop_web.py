"""How November's server chats with a Lite Hermes: it logs in itself, and relays the page's calls.

The browser shows the instance's access token here. The real server gives it a session instead, and
lets only some of the calls through.
"""

import re

import aiohttp
from aiohttp import web
from yarl import URL

from clawmanager_client import ClawManagerError
from clawmanager_client.models.pod_control import DesktopWebCapability
from clawmanager_client.pod import AsyncControlClient
from mock_server.common import Refusal
from mock_server.http.lite_proxy import LiteProxy, is_token, relay_socket
from mock_server.http.requests import path_id
from mock_server.state.platform import State
from mock_server.state.pods import Binding

ROUTE = r"/api/v1/instances/{id}/hermes-desktop/{rest:ws|api/.+}"
_RELEASE = "v0.22.5", "bf0203a794a07aac3ff764972ab9087baa4e4f4e"
_PROTOCOL = "hermes-gateway-v1"
_COOKIE = re.compile(r"(__Host-|__Secure-)?hermes_session_at")
_LOGIN_TIMEOUT = aiohttp.ClientTimeout(sock_read=10)  # A sleeper must wake within it.
_CALL_TIMEOUT = aiohttp.ClientTimeout(sock_read=45)


class DesktopWeb:
    def __init__(self, state: State, proxy: LiteProxy) -> None:
        self._state = state
        self._proxy = proxy
        self._cookies: dict[tuple[int, int], str] = {}

    async def serve(self, request: web.Request) -> web.StreamResponse:
        binding = self._proxy.running(path_id(request, "Invalid instance ID"))
        if not is_token(request.query.get("token", ""), binding):
            raise Refusal(401, "desktop_session_required")
        pod, origin = self._proxy.pod_url(binding), URL(self._state.url)
        if not await self._is_offered_by(pod):
            raise Refusal(503, "runtime_capability_unsupported")
        headers = {
            "Origin": self._state.url,
            "X-Forwarded-Host": origin.raw_authority,
            "X-Forwarded-Proto": origin.scheme,
        }
        key = binding.instance_id, binding.generation
        try:
            async with aiohttp.ClientSession(
                pod.with_port(binding.port),
                headers=headers,
                timeout=_LOGIN_TIMEOUT,
                raise_for_status=True,
                cookie_jar=aiohttp.DummyCookieJar(),
            ) as session:
                self._cookies[key] = self._cookies.get(key) or await _log_in(session, binding)
                session.headers["Cookie"] = self._cookies[key]
                relay = _open_socket if request.match_info["rest"] == "ws" else _call
                return await relay(request, session)
        except (aiohttp.ClientError, TimeoutError, LookupError, ValueError):
            self._cookies.pop(key, None)
            raise Refusal(502, "desktop_upstream_unavailable") from None

    async def _is_offered_by(self, pod: URL) -> bool:
        try:
            async with AsyncControlClient(str(pod), self._state.config.control_token) as client:
                offered = (await client.health(timeout=5)).capabilities
        except ClawManagerError:
            return False
        capability = offered.hermes_desktop_web if offered else None
        return capability is not None and _is_compatible(capability)


def _is_compatible(offer: DesktopWebCapability) -> bool:
    is_verified = (
        offer.artifacts_verified and offer.release_accepted is not None and offer.payload_sha256
    )
    return bool(
        offer.enabled
        and (offer.hermes_ref, offer.hermes_commit) == _RELEASE
        and (offer.rpc_protocol, offer.auth_mode) == ("hermes-jsonrpc-v1", "password-cookie")
        and offer.backend_mode in ("dashboard", "serve")
        and (offer.contract_version == 1 or (offer.contract_version == 2 and is_verified))
    )


async def _log_in(session: aiohttp.ClientSession, binding: Binding) -> str:
    login = {"provider": "basic", "username": "clawmanager", "next": "/chat"}
    reply = await session.post(
        "/auth/password-login", json={**login, "password": binding.token}, allow_redirects=False
    )
    cookies = [cookie for cookie in reply.cookies.values() if _COOKIE.fullmatch(cookie.key)]
    if not (cookies and isinstance(await reply.json(), dict)):
        raise ValueError("the login has failed")
    return "; ".join(f"{cookie.key}={cookie.coded_value}" for cookie in cookies)


async def _open_socket(request: web.Request, session: aiohttp.ClientSession) -> web.StreamResponse:
    ticket = (await (await session.post("/api/auth/ws-ticket")).json())["ticket"]
    offered = _PROTOCOL, f"hermes-gateway-ticket.{ticket}"
    async with session.ws_connect("/api/ws", protocols=offered) as gateway:
        if gateway.protocol != _PROTOCOL:
            raise ValueError("the gateway has chosen another subprotocol")
        return await relay_socket(request, gateway)


async def _call(request: web.Request, session: aiohttp.ClientSession) -> web.StreamResponse:
    reply = await session.request(
        request.method,
        f"/{request.match_info['rest']}",
        params=[pair for pair in request.query.items() if pair[0] != "token"],
        data=await request.read(),
        headers={"Content-Type": "application/json"},
        timeout=_CALL_TIMEOUT,
    )
    return web.json_response(await reply.json())
