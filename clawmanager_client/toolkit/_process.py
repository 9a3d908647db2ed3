"""Finding, starting and stopping a runtime's process, for runtimes with no supervisor."""

import os
import signal
import socket
import subprocess
import threading
import time
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Literal, NamedTuple, get_args

from clawmanager_client._base.deadline import Deadline
from clawmanager_client._base.errors import ClawManagerError
from clawmanager_client._base.state_file import StateFile
from clawmanager_client._base.storage import read_start
from clawmanager_client.toolkit._secrets import runtime_environment

_State = Literal["starting", "running", "ready", "stopped", "error", "unknown"]
_STATES = get_args(_State)
_SILENT_SECONDS, _START_SECONDS = 30, 300
SUSPENDED = "it is suspended, as by SIGSTOP"


@dataclass(frozen=True)
class Status:
    """How the runtime's main process is doing. Say only what you have checked."""

    state: _State
    """`starting`, `running`, `stopped`, `error` or `unknown`.

    Or `ready`, for a program that has no daemon and is fit for use. ClawManager shows `running`.
    """
    pid: int | None = None
    """The process, if there is one."""
    version: str | None = None
    """The runtime's version, for the instance page."""
    detail: str = ""
    """Why it is in this state, for health and `status`."""

    def __post_init__(self) -> None:
        if self.state not in _STATES:
            raise ValueError(f"a Status's state is one of {', '.join(_STATES)}, not {self.state!r}")


def is_listening(port: int) -> bool:
    """Whether something on this machine accepts TCP connections on that port."""
    with socket.socket() as probe:
        probe.settimeout(1)
        return probe.connect_ex(("127.0.0.1", port)) == 0


class ProcessId(NamedTuple):
    """One process. A pid alone is not enough: pids are reused, above all in a new container."""

    pid: int
    """The process's number."""
    start_time: int
    """In clock ticks since the machine booted, as `/proc/<pid>/stat` has it."""

    @classmethod
    def of(cls, pid: int) -> "ProcessId | None":
        """The process that has this pid now. None if there is none, or it is a zombie."""
        if not (fields := _stat(pid)):
            return None
        # The state is only the main thread's. Until the others end, they hold its ports and locks.
        state, threads, start_time = fields[0], int(fields[17]), int(fields[19])
        return None if state in b"ZX" and threads <= 1 else cls(pid, start_time)

    def started_at(self) -> float:
        """When it started, as a Unix time."""
        age = time.clock_gettime(time.CLOCK_BOOTTIME) - self.start_time / os.sysconf("SC_CLK_TCK")
        return time.time() - age

    def is_alive(self) -> bool:
        """Whether this very process still runs."""
        return ProcessId.of(self.pid) == self

    def send(self, number: int, *, group: bool = False) -> None:
        """Send it a signal if it still runs. With `group`, also to the group that it leads."""
        if self.is_alive():
            try:
                whole_group = group and os.getpgid(self.pid) == self.pid
                (os.killpg if whole_group else os.kill)(self.pid, number)
            except ProcessLookupError:
                pass
            except PermissionError:
                raise ClawManagerError(f"process {self.pid} belongs to another user") from None

    def end(self, deadline: Deadline, first: int = signal.SIGTERM, grace: float = 20) -> None:
        """Send the signal `first`, and after `grace` seconds kill it and its group."""
        self.send(first)
        self.send(signal.SIGCONT)  # A suspended process takes no other signal.
        kill_at = time.monotonic() + min(grace, deadline.remaining() / 2)
        while self.is_alive():
            if time.monotonic() >= kill_at:
                self.send(signal.SIGKILL, group=True)
            deadline.sleep(0.05, f"waiting for process {self.pid} to end")


class Process:
    """A child process that outlives the agent.

    The file `record`, which belongs in `Runtime.state_dir`, lets the next run find it again.
    """

    def __init__(self, record: Path) -> None:
        self._record = StateFile(record, {"boot": boot_id()})
        self._id = self._record.load(lambda data: ProcessId(data["pid"], data["start_time"]))
        self._child: subprocess.Popen[bytes] | None = None
        self._expected = self._id is not None and self._id.is_alive()
        self._was_ready = self._is_stalled = False
        self._silent_since: float | None = None
        self._lock = threading.Lock()  # Keeps `status` from mixing up an old child and a new one.

    def status(
        self, ready: Callable[[], bool] = lambda: True, version: str | None = None
    ) -> Status:
        """`starting` until `ready` returns true, which is then asked at each call.

        It is `error` if it has ended unasked, is suspended, has not been `ready` for 30 s, or has
        not become so within 5 minutes.
        """
        with self._lock:
            process, child, expected = self._id, self._child, self._expected
        if process is not None and process.is_alive():
            if not self._record.path.exists():
                self._remember()
            problem = SUSPENDED if is_suspended(process.pid) else self._why_silent(ready())
            self._is_stalled = bool(problem)
            state: _State = "error" if problem else "running" if self._was_ready else "starting"
            return Status(state, process.pid, version, problem)
        if not (expected and self._expected):
            return Status("stopped", version=version)
        code = child.wait() if child else None
        how = "" if code is None else f" with signal {-code}" if code < 0 else f" with code {code}"
        return Status("error", None, version, f"it ended{how}")

    def start(
        self, argv: Sequence[str], *, env: Mapping[str, str] | None = None, cwd: Path | None = None
    ) -> None:
        """Start it unless it runs. One that `status` found stalled is killed first.

        By default it gets `runtime_environment()`. Its output goes to the container's log.
        """
        if self._id is not None and self._id.is_alive():
            if not self._is_stalled:
                return
            self._expected = False
            self._id.end(Deadline(30), grace=0)
        env = runtime_environment() if env is None else env
        try:
            child = subprocess.Popen(
                argv, env=env, cwd=cwd, stdin=subprocess.DEVNULL, start_new_session=True
            )
        except OSError as error:
            raise ClawManagerError(f"cannot start {argv[0]}: {error.strerror}") from None
        with self._lock:
            self._was_ready, self._is_stalled, self._silent_since = False, False, None
            self._id, self._child, self._expected = ProcessId.of(child.pid), child, True
        threading.Thread(target=child.wait, name="reaper", daemon=True).start()
        self._remember()

    def stop(self, deadline: Deadline) -> None:
        """Send SIGTERM, and after 20 s kill its process group."""
        with self._lock:
            process, child, self._expected = self._id, self._child, False
        if process is not None:
            process.end(deadline)
        if child is not None:
            child.wait()  # It has ended. This frees its pid before we say so.

    def _why_silent(self, is_ready: bool) -> str:
        now, limit = time.monotonic(), _SILENT_SECONDS if self._was_ready else _START_SECONDS
        self._was_ready |= is_ready
        self._silent_since = None if is_ready else self._silent_since or now
        is_overdue = now - (self._silent_since or now) > limit
        return f"it has not answered for over {limit} s" if is_overdue else ""

    def _remember(self) -> None:
        if self._id is not None:
            self._record.save_eventually(self._id._asdict())


def is_suspended(pid: int) -> bool:
    return _stat(pid)[:1] == [b"T"]


def _stat(pid: int) -> list[bytes]:
    """The fields after the program's name. Empty if there is no such process."""
    return read_start(f"/proc/{pid}/stat").rpartition(b")")[2].split()


def boot_id() -> str:
    return read_start("/proc/sys/kernel/random/boot_id").decode().strip()
