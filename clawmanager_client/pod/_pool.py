"""The pod's tenants: which requests are admitted, and who has which port."""

import asyncio
import math
import os

from clawmanager_client._base.variables import Variables
from clawmanager_client.agent._reporting.cgroup import Cgroup
from clawmanager_client.models.pod_control import CreateGateway, StopRequest
from clawmanager_client.pod._launcher import Launcher
from clawmanager_client.pod._lease import RENEWED_EVERY
from clawmanager_client.pod._limits.cgroups import Cgroups
from clawmanager_client.pod._limits.watch import Watch
from clawmanager_client.pod._port import Port
from clawmanager_client.pod._processes import PodResources
from clawmanager_client.pod._settings import PodSettings, port_blocks
from clawmanager_client.pod._spawner import Spawner
from clawmanager_client.pod._starts import StartQueue
from clawmanager_client.pod._supervisor import Supervisor
from clawmanager_client.pod._tenant import Tenant, requested_variables, tenant_for
from clawmanager_client.pod._watchdog import Watchdog

_WATCHDOG_AFTER = 0.7  # As a share of a lease's length.


class RequestRefused(Exception):
    """Nothing has changed."""

    def __init__(self, status: int, text: str) -> None:
        super().__init__(text)
        self.status = status


class Pool:
    def __init__(self, settings: PodSettings, launcher: Launcher) -> None:
        cgroups = Cgroups(Cgroup() if settings.use_cgroups else None)
        self.supervisors: dict[int, Supervisor] = {}
        """By instance, the latest generation."""
        self.draining = False
        self.changed = asyncio.Event()
        self._settings = settings
        self._runtime_type = launcher.name
        self._leaving: list[Supervisor] = []
        self._ports: dict[int, Port] = {}
        self._watchdog = Watchdog(settings.lease_seconds * _WATCHDOG_AFTER)
        starts, spawner = StartQueue(_cores()), Spawner(settings, launcher)
        watch = Watch(settings, launcher.name)
        self.pod = PodResources(
            settings, launcher, spawner, cgroups, watch, starts, self._on_change
        )

    @property
    def tenants(self) -> list[Tenant]:
        return [supervisor.tenant for supervisor in self.supervisors.values()]

    @property
    def used_slots(self) -> int:
        return sum(tenant.state != "stopped" for tenant in self.tenants)

    async def feed_watchdog(self) -> None:
        while True:
            self._guard_processes()
            await asyncio.sleep(self._settings.lease_seconds * RENEWED_EVERY)

    def create(self, request: CreateGateway) -> Tenant:
        workspace, number = self._admit(request), request.instance_id
        old = self.supervisors.get(number)
        if old and old.tenant.generation == request.generation:
            return old.tenant
        if old and old.tenant.generation > request.generation:
            raise RequestRefused(409, "stale gateway generation")
        others = [s for s in self._occupants() if s.tenant.instance_id != number]
        if os.geteuid() == 0 and any(other.tenant.uid == request.uid for other in others):
            raise RequestRefused(409, f"uid {request.uid} belongs to another instance")
        port = self._choose_port(request, others)
        # The server names a failed tenant's port for another only once it has forgotten that one.
        for instance_id, other in list(self.supervisors.items()):
            if other is old or other.tenant.port == port.number:
                self._retire(instance_id)
        tenant = tenant_for(request, port.number, workspace, self._settings)
        earlier = [s for s in self._leaving if s.tenant.instance_id == number]
        supervisor = self.supervisors[number] = Supervisor(self.pod, tenant, request, earlier)
        supervisor.ended.add_done_callback(lambda _: self._forget(supervisor))
        port.connect = supervisor.gateway.connect
        self.changed.set()
        return tenant

    def find(self, gateway_id: str) -> Tenant:
        """A tenant that is being deleted is found until it has ended."""
        for supervisor in (*self.supervisors.values(), *self._leaving):
            if supervisor.tenant.gateway_id == gateway_id:
                return supervisor.tenant
        raise RequestRefused(404, "gateway not found")

    async def delete(self, gateway_id: str) -> None:
        for tenant in self.tenants:
            if tenant.gateway_id == gateway_id:
                self._retire(tenant.instance_id)
        await _all_ended([s for s in self._leaving if s.tenant.gateway_id == gateway_id])

    def retire_failed(self) -> None:
        for tenant in self.tenants:
            if tenant.state == "error":
                self._retire(tenant.instance_id)

    async def stop_exactly(self, request: StopRequest) -> int:
        """Returns its pid, once all its processes have ended. Its record stays."""
        supervisor = self.supervisors.get(request.instance_id)
        if supervisor is None or not (pid := supervisor.tenant.pid):
            raise RequestRefused(409, f"instance {request.instance_id} has no process in this pod")
        tenant = supervisor.tenant
        meant = request.gateway_id, request.generation, request.user_id, request.expected_pid or pid
        if meant != (tenant.gateway_id, tenant.generation, tenant.user_id, pid):
            raise RequestRefused(
                409, f"instance {request.instance_id} has another gateway or process"
            )
        supervisor.stop()
        await asyncio.wait([supervisor.ended], timeout=request.timeout_seconds)
        if not supervisor.ended.done():
            raise RequestRefused(504, f"{tenant.gateway_id} is still stopping")
        return pid

    async def stop_all(self) -> None:
        for supervisor in self.supervisors.values():
            supervisor.stop()
        await _all_ended([*self.supervisors.values(), *self._leaving])
        self.pod.spawner.close()
        self.pod.watch.close()
        self._watchdog.close()

    def _admit(self, request: CreateGateway) -> str:
        """Returns the workspace."""
        if request.agent_type.strip().lower() != self._runtime_type:
            raise RequestRefused(400, "agent_type does not match runtime type")
        folders = (self._runtime_type, f"user-{request.user_id}", f"instance-{request.instance_id}")
        want = str(self._settings.workspace_root.joinpath(*folders))
        if (got := os.path.normpath(request.workspace_path)) != want:
            raise RequestRefused(
                400, f"workspace path is outside requested instance: got {got} want {want}"
            )
        variables = requested_variables(request)
        if any(not name or "=" in name or "\0" in name + text for name, text in variables.items()):
            raise RequestRefused(400, "environment has an empty name, a name with '=', or a NUL")
        if (env := Variables(variables)).flag("CLAWMANAGER_TEAM_ENABLED"):
            if not self.pod.launcher.joins_teams:
                raise RequestRefused(
                    400, "team mode (CLAWMANAGER_TEAM_ENABLED) is not supported by this image"
                )
            if not env.flag("CLAWMANAGER_AGENT_ENABLED"):
                raise RequestRefused(
                    400, "team mode needs the instance agent (CLAWMANAGER_AGENT_ENABLED)"
                )
        if request.port_range and request.port_range.end < request.port_range.start:
            raise RequestRefused(400, "port_range ends before it starts")
        if self.draining:
            raise RequestRefused(409, "runtime pod is draining")
        return want

    def _choose_port(self, request: CreateGateway, others: list[Supervisor]) -> Port:
        """A tenant may reuse the port of its own earlier generation."""
        full = sum(other not in self._leaving for other in others) >= self._settings.capacity

        def take(number: int, taken: set[int]) -> Port | str:
            if full:
                return "the pod is full"
            if number in taken:
                return f"port block member {number} is reserved"
            try:
                if number not in self._ports:
                    self._ports[number] = Port(self._settings.gateway_host, number)
            except OSError:
                return f"port block member {number} is already listening"
            return self._ports[number]

        if number := request.gateway_port:
            found = take(number, {s.tenant.port for s in others if s.tenant.state != "error"})
            if isinstance(found, str):  # The server looks for these words.
                text = f"requested gateway port {number} is unavailable: {found}: no free port"
                raise RequestRefused(409, text)
            return found
        numbers = self._settings.ports
        if (given := request.port_range) and given.end:
            numbers = port_blocks(max(given.start, 1024), given.end, numbers.step)
        # The server keeps an ended gateway's port bound until it deletes it.
        bound = {
            tenant.port for tenant in self.tenants if tenant.instance_id != request.instance_id
        }
        bound |= {other.tenant.port for other in others}
        for number in numbers:
            if isinstance(found := take(number, bound), Port):
                return found
        raise RequestRefused(409, "no free port")

    def _occupants(self) -> list[Supervisor]:
        return [s for s in (*self.supervisors.values(), *self._leaving) if not s.ended.done()]

    def _retire(self, instance_id: int) -> None:
        supervisor = self.supervisors.pop(instance_id)
        supervisor.stop()
        self._leaving += [] if supervisor.ended.done() else [supervisor]
        self.changed.set()

    def _forget(self, ended: Supervisor) -> None:
        tenant = ended.tenant
        if ended in self._leaving:
            self._leaving.remove(ended)
        elif ended.is_superseded and self.supervisors.get(tenant.instance_id) is ended:
            del self.supervisors[tenant.instance_id]  # No DELETE will come for it.
        is_handed_on = any(other.tenant.port == tenant.port for other in self._occupants())
        if not is_handed_on and tenant.port in self._ports:
            self._ports.pop(tenant.port).close()

    def _on_change(self) -> None:
        self.changed.set()
        self._guard_processes()

    def _guard_processes(self) -> None:
        guarded = [
            (s.tenant.uid, list(s.processes.sessions), s.processes.confinement.owns_uid)
            for s in self._occupants()
        ]
        if guarded or self._watchdog.has_started:
            self._watchdog.feed(guarded)


def _cores() -> int:
    return math.ceil(min(len(os.sched_getaffinity(0)), Cgroup().cpu_cores() or math.inf))


async def _all_ended(supervisors: list[Supervisor]) -> None:
    if supervisors:
        await asyncio.wait([supervisor.ended for supervisor in supervisors])
