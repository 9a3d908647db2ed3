"""An import or a restore puts copies in place of the agent's files, and it must see that."""

import io
import json
import os
import shutil
import subprocess

import pytest

from clawmanager_client._base.state_file import StateFile
from clawmanager_client.agent import SkillLayout
from clawmanager_client.skills._archive import unpack
from clawmanager_client.skills._model import LIBRARY, Origin
from clawmanager_client.skills._store.store import SkillStore
from mock_server.packages import make_zip
from tests.support import wait_for, write_skill


def birth_time(path):
    return subprocess.check_output(["stat", "--format=%w", path], text=True).strip()


def restore_with_its_inode(path):
    """ext4 and XFS do this by chance. Nothing can force it, so the stored number is changed."""
    born = birth_time(path)
    if born == "-":
        pytest.skip("this file system keeps no birth times")
    document = json.loads(path.read_text())

    def is_born_later():
        path.unlink()
        path.touch()
        return birth_time(path) != born

    wait_for(is_born_later)
    path.write_text(json.dumps({**document, "inode": path.stat().st_ino}))


def test_a_copy_is_told_even_if_it_gets_the_same_inode(tmp_path):
    file = StateFile(tmp_path / "a.json")
    file.save("text")
    restore_with_its_inode(file.path)
    assert (file.load(str), file.is_copy) == ("text", True)


def test_a_new_owner_mode_or_time_makes_no_copy(tmp_path):
    """A container's start sets them anew, and open commands must still be resumed."""
    file = StateFile(tmp_path / "a.json")
    file.save("text")
    os.chown(file.path, os.getuid(), os.getgid())
    file.path.chmod(0o660)
    os.utime(file.path, (1, 1))
    assert (file.load(str), file.is_copy) == ("text", False)


@pytest.mark.parametrize("stored", [{}, {"born_ns": None}])
def test_without_a_birth_time_the_inode_decides(tmp_path, stored):
    file = StateFile(tmp_path / "a.json")
    file.path.touch()
    for offset, copied in ((0, False), (1, True)):
        inode = file.path.stat().st_ino + offset
        document = {"format": 1, "owner": None, "inode": inode, **stored, "data": "text"}
        file.path.write_text(json.dumps(document))
        assert (file.load(str), file.is_copy) == ("text", copied)


class Home:
    def __init__(self, path, instance_id):
        self.path = path
        self.is_importing = False
        layout = SkillLayout([path / "skills"])
        self.store = SkillStore(
            layout, path / "state", instance_id, is_importing=lambda: self.is_importing
        )
        self.install("skill_1")

    def install(self, skill_id):
        package = io.BytesIO(make_zip({"wx/SKILL.md": b"Say hello."}))
        target, origin = self.store.target_for("wx"), Origin(LIBRARY, skill_id)
        self.store.install(target, origin, lambda folder: unpack(package, folder, int))

    def export_edited(self, folder):
        write_skill(shutil.copytree(self.path, folder) / "skills/wx", "Edited.")
        return folder

    def unpack(self, export):
        # The old files live on, so that no copy gets the inode of one.
        self.path.rename(export.with_name(f"before-{export.name}"))
        shutil.copytree(export, self.path)
        self.is_importing = True

    def origin_after_import(self):
        self.store.after_import()
        self.is_importing = False
        (skill,) = self.store.scan()
        return skill.origin and skill.origin.skill_id


@pytest.fixture
def home(tmp_path):
    return Home(tmp_path / "home", 1)


def test_provenance_comes_back_in_a_ledger_with_the_same_inode(home, tmp_path):
    home.unpack(home.export_edited(tmp_path / "export"))
    restore_with_its_inode(home.path / "state/skills.json")
    assert home.origin_after_import() == "skill_1"


@pytest.mark.parametrize("skills_are_unpacked", [True, False])
def test_provenance_outlives_a_scan_during_the_import(home, tmp_path, skills_are_unpacked):
    home.unpack(home.export_edited(tmp_path / "export"))
    if not skills_are_unpacked:
        shutil.rmtree(home.path / "skills")
    home.store.scan()
    home.store.scan()
    shutil.copytree(tmp_path / "export/skills", home.path / "skills", dirs_exist_ok=True)
    assert home.origin_after_import() == "skill_1"


def test_provenance_outlives_a_write_that_the_import_overtakes(home, tmp_path, monkeypatch):
    def unpack_meanwhile(_):
        monkeypatch.undo()
        shutil.copytree(export, home.path, dirs_exist_ok=True)
        home.is_importing = True

    export = home.export_edited(tmp_path / "export")
    shutil.rmtree(home.path / "skills")
    (home.path / "state/skills.json").rename(tmp_path / "wiped")
    monkeypatch.setattr(os, "fsync", unpack_meanwhile)
    home.store.scan()
    assert home.origin_after_import() == "skill_1"


@pytest.mark.parametrize("with_ledger", [True, False])
def test_an_earlier_import_does_not_vouch_for_a_strangers_skill(home, tmp_path, with_ledger):
    home.unpack(home.export_edited(tmp_path / "export"))
    assert home.origin_after_import() == "skill_1"
    theirs = Home(tmp_path / "other", 2).export_edited(tmp_path / "theirs")
    if not with_ledger:
        shutil.rmtree(theirs / "state")
    with home.store._transaction():  # The second import overtakes a scan.
        home.unpack(theirs)
        home.store.scan()
    assert home.origin_after_import() is None


def test_an_install_during_the_import_is_the_last_word(home, tmp_path):
    home.unpack(home.export_edited(tmp_path / "export"))
    home.store.scan()
    home.install("skill_2")
    assert home.origin_after_import() == "skill_2"


@pytest.mark.parametrize("restarted", [True, False])
def test_a_scan_saves_again_once_the_copy_is_taken_up(home, tmp_path, restarted):
    home.unpack(home.export_edited(tmp_path / "export"))
    if restarted:
        home.store = SkillStore(home.store.layout, home.store.state_dir, 1)
    else:
        home.store.after_import()
        home.is_importing = False
    shutil.rmtree(home.path / "skills")
    home.store.scan()
    (record,) = StateFile(home.path / "state/skills.json").load(dict)["skills"].values()
    assert record["absent"]
