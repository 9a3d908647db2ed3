"""What the pod engine needs to know about a runtime, and the tenant's side of a start."""

import errno
import os
import socket
import tempfile
from abc import ABC, abstractmethod
from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager
from pathlib import Path

from clawmanager_client._base.errors import ClawManagerError
from clawmanager_client._base.variables import Variables
from clawmanager_client.agent._home.modes import restore_modes
from clawmanager_client.pod._failures import Failure
from clawmanager_client.skills._model import SkillLayout, attach_folder
from clawmanager_client.toolkit._pod_gateway import PodGateway


class Launcher(ABC):
    """Says how a runtime's gateway is started. Nothing here may touch a workspace."""

    name: str
    """The pod's runtime type, such as `hermes`."""

    joins_teams: bool = False
    """Whether its instance agent can be a Team's worker. Otherwise a member is refused."""

    preload: Sequence[str] = ()
    """Your modules, to import once for all tenants. That saves each most of their memory.

    A command of the form `[sys.executable, "-P", "-m", module, ...]` runs as a fork if the module's
    package is among them. They are imported as root, with no tenant's variables.
    """
    ports: int = 1
    """How many ports in a row a gateway needs, from `$PORT` on.

    The pod keeps the others free. A server can bind them with `SO_REUSEADDR`, as most do.
    """
    idle_path: str | None = None
    """A path that the gateway answers with 204 while it could be ended with no loss.

    With one, a gateway that has no connection and no child process sleeps until the next request.
    """

    settings_files: Sequence[str] = ()
    """Names in the persistent directory. A failed gateway is tried again if one changes."""

    @abstractmethod
    def command(self) -> Sequence[str]:
        """Run as the tenant. It enters `preparing_gateway`, and there execs a server on `$PORT`.

        It is run again whenever the gateway has failed, or wakes.
        """

    def helpers(self) -> Mapping[str, Sequence[str]]:
        """More commands by name, which run as the tenant when `PodGateway.want` asks for them."""
        return {}

    def environment(self, persistent_dir: Path) -> Mapping[str, str]:
        """Variables that a request cannot override. The folder is `<workspace>/home/.<name>`."""
        return {}

    def capabilities(self) -> Mapping[str, object]:
        """What the pod offers in its `/v1/health`, by name.

        It is called on a thread when the pod starts, so it may take a while to check them. If it
        raises `ClawManagerError`, that is logged, and it is called again after a pause.
        """
        return {}

    def skill_layout(self, persistent_dir: Path) -> SkillLayout:
        """Where a tenant's skills are. The first root must stay the one that ClawManager writes to.

        That is `skills` in that folder, or for the type `openclaw`, `workspace/skills`.
        """
        return SkillLayout([persistent_dir / attach_folder(self.name)])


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
    if not line.recv(1):  # The pod agent has died.
        raise SystemExit(1)
    try:
        os.chdir(os.environ["CLAWMANAGER_WORKSPACE_PATH"])
        home = Path(os.environ["CLAWMANAGER_AGENT_PERSISTENT_DIR"])
        home.mkdir(0o700, parents=True, exist_ok=True)
        restore_modes(home, home / f"{os.environ['CLAWMANAGER_RUNTIME_TYPE']}-agent")
        yield
    except ClawManagerError as error:
        line.sendall((_full_volume() or Failure("invalid_configuration", str(error))).encode())
        raise SystemExit(1) from None
    except OSError as error:
        failure = Failure.of_os_error(error, "workspace_unusable", "it cannot be prepared")
        line.sendall(failure.encode())
        raise SystemExit(1) from None


def _full_volume() -> Failure | None:
    """Settings that could not be written look just like settings that are wrong."""
    try:
        with tempfile.TemporaryFile(dir=".", buffering=0) as file:
            file.write(bytes(64 << 10))
            os.fsync(file.fileno())
    except OSError as error:
        if error.errno in (errno.ENOSPC, errno.EDQUOT):
            return Failure("workspace_unusable", "the volume of the workspaces is full")
    return None


def start_instance_agent(command: Sequence[str]) -> None:
    """Inside `preparing_gateway`: if the request enables the instance agent, have the pod run it.

    It runs for as long as the tenant does, and is started again if it ends.
    """
    if gateway := PodGateway.from_env(Variables()):
        gateway._ask(agent=list(command))
