"""Lists the skills and the disk use of workspaces, each as its own tenant.

It is a program of its own, with no token in it. It reads a JSON list of jobs, forks once for each,
and prints a line of JSON for each that ended well.
"""

import json
import os
import select
import signal
import sys
import time
from pathlib import Path
from typing import Any

import yaml  # noqa: F401  # Loaded once, not once for each fork.

from clawmanager_client import models
from clawmanager_client.agent._reporting.disk_use import used_bytes
from clawmanager_client.agent._skills.row import Row
from clawmanager_client.skills._model import SkillLayout
from clawmanager_client.skills._store.store import SkillStore

_SECONDS_EACH = 20
_BYTES_EACH = 8 << 20


def _look(job: dict[str, Any]) -> dict[str, Any]:
    if os.geteuid() == 0:
        os.setgroups([])
    os.setgid(job["gid"])
    os.setuid(job["uid"])
    roots = [Path(root) for root in job["roots"]]
    layout = SkillLayout(
        roots, frozenset(job["skip"]), frozenset(job["skip_in_skill"]), job["scratch"]
    )
    store = SkillStore(layout, Path(job["state_dir"]), job["instance_id"])
    records = [Row.of(skill, skill.identifier).record(job["runtime"]) for skill in store.scan()]
    store.save_cache()
    return {
        "skills": [record.model_dump(mode="json", exclude_none=True) for record in records],
        "disk_bytes": used_bytes(Path(job["workspace"])) if job["measure_disk"] else None,
    }


def _look_in_a_fork(job: dict[str, Any]) -> bytes:
    reader, writer = os.pipe()
    if (pid := os.fork()) == 0:
        try:
            os.dup2(writer, 1)
            with open(1, "w") as output:
                output.write(json.dumps(_look(job)))
        finally:
            os._exit(0)
    os.close(writer)
    answer, give_up = b"", time.monotonic() + _SECONDS_EACH
    while len(answer) < _BYTES_EACH:
        ready = select.select([reader], [], [], max(0, give_up - time.monotonic()))[0]
        if not ready or not (more := os.read(reader, 1 << 16)):
            break
        answer += more
    os.close(reader)
    os.kill(pid, signal.SIGKILL)  # Its tenant could have stopped it.
    os.waitpid(pid, 0)
    return answer


def main() -> None:
    os.nice(5)
    models.SkillRecord.model_rebuild()
    for job in json.load(sys.stdin):
        try:
            found = json.loads(_look_in_a_fork(job))
        except ValueError:
            continue
        print(json.dumps({**found, "instance_id": job["instance_id"]}), flush=True)


if __name__ == "__main__":
    main()
