"""Lists the skills of a tenant that has no instance agent, which would do this itself.

The pod runs it as the tenant. It reads the job as a line of JSON, and prints the skills as another.
"""

import json
import os
import sys
from contextlib import suppress
from pathlib import Path
from typing import Any

from clawmanager_client._base.clock import Clock
from clawmanager_client.agent._home.modes import restore_modes
from clawmanager_client.agent._skills.arrivals import Arrivals
from clawmanager_client.agent._skills.copies import SkillCopies
from clawmanager_client.agent._skills.skill_list import SkillList
from clawmanager_client.skills._model import SkillLayout
from clawmanager_client.skills._store.store import SkillStore


def _skills(job: dict[str, Any]) -> list[dict[str, Any]]:
    os.nice(5)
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


if __name__ == "__main__":
    print(json.dumps(_skills(json.loads(sys.stdin.readline()))))
