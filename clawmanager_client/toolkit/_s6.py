"""One service under s6."""

import shutil
import subprocess
from pathlib import Path

from clawmanager_client._base.errors import ClawManagerError
from clawmanager_client._base.storage import read_start
from clawmanager_client.toolkit._process import ProcessId

_FINISHING = 2


class S6Service:
    """A service that s6 supervises, by its live folder, such as `/run/service/my-runtime`."""

    def __init__(self, folder: Path) -> None:
        self._folder = folder
        self._status = str(folder / "supervise/status")

    def exists(self) -> bool:
        """False where the image has no such service, or no s6."""
        return self._folder.is_dir()

    def process(self) -> ProcessId | None:
        """Its process, if it is up. This reads s6's status file, and starts no program."""
        status = read_start(self._status)
        pid = int.from_bytes(status[24:32], "big")  # It follows two timestamps.
        # A flag in the last byte says that the pid is that of the `finish` script.
        return ProcessId.of(pid) if pid and not status[-1] & _FINISHING else None

    def start(self) -> None:
        """Have s6 start it and keep it up. This does not wait."""
        self._control("-u")

    def stop(self) -> None:
        """Have s6 stop it and keep it down. This does not wait."""
        self._control("-d")

    def _control(self, option: str) -> None:
        command = [shutil.which("s6-svc") or "/command/s6-svc", option, str(self._folder)]
        try:
            done = subprocess.run(command, capture_output=True, text=True, timeout=10, env={})
        except (OSError, subprocess.TimeoutExpired) as error:
            raise ClawManagerError(f"cannot run s6-svc: {error}") from None
        if done.returncode:
            raise ClawManagerError(done.stderr.strip() or f"s6-svc exited with {done.returncode}")
