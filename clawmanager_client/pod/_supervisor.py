"""Owns one generation of a tenant, from its create to its end. It alone starts its processes."""

import asyncio
import logging
import time
from collections.abc import Coroutine
from contextlib import closing, suppress
from typing import Any

from clawmanager_client.models.pod_control import CreateGateway
from clawmanager_client.pod import _restarts
from clawmanager_client.pod._failures import Failure, failing_as
from clawmanager_client.pod._folders import (
    explain_failure,
    make_team_folder,
    make_temp_folder,
    make_workspace,
    remove_temp_folder,
)
from clawmanager_client.pod._gateway import GatewayKeeper
from clawmanager_client.pod._helpers import Helpers
from clawmanager_client.pod._imports import UNPACKING, remove_old_homes, swap_in_import
from clawmanager_client.pod._lease import Lease, LeaseLost, Superseded
from clawmanager_client.pod._processes import PodResources, Processes
from clawmanager_client.pod._tenant import Tenant

log = logging.getLogger("clawmanager")


class Supervisor:
    def __init__(
        self, pod: PodResources, tenant: Tenant, request: CreateGateway, after: "list[Supervisor]"
    ) -> None:
        """The tenant starts once the supervisors in `after` have ended."""
        self.tenant = tenant
        self.processes = Processes(pod, tenant, request)
        self.gateway = GatewayKeeper(pod, tenant, self.processes)
        self.helpers: Helpers | None = None
        self.is_superseded = False
        self._pod = pod
        self._after = after
        self._lease = Lease(pod.settings, tenant)
        self._has_lease = False
        self._import_arrived = asyncio.Event()
        self._importers: list[asyncio.Future[None]] = []
        self._old_homes: list[str] = []
        self._work = asyncio.create_task(self._serve())
        self.ended = asyncio.create_task(self._clean_up())

    def stop(self) -> None:
        self._work.cancel()

    async def take_import(self) -> bool:
        """Returns whether the unpacked import has become the home. If not, the next start tries."""
        self._importers.append(taken := asyncio.get_running_loop().create_future())
        self._import_arrived.set()
        await asyncio.wait([taken, self.ended], return_when=asyncio.FIRST_COMPLETED)
        return taken.done() and not taken.cancelled()

    async def _serve(self) -> None:
        await self._wait_for_earlier()
        tenant, failures = self.tenant, 0
        while True:
            began = time.monotonic()
            try:
                await self._acquire()
                began = time.monotonic()
                await _until_one_ends(self._lease.hold(), self._prepare())
                await self._run()
            except Superseded as why:
                log.info("%s ends here, since %s", tenant.gateway_id, why)
                self.is_superseded = True
                return
            except LeaseLost as why:
                log.warning("%s is killed, and waits for its lease: %s", tenant.gateway_id, why)
                self._has_lease = False
                await self._kill()
            except Exception as error:
                if not isinstance(error, Failure):
                    log.exception("%s met an unexpected error", tenant.gateway_id)
                    error = Failure(
                        "dashboard_not_ready", "the pod agent met an error; see its log"
                    )
                await self._kill()
                failures = _restarts.failures_in_a_row(failures, time.monotonic() - began)
                if _restarts.is_final(error.cause, failures):
                    tenant.fail(error)
                    self._pod.changed()
                log.warning("%s: %s", tenant.gateway_id, error)
                await asyncio.sleep(min(_restarts.pause_after(failures), 30))

    async def _acquire(self) -> None:
        with failing_as("workspace_unusable", "its lease cannot be written"):
            await self._lease.acquire()
        self._has_lease = True

    async def _prepare(self) -> None:
        pod, tenant, root = self._pod, self.tenant, self._pod.settings.workspace_root
        await self.processes.kill_strays()  # Left by a pod agent that crashed.
        with failing_as("workspace_unusable", "the workspace is a link, or cannot be made"):
            await asyncio.to_thread(make_workspace, root, tenant, pod.launcher.name)
            await asyncio.to_thread(make_team_folder, root, tenant)
        await asyncio.to_thread(remove_old_homes, tenant, [f".{pod.launcher.name}{UNPACKING}"])
        await self._swap_in_import()
        await asyncio.to_thread(explain_failure, tenant, pod.launcher.name, None)

    async def _swap_in_import(self) -> None:
        importers, self._importers = self._importers, []
        self._import_arrived.clear()
        try:
            name = self._pod.launcher.name
            old_homes = await asyncio.to_thread(swap_in_import, self.tenant, name)
            # If the user was not told that the import has succeeded, the old home stays.
            self._old_homes = old_homes if importers else []
            for importer in importers:
                importer.set_result(None)
        except OSError as error:
            what = "the import cannot be put in place"
            raise Failure.of_os_error(error, "workspace_unusable", what) from None
        finally:
            for importer in importers:
                importer.cancel()

    async def _run(self) -> None:
        self.helpers = helpers = Helpers(self._pod, self.tenant, self.processes, self.gateway)
        with failing_as("workspace_unusable", "its temporary folder cannot be made"):
            listener = make_temp_folder(self.tenant)
        with closing(await asyncio.start_unix_server(helpers.answer, sock=listener, limit=1 << 18)):
            await _until_one_ends(
                self._lease.hold(), helpers.run_agent(), self._run_runtime(helpers)
            )

    async def _run_runtime(self, helpers: Helpers) -> None:
        """The instance agent outlives an import, so that it loses no command or assignment."""
        while True:
            await _until_one_ends(
                self.gateway.run(), self._run_beside_gateway(helpers), self._import_arrived.wait()
            )
            await self.processes.end_all_but(helpers.agent_pid)
            await self._swap_in_import()
            log.info("%s starts again, with the imported home", self.tenant.gateway_id)

    async def _run_beside_gateway(self, helpers: Helpers) -> None:
        if self._old_homes:
            # Until a start has configured the home, it holds another instance's bots and key.
            while self.gateway.phase not in ("running", "asleep"):
                await asyncio.sleep(0.2)
            await asyncio.to_thread(remove_old_homes, self.tenant, self._old_homes)
        await helpers.run_others()

    async def _clean_up(self) -> None:
        await asyncio.wait([self._work])
        if self._has_lease:  # The next copy waits for as long as we renew it.
            with suppress(LeaseLost):
                ending = self.processes.end_all(self._pod.settings.stop_seconds)
                await _until_one_ends(ending, self._lease.hold(is_ending=True))
        await self._kill()
        self.processes.log.close()
        self._pod.watch.remove(self.processes.usage)
        await self._lease.release()
        await self._wait_for_earlier()  # The next generation waits only for us.
        self.tenant.stop()
        log.info("%s: stopped", self.tenant.gateway_id)
        self._pod.changed()

    async def _kill(self) -> None:
        if self.tenant.temp_folder:  # Without that folder, no process was ever started.
            await self.processes.end_all(0)
            await asyncio.to_thread(remove_temp_folder, self.tenant)

    async def _wait_for_earlier(self) -> None:
        if self._after:
            await asyncio.wait([earlier.ended for earlier in self._after])
            self._after = []


async def _until_one_ends(*coroutines: Coroutine[Any, Any, object]) -> None:
    """When the first coroutine ends, cancel the others, and raise its exception if any."""
    tasks = [asyncio.create_task(coroutine) for coroutine in coroutines]
    try:
        done, _ = await asyncio.wait(tasks, return_when=asyncio.FIRST_COMPLETED)
    finally:
        for task in tasks:
            task.cancel()
        await asyncio.gather(*tasks, return_exceptions=True)
    next(task for task in tasks if task in done).result()
