"""The skills of the tenants that have no instance agent, as the survey finds them."""

import asyncio
import json
import logging
import os
import sys
from collections.abc import AsyncIterator, Sequence
from contextlib import suppress
from pathlib import Path
from typing import Any

from clawmanager_client.models.pod_reports import InstanceSkills
from clawmanager_client.pod._launcher import Launcher
from clawmanager_client.pod._settings import PodSettings
from clawmanager_client.pod._tenant import Tenant, confinement_of

log = logging.getLogger("clawmanager")

_KEPT_VARIABLES = ("PATH", "LANG", "LC_ALL", "LD_LIBRARY_PATH", "PYTHONHOME", "PYTHONPATH")
_LINE_BYTES = 16 << 20


class Workspaces:
    def __init__(self, settings: PodSettings, launcher: Launcher) -> None:
        self._settings = settings
        self._launcher = launcher
        self._slow: set[int] = set()
        # Asked of no home, since we must not read a tenant's files as root.
        self._bundled = sorted(launcher.skill_layout(Path(os.devnull)).bundled_names())
        self.being_read: set[int] = set()

    async def survey(self, tenants: Sequence[Tenant]) -> AsyncIterator[list[InstanceSkills]]:
        """Yields all that were quick to read, and later each slow one that can be read."""
        tenants = [t for t in tenants if not t.has_agent]
        if not tenants:
            yield []
            return
        process = await asyncio.create_subprocess_exec(
            *(sys.executable, "-P", "-m", "clawmanager_client.pod._survey"),
            env={name: os.environ[name] for name in _KEPT_VARIABLES if name in os.environ},
            stdin=asyncio.subprocess.PIPE,
            stdout=asyncio.subprocess.PIPE,
            limit=_LINE_BYTES,
        )
        assert process.stdin
        assert process.stdout
        unfinished = {tenant.instance_id for tenant in tenants}
        self.being_read |= unfinished
        late: set[int] = set()
        were_slow = self._slow & unfinished
        found: list[InstanceSkills] = []
        has_yielded = False
        try:
            # Those that were slow before come last, so that they hold nobody up again.
            ordered = sorted(tenants, key=lambda tenant: tenant.instance_id in self._slow)
            process.stdin.write(json.dumps(list(map(self._job, ordered))).encode())
            process.stdin.close()
            async for line in process.stdout:
                event = json.loads(line)
                instance_id = event["instance_id"]
                if event.get("is_slow"):
                    late.add(instance_id)
                    self._note_slow(instance_id)
                else:
                    unfinished.remove(instance_id)
                    self.being_read.discard(instance_id)
                    self._slow -= {instance_id} - late
                    found += self._take(instance_id, event["found"])
                if unfinished <= late | were_slow and (found or not has_yielded):
                    yield found
                    found, has_yielded = [], True
            if found or not has_yielded:  # The survey died.
                yield found
        finally:
            self.being_read -= unfinished
            with suppress(ProcessLookupError):
                process.kill()

    def _note_slow(self, instance_id: int) -> None:
        if instance_id not in self._slow:
            log.warning("the workspace of instance %d is slow to read", instance_id)
        self._slow.add(instance_id)

    def _take(self, instance_id: int, found: Any) -> list[InstanceSkills]:
        """`found` comes from a process of the tenant's, so it can be anything."""
        try:
            skills = InstanceSkills(instance_id=instance_id, skills=found)
        except ValueError:
            return []
        return [] if skills.skills is None else [skills]

    def _job(self, tenant: Tenant) -> dict[str, Any]:
        name = self._launcher.name
        layout = self._launcher.skill_layout(tenant.persistent_dir(name))
        return {
            "instance_id": tenant.instance_id,
            "confinement": vars(confinement_of(tenant, self._settings)),
            "runtime": name,
            "state_dir": str(tenant.persistent_dir(name) / f"{name}-agent"),
            "roots": list(map(str, layout.roots)),
            "skip": list(layout.skip),
            "skip_in_skill": list(layout.skip_in_skill),
            "scratch": layout.scratch,
            "bundled": self._bundled,
            "bundled_folder": layout.bundled_folder and str(layout.bundled_folder),
        }
