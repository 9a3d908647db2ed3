"""A tenant's gateway: started, probed, started again when it fails, and ended while it is idle."""

import asyncio
import logging
import socket
import time
from collections.abc import AsyncIterator
from contextlib import ExitStack, asynccontextmanager, closing, suppress
from datetime import UTC, datetime
from typing import Literal

from clawmanager_client._base.recent import RecentEvents
from clawmanager_client._base.variables import Variables
from clawmanager_client.pod import _restarts
from clawmanager_client.pod._failures import Failure, failing_as
from clawmanager_client.pod._folders import explain_failure, stamps_of
from clawmanager_client.pod._port import Streams, connect_to, listener, reserve_ports
from clawmanager_client.pod._processes import PodResources, Processes
from clawmanager_client.pod._spawner import Child
from clawmanager_client.pod._tenant import Tenant
from clawmanager_client.toolkit._secrets import LLM_KEY_NAMES

log = logging.getLogger("clawmanager")

_LOOK_SECONDS = 0.05
_BUSY_SECONDS = 30  # How soon a gateway that had work is asked again.
_WATCH_SECONDS = 2
_LONGEST_TURN = 30


class GatewayKeeper:
    def __init__(self, pod: PodResources, tenant: Tenant, processes: Processes) -> None:
        self.phase: Literal["starting", "running", "asleep", "error"] = "starting"
        self.crashes = RecentEvents()
        self.restarts = 0
        self._pod = pod
        self._tenant = tenant
        self._processes = processes
        self._child: Child | None = None
        self._port = 0
        self._reserved = ExitStack()
        self._has_served = False
        """A gateway that has served before is started again if it exits while starting."""
        self._connections = 0
        self._used_at = 0.0
        self._wanted = asyncio.Event()

    async def run(self) -> None:
        failures = 0
        try:
            while True:
                up_since = None
                try:
                    await self._start()
                    up_since = time.monotonic()
                    await self._watch_until_idle()
                    await self._sleep()
                    failures = 0
                except Failure as failure:
                    ran = time.monotonic() - up_since if up_since else 0
                    failures = _restarts.failures_in_a_row(failures, ran)
                    self.crashes.note()
                    await self._recover(failure, failures)
                    self.restarts += 1
                    self._pod.counts["gateway"] += 1
        finally:
            self.phase, self._child = "starting", None
            self._reserved.close()

    @asynccontextmanager
    async def connect(self) -> AsyncIterator[Streams | None]:
        """Waits until it serves. None if it has failed, or takes too long."""
        self._connections += 1
        self._wanted.set()
        streams, settings, tenant = None, self._pod.settings, self._tenant
        try:
            with suppress(TimeoutError):
                async with asyncio.timeout(settings.startup_seconds):
                    while tenant.state in ("starting", "running"):
                        with suppress(OSError):  # The gateway has just died.
                            if self.phase == "running":
                                streams = await connect_to(
                                    settings.gateway_host, self._port, tenant.uid
                                )
                                break
                        await asyncio.sleep(_LOOK_SECONDS / 2)
            yield streams
        finally:
            self._connections, self._used_at = self._connections - 1, time.monotonic()
            if streams:
                streams[1].close()

    async def _start(self) -> None:
        pod, tenant = self._pod, self._tenant
        if not Variables(self._processes.requested).text(*LLM_KEY_NAMES, default=""):
            detail = f"missing {pod.launcher.name.title()} LLM token"
            raise Failure("missing_llm_credentials", detail)
        async with pod.starts.turn(lambda: self._connections > 0) as turn:
            give_up = time.monotonic() + pod.settings.startup_seconds
            ours, theirs = socket.socketpair()
            with ours:
                with theirs:
                    child = await self._spawn(theirs)
                busy = asyncio.create_task(
                    pod.starts.keep_while_busy(turn, child.pid, _LONGEST_TURN)
                )
                try:
                    await self._release(ours, give_up)
                    await self._wait_until_ready(child, give_up)
                finally:
                    busy.cancel()
        if tenant.state == "error":
            await asyncio.to_thread(explain_failure, tenant, pod.launcher.name, None)
        self.phase, self._used_at = "running", time.monotonic()
        self._has_served = True
        tenant.serve()
        log.info("%s is running on port %d", tenant.gateway_id, tenant.port)
        pod.changed()

    async def _spawn(self, stdin: socket.socket) -> Child:
        with failing_as("start_failed", "it cannot be started"):
            settings = self._pod.settings
            self._reserved.close()
            self._port = reserve_ports(settings.gateway_host, settings.ports.step, self._reserved)
            command, env = self._pod.launcher.command(), {"PORT": str(self._port)}
            self._child = await self._processes.spawn(command, stdin.fileno(), env)
        self._tenant.pid = self._child.pid
        return self._child

    async def _release(self, line: socket.socket, give_up: float) -> None:
        """Tell the child to go on. It answers with an error, or closes the socket at its exec."""
        line.setblocking(False)
        with suppress(OSError):  # A timeout too: the probe will then say how it went.
            line.send(b".")
            async with asyncio.timeout(min(10, give_up - time.monotonic())):
                if complaint := await asyncio.get_running_loop().sock_recv(line, 1000):
                    raise Failure.decode(complaint)

    async def _wait_until_ready(self, child: Child, give_up: float) -> None:
        while problem := await self._probe():
            if child.ended.done():
                if listener(self._pod.settings.gateway_host, self._port) not in (
                    None,
                    self._tenant.uid,
                ):
                    raise Failure("dashboard_not_ready", "another process took its port")
                raise Failure.of_exit(child.ended.result(), was_starting=not self._has_served)
            if time.monotonic() > give_up:
                raise Failure("dashboard_not_ready", problem)
            await asyncio.sleep(_LOOK_SECONDS)

    async def _watch_until_idle(self) -> None:
        settings, child = self._pod.settings, self._child
        assert child is not None
        answered_at, busy_until = time.monotonic(), 0.0
        while not (await asyncio.wait([child.ended], timeout=settings.probe_seconds))[0]:
            problem, now = await self._probe(), time.monotonic()
            if problem and now - answered_at > settings.stall_seconds:
                raise Failure("http_health_failed", problem)
            if not problem:
                answered_at = now
                if now >= busy_until and self._is_unused():
                    if await self._has_no_work(child) and self._is_unused():
                        return
                    busy_until = now + min(_BUSY_SECONDS, settings.idle_seconds)
        raise Failure.of_exit(child.ended.result(), was_starting=False)

    def _is_unused(self) -> bool:
        limit = self._pod.settings.idle_seconds
        return not self._connections and 0 < limit < time.monotonic() - self._used_at

    async def _has_no_work(self, child: Child) -> bool:
        path = self._pod.launcher.idle_path
        if not path or await self._processes.has_children(child):
            return False
        with suppress(OSError):
            return (await self._get(path))[9:12] == b"204"
        return False

    async def _sleep(self) -> None:
        self.phase = "asleep"
        self._wanted.clear()
        await self._end()
        log.info("%s is asleep", self._tenant.gateway_id)
        await self._wanted.wait()
        self._pod.counts["wakes"] += 1
        self.phase = "starting"

    async def _recover(self, failure: Failure, failures: int) -> None:
        tenant, is_final = self._tenant, _restarts.is_final(failure.cause, failures)
        self.phase = "error" if is_final else "starting"
        await self._end()
        if not is_final:
            log.warning("%s is started again: %s", tenant.gateway_id, failure)
            await asyncio.sleep(_restarts.pause_after(failures))
            return
        home = tenant.persistent_dir(self._pod.launcher.name)
        paths = [home / name for name in self._pod.launcher.settings_files]
        stamps = await asyncio.to_thread(stamps_of, paths)
        tenant.fail(failure)
        await asyncio.to_thread(explain_failure, tenant, self._pod.launcher.name, tenant.message)
        log.warning("%s: %s", tenant.gateway_id, tenant.message)
        self._pod.changed()
        for _ in range(int(_restarts.pause_in_error(failure.cause, failures) / _WATCH_SECONDS)):
            await asyncio.sleep(_WATCH_SECONDS)
            if await asyncio.to_thread(stamps_of, paths) != stamps:
                return

    async def _end(self) -> None:
        if self._child:
            await self._processes.end(self._child)
            self._child = None

    async def _probe(self) -> str | None:
        """What is wrong, if anything. Any status below 500 passes, a login's 401 included."""
        try:
            reply = await self._get("/", f"Origin: {self._pod.settings.page_origin}")
        except TimeoutError:
            return "the gateway does not answer"
        except OSError:
            return "the gateway is not listening"
        status = reply[9:12]
        if not (reply.startswith(b"HTTP/") and status.isdigit() and int(status) < 500):
            return f"the gateway answers {status.decode() if status.isdigit() else 'no HTTP'}"
        if b"origin not allowed" in reply.lower():
            raise Failure("invalid_configuration", "the gateway refuses our origin")
        self._tenant.health_at = datetime.now(UTC)
        return None

    async def _get(self, path: str, *more_headers: str) -> bytes:
        settings, reply = self._pod.settings, b""
        headers = "\r\n".join([f"Host: 127.0.0.1:{self._port}", *more_headers])
        async with asyncio.timeout(min(5, settings.stall_seconds)):
            reader, writer = await connect_to(settings.gateway_host, self._port, self._tenant.uid)
            with closing(writer):
                writer.write(
                    f"GET {path} HTTP/1.1\r\n{headers}\r\nConnection: close\r\n\r\n".encode()
                )
                while len(reply) < 8192 and (more := await reader.read(8192)):
                    reply += more
        return reply
