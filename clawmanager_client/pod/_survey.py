"""Lists the skills of workspaces, each as its own tenant.

It is a program of its own, with no token in it. It reads a JSON list of jobs, and forks for one
after another. A job that is slow goes on beside the next. A line of JSON says that a job is slow,
or what it found.
"""

import json
import os
import selectors
import signal
import sys
import time
from contextlib import suppress
from pathlib import Path
from typing import Any

import yaml  # noqa: F401  # Loaded once, not once for each fork.

from clawmanager_client import models
from clawmanager_client._base.clock import Clock
from clawmanager_client.agent._home.modes import restore_modes
from clawmanager_client.agent._skills.arrivals import Arrivals
from clawmanager_client.agent._skills.copies import SkillCopies
from clawmanager_client.agent._skills.skill_list import SkillList
from clawmanager_client.pod._confinement import Confinement
from clawmanager_client.skills._model import SkillLayout
from clawmanager_client.skills._store.store import SkillStore

_SLOW_SECONDS, _SECONDS_EACH = 2, 20
_BYTES_EACH = 8 << 20


def _skills(job: dict[str, Any]) -> list[dict[str, Any]]:
    """For a tenant with no agent, which would do all this itself."""
    Confinement(**job["confinement"]).enter()
    os.umask(0o077)
    state_dir = Path(job["state_dir"])
    restore_modes(state_dir.parent, state_dir)
    roots = [Path(root) for root in job["roots"]]
    skipped = frozenset(job["skip"]), frozenset(job["skip_in_skill"])
    layout = SkillLayout(
        roots,
        *skipped,
        job["scratch"],
        bundled_names=lambda: job["bundled"],
        bundled_folder=job["bundled_folder"] and Path(job["bundled_folder"]),
    )
    store = SkillStore(layout, state_dir, job["instance_id"])
    store.scan()
    store.save_cache()
    arrivals = Arrivals(store, list, in_lite_pod=True)
    skill_list = SkillList(
        store, job["runtime"], lambda: store.skills, Clock(), grace_seconds=0, in_lite_pod=True
    )
    arrivals.remember(skill_list.rows.values())
    for skill in arrivals.unclaimed():
        store.adopt(skill)
    skill_list.update()
    skill_list.drop_expired()
    skill_list.save()
    with suppress(OSError):  # The disk may be full.
        SkillCopies(store).update(store.skills)
    records = (row.record(job["runtime"]) for row in skill_list.rows.values())
    return [record.model_dump(mode="json", exclude_none=True) for record in records]


class _Fork:
    def __init__(self, job: dict[str, Any]) -> None:
        self.instance_id: int = job["instance_id"]
        self.began = time.monotonic()
        self.is_slow = False
        self._answer = bytearray()
        self.reader, writer = os.pipe()
        self._pid = os.fork()
        if self._pid == 0:
            try:
                os.dup2(writer, 1)
                os.closerange(3, os.sysconf("SC_OPEN_MAX"))  # Other tenants' answers come there.
                with open(1, "w") as output:
                    output.write(json.dumps(_skills(job)))
            finally:
                os._exit(0)
        os.close(writer)

    def read(self) -> bool:
        """Returns whether more is to come."""
        more = os.read(self.reader, 1 << 16)
        self._answer += more
        return bool(more) and len(self._answer) < _BYTES_EACH

    def finish(self) -> Any:
        os.close(self.reader)
        os.kill(self._pid, signal.SIGKILL)  # Its tenant could have stopped it.
        try:
            return json.loads(self._answer)
        except (ValueError, RecursionError):
            return None


def _say(fork: _Fork, **event: object) -> None:
    print(json.dumps({"instance_id": fork.instance_id, **event}), flush=True)


def main() -> None:
    os.nice(5)
    models.SkillRecord.model_rebuild()
    jobs, forks = json.load(sys.stdin), list[_Fork]()
    while jobs or forks:
        if jobs and all(fork.is_slow for fork in forks):
            forks.append(_Fork(jobs.pop(0)))
        with selectors.PollSelector() as selector:
            for fork in forks:
                selector.register(fork.reader, selectors.EVENT_READ)
            ready = {key.fd for key, _ in selector.select(0.25)}
        for fork in list(forks):
            age = time.monotonic() - fork.began
            if (fork.reader in ready and not fork.read()) or age > _SECONDS_EACH:
                forks.remove(fork)
                _say(fork, found=fork.finish())
            elif age > _SLOW_SECONDS and not fork.is_slow:
                fork.is_slow = True
                _say(fork, is_slow=True)
    # A fork that hangs in the file system does not end even when killed, so none is waited for.
    with suppress(ChildProcessError):
        while os.waitpid(-1, os.WNOHANG)[0]:
            pass


if __name__ == "__main__":
    main()
