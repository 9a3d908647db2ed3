"""The pod's gateways: which requests are admitted, who has which port, and what is on record."""

import asyncio
import logging
import os
from dataclasses import asdict
from typing import Any

from clawmanager_client._base.state_file import StateFile
from clawmanager_client._base.variables import Variables
from clawmanager_client.agent._reporting.cgroup import Cgroup
from clawmanager_client.models.pod_control import CreateGateway, StopRequest
from clawmanager_client.pod._failures import Failure
from clawmanager_client.pod._gateway import Gateway, Pod, can_bind
from clawmanager_client.pod._launcher import Launcher
from clawmanager_client.pod._limits import Limits
from clawmanager_client.pod._settings import PodSettings
from clawmanager_client.pod._spawner import Spawner
from clawmanager_client.pod._tenant import Tenant, requested_variables
from clawmanager_client.toolkit._process import boot_id

log = logging.getLogger("clawmanager")


class Refused(Exception):
    """Nothing has changed."""

    def __init__(self, status: int, text: str) -> None:
        super().__init__(text)
        self.status = status


class Pool:
    def __init__(self, settings: PodSettings, launcher: Launcher) -> None:
        self.limits = Limits(Cgroup() if settings.use_cgroups else None)
        self.gateways: dict[int, Gateway] = {}
        self.draining = False
        self.changed = asyncio.Event()
        self._settings = settings
        self._runtime_type = launcher.name
        self._leaving: list[Gateway] = []
        # The record is of processes, so it need not outlast the machine.
        self._file = StateFile(
            settings.data_dir / "gateways.json", {"boot": boot_id()}, durable=False
        )
        starts = asyncio.Semaphore(2 * len(os.sched_getaffinity(0)))
        spawner = Spawner(settings, launcher)
        self._pod = Pod(settings, launcher, spawner, self.limits, starts, self._on_change)

    @property
    def used_slots(self) -> int:
        return sum(gateway.tenant.is_live for gateway in self.gateways.values())

    def adopt_orphans(self) -> None:
        """Take over what a crashed agent left running, and end what it was about to end."""

        def parse(data: Any) -> list[list[Tenant]]:
            return [[Tenant(**item) for item in data[part]] for part in ("gateways", "leaving")]

        current, leaving = self._file.load(parse) or ([], [])
        for tenant in leaving:
            self._retire(Gateway(self._pod, tenant, None, []))
        for tenant in current:
            if not tenant.is_live:  # Its pid may be another's by now.
                tenant.pid = tenant.start_time = None
            if tenant.process and tenant.process.is_alive():
                log.info("%s is adopted", tenant.gateway_id)
            elif tenant.is_live:
                tenant.end(Failure("gateway_lost", "it ended while the pod agent was away"))
            self.gateways[tenant.instance_id] = Gateway(self._pod, tenant, None, [])

    def retire_all(self) -> None:
        while self.gateways:
            self._retire(self.gateways.popitem()[1])
        self._on_change()

    def create(self, request: CreateGateway) -> Tenant:
        workspace = self._admit(request)
        old = self.gateways.get(request.instance_id)
        if old and old.tenant.generation == request.generation and not old.tenant.is_lost:
            return old.tenant
        if old and old.tenant.generation > request.generation:
            raise Refused(409, "stale gateway generation")
        others = [g for g in self._occupants() if g.tenant.instance_id != request.instance_id]
        if os.geteuid() == 0 and any(other.tenant.uid == request.uid for other in others):
            raise Refused(409, f"uid {request.uid} belongs to another instance")
        port = self._choose_port(request, others)
        if old:
            self._retire(self.gateways.pop(request.instance_id))
        ids = (request.instance_id, request.user_id, request.generation, request.uid, request.gid)
        earlier = [g for g in self._leaving if g.tenant.instance_id == request.instance_id]
        tenant = Tenant(*ids, port, workspace, we_chose_port=not request.gateway_port)
        tenant.has_agent = Variables(requested_variables(request)).flag("CLAWMANAGER_AGENT_ENABLED")
        gateway = Gateway(self._pod, tenant, request, earlier)
        self.gateways[request.instance_id] = gateway
        self.changed.set()
        return gateway.tenant

    def find(self, gateway_id: str) -> Tenant:
        """One that is being deleted counts until it has ended."""
        for gateway in (*self.gateways.values(), *self._leaving):
            if gateway.tenant.gateway_id == gateway_id:
                return gateway.tenant
        raise Refused(404, "gateway not found")

    async def delete(self, gateway_id: str) -> None:
        for instance_id, gateway in list(self.gateways.items()):
            if gateway.tenant.gateway_id == gateway_id:
                self._retire(self.gateways.pop(instance_id))
                self._on_change()
        await _all_ended([g for g in self._leaving if g.tenant.gateway_id == gateway_id])

    async def stop_exactly(self, request: StopRequest) -> int:
        """Returns its pid, once all its processes have ended. Its record stays."""
        gateway = self.gateways.get(request.instance_id)
        if gateway is None or not (pid := gateway.tenant.pid):
            raise Refused(409, f"instance {request.instance_id} has no process in this pod")
        tenant = gateway.tenant
        meant = request.gateway_id, request.generation, request.user_id, request.expected_pid or pid
        if meant != (tenant.gateway_id, tenant.generation, tenant.user_id, pid):
            raise Refused(409, f"instance {request.instance_id} has another gateway or process")
        gateway.stop()
        await asyncio.wait([gateway.ended], timeout=request.timeout_seconds)
        if not gateway.ended.done():
            raise Refused(504, f"{tenant.gateway_id} is still stopping")
        return pid

    async def stop_all(self) -> None:
        for gateway in self.gateways.values():
            gateway.stop()
        await _all_ended([*self.gateways.values(), *self._leaving])
        self._pod.spawner.close()

    def _admit(self, request: CreateGateway) -> str:
        """Returns the workspace."""
        if request.agent_type.strip().lower() != self._runtime_type:
            raise Refused(400, "agent_type does not match runtime type")
        folders = (self._runtime_type, f"user-{request.user_id}", f"instance-{request.instance_id}")
        want = str(self._settings.workspace_root.joinpath(*folders))
        if (got := os.path.normpath(request.workspace_path)) != want:
            raise Refused(
                400, f"workspace path is outside requested instance: got {got} want {want}"
            )
        variables = requested_variables(request)
        if any(not name or "=" in name or "\0" in name + text for name, text in variables.items()):
            raise Refused(400, "environment has an empty name, a name with '=', or a NUL")
        if (env := Variables(variables)).flag("CLAWMANAGER_TEAM_ENABLED"):
            if not self._pod.launcher.joins_teams:
                raise Refused(
                    400, "team mode (CLAWMANAGER_TEAM_ENABLED) is not supported by this image"
                )
            if not env.flag("CLAWMANAGER_AGENT_ENABLED"):
                raise Refused(400, "team mode needs the instance agent (CLAWMANAGER_AGENT_ENABLED)")
        if request.port_range and request.port_range.end < request.port_range.start:
            raise Refused(400, "port_range ends before it starts")
        if self.draining:
            raise Refused(409, "runtime pod is draining")
        return want

    def _choose_port(self, request: CreateGateway, others: list[Gateway]) -> int:
        taken = {other.tenant.port for other in others}
        # The old generation's port is free by the time that the new one starts.
        own = {gateway.tenant.port for gateway in self._occupants()} - taken
        full = sum(other not in self._leaving for other in others) >= self._settings.capacity

        def obstacle(port: int) -> str | None:
            if full:
                return "the pod is full"
            if port in taken:
                return f"port block member {port} is reserved"
            if port not in own and not can_bind(port):
                return f"port block member {port} is already listening"
            return None

        if port := request.gateway_port:
            if reason := obstacle(port):  # The server looks for these words.
                raise Refused(
                    409, f"requested gateway port {port} is unavailable: {reason}: no free port"
                )
            return port
        given = request.port_range
        ports = (
            range(max(given.start, 1024), given.end + 1)
            if given and given.end
            else self._settings.ports
        )
        # The server keeps an ended gateway's port bound until it deletes it, and would refuse
        # another instance there. A server that names the port has seen to that itself.
        bound = {g.tenant.port for key, g in self.gateways.items() if key != request.instance_id}
        for port in ports:
            if port not in bound and not obstacle(port):
                return port
        raise Refused(409, "no free port")

    def _occupants(self) -> list[Gateway]:
        return [g for g in (*self.gateways.values(), *self._leaving) if not g.ended.done()]

    def _retire(self, gateway: Gateway) -> None:
        gateway.stop()
        self._leaving.append(gateway)
        gateway.ended.add_done_callback(lambda _: self._leaving.remove(gateway))

    def _on_change(self) -> None:
        self.changed.set()
        records = {
            "gateways": [asdict(gateway.tenant) for gateway in self.gateways.values()],
            "leaving": [asdict(g.tenant) for g in self._leaving if g.tenant.is_live],
        }
        try:
            self._file.save(records)
        except OSError as error:
            log.warning(
                "cannot write %s, so a crash would leave orphans: %s", self._file.path, error
            )


async def _all_ended(gateways: list[Gateway]) -> None:
    if gateways:
        await asyncio.wait([gateway.ended for gateway in gateways])
