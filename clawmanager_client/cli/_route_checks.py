"""Checks the way to the server: proxy, DNS, TLS, the reply and the clock. And the LLM gateway."""

import email.utils
import time
from collections.abc import Iterator

import httpcore
import httpx

from clawmanager_client._base.errors import ClawManagerError, SettingsError, UnavailableError
from clawmanager_client._wire.outside import send
from clawmanager_client._wire.settings import API_PREFIX, Settings
from clawmanager_client._wire.transport import resolve
from clawmanager_client.agent._config.bootstrap import Llm
from clawmanager_client.toolkit._finding import Finding

_SECONDS = 5.0
_SKEW_SECONDS = 30


def check_route(settings: Settings) -> Iterator[Finding]:
    first_hop = httpx.URL(settings.proxy or settings.base_url)
    host = httpx.URL(settings.base_url).host
    bypass = f"If ClawManager is inside the cluster, add {host} to NO_PROXY."
    if settings.proxy:
        yield Finding("proxy", "warning", f"requests go through {first_hop.host}", bypass)
    else:
        yield Finding("proxy", "ok", "none is used for the control plane")
    try:
        addresses = resolve(first_hop.host, _SECONDS)
    except httpcore.ConnectError as error:
        yield Finding("dns", "error", str(error), "Check the name, and the pod's DNS settings.")
        return
    yield Finding("dns", "ok", f"{first_hop.host} is {addresses[0]}")
    try:
        # With no token, ClawManager answers 401 and changes nothing.
        url = f"{settings.base_url}{API_PREFIX}/config/revisions/0"
        response, body = send(httpx.Request("GET", url), _SECONDS)
    except SettingsError as error:
        yield Finding("tls", "error", str(error), "Point it at a PEM file.")
    except UnavailableError as error:
        if "SSL" in str(error):
            remedy = "Check the URL, or set SSL_CERT_FILE to the authority's certificate."
            yield Finding("tls", "error", f"the TLS handshake failed: {error}", remedy)
        else:
            what = "the proxy" if settings.proxy else "ClawManager"
            cause = error.reason.partition(": ")[2]
            detail = f"cannot reach {what} at {first_hop.netloc.decode()}: {cause}"
            remedy = "Check that it runs, the port, and any network policy."
            yield Finding("server", "error", detail, bypass if settings.proxy else remedy)
    else:
        yield from _check_reply(settings, response, body)


def check_llm(llm: Llm | None) -> Iterator[Finding]:
    """Listing the models costs nothing, and needs the key."""
    if llm is None:
        return
    headers = {"Authorization": f"Bearer {llm.api_key}"}
    try:
        request = httpx.Request("GET", f"{llm.base_url}/models", headers=headers)
        status = send(request, 5)[0].status_code
    except ClawManagerError as error:
        yield Finding("llm", "error", str(error), "Check CLAWMANAGER_LLM_BASE_URL and NO_PROXY.")
        return
    if status in (401, 403):
        remedy = "Restart the instance from ClawManager, which gives it its current token."
        yield Finding(
            "llm", "error", f"the LLM gateway refuses the injected key ({status})", remedy
        )
    elif status != 200:
        remedy = "Check CLAWMANAGER_LLM_BASE_URL, and that ClawManager has an active model."
        yield Finding("llm", "warning", f"the LLM gateway's /models answered {status}", remedy)
    else:
        yield Finding("llm", "ok", "the LLM gateway accepts the injected key")


def _check_reply(settings: Settings, response: httpx.Response, body: bytes) -> Iterator[Finding]:
    if settings.base_url.startswith("https:"):
        yield Finding("tls", "ok", "the certificate is trusted")
    if response.status_code == 401 and b'"success"' in body:
        yield Finding("server", "ok", "ClawManager answers")
    else:
        detail = f"the answer ({response.status_code}) is not from ClawManager's agent API"
        remedy = "Check CLAWMANAGER_AGENT_BASE_URL's port and path, and that ClawManager is up."
        yield Finding("server", "error", detail, remedy)
    try:
        skew = time.time() - email.utils.parsedate_to_datetime(response.headers["Date"]).timestamp()
    except (KeyError, ValueError):
        return
    if abs(skew) > _SKEW_SECONDS:
        side = "ahead of" if skew > 0 else "behind"
        detail = f"this clock is {abs(skew):.0f} s {side} the server's"
        yield Finding("clock", "warning", detail, "Turn on time sync on the node.")
    else:
        yield Finding("clock", "ok", f"within {_SKEW_SECONDS} s of the server's")
