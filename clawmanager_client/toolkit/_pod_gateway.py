"""A runtime's processes in a Lite pod, as a tenant sees them. The pod agent runs them."""

import time
from collections.abc import Mapping
from contextlib import suppress
from typing import Any, Self

from clawmanager_client._base.deadline import Deadline
from clawmanager_client._base.errors import ClawManagerError
from clawmanager_client._base.unix_socket import ask_over_socket
from clawmanager_client._base.variables import Variables
from clawmanager_client.toolkit._process import Status

POD_SOCKET = "CLAWMANAGER_POD_SOCKET"
_FRESH_SECONDS = 6
_latest: dict[str, tuple[float, dict[str, Any]]] = {}
"""By socket, the last answer to any `PodGateway` in this process, and its time."""


class PodGateway:
    """Stands in for `Process` in a Lite pod, whose pod agent starts and stops the gateway."""

    def __init__(self, _socket_path: str) -> None:
        self._socket_path = _socket_path
        self._last: dict[str, Any] = {}

    @classmethod
    def from_env(cls, variables: Variables) -> Self | None:
        """The gateway beside which the pod agent started us, or None outside a Lite pod."""
        path = variables.text(POD_SOCKET, default="")
        return cls(path) if path else None

    @property
    def is_asleep(self) -> bool:
        """As of the last `status`. It is `running` all the same, since a request wakes it."""
        return self._last.get("phase") == "asleep"

    def status(self, version: str | None = None) -> Status:
        """As the pod agent sees it."""
        match self._ask():
            case {"phase": "running", "pid": pid}:
                return Status("running", pid, version)
            case {"phase": "asleep"}:
                return Status("running", None, version)
            case {"phase": "error", "detail": detail}:
                return Status("error", None, version, detail or "")
            case {"phase": "starting"}:
                return Status("starting", None, version)
        return Status("unknown", detail="the pod agent does not answer")

    def want(self, reasons: Mapping[str, str]) -> None:
        """Ask for the `Launcher.helpers` of these names. An empty reason takes that back.

        A wanted helper is started again if it fails, after a pause that grows. One that exits with
        0 waits five minutes. A new reason ends either wait. No helper is ended by this call.
        """
        self._ask(helpers=dict(reasons))

    def helper(self, name: str) -> Status:
        """How that helper was doing at the last `status` or `want`."""
        return Status(**self._last.get("helpers", {}).get(name, {"state": "unknown"}))

    def start(self, deadline: Deadline) -> None:
        """Fails the command, with the reason. So do `stop` and `restart`."""
        raise ClawManagerError(
            "in a Lite pod, the pod starts and stops the gateway, not this agent"
        )

    stop = restart = start

    def _recent_answer(self, *, may_ask: bool = True) -> dict[str, Any]:
        """The runtime asks every few seconds anyway, which spares the pod a second call."""
        at, answer = _latest.get(self._socket_path, (-_FRESH_SECONDS, {}))
        return self._ask() if may_ask and time.monotonic() - at >= _FRESH_SECONDS else answer

    def _ask(self, **request: object) -> dict[str, Any]:
        answer = {}
        with suppress(OSError, ValueError):
            answer = ask_over_socket(self._socket_path, request, 5)
        self._last = answer
        _latest[self._socket_path] = time.monotonic(), answer
        return answer
