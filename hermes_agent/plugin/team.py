"""Gives Hermes the Team's turns and tools. It talks only to the agent, which holds the Redis login.

Hermes loads this only in the gateway of a Team's member. It decides no outcome: it tells the agent
how each turn ended, and passes tool calls on.
"""

import asyncio
import importlib
import json
import os
import socket
import time
from contextlib import suppress
from contextvars import ContextVar
from dataclasses import dataclass
from functools import partial
from pathlib import Path
from typing import Any

from gateway.config import Platform
from gateway.platforms.base import BasePlatformAdapter, MessageEvent, SendResult
from gateway.session import SessionSource

_NAME = "clawmanager_team"
_SOCKET = os.environ.get("HERMES_TEAM_SOCKET", "")
_TOOL_PATIENCE = 60  # The agent may be restarting.
_STOP_SECONDS = 20
_LONGEST_LINE = 64 << 20


@dataclass
class _Turn:
    id: str
    source: Any
    text: str = ""
    model_error: str = ""
    asked_model: bool = False
    lost_agent: bool = False


# Hermes carries context into the threads of a turn's tools and hooks, and into no other turn's.
_current: ContextVar[_Turn | None] = ContextVar("team_turn", default=None)


def register(ctx: Any) -> None:
    hint = "You work for a Team, with no person present. Deliver with the team tools."
    ctx.register_platform(_NAME, "ClawManager Team", _Adapter, lambda: True, platform_hint=hint)
    schemas = json.loads(Path(__file__).with_name("team_tools.json").read_bytes())
    for schema in schemas:
        ctx.register_tool(schema["name"], "team", schema, partial(_call_tool, schema["name"]))
    # Since 0.22, the model must search for any tool that is not in this list, and may never do so.
    toolsets = vars(importlib.import_module("toolsets"))
    toolsets["_HERMES_CORE_TOOLS"] = [
        *toolsets.get("_HERMES_CORE_TOOLS", ()),
        *(schema["name"] for schema in schemas),
    ]
    ctx.register_hook("post_api_request", _note_request)
    ctx.register_hook("api_request_error", _note_request)


def _note_request(*_: Any, **event: Any) -> None:
    """A request that succeeds makes up for those that failed before it."""
    if turn := _current.get():
        error = event.get("error") or {}
        facts = (event.get("status_code"), error.get("message") or error.get("type"))
        turn.asked_model = True
        turn.model_error = " ".join(map(str, filter(None, facts))) if error else ""


def _call_tool(name: str, arguments: dict[str, Any], **_: Any) -> str:
    if (turn := _current.get()) is None:
        return json.dumps({"ok": False, "error": "the team tools work only in a Team's turn"})
    call = _line({"op": "tool", "turn": turn.id, "name": name, "arguments": arguments})
    if len(call) > 8 << 20:
        return json.dumps({"ok": False, "error": "the call is over the limit of 8 MiB"})
    give_up = time.monotonic() + _TOOL_PATIENCE
    while time.monotonic() < give_up:
        with suppress(OSError), socket.socket(socket.AF_UNIX) as connection:
            connection.settimeout(_TOOL_PATIENCE)
            connection.connect(_own_socket())
            connection.sendall(call)
            with connection.makefile(encoding="utf-8") as lines:
                if (answer := lines.readline()).endswith("\n"):
                    return json.dumps(json.loads(answer), ensure_ascii=False)
        time.sleep(0.25)
    turn.lost_agent = True  # No fault of the model's, so the turn counts as interrupted.
    return json.dumps({"ok": False, "error": "the Team's agent does not answer; try again"})


class _Adapter(BasePlatformAdapter):  # type: ignore[misc]
    # Nothing can be delivered after a turn, so Hermes has to wait for a subagent within it.
    supports_async_delivery = False

    def __init__(self, config: Any) -> None:
        super().__init__(config, Platform(_NAME))
        self._turn: _Turn | None = None
        self._ended: dict[str, Any] | None = None
        self._writer: asyncio.StreamWriter | None = None
        self._listening: asyncio.Task[None] | None = None

    async def connect(self, *, is_reconnect: bool = False) -> bool:
        self._listening = self._listening or asyncio.create_task(self._listen())
        self._mark_connected()
        return True

    async def disconnect(self) -> None:
        if self._listening:
            self._listening.cancel()
        self._listening = None
        self._mark_disconnected()

    async def send(
        self, chat_id: str, content: str, reply_to: Any = None, metadata: Any = None
    ) -> Any:
        """Notices and model errors come here too, so the text serves only a failure's report."""
        if self._turn and self._turn.source.chat_id == chat_id:
            self._turn.text = content[:20_000]
        return SendResult(success=True)

    async def send_clarify(self, *_: Any, **__: Any) -> Any:
        """Otherwise the turn would wait an hour for an answer."""
        return SendResult(success=False, error="no person is present")

    async def get_chat_info(self, chat_id: str) -> dict[str, str]:
        return {"name": "Team", "type": "dm"}

    async def handle_message(self, event: Any) -> None:
        """Hermes would resume an interrupted session by itself, beside the agent's own turn."""

    async def on_processing_complete(self, event: Any, outcome: Any) -> None:
        if self._turn and self._turn.id == event.message_id:
            self._end(self._turn, was_cancelled=outcome.name == "CANCELLED")

    async def _listen(self) -> None:
        while True:
            with suppress(OSError, ValueError):
                reader, self._writer = await asyncio.open_unix_connection(
                    _own_socket(), limit=_LONGEST_LINE
                )
                self._tell(op="listen", turn=self._turn and self._turn.id, ended=self._ended)
                beating = asyncio.create_task(self._say_alive())
                try:
                    async for line in reader:
                        await self._obey(json.loads(line))
                finally:
                    beating.cancel()
                    self._writer.close()
            await asyncio.sleep(0.5)

    async def _say_alive(self) -> None:
        """So that the agent can tell a gateway that is frozen from one that is at work."""
        while True:
            self._tell(op="alive", seconds=60)
            await asyncio.sleep(15)

    async def _obey(self, order: dict[str, Any]) -> None:
        if order["op"] == "turn":
            source = SessionSource(self.platform, order["session"], chat_type="dm", user_id="team")
            self._turn = _Turn(order["turn"], source)
            await self._feed(self._turn, order["text"], order["turn"])
        elif (turn := self._turn) and turn.id == order["turn"]:
            with suppress(TimeoutError):  # The next turn has a session of its own.
                await asyncio.wait_for(self._feed(turn, "/stop", None), _STOP_SECONDS)
            self._end(turn, was_cancelled=True)

    async def _feed(self, turn: _Turn, text: str, message_id: str | None) -> None:
        token = _current.set(turn)
        try:
            # An internal message needs no user's permission.
            event = MessageEvent(text, source=turn.source, message_id=message_id, internal=True)
            await super().handle_message(event)
        except Exception as error:
            turn.text = repr(error)
            self._end(turn, was_cancelled=True)
        finally:
            _current.reset(token)

    def _end(self, turn: _Turn, *, was_cancelled: bool) -> None:
        if self._turn is turn:
            self._turn = None
            self._ended = {
                "turn": turn.id,
                "text": turn.text,
                "model_error": "" if was_cancelled else turn.model_error,
                "interrupted": was_cancelled or turn.lost_agent or not turn.asked_model,
            }
            self._tell(op="ended", ended=self._ended)

    def _tell(self, **message: Any) -> None:
        if self._writer and not self._writer.is_closing():
            self._writer.write(_line(message))


def _own_socket() -> str:
    if os.stat(_SOCKET).st_uid != os.geteuid():
        raise PermissionError(f"{_SOCKET} is another user's")
    return _SOCKET


def _line(message: dict[str, Any]) -> bytes:
    return f"{json.dumps(message)}\n".encode()
