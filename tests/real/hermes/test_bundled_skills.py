"""The skills in Hermes's source archive."""

import os
import shutil
from pathlib import Path

import pytest

from clawmanager_client.skills._sources.trust import blocks, scan
from tests.e2e.test_inventory import each_dialect
from tests.support import wait_for

pytestmark = pytest.mark.timeout(300)


def folders():
    return [Path(os.environ["REAL_HERMES_SOURCE"], name) for name in ("skills", "optional-skills")]


@each_dialect
def test_all_are_listed_and_uploaded(world):
    for folder in folders():
        shutil.copytree(folder, world.skills / folder.name)
    world.start()
    wait_for(lambda: len(world.listed()) == 177)
    assert [command["status"] for command in world.settle(200)] == ["succeeded"] * 177
    wait_for(lambda: len(world.listed()) == 177, "the uploads' extra rows to go")
    assert all(
        skill["package_stored"] and skill["install_path"] for skill in world.listed().values()
    )
    # Here they count as the user's, so those that Hermes hides on Linux are named.
    problems = world.health()["skill_problems"]
    assert "imessage" in problems
    assert all("is only for the" in problem for problem in problems.values()), problems


def test_the_scan_blocks_at_most_5_percent():
    skills = [file.parent for folder in folders() for file in folder.rglob("SKILL.md")]
    blocked = [skill.name for skill in skills if blocks(scan(skill), "community")]
    print(f"{len(blocked)} of {len(skills)} are blocked: {sorted(blocked)}")
    assert len(skills) == 177
    assert len(blocked) <= 0.05 * len(skills)
