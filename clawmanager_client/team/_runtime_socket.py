"""The private socket over which the runtime takes turns and calls tools. Each line is JSON."""

import json
import logging
import os
import socket
import socketserver
import stat
from collections.abc import Callable
from contextlib import suppress
from pathlib import Path
from typing import Any

from clawmanager_client._base.text import encodable
from clawmanager_client.team._envelopes import MOST_BYTES
from clawmanager_client.team._events import Json
from clawmanager_client.team._work import TurnEnd, Work

log = logging.getLogger("clawmanager")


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
        self._cancelled = ""
        self.turn = ""
        """The turn that the runtime is busy with."""

    @property
    def is_connected(self) -> bool:
        return self._listener is not None

    def start_turn(self, order: Json) -> None:
        self.turn = order["turn"]
        self._tell({"op": "turn", **order})

    def cancel_turn(self) -> None:
        if self._cancelled != self.turn:
            self._cancelled = self.turn
            self._tell({"op": "cancel", "turn": self.turn})

    def hang_up(self) -> None:
        if self._listener:
            with suppress(OSError):
                self._listener.shutdown(socket.SHUT_RDWR)
        self._listener = None

    def finish_request(self, request: Any, client_address: Any) -> None:
        try:
            with request.makefile("rb") as lines:
                while (line := lines.readline(MOST_BYTES)).endswith(b"\n"):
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
        with self._work.changed:
            if ended := message.get("ended"):
                turn, text, error = (
                    encodable(str(ended.get(n) or "")) for n in ("turn", "text", "model_error")
                )
                end = TurnEnd(turn, text, error, was_interrupted=bool(ended.get("interrupted")))
                self._work.end_turn(end)
                self.turn = "" if self.turn == end.turn else self.turn
            if message["op"] == "listen":
                self.hang_up()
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
