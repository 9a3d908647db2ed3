"""Asks for the skills of a tenant that has no instance agent. `_survey.py` is the other end."""

import asyncio
import json
import os
import signal
import socket
from contextlib import closing, suppress
from pathlib import Path
from typing import Any

from clawmanager_client._base.errors import ClawManagerError
from clawmanager_client.models.pod_reports import InstanceSkills
from clawmanager_client.pod._forked import PYTHON_MODULE
from clawmanager_client.pod._processes import PodResources
from clawmanager_client.pod._starts import StartQueue
from clawmanager_client.pod._tenant import Tenant, confinement_of

_COMMAND = (*PYTHON_MODULE, "clawmanager_client.pod._survey")
_LONGEST_TURN, _SECONDS = 2, 20
_MOST_BYTES = 8 << 20


class Workspaces:
    def __init__(self, pod: PodResources) -> None:
        self._pod = pod
        self._turns = StartQueue(1)
        # No real home is given, since we must not read a tenant's files as root.
        self._bundled = sorted(pod.launcher.skill_layout(Path(os.devnull)).bundled_names())

    async def survey(self, tenant: Tenant) -> InstanceSkills:
        """One at a time, but a slow one makes way for the next. Raises `ClawManagerError`."""
        ours, theirs = socket.socketpair()
        reader, writer = await asyncio.open_connection(sock=ours, limit=_MOST_BYTES)
        # The answer comes from a process of the tenant's, so it can be anything.
        with closing(writer), theirs, suppress(OSError, ValueError, TypeError, RecursionError):
            writer.write(f"{json.dumps(self._job(tenant))}\n".encode())
            found = json.loads(await self._run(tenant, theirs, reader))
            return InstanceSkills(instance_id=tenant.instance_id, skills=list(found))
        raise ClawManagerError(f"the skills of instance {tenant.instance_id} cannot be read")

    async def _run(
        self, tenant: Tenant, stdin: socket.socket, reader: asyncio.StreamReader
    ) -> bytes:
        confinement = confinement_of(tenant, self._pod.settings)
        async with self._turns.turn() as turn:
            with stdin, open(os.devnull, "wb") as output:
                child = await self._pod.spawner.spawn(
                    confinement, _COMMAND, {}, stdin.fileno(), output.fileno()
                )
            busy = asyncio.create_task(self._turns.keep_while_busy(turn, child.pid, _LONGEST_TURN))
            try:
                async with asyncio.timeout(_SECONDS):
                    return await reader.readline()
            finally:
                busy.cancel()
                if not child.ended.done():
                    with suppress(ProcessLookupError):
                        os.kill(child.pid, signal.SIGKILL)

    def _job(self, tenant: Tenant) -> dict[str, Any]:
        name = self._pod.launcher.name
        layout = self._pod.launcher.skill_layout(tenant.persistent_dir(name))
        return {
            "instance_id": tenant.instance_id,
            "runtime": name,
            "state_dir": str(tenant.persistent_dir(name) / f"{name}-agent"),
            "roots": list(map(str, layout.roots)),
            "skip": list(layout.skip),
            "skip_in_skill": list(layout.skip_in_skill),
            "scratch": layout.scratch,
            "bundled": self._bundled,
            "bundled_folder": layout.bundled_folder and str(layout.bundled_folder),
        }
