"""One service under s6."""

import shutil
import subprocess
from pathlib import Path

from clawmanager_client._errors import ClawManagerError
from clawmanager_client.agent._process import ProcessId


class Service:
    def __init__(self, folder: Path) -> None:
        self._folder = folder
        self._status = str(folder / "supervise/status")

    def exists(self) -> bool:
        return self._folder.is_dir()

    def process(self) -> ProcessId | None:
        """From s6's status file, since `s6-svstat` would be a new process every second."""
        try:
            with open(self._status, "rb", buffering=0) as file:
                pid = int.from_bytes(file.read(32)[24:], "big")  # It follows two timestamps.
        except OSError:
            return None
        return ProcessId.of(pid) if pid else None

    def want(self, *, up: bool) -> None:
        command = [shutil.which("s6-svc") or "/command/s6-svc", "-u" if up else "-d", self._folder]
        try:
            done = subprocess.run(command, capture_output=True, text=True, timeout=10, env={})
        except (OSError, subprocess.TimeoutExpired) as error:
            raise ClawManagerError(f"cannot run s6-svc: {error}") from None
        if done.returncode:
            raise ClawManagerError(done.stderr.strip() or f"s6-svc exited with {done.returncode}")
