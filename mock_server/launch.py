"""Runs an agent as a black box, and makes sure that nothing it started outlives it."""

import os
import secrets
import shutil
import signal
import socket
import subprocess
from collections.abc import Mapping, Sequence
from contextlib import suppress
from pathlib import Path
from typing import Self

import psutil

# A real instance's variables would send the agent somewhere other than the mock.
_NOT_INHERITED = ("CLAWMANAGER_", "HERMES_", "OPENCLAW_", "RUNTIME_", "MINIO_", "OPENAI_")
_MARK = "MOCK_AGENT_RUN"


def clean_environment() -> dict[str, str]:
    return {k: v for k, v in os.environ.items() if not k.startswith(_NOT_INHERITED)}


def scratch_environment(home: Path, skills: Path) -> dict[str, str]:
    """Keeps a Hermes agent away from this machine's own Hermes, service and desktop."""
    return {
        "HERMES_HOME": str(home),
        "HERMES_SKILL_DIRS": str(skills),
        "HERMES_GATEWAY_SERVICE": str(home / "no-service"),
        "HERMES_DESKTOP_PORT": "0",
    }


def scratch_pod_environment(folder: Path, port: int = 0) -> dict[str, str]:
    """Keeps a pod agent on loopback, and away from this machine's cgroups and other processes."""
    if not port:
        with socket.create_server(("127.0.0.1", 0)) as trial:
            port = trial.getsockname()[1]
    return {
        "POD_UID": f"pod-{port}",
        "RUNTIME_AGENT_LISTEN_ADDR": f"127.0.0.1:{port}",
        "RUNTIME_AGENT_DATA_DIR": str(folder / "data"),
        "RUNTIME_GATEWAY_HOST": "127.0.0.1",
        "RUNTIME_GATEWAY_CGROUPS": "false",
        "RUNTIME_GATEWAY_OWNS_UID": "false",
    }


def require_program(name: str) -> None:
    if shutil.which(name) is None:
        raise FileNotFoundError(f"cannot run {name}: it is not an executable file, or not on PATH")


class AgentProcess:
    def __init__(
        self, command: Sequence[str], env: Mapping[str, str], log: Path | None = None
    ) -> None:
        """Output goes to `log`, or to ours."""
        self.command = list(command)
        self.env = {**env, _MARK: secrets.token_hex(8)}
        self.log = log
        self._process: subprocess.Popen[bytes] | None = None
        self._descendants: set[psutil.Process] = set()

    def __enter__(self) -> Self:
        self.start()
        return self

    def __exit__(self, *exc_info: object) -> None:
        self.stop()
        self.kill_leftovers()

    @property
    def pid(self) -> int:
        assert self._process is not None
        return self._process.pid

    @property
    def exit_code(self) -> int | None:
        return self._process.poll() if self._process else None

    @property
    def has_crashed(self) -> bool:
        """An end by SIGTERM, SIGINT or SIGKILL is taken to be someone's doing."""
        return self.exit_code not in (None, 0, -signal.SIGTERM, -signal.SIGINT, -signal.SIGKILL)

    def output(self) -> str:
        return self.log.read_text(errors="replace") if self.log and self.log.exists() else ""

    def start(self) -> None:
        output = self.log.open("ab") if self.log else None
        try:
            self._process = subprocess.Popen(
                self.command,
                env=self.env,
                stdin=subprocess.DEVNULL,
                stdout=output,
                stderr=output,
                start_new_session=True,
            )
        finally:
            if output:
                output.close()

    def stop(self, number: int = signal.SIGTERM, patience: float = 5) -> int | None:
        """Signal its process group, kill it if it lingers, and return its exit code."""
        if self._process is None or self._process.poll() is not None:
            return self.exit_code
        with suppress(psutil.Error):
            self._descendants.update(psutil.Process(self.pid).children(recursive=True))
        for attempt in (number, signal.SIGKILL):
            with suppress(ProcessLookupError):
                os.killpg(self.pid, attempt)
            with suppress(subprocess.TimeoutExpired):
                return self._process.wait(patience)
        return None

    def kill_leftovers(self) -> None:
        """End the descendants that we saw, and the orphans that carry our mark."""
        for process in psutil.process_iter():
            with suppress(psutil.Error, OSError):
                if process in self._descendants or process.environ().get(_MARK) == self.env[_MARK]:
                    process.kill()
