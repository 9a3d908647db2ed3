"""The proxy through which a browser reaches a Lite gateway, as it was in July 2026.

Later servers still send the bearer token. `desktop_web` has November's login by password.
"""

import asyncio
import re
import secrets
from contextlib import suppress

import aiohttp
from aiohttp import web
from multidict import CIMultiDict
from yarl import URL

from mock_server.common import Json, Refusal
from mock_server.http.requests import path_id
from mock_server.state.platform import State
from mock_server.state.pods import Binding

ROUTE = r"/api/v1/instances/{id}/proxy{rest:(/[\s\S]*)?}"
_TIMEOUT = aiohttp.ClientTimeout(total=300)
_HOP_BY_HOP = ("connection", "keep-alive", "te", "trailers", "transfer-encoding", "upgrade")
_HANDSHAKE = tuple(f"sec-websocket-{name}" for name in ("key", "version", "extensions", "protocol"))
_NOT_SENT = (*_HOP_BY_HOP, *_HANDSHAKE, "host", "accept-encoding", "content-length")
_NOT_RETURNED = (*_HOP_BY_HOP, "content-length", "x-frame-options", "content-security-policy")


class LiteProxy:
    def __init__(self, state: State) -> None:
        self._state = state

    def open_gateway(self, fields: Json) -> Json:
        binding = self.running(fields["instance_id"])
        page = "/" if self._is_openclaw(binding) else "/chat/"
        url = f"{self._state.url}{_prefix(binding)}{page}?token={binding.access_token}"
        return {"url": url, "token": binding.access_token}

    async def serve(self, request: web.Request) -> web.StreamResponse:
        if request.method == "OPTIONS":
            return web.Response(status=204)
        binding = self.running(path_id(request, "Invalid instance ID"))
        cookie, query = f"instance_access_{binding.instance_id}", request.query.get("token", "")
        if not is_token(request.cookies.get(cookie, ""), binding):
            if not query:
                raise Refusal(400, "Access token required")
            if not is_token(query, binding):
                raise Refusal(401, "Access token expired or invalid")
        url, headers = self._target(request, binding), _headers_for(request, binding)
        try:
            async with aiohttp.ClientSession(
                timeout=_TIMEOUT, auto_decompress=False, skip_auto_headers=["Accept-Encoding"]
            ) as session:
                if request.headers.get("Upgrade", "").lower() == "websocket":
                    headers["Origin"] = self._state.url
                    offered = re.findall(
                        r"[^,\s]+", request.headers.get("Sec-WebSocket-Protocol", "")
                    )
                    async with session.ws_connect(url, headers=headers, protocols=offered) as peer:
                        return await relay_socket(request, peer)
                body = await request.read() or None
                async with session.request(
                    request.method, url, headers=headers, data=body, allow_redirects=False
                ) as reply:
                    response = _rewrite(request, reply, await reply.read(), _prefix(binding))
        except (aiohttp.ClientError, TimeoutError):
            raise Refusal(502, "the instance's gateway does not answer") from None
        if is_token(query, binding):
            response.set_cookie(cookie, query, path=_prefix(binding), httponly=True)
        return response

    def running(self, instance_id: int) -> Binding:
        if not self._state.rules.proxies_with_bearer_token:
            raise Refusal(404, "this dialect has no Lite proxy")
        binding = self._state.pods.bindings.get(instance_id)
        if binding is None or binding.state != "running":
            raise Refusal(503, "instance gateway is not available")
        return binding

    def pod_url(self, binding: Binding) -> URL:
        pod = URL(self._state.pods.by_id[binding.pod_id or 0].fields["agent_endpoint"])
        self._state.check_may_call(pod.host)
        return pod

    def _is_openclaw(self, binding: Binding) -> bool:
        pod = self._state.pods.by_id[binding.pod_id or 0]
        return bool(pod.fields["runtime_type"].strip().lower() == "openclaw")

    def _target(self, request: web.Request, binding: Binding) -> URL:
        path = "/" + "/".join(request.rel_url.raw_parts[6:])
        if self._is_openclaw(binding):  # It keeps the prefix.
            path = _prefix(binding) + path
        query = [pair for pair in request.query.items() if pair != ("token", binding.access_token)]
        base = URL.build(scheme="http", host=self.pod_url(binding).host or "", port=binding.port)
        return base.with_path(path, encoded=True).with_query(query)


def _prefix(binding: Binding) -> str:
    return f"/api/v1/instances/{binding.instance_id}/proxy"


def is_token(text: str, binding: Binding) -> bool:
    return secrets.compare_digest(text.encode(errors="replace"), binding.access_token.encode())


def _headers_for(request: web.Request, binding: Binding) -> CIMultiDict[str]:
    headers = CIMultiDict(
        pair for pair in request.headers.items() if pair[0].lower() not in _NOT_SENT
    )
    peer = request.get_extra_info("peername") or ("", 0)
    headers["Authorization"] = f"Bearer {binding.token}"
    headers["X-Forwarded-For"] = f"{peer[0]}:{peer[1]}"
    headers["X-Forwarded-Host"] = request.host
    headers["X-Forwarded-Proto"] = "http"
    headers["X-Forwarded-Prefix"] = _prefix(binding)
    return headers


def _rewrite(
    request: web.Request, reply: aiohttp.ClientResponse, body: bytes, prefix: str
) -> web.Response:
    """Cookies, and absolute URLs in a body, stay as they are."""
    headers = CIMultiDict(
        pair for pair in reply.headers.items() if pair[0].lower() not in _NOT_RETURNED
    )
    location = headers.get("Location", "")
    if location.startswith("/") and not location.startswith("/api/v1/instances/"):
        headers["Location"] = prefix + location
    if reply.content_type == "text/html":
        folder = max(request.rel_url.raw_path.rpartition("/")[0], prefix, key=len)
        start = head.end() if (head := re.search(rb"<(head|Head|HEAD)>", body)) else 0
        body = body[:start] + f'<base href="{folder}/">'.encode() + body[start:]
    return web.Response(status=reply.status, headers=headers, body=body)


async def relay_socket(
    request: web.Request, gateway: aiohttp.ClientWebSocketResponse
) -> web.WebSocketResponse:
    """Only messages pass. Neither side learns the other's closing code."""
    chosen = [gateway.protocol] if gateway.protocol else []
    browser = web.WebSocketResponse(protocols=chosen, compress=False)
    await browser.prepare(request)

    async def pipe(from_browser: bool) -> None:
        sink = gateway if from_browser else browser
        with suppress(ConnectionError):
            async for message in browser if from_browser else gateway:
                if message.type == aiohttp.WSMsgType.TEXT:
                    await sink.send_str(message.data)
                elif message.type == aiohttp.WSMsgType.BINARY:
                    await sink.send_bytes(message.data)

    pipes = [asyncio.create_task(pipe(from_browser)) for from_browser in (True, False)]
    try:
        await asyncio.wait(pipes, return_when=asyncio.FIRST_COMPLETED)
    finally:
        for task in pipes:
            task.cancel()
        if request.transport:
            request.transport.close()
    return browser
