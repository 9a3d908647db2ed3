"""The private socket over which the runtime takes turns and calls tools. Each line is JSON."""

import json
import logging
import math
import os
import socket
import socketserver
import stat
import time
from collections.abc import Callable
from contextlib import suppress
from pathlib import Path
from typing import Any

from clawmanager_client._base.json_size import has_too_many_values
from clawmanager_client._base.text import encodable
from clawmanager_client.team._envelopes import MOST_BYTES
from clawmanager_client.team._events import Json
from clawmanager_client.team._operator import cancel_work, list_work
from clawmanager_client.team._work import TurnEnd, Work

log = logging.getLogger("clawmanager")

_CANCEL_SECONDS, _RECONNECT_SECONDS = 60, 30


class RuntimeSocket(socketserver.ThreadingUnixStreamServer):
    """`work.changed` guards its fields."""

    daemon_threads = True

    def __init__(self, path: Path, work: Work, call_tool: Callable[[str, str, Any], Json]) -> None:
        path.parent.mkdir(0o700, exist_ok=True)
        status = path.parent.lstat()
        if (status.st_uid, status.st_mode) != (os.geteuid(), stat.S_IFDIR | 0o700):
            raise PermissionError(f"{path.parent} is not our own private folder")
        path.unlink(missing_ok=True)
        super().__init__(os.fspath(path), socketserver.BaseRequestHandler)
        self._work = work
        self._call_tool = call_tool
        self._listener: socket.socket | None = None
        self._cancelled, self._cancelled_at = "", 0.0
        self._expected_until = time.monotonic() + _RECONNECT_SECONDS
        self._alive_until = math.inf
        """When the runtime's last `alive` message expires. Sending those is optional."""
        self.turn = ""
        """The turn that the runtime is busy with."""

    @property
    def is_connected(self) -> bool:
        """A runtime that is frozen keeps its socket open, but is not there."""
        return self._listener is not None and time.monotonic() < self._alive_until

    @property
    def is_expected(self) -> bool:
        """A runtime may be at work, and not have noticed yet that we have restarted."""
        return time.monotonic() < self._expected_until

    def start_turn(self, order: Json) -> None:
        self.turn = order["turn"]
        self._tell({"op": "turn", **order})

    def cancel_turn(self) -> None:
        if self._cancelled != self.turn:
            self._cancelled, self._cancelled_at = self.turn, time.monotonic()
            self._tell({"op": "cancel", "turn": self.turn})
        elif time.monotonic() - self._cancelled_at > _CANCEL_SECONDS:
            self.hang_up()  # Health then shows it, and a new connection says what really runs.

    def hang_up(self) -> None:
        if self._listener:
            with suppress(OSError):
                self._listener.shutdown(socket.SHUT_RDWR)
        self._listener = None

    def finish_request(self, request: Any, client_address: Any) -> None:
        try:
            with request.makefile("rb") as lines:
                while (line := lines.readline(MOST_BYTES)).endswith(b"\n"):
                    if has_too_many_values(line):
                        _send(request, {"ok": False, "error": "the call has too many values"})
                    else:
                        self._take(request, json.loads(line))
                if len(line) == MOST_BYTES:
                    _send(request, {"ok": False, "error": "the call is over the limit of 8 MiB"})
        except (OSError, ValueError, LookupError, TypeError, AttributeError) as error:
            log.debug("team: the runtime's connection has ended: %r", error)
        finally:
            with self._work.changed:
                if self._listener is request:
                    self._listener = None
                    self._work.changed.notify_all()

    def _take(self, connection: socket.socket, message: Json) -> None:
        if message["op"] == "tool":
            arguments = dict(message["arguments"])
            _send(connection, self._call_tool(message["turn"], message["name"], arguments))
            return
        if message["op"] in ("list_work", "cancel_work"):
            with self._work.changed:
                is_list = message["op"] == "list_work"
                answer = (
                    list_work(self._work) if is_list else cancel_work(self._work, message["id"])
                )
            _send(connection, answer)
            return
        with self._work.changed:
            if message["op"] == "alive" and connection is self._listener:
                self._alive_until = time.monotonic() + float(message["seconds"])
            if ended := message.get("ended"):
                turn, text, error = (
                    encodable(str(ended.get(n) or "")) for n in ("turn", "text", "model_error")
                )
                end = TurnEnd(turn, text, error, was_interrupted=bool(ended.get("interrupted")))
                self._work.end_turn(end)
                self.turn = "" if self.turn == end.turn else self.turn
            if message["op"] == "listen":
                self.hang_up()
                self._alive_until, self._expected_until = math.inf, 0
                self._listener, self.turn, self._cancelled = connection, message["turn"] or "", ""
                # A turn that outlived us goes on. One that the runtime has lost is taken up again.
                if (running := self._work.running()) and running.turn != self.turn:
                    self._work.end_turn(TurnEnd(running.turn, "", "", was_interrupted=True))
            self._work.changed.notify_all()

    def _tell(self, message: Json) -> None:
        try:
            if self._listener:
                _send(self._listener, message)
        except OSError:
            self.hang_up()


def _send(connection: socket.socket, message: Json) -> None:
    connection.sendall(f"{json.dumps(message)}\n".encode())
