"""Gives each turn to `Runtime.run_turn`, in place of a runtime that connects to the socket."""

import json
import os
import signal
import socket
import subprocess
import tempfile
import threading
from collections.abc import Callable, Mapping, Sequence
from contextlib import suppress
from functools import partial
from pathlib import Path
from typing import Any

from clawmanager_client._base.errors import ClawManagerError
from clawmanager_client._base.libc import SET_PDEATHSIG, prctl
from clawmanager_client._base.unix_socket import ask_over_socket
from clawmanager_client.toolkit._secrets import runtime_environment

TOOLS: list[dict[str, Any]] = json.loads(Path(__file__).with_name("tools.json").read_bytes())
TURN_VARIABLE = "CLAWMANAGER_TEAM_TURN"


def call_tool(handle: str, name: str, arguments: Mapping[str, Any]) -> dict[str, Any]:
    """`handle` is a turn's id, `@`, and the worker's socket."""
    turn, _, address = handle.partition("@")
    with suppress(OSError, ValueError):
        request = {"op": "tool", "turn": turn, "name": name, "arguments": arguments}
        return ask_over_socket(address, request, 60)
    return {"ok": False, "error": "the Team's agent does not answer; try again"}


class Turn:
    """One run of the model on a Team's assignment. `Runtime.run_turn` is given it."""

    text: str
    """The prompt."""
    session: str
    """An id that is the same for all turns of one assignment. Use it to keep their history."""
    cancelled: threading.Event
    """Set when the turn has to end."""

    def __init__(self, _order: Mapping[str, str], _address: Path) -> None:
        self.text, self.session = _order["text"], _order["session"]
        self.cancelled = threading.Event()
        self._id = _order["turn"]
        self._handle = f"{self._id}@{_address}"

    def call(self, name: str, arguments: Mapping[str, Any]) -> dict[str, Any]:
        """Call one of `TOOLS`. The answer has `ok`, and is meant for the model."""
        return call_tool(self._handle, name, arguments)

    def run(self, argv: Sequence[str], *, env: Mapping[str, str] | None = None) -> str:
        """Run a program, and return the end of its output. It is killed if the turn is cancelled.

        It gets `env`, or else `runtime_environment()`, and `CLAWMANAGER_TEAM_TURN`. With that,
        `python -m clawmanager_client.team` is an MCP server for this turn's tools.
        Raises `ClawManagerError` if the program fails.
        """
        env = {**(runtime_environment() if env is None else env), TURN_VARIABLE: self._handle}
        with tempfile.TemporaryFile() as output:
            options: Any = {"stdin": subprocess.DEVNULL, "stdout": output, "stderr": output}
            # If the agent is killed, its next run repeats the turn. So the program ends with us.
            options["preexec_fn"] = partial(prctl, SET_PDEATHSIG, signal.SIGKILL)
            with subprocess.Popen(argv, env=env, start_new_session=True, **options) as child:
                while child.poll() is None:
                    if self.cancelled.wait(0.2):
                        os.killpg(child.pid, signal.SIGKILL)
                        child.wait()
            output.seek(max(0, os.fstat(output.fileno()).st_size - 4000))
            text = output.read().decode(errors="replace").strip()
        if child.returncode:
            raise ClawManagerError(f"{argv[0]} ended with code {child.returncode}: {text[-800:]}")
        return text


class TurnRunner:
    def __init__(self, address: Path, run_turn: Callable[[Turn], str]) -> None:
        self._address = address
        self._run_turn = run_turn
        self._turn: Turn | None = None
        self._ended: dict[str, Any] | None = None
        self._thread = threading.Thread()

    def listen(self) -> None:
        """Until the worker hangs up. Raises `OSError`."""
        with socket.socket(socket.AF_UNIX) as self._connection:
            self._connection.connect(os.fspath(self._address))
            self._tell(op="listen", turn=self._turn and self._turn._id, ended=self._ended)
            for order in map(json.loads, self._connection.makefile("rb")):
                if order["op"] == "turn":
                    self._turn = turn = Turn(order, self._address)
                    self._thread = threading.Thread(target=self._run, args=[turn], daemon=True)
                    self._thread.start()
                elif self._turn:
                    self._turn.cancelled.set()

    def cancel(self) -> None:
        if turn := self._turn:
            turn.cancelled.set()
            self._thread.join(1)

    def _run(self, turn: Turn) -> None:
        text = failure = ""
        try:
            text = self._run_turn(turn)
        except BaseException as error:  # A command line's `main` may call `sys.exit`.
            failure = "" if turn.cancelled.is_set() else str(error) or repr(error)
        outcome = {"text": text, "model_error": failure, "interrupted": turn.cancelled.is_set()}
        self._ended, self._turn = {"turn": turn._id, **outcome}, None
        with suppress(OSError):  # The next connection says it.
            self._tell(op="ended", ended=self._ended)

    def _tell(self, **message: object) -> None:
        self._connection.sendall(f"{json.dumps(message, default=str)}\n".encode())
