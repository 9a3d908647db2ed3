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
from clawmanager_client._base.text import one_line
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
        last_line = b""
        # The answer comes from a process of the tenant's, so it can be anything.
        try:
            with closing(writer), theirs:
                writer.write(f"{json.dumps(self._job(tenant))}\n".encode())
                last_line = await self._run(tenant, theirs, reader)
            found = json.loads(last_line)
            return InstanceSkills(instance_id=tenant.instance_id, skills=list(found))
        except (OSError, ValueError, TypeError, RecursionError) as error:
            why = one_line(last_line.decode(errors="replace").strip()[:300]) or repr(error)
        raise ClawManagerError(f"the skills of instance {tenant.instance_id} cannot be read: {why}")

    async def _run(
        self, tenant: Tenant, channel: socket.socket, reader: asyncio.StreamReader
    ) -> bytes:
        """Returns its answer, which is a JSON list, or else the end of its traceback."""
        confinement, last_line = confinement_of(tenant, self._pod.settings), b""
        async with self._turns.turn() as turn:
            with channel:
                streams = channel.fileno(), channel.fileno()
                child = await self._pod.spawner.spawn(confinement, _COMMAND, {}, *streams)
            busy = asyncio.create_task(self._turns.keep_while_busy(turn, child.pid, _LONGEST_TURN))
            try:
                with suppress(ConnectionResetError):  # It ended before it had read its job.
                    async with asyncio.timeout(_SECONDS):
                        while not last_line.startswith(b"[") and (line := await reader.readline()):
                            last_line = line
                return last_line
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
