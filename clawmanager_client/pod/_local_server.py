"""Answers the commands that an operator, or ClawManager, runs in the pod. See `_local.py`."""

import asyncio
import json
import os
import socket
from collections.abc import Callable
from contextlib import closing, suppress
from functools import partial
from pathlib import Path
from typing import Any

from clawmanager_client.pod._local import socket_address
from clawmanager_client.pod._pool import Pool

_Look = Callable[[], dict[str, Any]]


async def serve_locally(data_dir: Path, pool: Pool, look: _Look) -> asyncio.Server:
    listener = socket.socket(socket.AF_UNIX)
    with socket_address(data_dir) as address:
        Path(address).unlink(missing_ok=True)
        listener.bind(address)
        os.chmod(address, 0o600)  # Nobody can connect before it listens.
    return await asyncio.start_unix_server(partial(_serve, pool, look), sock=listener)


async def _serve(
    pool: Pool, look: _Look, reader: asyncio.StreamReader, writer: asyncio.StreamWriter
) -> None:
    with closing(writer), suppress(OSError, ValueError, asyncio.CancelledError):
        request = json.loads(await reader.readline())
        answer = look() if request["op"] == "overview" else await _about_tenant(pool, request)
        writer.write(f"{json.dumps(answer)}\n".encode())
        await writer.drain()


async def _about_tenant(pool: Pool, request: dict[str, Any]) -> dict[str, Any]:
    supervisor = pool.supervisors.get(number := request["instance_id"])
    if supervisor is None:
        return {"error": f"instance {number} is not in this pod"}
    if not supervisor.tenant.temp_folder:
        tenant = supervisor.tenant
        return {"error": f"instance {number} is {tenant.state}: {tenant.message or 'no process'}"}
    if request["op"] == "import":
        return {"taken": await supervisor.take_import()}
    processes = supervisor.processes
    return {"confinement": vars(processes.confinement), "environment": processes.environment()}
