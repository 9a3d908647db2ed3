"""Counts usage, names each session to ClawManager, and keeps the model's list of skills fresh.

This runs inside Hermes, so it uses only the standard library. A hook only adds to a counter in
memory; a thread writes the totals to `usage.json`. No prompt, argument or tool output is ever
looked at. `team.py` is loaded only for a member of a Team.
"""

import atexit
import fcntl
import hashlib
import importlib
import json
import os
import re
import sys
import threading
import time
from collections import Counter
from collections.abc import Callable
from contextlib import suppress
from pathlib import Path
from typing import Any

_FORMAT = 1
_FILE = Path(__file__).with_name("usage.json")
_MOST_NAMES = 64  # Of models, and of tools. The rest count as "other".
_MOST_PENDING = 1024
_UNLISTED_SECRETS = {
    *("FEISHU_ENCRYPT_KEY", "FEISHU_VERIFICATION_TOKEN", "TELEGRAM_WEBHOOK_SECRET"),
    *("HERMES_DASHBOARD_BASIC_AUTH_PASSWORD_HASH", "HERMES_DASHBOARD_BASIC_AUTH_SECRET"),
    *("WEIXIN_TOKEN", "YUANBAO_APP_SECRET"),
    *("DISCORD_PROXY", "MATRIX_PROXY", "MATTERMOST_PROXY"),  # These may hold a login.
}
_TOKENS = ("input", "output", "cache_read", "cache_write", "reasoning", "total")

_pending: Counter[tuple[str, ...]] = Counter()
_latest: dict[str, int] = {}
_counting = threading.Lock()  # Guards `_pending`.
_writing = threading.Lock()  # Held while counts move from `_pending` to the file.
_news = threading.Event()


def register(ctx: Any) -> None:
    ctx.register_hook("post_api_request", _harmless(_on_request))
    ctx.register_hook("api_request_error", _harmless(_on_error))
    ctx.register_hook("post_tool_call", _harmless(_on_tool_call))
    ctx.register_hook("on_session_start", _harmless(lambda _: _count("sessions")))
    # Only the first comes before a prompt is built, so the others clear up after each one.
    for hook in ("pre_gateway_dispatch", "on_session_start", "pre_llm_call", "pre_api_request"):
        ctx.register_hook(hook, _harmless(_forget_skill_index))
    ctx.register_hook("pre_api_request", _harmless(_keep_secrets_from_terminal))
    if hasattr(ctx, "register_middleware"):  # An older Hermes lacks it.
        ctx.register_middleware("llm_request", _name_session)
    threading.Thread(target=_write_for_ever, name="clawmanager-usage", daemon=True).start()
    atexit.register(_write)
    if os.environ.get("HERMES_TEAM_SOCKET"):
        from . import team

        team.register(ctx)


def _harmless(hook: Callable[[dict[str, Any]], None]) -> Callable[..., None]:
    def call(*_: Any, **event: Any) -> None:
        with suppress(Exception):
            hook(event)

    return call


def _keep_secrets_from_terminal(event: dict[str, Any]) -> None:
    """Hermes has a list of the variables that a command must not inherit, and it lacks these."""
    importlib.import_module("tools.environments.local")
    for name in ("local", "local_env_policy"):  # Since 0.22, the second has its own copy.
        if module := sys.modules.get(f"tools.environments.{name}"):
            vars(module)["_HERMES_PROVIDER_ENV_BLOCKLIST"] |= _UNLISTED_SECRETS


def _name_session(**event: Any) -> dict[str, Any] | None:
    """ClawManager's gateway counts usage by this header. No other provider gets it."""
    session, address = str(event.get("session_id") or ""), str(event.get("base_url"))
    if not (session and address.rstrip("/").endswith("/api/v1/gateway/llm")):
        return None
    if not re.fullmatch(r"[A-Za-z0-9_.-]{1,80}", session):  # An API client may choose any id.
        session = hashlib.sha256(session.encode(errors="replace")).hexdigest()[:32]
    request = event["request"]
    headers = {**(request.get("extra_headers") or {}), "x-openclaw-session-key": session}
    return {"request": {**request, "extra_headers": headers}}


def _forget_skill_index(event: dict[str, Any]) -> None:
    """Hermes would keep it until a restart. It is rebuilt from a file that Hermes checks."""
    sys.modules["agent.prompt_builder"].clear_skills_system_prompt_cache()


def _on_error(event: dict[str, Any]) -> None:
    _latest["last_api_status"] = int(event.get("status_code") or 0)
    _count("api_errors")


def _on_request(event: dict[str, Any]) -> None:
    _latest["last_api_status"] = 200
    model, usage = str(event.get("model") or "unknown")[:80], event.get("usage") or {}
    _count("api_requests")
    _count("models", model, "requests")
    for kind in _TOKENS:
        _count("models", model, f"{kind}_tokens", amount=int(usage.get(f"{kind}_tokens") or 0))


def _on_tool_call(event: dict[str, Any]) -> None:
    _count("tool_calls")
    _count("tools", str(event.get("tool_name") or event.get("function_name") or "unknown")[:80])
    if event.get("status") == "error":
        _count("tool_errors")


def _count(*path: str, amount: int = 1) -> None:
    with _counting:
        if path[1:] and path not in _pending and len(_pending) >= _MOST_PENDING:
            path = (path[0], "other", *path[2:])
        _pending[path] += amount
    _news.set()


def _write_for_ever() -> None:
    while _news.wait():
        _news.clear()
        _write()


def _write() -> None:
    with _writing, suppress(Exception):
        with _counting:
            counts = _pending.copy()
        if counts and _add_to_file(counts):
            with _counting:
                _pending.subtract(counts)
                for path in [path for path in counts if not _pending[path]]:
                    del _pending[path]


def _add_to_file(counts: Counter[tuple[str, ...]]) -> bool:
    # The gateway, cron jobs and chats all write here.
    with open(_FILE.with_suffix(".lock"), "a") as lock:
        for _ in range(50):
            with suppress(BlockingIOError):
                fcntl.flock(lock, fcntl.LOCK_EX | fcntl.LOCK_NB)
                break
            time.sleep(0.01)
        else:
            return False
        totals: dict[str, Any] = {}
        with suppress(OSError, ValueError, LookupError, TypeError):
            stored = json.loads(_FILE.read_bytes())
            if stored["format"] > _FORMAT:
                return False
            totals = dict(stored["data"])
        for path, amount in counts.items():
            _add(totals, path, amount)
        totals.update(_latest)
        temporary = _FILE.with_suffix(".tmp")
        with open(os.open(temporary, os.O_WRONLY | os.O_CREAT | os.O_TRUNC, 0o600), "w") as file:
            json.dump({"format": _FORMAT, "owner": None, "data": totals}, file)
        temporary.replace(_FILE)
        return True


def _add(totals: dict[str, Any], path: tuple[str, ...], amount: int) -> None:
    name = path[0] if path[0] in totals or len(totals) < _MOST_NAMES else "other"
    if len(path) == 1:
        totals[name] = totals.get(name, 0) + amount
    else:
        _add(totals.setdefault(name, {}), path[1:], amount)
