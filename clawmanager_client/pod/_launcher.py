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
from clawmanager_client.agent._home.modes import restore_modes
from clawmanager_client.pod import _forked
from clawmanager_client.pod._failures import Failure
from clawmanager_client.skills._model import SkillLayout

# Exit codes up to 3 mean that the agent was stopped, or cannot work as it is set up.
_RESTART = 'while [ $code = 1 ] || [ $code -gt 3 ]; do sleep 5; "$@"; code=$?; done'


class Launcher(ABC):
    """Says how a runtime's gateway is started. Nothing here may touch a workspace."""

    name: str
    """The pod's runtime type, such as `hermes`."""

    joins_teams: bool = False
    """Whether its instance agent can be a Team's worker. Otherwise a member is refused."""

    preload: Sequence[str] = ()
    """Modules to import once for all tenants, which saves each most of its memory and start time.

    If there are any, `command` and the instance agent run as forks of a process that has imported
    them. Each must then be `[sys.executable, "-P", "-m", module, ...]`, or it starts as usual.
    That process is root, has no tenant's variables, and waits for any thread that they start.
    """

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
        home = Path(os.environ["CLAWMANAGER_AGENT_PERSISTENT_DIR"])
        home.mkdir(0o700, parents=True, exist_ok=True)
        restore_modes(home, home / f"{os.environ['CLAWMANAGER_RUNTIME_TYPE']}-agent")
        yield
    except ClawManagerError as error:
        line.sendall(Failure("invalid_configuration", str(error)).encode())
        raise SystemExit(1) from None
    except OSError as error:
        failure = Failure.of_os_error(error, "workspace_unusable", "it cannot be prepared")
        line.sendall(failure.encode())
        raise SystemExit(1) from None


def start_instance_agent(command: Sequence[str]) -> None:
    """Inside `preparing_gateway`: if the request enables the instance agent, run it beside us.

    It is restarted if it crashes, and ends with the gateway's process group.
    `CLAWMANAGER_GATEWAY_PID` tells it which process to watch.
    """
    if not Variables().flag("CLAWMANAGER_AGENT_ENABLED"):
        return
    watched = {"CLAWMANAGER_GATEWAY_PID": str(os.getpid())}

    def supervise(first_run: str, stdin: int | None = None) -> None:
        shell = ["/bin/sh", "-c", f"{first_run}; {_RESTART}", "instance-agent", *command]
        subprocess.Popen(shell, env={**os.environ, **watched}, stdin=stdin)

    if not (_forked.is_fork and _forked.can_run_in_fork(command)):
        supervise('"$@"; code=$?')
        return
    # The shell is not the fork's parent, so it is told the exit code. Silence means a crash.
    reader, writer = os.pipe()
    supervise("read -r code || code=1", reader)
    if os.fork() == 0:
        try:
            _forked.close_files(keep=writer)
            os.environ.update(watched)
            os.write(writer, b"%d\n" % _forked.run_in_fork(command))
        finally:
            os._exit(0)
    os.close(reader)
    os.close(writer)
