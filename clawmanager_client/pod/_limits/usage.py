"""What a tenant's processes use, as /proc tells it. Only the watch's thread writes here."""

import logging
import os
import signal
import time
from collections.abc import Collection, Iterable, Iterator
from concurrent.futures import Executor
from contextlib import contextmanager, suppress
from datetime import UTC, datetime

from clawmanager_client._base.libc import libc
from clawmanager_client._base.storage import read_start
from clawmanager_client._base.text import one_line
from clawmanager_client.pod._folders import explain_limit
from clawmanager_client.pod._tenant import Tenant
from clawmanager_client.pod._watchdog import Running

log = logging.getLogger("clawmanager")

_TICKS = os.sysconf("SC_CLK_TCK")
_NOTICE_SECONDS = 3600
# Indexes into `Running.stat`.
_STATE, _GROUP, _CHILD_FAULTS, _NICE, _THREADS, _START, _RSS = 0, 2, 8, 16, 17, 19, 21
_ALL_TIMES = slice(11, 15)


class TenantProcess:
    def __init__(self, running: Running) -> None:
        self.pid = running.pid
        self.stat = running.stat
        self.is_service = False
        """Whether the pod started it. The others are the user's programs."""
        self.has_run = True
        """Since the scan before."""
        self.cpu_seconds = 0.0
        self.memory_bytes = 0
        self.total_written = 0
        """With that of the children that it has reaped. So is `cpu_seconds`."""
        # The disk's limit takes from these.
        self.written = 0.0
        self.written_by_children = 0.0
        self.has_reaped = False
        self.strikes = 0

    @property
    def group(self) -> int:
        return int(self.stat[_GROUP])

    @property
    def nice(self) -> int:
        return int(self.stat[_NICE])

    def threads(self) -> list[str]:
        with suppress(OSError):
            return os.listdir(f"/proc/{self.pid}/task")
        return []

    def runnable_threads(self) -> int:
        if self.stat[_THREADS] == b"1" or not self.has_run:
            return self.stat[_STATE] == b"R"
        stats = (read_start(f"/proc/{self.pid}/task/{thread}/stat") for thread in self.threads())
        return sum(stat.rpartition(b")")[2].startswith(b" R") for stat in stats)


class Usage:
    def __init__(
        self, tenant: Tenant, sessions: Collection[int], runtime_type: str, threads: Executor
    ) -> None:
        self.tenant = tenant
        self.sessions = sessions
        self.processes: list[TenantProcess] = []
        self.cpu_seconds = 0.0
        self.cpu_cores = 0.0
        """How many it has kept busy of late."""
        self.memory_bytes = 0
        """What the kernel cannot take back. A page that two processes share counts twice."""
        self.written_bytes = 0
        self.programs_ended = 0
        self.disk_bytes: int | None = None
        self.runtime_type = runtime_type
        self._threads = threads
        self._ended: tuple[float, str] | None = None
        self._cpu_mark = time.monotonic(), 0.0
        self._cpu_of_living = 0.0

    def describe(self) -> dict[str, object]:
        tenant, ended = self.tenant, self._ended
        is_recent = ended and time.monotonic() - ended[0] < _NOTICE_SECONDS
        return {
            "cpu_cores": round(self.cpu_cores, 3),
            "cpu_limit": tenant.cpu_cores,
            "memory_bytes": self.memory_bytes,
            "memory_limit_bytes": tenant.memory_limit_bytes,
            "disk_bytes": self.disk_bytes,
            "disk_limit_bytes": tenant.disk_limit_bytes,
            "last_ended": ended[1] if ended and is_recent else "",
        }

    def update(self, found: Iterable[Running]) -> None:
        known = {(process.pid, process.stat[_START]): process for process in self.processes}
        processes = []
        for running in found:
            before = known.get((running.pid, running.stat[_START]))
            processes.append(process := before or TenantProcess(running))
            process.is_service = running.pid in self.sessions
            old, process.stat = before.stat if before else None, running.stat
            if old == running.stat:  # Most are idle.
                process.has_run = False
                continue
            process.has_run = not old or old[_ALL_TIMES] != running.stat[_ALL_TIMES]
            if not old or old[_RSS] != running.stat[_RSS]:
                process.memory_bytes = _kilobytes(process.pid, "status", b"RssAnon", b"RssShmem")
            has_reaped = (old[_CHILD_FAULTS] if old else b"0") != running.stat[_CHILD_FAULTS]
            if process.has_run or has_reaped:
                process.cpu_seconds = sum(map(int, running.stat[_ALL_TIMES])) / _TICKS
                self._count_writes(process, has_reaped=has_reaped)
        self.processes = processes
        self.memory_bytes = sum(process.memory_bytes for process in processes)
        self._count_cpu()

    def exact_memory(self) -> dict[TenantProcess, int]:
        """Shared pages are split among their users. This costs far more than `memory_bytes`."""
        with self._as_tenant():
            return {
                p: _kilobytes(p.pid, "smaps_rollup", b"Pss_Anon", b"Pss_Shmem") or p.memory_bytes
                for p in self.processes
            }

    def end(self, process: TenantProcess, why: str, *, with_group: bool = False) -> None:
        """Kill it, and say why wherever its user may look."""
        name = one_line(read_start(f"/proc/{process.pid}/comm").decode(errors="replace").strip())
        self._tell_on_stderr(process, f"\nClawManager has ended this program: {why}.\n")
        # A command's group includes the loop that would run it again. A service's is no command.
        with_group &= process.group not in self.sessions
        others = [p for p in self.processes if with_group and p.group == process.group]
        for one in {process, *others}:
            with suppress(OSError):
                if os.stat(f"/proc/{one.pid}").st_uid == self.tenant.uid:
                    os.kill(one.pid, signal.SIGKILL)
        if name:
            text = f"{name} (pid {process.pid}) was ended: {why}"
            log.warning("%s: %s", self.tenant.gateway_id, text)
            dated = f"at {datetime.now(UTC):%Y-%m-%d %H:%M:%S} UTC, {text}"
            self.programs_ended += 1
            self._ended = time.monotonic(), dated
            self._threads.submit(explain_limit, self.tenant, self.runtime_type, dated)

    def _count_writes(self, process: TenantProcess, *, has_reaped: bool) -> None:
        if not self.tenant.disk_limit_bytes:
            return
        with self._as_tenant():
            total = _numbers(process.pid, "io", b"write_bytes")
        more, process.total_written = max(total - process.total_written, 0), total
        self.written_bytes += more
        process.has_reaped |= has_reaped
        if has_reaped:
            process.written_by_children += more
        else:
            process.written += more

    def _count_cpu(self) -> None:
        total = sum(process.cpu_seconds for process in self.processes)
        self.cpu_seconds += max(total - self._cpu_of_living, 0)
        self._cpu_of_living = total
        (then, before), now = self._cpu_mark, time.monotonic()
        if now - then >= 1:
            self.cpu_cores = (self.cpu_seconds - before) / (now - then)
            self._cpu_mark = now, self.cpu_seconds

    def _tell_on_stderr(self, process: TenantProcess, text: str) -> None:
        """A model that ran the command reads it there. Otherwise it would just try again."""
        path = f"/proc/{process.pid}/fd/2"
        with self._as_tenant(), suppress(OSError):
            # Only a pipe or a terminal: a file may lie on a volume that hangs.
            if os.readlink(path).startswith(("pipe:", "/dev/pts/")):
                stream = os.open(path, os.O_WRONLY | os.O_NONBLOCK | os.O_NOCTTY)
                try:
                    os.write(stream, text.encode())
                finally:
                    os.close(stream)

    @contextmanager
    def _as_tenant(self) -> Iterator[None]:
        """A pod's root lacks CAP_SYS_PTRACE, so parts of /proc open only for the process's user.

        These calls change the calling thread alone.
        """
        calls = libc()
        gid, uid = calls.setfsgid(self.tenant.gid), calls.setfsuid(self.tenant.uid)
        try:
            yield
        finally:
            calls.setfsuid(uid)
            calls.setfsgid(gid)


def in_megabytes(size: int) -> str:
    return f"{size >> 20:,} MB"


def _kilobytes(pid: int, file: str, *names: bytes) -> int:
    return _numbers(pid, file, *names) << 10


def _numbers(pid: int, file: str, *names: bytes) -> int:
    """The sum of these lines. 0 if the process has gone, or hides itself."""
    text = read_start(f"/proc/{pid}/{file}")
    rests = (text.partition(b"\n%b:" % name)[2] for name in names)
    return sum(int(rest.split(None, 1)[0]) for rest in rests if rest)
