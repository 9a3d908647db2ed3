"""A runtime's process in a Lite pod, where the instance agent only watches it."""

from pathlib import Path
from typing import Self

from clawmanager_client._base.deadline import Deadline
from clawmanager_client._base.errors import ClawManagerError
from clawmanager_client._base.variables import Variables
from clawmanager_client.toolkit._process import ProcessId, Status, is_listening


class PodGateway:
    """Stands in for `Process` in a Lite pod, whose pod agent starts and stops the gateway."""

    def __init__(self, pid: int, port: int) -> None:
        self._process = ProcessId.of(pid)
        self._port = port
        self._was_ready = False

    @classmethod
    def from_env(cls, variables: Variables) -> Self | None:
        """The gateway beside which the pod agent started us, or None outside a Lite pod."""
        pid = variables.integer("CLAWMANAGER_GATEWAY_PID", default=0)
        return cls(pid, variables.integer("CLAWMANAGER_GATEWAY_PORT", default=0)) if pid else None

    def status(self) -> Status:
        """`starting` until it first listens on its port."""
        if self._process is None or not self._process.is_alive():
            return Status("stopped")
        self._was_ready = self._was_ready or is_listening(self._port)
        return Status("running" if self._was_ready else "starting", self._process.pid)

    def depends_on(self) -> list[int | Path]:
        """What to return from `Runtime.status_depends_on`."""
        return [self._process.pid] if self._process and self._process.is_alive() else []

    def start(self, deadline: Deadline) -> None:
        """Fails the command, with the reason. So do `stop` and `restart`."""
        raise ClawManagerError(
            "in a Lite pod, the pod starts and stops the gateway, not this agent"
        )

    stop = restart = start
