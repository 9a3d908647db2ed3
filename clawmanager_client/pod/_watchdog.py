"""Ends all tenants if the pod agent dies or hangs, since their leases then run out.

It runs this file as a script, with only the standard library. The agent sends it a line of JSON
every few seconds: for each tenant, its uid, its sessions, and whether the uid is its alone.
"""

import json
import os
import select
import signal
import subprocess
import sys
from collections import defaultdict
from collections.abc import Collection, Iterable, Iterator
from contextlib import suppress
from typing import NamedTuple


class Running(NamedTuple):
    pid: int
    parent: int
    session: int
    uid: int
    stat: list[bytes]
    """The fields of `/proc/<pid>/stat` after the name, as far as `rss`."""


class Watchdog:
    def __init__(self, seconds: float) -> None:
        self._seconds = seconds
        self._process: subprocess.Popen[bytes] | None = None

    @property
    def has_started(self) -> bool:
        return self._process is not None

    def feed(self, tenants: Iterable[tuple[int, list[int], bool]]) -> None:
        with suppress(OSError):  # The next call tries again.
            if self._process is None or self._process.poll() is not None:
                self.close()
                self._process = subprocess.Popen(
                    [sys.executable, "-I", "-S", __file__, str(self._seconds)],
                    env={name: os.environ[name] for name in {"LD_LIBRARY_PATH"} & {*os.environ}},
                    stdin=subprocess.PIPE,
                    bufsize=0,
                    start_new_session=True,
                )
            assert self._process.stdin is not None
            os.set_blocking(self._process.stdin.fileno(), False)
            self._process.stdin.write(f"\n{json.dumps(list(tenants))}\n".encode())

    def close(self) -> None:
        if self._process:
            with self._process:
                self._process.kill()


def all_running() -> Iterator[Running]:
    for name in filter(str.isdigit, os.listdir("/proc")):
        with suppress(OSError, IndexError):
            stat = os.open(f"/proc/{name}/stat", os.O_RDONLY)  # `open` would take twice as long.
            try:
                fields = os.read(stat, 1024).rpartition(b")")[2].split(None, 22)[:22]
            finally:
                os.close(stat)
            if fields[0] not in b"ZX" or int(fields[17]) > 1:
                # The files of a process that has changed its uid are root's, but its folder is not.
                uid = os.stat(f"/proc/{name}").st_uid
                yield Running(int(name), int(fields[1]), int(fields[3]), uid, fields)


def family(running: Collection[Running], uid: int, sessions: Collection[int]) -> set[int]:
    """The processes of these sessions and their descendants, as far as they have that uid."""
    children = defaultdict[int, list[int]](list)
    for process in (p for p in running if p.uid == uid):
        children[process.parent].append(process.pid)
    found = [p.pid for p in running if p.uid == uid and p.session in sessions]
    for pid in found:
        found += children.pop(pid, ())
    return set(found)


def _watch(seconds: float) -> None:
    tenants: list[tuple[int, list[int], bool]] = []
    unread, is_open = b"", True
    while is_open:
        if select.select([0], [], [], seconds)[0]:
            is_open = bool(chunk := os.read(0, 1 << 16))
            *lines, unread = (unread + chunk).split(b"\n")
            for line in lines:
                with suppress(ValueError):  # A full pipe has cut it short.
                    tenants = json.loads(line)
            if is_open:
                continue
        for _ in range(3):  # Some may fork meanwhile.
            running = list(all_running())
            for uid, sessions, owns_uid in tenants:
                of_uid = {process.pid for process in running if owns_uid and process.uid == uid}
                for pid in of_uid | family(running, uid, sessions):
                    with suppress(OSError):
                        os.kill(pid, signal.SIGKILL)
        tenants = []


if __name__ == "__main__":
    _watch(float(sys.argv[1]))
