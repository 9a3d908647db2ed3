import os
from collections import Counter

from clawmanager_client.agent import SkillLayout
from clawmanager_client.skills._model import LIBRARY, Origin
from clawmanager_client.skills._store.store import SkillStore
from tests.support import write_skill


def test_an_install_walks_the_root_once(tmp_path, monkeypatch):
    def counted(path, scandir=os.scandir):
        listed[os.fspath(path) if not isinstance(path, int) else path] += 1
        return scandir(path)

    other = write_skill(tmp_path / "skills/category/other")
    store = SkillStore(SkillLayout([tmp_path / "skills"]), tmp_path / "state", 1)
    store.scan()
    listed = Counter()
    monkeypatch.setattr(os, "scandir", counted)
    store.install(store.target_for("wx"), Origin(LIBRARY, "skill_1"), write_skill)
    assert (listed[str(other.parent)], len(store.skills)) == (1, 2)


def test_another_thread_does_not_take_a_scan_under_way_for_an_empty_root(tmp_path):
    def look(folder):
        seen.append((store.has_scanned, len(store.skills)))
        return ""

    seen = []
    write_skill(tmp_path / "skills/mine")
    store = SkillStore(SkillLayout([tmp_path / "skills"], find_problem=look), tmp_path / "state", 1)
    store.scan()
    look(None)
    assert seen == [(False, 0), (True, 1)]
