"""The processes beside a gateway: the instance agent, and the runtime's helpers.

Only the tenant can read its settings, so it says which it wants, over a socket of its own.
`PodGateway` is the other end. A request is a line of JSON, and so is the answer.
"""

import asyncio
import json
import logging
import os
import time
from collections.abc import Sequence
from contextlib import closing, suppress

import pydantic

from clawmanager_client._base.text import one_line
from clawmanager_client.models import HealthVerdict
from clawmanager_client.pod import _restarts
from clawmanager_client.pod._confinement import confinement_gap
from clawmanager_client.pod._gateway import GatewayKeeper
from clawmanager_client.pod._processes import PodResources, Processes
from clawmanager_client.pod._tenant import Tenant

log = logging.getLogger("clawmanager")

_AGENT = "instance agent"
_MOST_CALLERS = 16
_SILENT_SECONDS = 45
_LONGEST_TURN = 4  # Seconds after which a helper no longer counts as starting.


class _Request(pydantic.BaseModel):
    agent: list[str] = []
    helpers: dict[str, str] = {}
    verdict: HealthVerdict | None = None


class _Helper:
    def __init__(self, command: Sequence[str] = ()) -> None:
        self.command = command
        self.reason = ""
        """What the tenant wants it for. Empty if it does not."""
        self.changed = asyncio.Event()
        self.status: dict[str, object] = {"state": "stopped"}

    def want(self, reason: str) -> None:
        if reason != self.reason:
            self.reason = reason
            self.changed.set()


class Helpers:
    def __init__(
        self, pod: PodResources, tenant: Tenant, processes: Processes, gateway: GatewayKeeper
    ) -> None:
        self._pod = pod
        self._tenant = tenant
        self._processes = processes
        self._gateway = gateway
        self._own = {name: _Helper(command) for name, command in pod.launcher.helpers().items()}
        self._agent = _Helper()
        self._callers = 0
        self.verdict: HealthVerdict | None = None
        """What the instance agent last said of the tenant's health."""
        self.heard_at = time.monotonic()

    def agent_pid(self) -> object:
        return self._agent.status.get("pid")

    def why_agent_is_silent(self) -> str:
        """Empty if it is not, or if there is to be none."""
        if self._agent.status["state"] == "error":
            return f"its instance agent {self._agent.status['detail']}"
        silence = time.monotonic() - self.heard_at
        is_silent = self._tenant.has_agent and silence > _SILENT_SECONDS
        return f"its instance agent has been silent for {silence:.0f} s" if is_silent else ""

    async def run_agent(self) -> None:
        await self._keep_running(_AGENT, self._agent)

    async def run_others(self) -> None:
        async with asyncio.TaskGroup() as group:
            for name, helper in self._own.items():
                helper.status = {"state": "stopped"}
                group.create_task(self._keep_running(name, helper))
            await asyncio.Future()  # Keep running even with no helpers.

    async def answer(self, reader: asyncio.StreamReader, writer: asyncio.StreamWriter) -> None:
        self._callers += 1
        # The tenant's processes can send anything. What they name is run as the tenant.
        with closing(writer), suppress(OSError, ValueError, asyncio.CancelledError):
            async with asyncio.timeout(5 if self._callers <= _MOST_CALLERS else 0):
                self._take(_Request.model_validate_json(await reader.readline()))
            gateway = {"phase": self._gateway.phase, "pid": self._tenant.pid}
            helpers = {name: helper.status for name, helper in self._own.items()}
            answer = {
                **gateway,
                "detail": self._tenant.message,
                "helpers": helpers,
                "recent_crashes": self._gateway.crashes.count(),
                "usage": self._processes.usage.describe(),
                "confinement_gap": confinement_gap(),
            }
            writer.write(f"{json.dumps(answer)}\n".encode())
        self._callers -= 1

    def _take(self, request: _Request) -> None:
        self.verdict, self.heard_at = request.verdict or self.verdict, time.monotonic()
        if request.agent and self._tenant.has_agent and not self._agent.command:
            self._agent.command = request.agent
            self._agent.want("always")
        for name in request.helpers.keys() & self._own.keys():
            self._own[name].want(request.helpers[name])

    async def _keep_running(self, name: str, helper: _Helper) -> None:
        failures = 0
        while True:
            while not helper.reason:
                helper.changed.clear()
                await helper.changed.wait()
            helper.changed.clear()
            began = time.monotonic()
            problem = await self._run_once(helper)
            failures = _restarts.failures_in_a_row(failures, time.monotonic() - began)
            helper.status = {"state": "error" if problem else "stopped", "detail": problem}
            if problem and helper.reason:
                log.warning("%s: its %s %s", self._tenant.gateway_id, name, problem)
                self._pod.counts[name] += 1
            # A helper that has finished its work waits for more. The agent's work never ends.
            is_done = not problem and helper is not self._agent
            await asyncio.sleep(_restarts.pause_after(1))
            with suppress(TimeoutError):
                async with asyncio.timeout(
                    _restarts.LONGEST_PAUSE if is_done else _restarts.pause_after(failures)
                ):
                    await helper.changed.wait()
                    failures = 0

    async def _run_once(self, helper: _Helper) -> str:
        """Returns how it failed, if it did."""
        helper.status = {"state": "starting"}
        starts = self._pod.starts
        try:
            with open(os.devnull, "rb") as nothing:
                if helper is self._agent:  # The agent is cheap to start, so it skips the queue.
                    child = await self._processes.spawn(helper.command, nothing.fileno())
                else:
                    async with starts.turn() as turn:
                        child = await self._processes.spawn(helper.command, nothing.fileno())
                        await starts.keep_while_busy(turn, child.pid, _LONGEST_TURN)
        except (OSError, ValueError) as error:
            return f"cannot be started: {one_line(str(error))[:200]}"
        helper.status = {"state": "running", "pid": child.pid}
        code = await asyncio.shield(child.ended)
        await self._processes.end(child)
        if code is None or code < 0:
            return f"was killed by signal {-code}" if code else "has ended"
        return f"ended with code {code}" if code else ""
