"""One gateway's life: started as its tenant, probed for as long as it runs, and ended whole."""

import asyncio
import logging
import os
import signal
import socket
import time
from collections.abc import Callable
from contextlib import suppress
from dataclasses import dataclass
from datetime import UTC, datetime

import psutil

from clawmanager_client._base.variables import Variables
from clawmanager_client.models.pod_control import CreateGateway
from clawmanager_client.pod._failures import Failure
from clawmanager_client.pod._folders import (
    make_team_folder,
    make_temp_folder,
    make_workspace,
    remove_temp_folder,
)
from clawmanager_client.pod._launcher import Launcher
from clawmanager_client.pod._limits import Limits
from clawmanager_client.pod._settings import PodSettings
from clawmanager_client.pod._spawner import Child, Spawner
from clawmanager_client.pod._tenant import (
    Tenant,
    environment_for,
    kill_all_of_uid,
    requested_variables,
)
from clawmanager_client.toolkit._process import ProcessId
from clawmanager_client.toolkit._secrets import LLM_KEY_NAMES

log = logging.getLogger("clawmanager")

_FAILED_PROBES = 5
_WRONG_ORIGIN = "the gateway refuses our origin"


@dataclass(frozen=True)
class Pod:
    """What the gateways share."""

    settings: PodSettings
    launcher: Launcher
    spawner: Spawner
    limits: Limits
    starts: asyncio.Semaphore
    """A hundred starts at once would starve the heartbeat."""
    changed: Callable[[], None]
    """Stores every record, and has them reported."""


class Gateway:
    def __init__(
        self, pod: Pod, tenant: Tenant, request: CreateGateway | None, after: "list[Gateway]"
    ) -> None:
        """It starts once those it comes `after` have ended. With no request, it is adopted."""
        self.tenant = tenant
        self.health_at: datetime | None = None
        self._pod = pod
        self._child: Child | None = None
        self._after = after
        self._work = asyncio.create_task(self._serve(request))
        self.ended = asyncio.create_task(self._clean_up())

    def stop(self) -> None:
        self._work.cancel()

    async def _serve(self, request: CreateGateway | None) -> None:
        if request is not None:
            await self._wait_for_earlier()
            await self._start(request)
        if self.tenant.is_live:
            await self._watch()

    async def _clean_up(self) -> None:
        await asyncio.wait([self._work])
        failure = None if self._work.cancelled() else self._work.exception()
        if failure is not None and not isinstance(failure, Failure):
            log.error("%s met an unexpected error", self.tenant.gateway_id, exc_info=failure)
            failure = Failure("dashboard_not_ready", "the pod agent met an error; see its log")
        await self._end_processes()
        await asyncio.to_thread(remove_temp_folder, self.tenant)
        await self._wait_for_earlier()  # Whoever waits for us must not overtake them.
        if self.tenant.is_live:
            self.tenant.end(failure)
            level = logging.WARNING if failure else logging.INFO
            log.log(level, "%s: %s", self.tenant.gateway_id, self.tenant.message or "stopped")
        self._pod.changed()

    async def _wait_for_earlier(self) -> None:
        if self._after:
            await asyncio.wait([earlier.ended for earlier in self._after])
            self._after = []

    async def _start(self, request: CreateGateway) -> None:
        pod, tenant = self._pod, self.tenant
        requested = requested_variables(request)
        if not Variables(requested).text(*LLM_KEY_NAMES, default=""):
            detail = f"missing {pod.launcher.name.title()} LLM token"
            raise Failure("missing_llm_credentials", detail)
        root = pod.settings.workspace_root
        try:
            await asyncio.to_thread(make_workspace, root, tenant, pod.launcher.name)
            await asyncio.to_thread(make_team_folder, root, tenant, requested)
        except OSError as error:
            what = "the workspace is a link, or cannot be made"
            raise Failure.of_os_error(error, "workspace_unusable", what) from None
        async with pod.starts:
            await self._launch(request, requested)

    async def _launch(self, request: CreateGateway, requested: dict[str, str]) -> None:
        pod, tenant = self._pod, self.tenant
        try:
            make_temp_folder(tenant)
        except OSError as error:
            what = "its temporary folder cannot be made"
            raise Failure.of_os_error(error, "workspace_unusable", what) from None
        ours, theirs = socket.socketpair()
        with ours:
            with theirs:
                env = environment_for(tenant, requested, pod.settings, pod.launcher)
                await self._spawn(env, theirs)
            assert tenant.pid is not None
            missed = pod.limits.impose(
                tenant.gateway_id, tenant.pid, request.cpu_cores, request.memory_mb
            )
            missed += ["disk"] if request.disk_quota_mb else []
            tenant.message = (
                f"limits that are not enforced: {', '.join(missed)}" if missed else None
            )
            pod.changed()  # It is written down before it may do anything.
            complaint = await self._release(ours)
        if complaint:
            raise Failure.decode(complaint)

    async def _spawn(self, env: dict[str, str], line: socket.socket) -> None:
        tenant = self.tenant
        try:
            self._child = await self._pod.spawner.spawn(tenant, env, line)
        except OSError as error:
            what = f"it cannot be started as uid {tenant.uid}"
            raise Failure.of_os_error(error, "invalid_configuration", what) from None
        process = ProcessId.of(self._child.pid)
        tenant.pid, tenant.start_time = self._child.pid, process.start_time if process else None

    async def _release(self, line: socket.socket) -> bytes:
        """Returns what it complained of, or nothing once it has become the gateway."""
        line.setblocking(False)
        with suppress(OSError):  # A timeout too: the probe will then say how it went.
            line.send(b".")
            async with asyncio.timeout(10):
                return await asyncio.get_running_loop().sock_recv(line, 1000)
        return b""

    async def _watch(self) -> None:
        settings, tenant = self._pod.settings, self.tenant
        give_up, failures, next_probe = time.monotonic() + settings.startup_seconds, 0, 0.0
        while tenant.process and tenant.process.is_alive():
            if time.monotonic() >= next_probe:
                problem = await _probe(tenant.port, settings.gateway_host, settings.backend_url)
                failures = failures + 1 if problem else 0
                if not problem:
                    self.health_at = datetime.now(UTC)
                    if tenant.state == "starting":
                        tenant.state = "running"
                        log.info("%s is running on port %d", tenant.gateway_id, tenant.port)
                        self._pod.changed()
                elif tenant.state == "starting" and problem == _WRONG_ORIGIN:
                    raise Failure("invalid_configuration", problem)
                elif tenant.state == "starting" and time.monotonic() > give_up:
                    raise Failure("dashboard_not_ready", problem)
                elif tenant.state == "running" and failures >= _FAILED_PROBES:
                    raise Failure("http_health_failed", problem)
                next_probe = time.monotonic() + settings.probe_seconds * (tenant.state == "running")
            await asyncio.sleep(
                0.25 if tenant.state == "starting" else min(1, settings.probe_seconds)
            )
        code = await self._child.exit_code() if self._child else None
        if tenant.state == "starting" and not can_bind(tenant.port):
            raise Failure("dashboard_not_ready", f"another process took port {tenant.port}")
        if tenant.state == "starting" or code != 0:
            raise Failure.of_exit(code, was_starting=tenant.state == "starting")

    async def _end_processes(self) -> None:
        if self.tenant.pid is None:
            return
        kill_at = time.monotonic() + self._pod.settings.stop_seconds
        family = await asyncio.to_thread(self._family)
        _signal(family, signal.SIGTERM)
        while family:
            await asyncio.sleep(0.05)
            if time.monotonic() > kill_at:
                _signal(family, signal.SIGKILL)
                await self._kill_all_of_uid()
            family = {process for process in family if process.is_alive()}
            family = family or await asyncio.to_thread(self._family)  # Any that were forked since.
        await self._kill_all_of_uid()
        if self._child:
            await self._child.exit_code()
        self._pod.limits.lift(self.tenant.gateway_id)

    async def _kill_all_of_uid(self) -> None:
        if self._pod.settings.owns_uids:
            await asyncio.to_thread(kill_all_of_uid, self.tenant)

    def _family(self) -> set[ProcessId]:
        """Its session, its descendants and its cgroup, as far as they belong to its uid."""
        tenant, pids = self.tenant, self._pod.limits.members(self.tenant.gateway_id)
        leader = ProcessId.of(tenant.pid or 0)
        if leader is None or leader == tenant.process:  # Otherwise the pid is another's by now.
            for pid in psutil.pids():
                with suppress(OSError):
                    pids.update([pid] if os.getsid(pid) == tenant.pid else [])
            with suppress(psutil.Error):
                pids.update(
                    child.pid for child in psutil.Process(tenant.pid).children(recursive=True)
                )
        family = set()
        for pid in pids:
            with suppress(psutil.Error):
                if psutil.Process(pid).uids().real == tenant.uid and (process := ProcessId.of(pid)):
                    family.add(process)
        return family


def _signal(family: set[ProcessId], number: int) -> None:
    for process in family:
        process.send(number)


async def _probe(port: int, host: str, origin: str) -> str | None:
    """What is wrong, if anything. Any status below 500 passes, a login's 401 included."""
    host = {"0.0.0.0": "127.0.0.1", "::": "::1"}.get(host, host)
    try:
        async with asyncio.timeout(5):
            reader, writer = await asyncio.open_connection(host, port)
            try:
                headers = f"Host: 127.0.0.1:{port}\r\nOrigin: {origin}\r\nConnection: close"
                writer.write(f"GET / HTTP/1.1\r\n{headers}\r\n\r\n".encode())
                reply = b""
                while len(reply) < 8192 and (more := await reader.read(8192)):
                    reply += more
            finally:
                writer.close()
    except TimeoutError:
        return f"gateway port {port} does not answer"
    except OSError:
        return f"gateway port {port} is not listening"
    status = reply[9:12]
    if not (reply.startswith(b"HTTP/") and status.isdigit() and int(status) < 500):
        return f"gateway port {port} answers {status.decode() if status.isdigit() else 'no HTTP'}"
    return _WRONG_ORIGIN if b"origin not allowed" in reply.lower() else None


def can_bind(port: int) -> bool:
    with socket.socket() as trial:
        trial.setsockopt(socket.SOL_SOCKET, socket.SO_REUSEADDR, 1)
        try:
            trial.bind(("", port))
        except OSError:
            return False
    return True
