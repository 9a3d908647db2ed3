from clawmanager_client.agent import SkillLayout
from clawmanager_client.skills._store.store import SkillStore
from tests.support import write_skill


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
