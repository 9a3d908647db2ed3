"""Requests to any server but ClawManager's agent API: hubs, webhooks and `doctor`'s probes."""

import time
from collections.abc import Iterator
from contextlib import ExitStack, closing, contextmanager, suppress

import httpx

from clawmanager_client._base.errors import UnavailableError
from clawmanager_client._base.variables import Variables
from clawmanager_client._wire.proxy import route_to
from clawmanager_client._wire.transport import BlockingTransport, deadline_at

_TIMEOUTS = {"connect": 10, "read": 30, "write": 30, "pool": 30}


class Outside(ExitStack):
    """Uses the environment's proxy and certificates. Connections stay until it is closed."""

    def __init__(self, env: Variables) -> None:
        super().__init__()
        self._env = env
        self._transports: dict[tuple[str, bytes], httpx.BaseTransport] = {}

    @contextmanager
    def open(self, request: httpx.Request, seconds: float) -> Iterator[httpx.Response]:
        """No redirect is followed. Raises `httpx.HTTPError`, or `SettingsError`."""
        url, origin = str(request.url), (request.url.scheme, request.url.netloc)
        if origin not in self._transports:
            proxy, ca_file = route_to(url, self._env)
            self._env.check()
            self._transports[origin] = self.enter_context(BlockingTransport(url, proxy, ca_file))
        request.extensions["timeout"] = _TIMEOUTS
        with (
            deadline_at(time.monotonic() + seconds),
            closing(self._transports[origin].handle_request(request)) as response,
        ):
            yield response


def send(request: httpx.Request, seconds: float) -> tuple[httpx.Response, bytes]:
    """One request. Returns the reply, and 64 KiB of its body. Raises `UnavailableError`."""
    url, body = request.url, b""
    if url.userinfo:
        request = next(httpx.BasicAuth(url.username, url.password).auth_flow(request))
    try:
        with Outside(Variables()) as outside, outside.open(request, seconds) as response:
            with suppress(httpx.HTTPError):  # A body that breaks off leaves the status standing.
                chunks = response.iter_raw()
                while len(body) < 1 << 16 and (chunk := next(chunks, b"")):
                    body += chunk
            return response, body
    except httpx.HTTPError as error:
        raise UnavailableError(f"no answer from {url.netloc.decode()}: {error}") from None
