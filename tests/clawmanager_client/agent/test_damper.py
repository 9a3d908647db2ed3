"""A skill that keeps changing is reported ever more rarely, and read as little as can be."""

from itertools import pairwise

from clawmanager_client import content_md5
from clawmanager_client.agent._skills.damper import Damper
from clawmanager_client.skills._store import index
from tests.support import write_skill
from tests.support.hubs import open_store


def reports_of(folder, changes, until):
    now, reports = 0, []
    damper = Damper(lambda: now)
    for now in range(until):
        if damper.paths_to_read({f"{folder}/log"} if now in changes else set()):
            damper.note_change(str(folder))
            reports.append(now)
    return reports


def test_the_intervals_grow_to_a_quarter_of_an_hour(tmp_path):
    reports = reports_of(tmp_path, range(4000), 4000)
    gaps = [later - earlier for earlier, later in pairwise(reports)]
    assert gaps[:12] == [1, 1, 4, 8, 16, 32, 64, 128, 256, 512, 900, 900]


def test_the_last_change_is_reported_and_a_quiet_skill_is_prompt_again(tmp_path):
    assert reports_of(tmp_path, [*range(20), 200, 201], 300) == [0, 1, 2, 6, 14, 30, 200, 201]
    assert reports_of(tmp_path, [*range(1100), 1400], 1500)[-2:] == [1159, 1400]


def test_the_files_before_a_changing_one_are_not_read_again(tmp_path, monkeypatch):
    folder, read = write_skill(tmp_path / "skills/busy", **{"assets/big": "x", "z": "x"}), []
    store, read_chunks = open_store(tmp_path), index.read_chunks
    store.scan()
    monkeypatch.setattr(index, "read_chunks", lambda path: read.append(path) or read_chunks(path))
    for number, name in enumerate(("log", "log", "assets/big", "SKILL.md", "log")):
        read.clear()
        (folder / name).write_text(str(number))
        assert [skill.content_md5 for skill in store.scan()] == [content_md5(folder)]
        assert number != 1 or read == [f"{folder}/log", f"{folder}/z"]
