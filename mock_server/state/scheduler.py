"""Puts Lite instances on pods as the real scheduler does."""

import asyncio
from collections.abc import AsyncIterator, Callable
from contextlib import asynccontextmanager, suppress
from pathlib import Path
from typing import Any
from urllib.parse import urlsplit

from clawmanager_client import ClawManagerError, RejectedError
from clawmanager_client.models.pod_control import CreateGateway, Gateway, PortRange
from clawmanager_client.pod import AsyncControlClient
from mock_server.common import Json, Refusal
from mock_server.injected import llm_variables
from mock_server.state.platform import State
from mock_server.state.pods import CAPACITY, Binding, PodRecord, is_worth_a_restart, mapped_state

_TICK_SECONDS = 2
_MOST_STARTING = 32
_PORT_BLOCK = 3
_MODEL_FACTS = {
    "CLAWMANAGER_LLM_CONTEXT_WINDOW": "200000",
    "CLAWMANAGER_LLM_CONTEXT_WINDOWS": '{"auto": 200000, "clawmanager/auto": 200000}',
    "CLAWMANAGER_LLM_VISION": '{"auto": true}',
    "CLAWMANAGER_LLM_REASONING": '{"auto": false}',
    "CLAWMANAGER_LLM_REASONING_CONTROL": '{"auto": ""}',
}


class Scheduler:
    def __init__(self, state: State) -> None:
        self._state = state
        self._work = asyncio.Event()
        self._task: asyncio.Task[None] | None = None

    def actions(self) -> dict[str, Callable[[Json], Any]]:
        return {
            "start_gateway": self.start_gateway,
            "stop_gateway": self._stop_gateway,
            "drain_pod": self._drain_pod,
            "inspect_pods": lambda _: self._state.pods.view(),
        }

    def start(self) -> None:
        self._task = asyncio.create_task(self._run())

    async def stop(self) -> None:
        if self._task:
            self._task.cancel()
            await asyncio.wait([self._task])

    async def start_gateway(self, fields: Json) -> Json:
        instance_id = fields["instance_id"]
        if instance_id not in self._state.instances:
            self._state.instances.add(instance_id)
        binding = self._state.pods.bindings.setdefault(instance_id, Binding(instance_id, fields))
        await self._delete(binding)
        if not fields.get("as_before"):
            binding.options = fields
        binding.generation, binding.state = binding.generation + 1, "pending"
        self._work.set()
        return binding.view()

    async def _stop_gateway(self, fields: Json) -> Json:
        binding = self._state.pods.bindings.get(fields.get("instance_id", 0))
        if binding is None:
            raise Refusal(404, "there is no such Lite instance")
        await self._delete(binding)
        return binding.view()

    async def _drain_pod(self, fields: Json) -> Json:
        pod = self._state.pods.by_id.get(fields["pod_id"])
        if pod is None:
            raise Refusal(404, f"there is no pod {fields['pod_id']}")
        async with self._calling(pod) as client:
            await client.drain(fields.get("draining", True))
        return pod.view()

    async def _delete(self, binding: Binding) -> None:
        pod = self._state.pods.by_id.get(binding.pod_id or 0)
        if pod and binding.gateway_id:
            if self._state.rules.restarts_failed_gateways and not pod.fields.get("pod_uid"):
                raise Refusal(409, "runtime source identity unavailable")
            async with self._calling(pod) as client:
                await client.delete_gateway(binding.gateway_id)
        binding.release("stopped")

    async def _run(self) -> None:
        while True:
            self._work.clear()
            self._state.pods.fail_over()
            if self._state.rules.restarts_failed_gateways:
                await asyncio.gather(*map(self._recover, self._state.pods.bindings.values()))
            pending = [b for b in self._state.pods.bindings.values() if b.state == "pending"]
            await asyncio.gather(*map(self._place, pending))
            with suppress(TimeoutError):
                await asyncio.wait_for(self._work.wait(), _TICK_SECONDS)

    async def _recover(self, binding: Binding) -> None:
        pod, now = self._state.pods.by_id.get(binding.pod_id or 0), self._state.clock.now()
        has_failed = binding.state == "error" and is_worth_a_restart(binding.error_message or "")
        if not (pod and binding.gateway_id and has_failed and now >= binding.restart_at):
            return
        binding.restart_at = now + 2 ** min(binding.restarts, 8)
        with suppress(Refusal):
            async with self._calling(pod) as client:
                try:
                    status = await client.get_gateway(binding.gateway_id)
                    if not is_worth_a_restart(status.error_message or ""):
                        return
                except RejectedError as error:
                    if error.status != 404:
                        raise
            await self._delete(binding)
            binding.generation, binding.restarts = binding.generation + 1, binding.restarts + 1
            binding.state = "pending"

    async def _place(self, binding: Binding) -> None:
        pods = self._state.pods
        for pod in list(pods.by_id.values()):
            held = pods.on(pod)
            ready = pod.fields["state"] == "ready" and not pod.fields.get("draining")
            starting = sum(other.state == "creating" for other in held)
            has_room = len(held) < CAPACITY and starting < _MOST_STARTING
            if ready and has_room and pod.fields.get("agent_endpoint"):
                try:
                    return await self._create_on(pod, binding)
                except Refusal as refusal:
                    binding.release("pending", str(refusal))
        return None

    async def _create_on(self, pod: PodRecord, binding: Binding) -> None:
        async with self._calling(pod) as client:
            if self._state.rules.pod_chooses_port:
                await self._create_on_any_port(client, pod, binding)
                return
            for port in self._state.config.gateway_ports[::_PORT_BLOCK]:
                if any(other.port == port for other in self._state.pods.on(pod)):
                    continue
                binding.place(pod.id, port)
                if gateway := await self._try_port(client, pod, binding):
                    binding.gateway_id = gateway.gateway_id
                    binding.confirmed = self._state.clock.now()
                    is_alive = mapped_state(gateway.status) in ("running", "creating")
                    if is_alive and gateway.port == port:
                        return
                    await client.delete_gateway(gateway.gateway_id)
                    raise Refusal(502, f"the pod answered {gateway.status} on port {gateway.port}")
        raise Refusal(409, "no free port")

    async def _create_on_any_port(
        self, client: AsyncControlClient, pod: PodRecord, binding: Binding
    ) -> None:
        binding.place(pod.id)
        gateway = await client.create_gateway(self._request(pod, binding))
        if any(other.port == gateway.port for other in self._state.pods.on(pod)):
            await client.delete_gateway(gateway.gateway_id)
            binding.release("error", f"port {gateway.port} is bound to another instance")
        else:
            binding.gateway_id, binding.port = gateway.gateway_id, gateway.port

    async def _try_port(
        self, client: AsyncControlClient, pod: PodRecord, binding: Binding
    ) -> Gateway | None:
        try:
            return await client.create_gateway(self._request(pod, binding))
        except RejectedError as error:
            text = error.reason.lower()
            is_taken = "unavailable" in text or "no free port" in text
            if error.status == 409 and "requested gateway port" in text and is_taken:
                return None
            raise

    def _request(self, pod: PodRecord, binding: Binding) -> CreateGateway:
        state, options = self._state, binding.options
        kind, user_id = pod.fields["runtime_type"].strip().lower(), options.get("user_id", 1)
        workspace = (
            f"{state.config.workspace_root}/{kind}/user-{user_id}/instance-{binding.instance_id}"
        )
        environment = llm_variables(f"{state.url}/api/v1/gateway/llm", binding.token)
        if state.rules.describes_models:
            environment.update(_MODEL_FACTS)
        binding.home = Path(workspace, "home", f".{kind}")
        binding.token = options.get("environment", {}).get(
            "CLAWMANAGER_INSTANCE_TOKEN", binding.token
        )
        if options.get("instance_agent"):
            instance = state.instance(binding.instance_id)
            environment.update(state.agent_variables(instance, str(binding.home)))
        (uid, gid), ports = binding.ids, state.config.gateway_ports
        return CreateGateway.model_construct(
            instance_id=binding.instance_id,
            user_id=user_id,
            generation=binding.generation,
            agent_type=kind,
            workspace_path=workspace,
            gateway_port=binding.port,
            port_range=PortRange(start=ports[0], end=ports[-1]),
            uid=uid,
            gid=gid,
            cpu_cores=options.get("cpu_cores"),
            memory_mb=options.get("memory_mb"),
            environment={**environment, **options.get("environment", {})},
        )

    @asynccontextmanager
    async def _calling(self, pod: PodRecord) -> AsyncIterator[AsyncControlClient]:
        endpoint = pod.fields.get("agent_endpoint", "")
        try:
            self._state.check_may_call(urlsplit(endpoint).hostname)
            async with AsyncControlClient(endpoint, self._state.config.control_token) as client:
                yield client
        except (ClawManagerError, Refusal, ValueError) as error:
            raise Refusal(409, f"pod {pod.id}: {error}") from None
