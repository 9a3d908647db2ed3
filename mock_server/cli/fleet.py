"""Simulates many agents against a mock in a process of its own, and then restarts that mock."""

import asyncio
import gc
import random
import resource
import subprocess
import sys
import time
from argparse import Namespace
from collections import defaultdict
from collections.abc import Awaitable, Callable
from dataclasses import dataclass, field

import aiohttp
import psutil

from clawmanager_client import AsyncClient, ClawManagerError, Settings, models
from clawmanager_client._base.backoff import Backoff
from clawmanager_client._base.terminal import print_json, print_table
from mock_server.common import Json

_SAMPLE = models.SystemInfo.model_validate(
    {
        "cpu": {"cores": 2, "load": {"1m": 0.5, "5m": 0.4, "15m": 0.3}},
        "memory": {"mem_total_bytes": 4 << 30, "mem_available_bytes": 2 << 30},
        "disk": {"root_total_bytes": 10 << 30, "root_free_bytes": 8 << 30},
    }
)
_RETURN_SECONDS = 120


@dataclass
class _Tally:
    latencies: dict[str, list[float]] = field(default_factory=lambda: defaultdict(list))
    errors: int = 0
    last_heartbeat: dict[str, float] = field(default_factory=dict)
    longest_gap: float = 0
    back_after: float | None = None
    """Once the mock is restarted: when it listens again."""
    returned: dict[str, float] = field(default_factory=dict)


def fleet(arguments: Namespace) -> int:
    limit = resource.getrlimit(resource.RLIMIT_NOFILE)[1]
    if 0 < limit < 3 * arguments.agents + 100:
        raise ValueError(
            f"{arguments.agents} agents need more open files than the limit of {limit}"
        )
    resource.setrlimit(resource.RLIMIT_NOFILE, (limit, limit))
    gc.set_threshold(100_000)  # Full collections of so many clients would show up as latency.
    command = [sys.executable, "-m", "mock_server", "serve", "--port", "0"]
    command += ["--dialect", arguments.dialect, "--instance", "1:agt_boot_1"]
    command += ["--heartbeat-interval", str(arguments.heartbeat_interval)]
    command += ["--poll-interval", str(arguments.poll_interval)]
    with subprocess.Popen(command, stdout=subprocess.PIPE, text=True) as mock:
        try:
            assert mock.stdout is not None
            url = mock.stdout.readline().split()[-1]
            report = asyncio.run(_simulate(url, arguments, psutil.Process(mock.pid)))
        finally:
            mock.terminate()
    print_json(report) if arguments.json else _show(report)
    whole = report["fewest_online"] == report.get("returned", arguments.agents) == arguments.agents
    return 0 if whole else 1


async def _simulate(url: str, arguments: Namespace, mock: psutil.Process) -> Json:
    count, tally = arguments.agents, _Tally()
    async with aiohttp.ClientSession(url) as http:

        async def operate(action: str, **fields: object) -> Json:
            async with http.post(f"/_mock/{action}", json=fields) as reply:
                return dict(await reply.json())

        async def online() -> int:
            return sum(i["status"] == "online" for i in (await operate("overview"))["instances"])

        for number in range(2, count + 1):
            await operate(
                "create_instance", instance_id=number, bootstrap_token=f"agt_boot_{number}"
            )
        agents = asyncio.gather(*(_agent(url, n, arguments, tally) for n in range(1, count + 1)))
        await _until(lambda: len(tally.last_heartbeat) == count, arguments.heartbeat_interval + 60)
        fewest, memory, end = count, [], time.monotonic() + arguments.seconds
        while (left := end - time.monotonic()) > 0:
            await asyncio.sleep(min(5, left))
            fewest = min(fewest, await online())
            memory.append(round(mock.memory_info().rss / 1e6))
        report = {
            "agents": count,
            "seconds": arguments.seconds,
            "fewest_online": fewest,
            "errors": tally.errors,
            "longest_heartbeat_gap_s": round(tally.longest_gap, 1),
            "latency_ms": {name: _spread(times, 1000) for name, times in tally.latencies.items()},
            "mock_rss_mb": {"halfway": memory[len(memory) // 2], "end": memory[-1]},
        }
        if arguments.outage > 0:
            await operate("fault", kind="restart", keep_state=False, seconds=arguments.outage)
            tally.back_after = time.monotonic() + arguments.outage
            await _until(lambda: len(tally.returned) == count, arguments.outage + _RETURN_SECONDS)
            report["returned"] = await online()
            report["return_s"] = _spread(list(tally.returned.values()) or [0], 1)
        agents.cancel()
        await asyncio.gather(agents, return_exceptions=True)
    return report


async def _agent(url: str, number: int, arguments: Namespace, tally: _Tally) -> None:
    settings = Settings(base_url=url, bootstrap_token=f"agt_boot_{number}", instance_id=number)
    await asyncio.sleep(random.uniform(0, arguments.heartbeat_interval))
    turn = asyncio.Lock()  # One call at a time, so that each agent needs one connection.
    async with AsyncClient(settings) as client:

        async def heartbeat() -> None:
            await client.heartbeat(status="running")
            now = time.monotonic()
            gap = now - tally.last_heartbeat.get(client.agent_id, now)
            tally.last_heartbeat[client.agent_id] = now
            tally.longest_gap = max(gap, tally.longest_gap)

        async def wait(error: Exception, seconds: float) -> None:
            if not isinstance(error, ClawManagerError):
                raise error
            tally.errors += 1
            await asyncio.sleep(seconds)

        async def repeat(
            name: str, call: Callable[[], Awaitable[object]], interval: float, cap: float
        ) -> None:
            async def timed() -> tuple[float, float]:
                async with turn:
                    began = time.monotonic()
                    await call()
                return began, time.monotonic() - began

            while True:
                began, took = await Backoff(cap).retry_async(timed, wait)
                tally.latencies[name].append(took)
                if tally.back_after and began + took > tally.back_after:
                    tally.returned.setdefault(client.agent_id, began + took - tally.back_after)
                await asyncio.sleep(interval - took)

        # The caps are those of the real agent's loops.
        await asyncio.gather(
            repeat("heartbeat", heartbeat, arguments.heartbeat_interval, 10),
            repeat("state report", lambda: client.report_state(system_info=_SAMPLE), 5, 15),
            repeat("command poll", client.next_command, arguments.poll_interval, 30),
        )


async def _until(condition: Callable[[], bool], seconds: float) -> None:
    give_up = time.monotonic() + seconds
    while not condition() and time.monotonic() < give_up:
        await asyncio.sleep(0.1)


def _spread(values: list[float], scale: float) -> Json:
    ordered = sorted(values)
    marks = {"p50": 0.5, "p90": 0.9, "p99": 0.99, "max": 1}
    spread = {k: round(scale * ordered[int(at * (len(ordered) - 1))], 1) for k, at in marks.items()}
    return {"count": len(ordered), **spread}


def _show(report: Json) -> None:
    print(
        f"{report['agents']} agents for {report['seconds']} s: never fewer than "
        f"{report['fewest_online']} online, {report['errors']} errors, longest heartbeat gap "
        f"{report['longest_heartbeat_gap_s']} s"
    )
    memory = report["mock_rss_mb"]
    print(f"The mock's memory: {memory['halfway']} MB halfway, {memory['end']} MB at the end")
    rows = {f"{name}, ms": spread for name, spread in report["latency_ms"].items()}
    if "returned" in report:
        print(f"After a restart without its state, {report['returned']} came back")
        rows["back after restart, s"] = report["return_s"]
    header = ["", "count", "p50", "p90", "p99", "max"]
    print()
    print_table([header, *([name, *spread.values()] for name, spread in rows.items())])
