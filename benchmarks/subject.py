"""One agent process under measurement, with its own mock and its own skills."""

import ctypes
import os
import random
import select
import struct
import threading
import time
from collections.abc import Sequence
from contextlib import ExitStack, suppress
from pathlib import Path

import psutil

from mock_server import MockServer
from mock_server.common import Json
from mock_server.launch import AgentProcess, clean_environment, scratch_environment

FILES_PER_SKILL, BYTES_PER_FILE = 10, 12_500
_IN_ACCESS, _IN_ISDIR = 0x1, 0x40000000
# Counts its runs, so that the peer is not charged for the real one's start-up.
_STAND_IN = '#!/bin/sh\necho >>"$HERMES_HOME/../runs"\necho "Hermes Agent v0.19.0"\n'


def write_skills(root: Path, count: int) -> None:
    text = random.Random(1).randbytes(BYTES_PER_FILE // 2).hex()
    for number in range(count):
        folder = root / f"skill-{number}"
        (folder / "scripts").mkdir(parents=True)
        front_matter = f"---\nname: skill-{number}\ndescription: A skill to be measured\n---\n"
        (folder / "SKILL.md").write_text(front_matter + text)
        for file in range(FILES_PER_SKILL - 1):
            (folder / f"scripts/{file}.txt").write_text(text)


class Subject:
    def __init__(
        self,
        stack: ExitStack,
        command: Sequence[str],
        folder: Path,
        skills: Path,
        *,
        collect: bool = False,
        poll_interval: int = 5,
    ) -> None:
        """Without `collect`, the mock acts as if it held every package already."""
        self.skills, self.home = skills, folder / "home"
        self.home.mkdir(exist_ok=True)
        (folder / "hermes").write_text(_STAND_IN)
        (folder / "hermes").chmod(0o755)
        self.mock = stack.enter_context(MockServer(poll_interval=poll_interval))
        self.mock.operate("scanner", mode="enabled", collect=collect)
        env = {
            **clean_environment(),
            **scratch_environment(self.home, skills),
            **self.mock.env(self.home),
            "HOME": str(folder),
            "PATH": f"{folder}:{os.environ['PATH']}",
        }
        self.agent = AgentProcess(command, env, folder / "agent.log")
        stack.callback(self.agent.__exit__)

    def start(self) -> float:
        """Returns the seconds until its first request."""
        mark, began = self.mark(), time.time()
        self.agent.start()
        self.process = psutil.Process(self.agent.pid)
        return float(self.wait_for(None, mark)["at"] - began)

    def mark(self) -> int:
        return max((request["number"] for request in self.mock.requests()), default=0)

    def wait_for(self, operation: str | None, mark: int, timeout: float = 600) -> Json:
        give_up = time.monotonic() + timeout
        while self.agent.exit_code is None and time.monotonic() < give_up:
            for request in self.mock.requests(operation, after=mark):
                if request["status"]:
                    return request
            time.sleep(0.2)
        raise TimeoutError(f"no {operation or 'request'} came:\n{self.agent.output()[-2000:]}")

    def cpu_seconds(self) -> float:
        """Its own, and that of its children, live or reaped."""
        own = time.clock_gettime((~self.agent.pid << 3) | 2)  # Linux's CPU clock of a process.
        total = own + sum(self.process.cpu_times()[2:4])
        for child in self.process.children(recursive=True):
            with suppress(psutil.Error):
                total += sum(child.cpu_times()[:4])
        return float(total)

    def rss_mb(self) -> float:
        family = (self.process, *self.process.children(recursive=True))
        total = 0
        for process in family:
            with suppress(psutil.Error):
                total += process.memory_info().rss
        return total / 1e6

    def peak_rss_mb(self) -> float:
        status = Path(f"/proc/{self.agent.pid}/status").read_text()
        return int(status.partition("VmHWM:")[2].split()[0]) * 1024 / 1e6

    def children_started(self) -> int:
        runs = self.home.with_name("runs")
        return runs.stat().st_size if runs.exists() else 0

    def reported_disk_use(self) -> int:
        def in_summary() -> int | None:
            return (self.mock.inspect()["runtime"].get("summary") or {}).get("disk_used_bytes")

        return self.mock.wait_for(in_summary, "disk_used_bytes", 120)

    def connections(self) -> set[int]:
        return {request["client_port"] for request in self.mock.requests()}


class ReadSpy:
    """Counts reads of skill files, through inotify. Other reads, such as of /proc, do not count."""

    def __init__(self, root: Path) -> None:
        libc = ctypes.CDLL(None)
        self._descriptor = libc.inotify_init1(os.O_NONBLOCK | os.O_CLOEXEC)
        for folder, _, _ in os.walk(root):
            if libc.inotify_add_watch(self._descriptor, os.fsencode(folder), _IN_ACCESS) < 0:
                raise OSError("too few inotify watches; raise fs.inotify.max_user_watches")
        self._reads = 0
        self._done = threading.Event()
        self._thread = threading.Thread(target=self._drain, daemon=True)
        self._thread.start()

    def finish(self) -> int:
        self._done.set()
        self._thread.join()
        os.close(self._descriptor)
        return self._reads

    def _drain(self) -> None:
        while select.select([self._descriptor], [], [], 0.2)[0] or not self._done.is_set():
            with suppress(BlockingIOError):
                events, offset = os.read(self._descriptor, 1 << 20), 0
                while offset < len(events):
                    _, mask, _, length = struct.unpack_from("iIII", events, offset)
                    self._reads += not mask & _IN_ISDIR
                    offset += 16 + length
