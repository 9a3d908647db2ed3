"""What the pod engine needs to know about a runtime, and the tenant's side of a start."""

import os
import socket
import subprocess
from abc import ABC, abstractmethod
from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager
from pathlib import Path

from clawmanager_client._base.errors import ClawManagerError
from clawmanager_client._base.variables import Variables
from clawmanager_client.skills._model import SkillLayout

# Exit codes up to 3 mean that the agent was stopped, or cannot work as it is set up.
_SUPERVISE = 'while "$@"; code=$?; [ $code = 1 ] || [ $code -gt 3 ]; do sleep 5; done'


class Launcher(ABC):
    """Says how a runtime's gateway is started. Nothing here may touch a workspace."""

    name: str
    """The pod's runtime type, such as `hermes`."""

    @abstractmethod
    def command(self) -> Sequence[str]:
        """Run as the tenant. It enters `preparing_gateway`, and there execs a server on `$PORT`."""

    def environment(self, persistent_dir: Path) -> Mapping[str, str]:
        """Variables that a request cannot override. The folder is `<workspace>/home/.<name>`."""
        return {}

    def skill_layout(self, persistent_dir: Path) -> SkillLayout:
        """Where a tenant's skills are. By default, in `skills` in that folder."""
        return SkillLayout([persistent_dir / "skills"])


@contextmanager
def preparing_gateway() -> Iterator[None]:
    """Wait for the pod agent's go, and make the home. What the block raises is reported.

    The block should end in an exec, which tells the pod agent that the preparation is over.
    """
    try:
        line = socket.socket(fileno=os.dup(0))
    except OSError:
        raise ClawManagerError("only the pod agent starts this command") from None
    os.dup2(os.open(os.devnull, os.O_RDONLY), 0)
    if not line.recv(1):  # The pod agent died before it had written us down.
        raise SystemExit(1)
    try:
        os.chdir(os.environ["CLAWMANAGER_WORKSPACE_PATH"])
        os.makedirs(os.environ["CLAWMANAGER_AGENT_PERSISTENT_DIR"], 0o700, exist_ok=True)
        yield
    except (ClawManagerError, OSError) as error:
        line.sendall(str(error).encode(errors="replace")[:1000])
        raise SystemExit(1) from None


def start_instance_agent(command: Sequence[str]) -> None:
    """Inside `preparing_gateway`: if the request enables the instance agent, run it beside us.

    It is restarted if it crashes, and ends with the gateway's process group.
    `CLAWMANAGER_GATEWAY_PID` tells it which process to watch.
    """
    if Variables().flag("CLAWMANAGER_AGENT_ENABLED"):
        env = {**os.environ, "CLAWMANAGER_GATEWAY_PID": str(os.getpid())}
        subprocess.Popen(["/bin/sh", "-c", _SUPERVISE, "instance-agent", *command], env=env)
