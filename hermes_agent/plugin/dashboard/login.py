"""In Hermes Lite, a request that bears the instance's token needs no login form.

ClawManager's proxy checks the user, and then adds that token to each request. Hermes's own bearer
check covers only paths that are listed one by one, and makes no session, which the chat needs.

The pod agent may also ask here whether the dashboard has work.

Hermes imports this file while it sets up the dashboard. It imports nothing of ours.
"""

import hashlib
import hmac
import os
import sys
import threading
import time
from collections.abc import Awaitable, Callable
from contextlib import suppress
from typing import Any

from fastapi import APIRouter, Request
from fastapi.responses import JSONResponse, Response
from hermes_cli.dashboard_auth import ProviderError, Session, list_session_providers
from hermes_cli.dashboard_auth.cookies import read_session_cookies
from hermes_cli.dashboard_auth.public_paths import PUBLIC_API_PATHS
from hermes_cli.web_server import app

router = APIRouter()  # Hermes expects one.
_TOKEN_SHA256 = os.environ.pop("HERMES_DASHBOARD_TOKEN_SHA256", "")
# Hermes's login has read these by now, and the model's terminal would inherit them.
for _name in ("SECRET", "PASSWORD_HASH") if _TOKEN_SHA256 and list_session_providers() else ():
    os.environ.pop(f"HERMES_DASHBOARD_BASIC_AUTH_{_name}", None)


class _ProxyLogin:
    def __init__(self, app: Callable[..., Awaitable[None]]) -> None:
        self._app = app

    async def __call__(self, scope: dict[str, Any], receive: object, send: object) -> None:
        answer = self._app
        if scope["type"] == "http":  # A WebSocket shows a ticket, which the page asks for by HTTP.
            request = Request(scope)
            if scope["path"] == "/clawmanager/idle":  # The pod agent asks before it ends us.
                answer = Response(status_code=409 if _has_work() else 204)
            elif _bears_the_token(request):
                request.state.session, request.state.token_authenticated = _session(), True
            elif scope["path"] in PUBLIC_API_PATHS and not _is_logged_in(request):
                # These would tell a neighbour in the pod the model, the channels and the plugins.
                answer = JSONResponse({"detail": "Unauthorized"}, status_code=401)
        await answer(scope, receive, send)


def _has_work() -> bool:
    """A turn that was started over `/api/ws` runs in this process, and outlives its connection."""
    # Hermes's background prompts are known only by their threads.
    if any(thread.name.endswith("(run)") for thread in threading.enumerate()):
        return True
    chats = sys.modules.get("tui_gateway.server")
    sessions = getattr(chats, "_sessions", None) if chats else {}
    return sessions is None or any(session.get("running") for session in list(sessions.values()))


def _bears_the_token(request: Request) -> bool:
    scheme, _, token = request.headers.get("authorization", "").partition(" ")
    digest = hashlib.sha256(token.encode()).hexdigest()
    return scheme.lower() == "bearer" and hmac.compare_digest(digest, _TOKEN_SHA256)


def _is_logged_in(request: Request) -> bool:
    cookie, _ = read_session_cookies(request)
    for provider in list_session_providers() if cookie else ():
        with suppress(ProviderError):
            if provider.verify_session(access_token=cookie):
                return True
    return False


def _session() -> Session:
    return Session(
        user_id="clawmanager",
        email="",
        display_name="ClawManager",
        org_id="",
        provider="clawmanager",
        expires_at=int(time.time()) + 3600,
        access_token="",
        refresh_token="",
    )


if _TOKEN_SHA256:
    app.add_middleware(_ProxyLogin)
