"""Starts a launcher's command as a tenant, through the fork server."""

import asyncio
import json
import os
import socket
import subprocess
import sys
from collections.abc import Mapping, Sequence
from contextlib import closing, suppress
from typing import Any, NamedTuple

from clawmanager_client.pod._confinement import Confinement
from clawmanager_client.pod._launcher import Launcher
from clawmanager_client.pod._settings import PodSettings
from clawmanager_client.pod._tenant import shared_environment
from clawmanager_client.toolkit._process import ProcessId

# Without an arena and caches for each thread, a fork writes to 0.4 MB less.
_ONE_HEAP = "glibc.malloc.arena_max=1:glibc.malloc.tcache_count=0:glibc.malloc.mxfast=0"
# Without the columns of tracebacks, code lies on fewer pages.
_COMPACT = {"GLIBC_TUNABLES": _ONE_HEAP, "PYTHONNODEBUGRANGES": "1"}
_POLL_SECONDS = 0.5


class Child(NamedTuple):
    pid: int
    ended: "asyncio.Task[int | None]"
    """Its exit code. None if the fork server, which alone could tell, has died."""


class Spawner:
    def __init__(self, settings: PodSettings, launcher: Launcher) -> None:
        self._settings = settings
        self._launcher = launcher
        self._waiting: set[asyncio.Task[Any]] = set()  # The loop alone would not keep them.
        self._server: tuple[subprocess.Popen[bytes], socket.socket] | None = None

    def close(self) -> None:
        if self._server:
            process, requests = self._server
            requests.close()
            process.kill()
            process.wait()
            self._server = None

    async def spawn(
        self,
        confinement: Confinement,
        command: Sequence[str],
        env: Mapping[str, str],
        stdin: int,
        output: int,
    ) -> Child:
        """It is the tenant's, and leads a session, by the time this returns. Raises `OSError`."""
        order = {"command": command, "env": env, "confinement": vars(confinement)}
        ours, theirs = socket.socketpair()
        with theirs:
            reader, writer = await asyncio.open_connection(sock=ours)

            async def answer() -> Any:
                with suppress(OSError):
                    return json.loads(await reader.readline() or b"{}")
                return {}

            try:
                socket.send_fds(self._requests(), [b"."], [theirs.fileno(), stdin, output])
                theirs.close()
                writer.write(f"{json.dumps(order)}\n".encode())
                started: Any = {"error": "the fork server did not answer in time"}
                with suppress(TimeoutError):  # `wait_for` could swallow a cancellation.
                    async with asyncio.timeout(self._settings.startup_seconds):
                        started = await answer()
                if "errno" in started:
                    raise OSError(started["errno"], os.strerror(started["errno"]))
                if "pid" not in started:
                    raise OSError(started.get("error", "the fork server ended; see the pod's log"))
            except BaseException:
                writer.transport.abort()
                raise

        process = ProcessId.of(pid := int(started["pid"]))

        async def wait() -> Any:
            with closing(writer):
                code = (await answer()).get("exit_code")
            while code is None and process and process.is_alive():
                await asyncio.sleep(_POLL_SECONDS)
            return code

        self._waiting.add(ended := asyncio.create_task(wait()))
        ended.add_done_callback(self._waiting.discard)
        return Child(pid, ended)

    def _requests(self) -> socket.socket:
        """The fork server starts with the first tenant, and again if it has died."""
        if self._server is None or self._server[0].poll() is not None:
            self.close()
            ours, theirs = socket.socketpair()
            module = "clawmanager_client.pod._fork_server"
            with theirs:
                process = subprocess.Popen(
                    [sys.executable, "-P", "-m", module, *self._launcher.preload],
                    env={**shared_environment(self._settings), **_COMPACT},
                    cwd="/",
                    stdin=theirs.fileno(),
                    start_new_session=True,
                )
            ours.setblocking(False)
            self._server = process, ours
        return self._server[1]
