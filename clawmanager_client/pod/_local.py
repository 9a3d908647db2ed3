"""The pod agent, as a command that runs in its pod sees it, under `kubectl exec`.

They talk over a socket in the pod's data folder, which only the agent's own user can open. A
request is a line of JSON, and so is the answer. `_local_server.py` is the other end.
"""

import os
import signal
import sys
import tempfile
import traceback
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

from clawmanager_client._base.errors import ClawManagerError
from clawmanager_client._base.terminal import print_error
from clawmanager_client._base.unix_socket import ask_over_socket
from clawmanager_client._base.variables import Variables
from clawmanager_client.pod._confinement import Confinement


def data_dir_of(env: Variables) -> Path:
    return env.path("RUNTIME_AGENT_DATA_DIR", default="/var/lib/clawmanager-pod")


@contextmanager
def socket_address(data_dir: Path) -> Iterator[str]:
    """An address may have only 108 bytes, and the folder's path may have more."""
    folder = os.open(data_dir, os.O_PATH)
    try:
        yield f"/proc/self/fd/{folder}/socket"
    finally:
        os.close(folder)


@dataclass(frozen=True)
class LocalTenant:
    confinement: Confinement
    environment: dict[str, str] = field(repr=False)

    def run(self, work: Callable[[], int], *, reads_input: bool = False) -> int:
        """Run `work` in a fork that is the tenant's, with its variables. Returns the exit code."""
        sys.stdout.flush()
        if (pid := os.fork()) == 0:
            code = 1
            try:
                self._become(reads_input=reads_input)
                code = work()
                sys.stdout.flush()
            except (ClawManagerError, OSError) as error:
                print_error(error)
                code = 1
            except Exception:
                traceback.print_exc()
            finally:
                os._exit(code)
        try:
            code = os.waitstatus_to_exitcode(os.waitpid(pid, 0)[1])
        except KeyboardInterrupt:
            os.killpg(pid, signal.SIGINT)
            raise
        if code < 0:
            raise ClawManagerError(f"it was ended by signal {-code}; see the pod's log")
        return code

    def _become(self, *, reads_input: bool) -> None:
        os.setsid()  # The tenant's code must not be able to type into the operator's terminal.
        if not reads_input:
            os.dup2(os.open(os.devnull, os.O_RDONLY), 0)
        self.confinement.enter()
        os.environ.clear()
        os.environ.update(self.environment)
        tempfile.tempdir = None
        os.chdir(self.environment["CLAWMANAGER_WORKSPACE_PATH"])


class LocalPod:
    def __init__(self, env: Variables) -> None:
        self.data_dir = data_dir_of(env)

    def overview(self) -> dict[str, Any]:
        return self._ask(op="overview")

    def tenant(self, instance_id: int) -> LocalTenant:
        answer = self._ask(op="tenant", instance_id=instance_id)
        return LocalTenant(Confinement(**answer["confinement"]), answer["environment"])

    def take_import(self, instance_id: int) -> bool:
        """Returns whether what was unpacked has become the home."""
        try:
            return bool(self._ask(op="import", instance_id=instance_id, patience=300)["taken"])
        except ClawManagerError:
            return False

    def _ask(self, patience: float = 10, **request: object) -> dict[str, Any]:
        try:
            with socket_address(self.data_dir) as address:
                answer = ask_over_socket(address, request, patience)
        except PermissionError:
            raise ClawManagerError("only the pod agent's own user, root, may ask it") from None
        except (OSError, ValueError):
            raise ClawManagerError(f"no pod agent answers in {self.data_dir}") from None
        if "error" in answer:
            raise ClawManagerError(answer["error"])
        return answer
