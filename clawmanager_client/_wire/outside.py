"""One request to a server that is not ClawManager's agent API."""

import time
from contextlib import closing, suppress
from pathlib import Path

import httpx

from clawmanager_client._base.errors import UnavailableError
from clawmanager_client._base.variables import Variables
from clawmanager_client._wire.proxy import proxy_for
from clawmanager_client._wire.transport import blocking_transport, deadline_at


def send(request: httpx.Request, seconds: float, *, most_bytes: int = 0) -> tuple[int, bytes]:
    """The reply's status, and its body's start. Raises `UnavailableError` if none comes."""
    env, url = Variables(), str(request.url)
    ca_file = env.text("SSL_CERT_FILE", default="")
    request.extensions["timeout"] = dict.fromkeys(("connect", "read", "write", "pool"), seconds)
    if request.url.userinfo:
        request = next(
            httpx.BasicAuth(request.url.username, request.url.password).auth_flow(request)
        )
    try:
        with (
            blocking_transport(
                url, proxy_for(url, env), Path(ca_file) if ca_file else None
            ) as pool,
            deadline_at(time.monotonic() + seconds),
        ):
            body = b""
            # A body that breaks off leaves the status standing.
            with closing(response := pool.handle_request(request)), suppress(httpx.HTTPError):
                chunks = response.iter_raw()
                while len(body) < most_bytes and (chunk := next(chunks, b"")):
                    body += chunk
    except httpx.HTTPError as error:
        raise UnavailableError(
            f"no answer from {request.url.host}: {error or 'timed out'}"
        ) from None
    return response.status_code, body
