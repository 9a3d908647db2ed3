"""Kills a sync at each rename. The next one has to end where an uninterrupted one would."""

import itertools
import os
import shutil

import pytest

from clawmanager_client.skills._model import LIBRARY, Origin
from clawmanager_client.skills._sources.base import Catalogue, Offer
from clawmanager_client.skills._sources.hub import Hub
from tests.support import read_tree, skill_md, write_skill
from tests.support.crashes import dies_at
from tests.support.hubs import open_store, sync_for

pytestmark = pytest.mark.filterwarnings("ignore:This process:DeprecationWarning")

FIRST = {"same": "1", "changed": "1", "withdrawn": "1", "deleted": "1", "SOUL": "1"}
SECOND = {"same": "1", "changed": "2", "new": "2", "brief": "2", "deleted": "2", "SOUL": "2"}
LATER = {
    "unchanged": SECOND,
    "rolled back": FIRST,
    "moved on": {"same": "3", "changed": "3", "withdrawn": "3", "new": "3", "SOUL": "3"},
}


class Offering:
    name = "hub"

    def __init__(self, texts, meanwhile=int):
        self.texts, self.meanwhile = texts, meanwhile

    def catalogue(self, scratch, deadline):
        def offer(name, file, content):
            return Offer(name, "builtin", {file: content}, 1, lambda _: [content.encode()])

        self.meanwhile()
        skills = [
            offer(n, "SKILL.md", skill_md(n, t)) for n, t in self.texts.items() if n != "SOUL"
        ]
        return Catalogue(skills, offer("_soul", "SOUL.md", self.texts.get("SOUL", "1")))


def contents(home):
    skills = open_store(home).scan()
    assert {(skill.source, skill.edited) for skill in skills} <= {("hub", False)}
    assert not [*home.glob("state/staging/*"), *home.glob("state/shelf/*")]
    return read_tree(home / "skills"), (home / "SOUL.md").read_text()


@pytest.mark.parametrize("later", LATER)
def test_each_rename(tmp_path, later):
    def prepared(name):
        sync_for(home := tmp_path / name).run([Offering(FIRST)])
        shutil.rmtree(home / "skills/deleted")
        return home

    sync_for(calm := prepared("calm")).run([Offering(SECOND)])
    sync_for(calm).run([Offering(LATER[later])])
    for step in itertools.count():
        home = prepared(str(step))
        if not dies_at(step, lambda home=home: sync_for(home).run([Offering(SECOND)])):
            break
        sync_for(home).run([Offering(LATER[later])])
        assert contents(home) == contents(calm), step
    assert step > 12


@pytest.mark.parametrize("delete", [shutil.rmtree, lambda p: open_store(p.parents[1]).remove(p)])
def test_what_the_user_deletes_after_the_kill_stays_deleted(tmp_path, delete):
    deletions = 0
    for step in itertools.count():
        home = tmp_path / str(step)
        if not dies_at(step, lambda home=home: sync_for(home).run([Offering(FIRST)])):
            break
        if (home / "skills/same").exists():
            delete(home / "skills/same")
            deletions += 1
            sync_for(home).run([Offering(FIRST)])
            assert sorted(os.listdir(home / "skills")) == ["changed", "deleted", "withdrawn"], step
    assert deletions > 4


def test_what_an_add_installed_before_the_kill_is_followed(tmp_path):
    for step in itertools.count():
        home, hub = tmp_path / str(step), tmp_path / f"hub{step}"
        for name in "ab":
            write_skill(hub / name, "First.")
        if not dies_at(step, lambda h=home, a=str(hub): sync_for(h).add(Hub(a, "trusted"), [])):
            break
        for name in "ab":
            write_skill(hub / name, "Second.")
        sync_for(home).run([])
        assert all(b"Second." in text for text in read_tree(home / "skills").values()), step
    assert step > 4


def test_a_skill_that_the_library_installs_during_a_sync_stays(tmp_path):
    def install():
        store = open_store(tmp_path)
        store.install(store.target_for("wx"), Origin(LIBRARY), lambda f: write_skill(f, name="wx"))

    sync_for(tmp_path).run([Offering({"wx": "1"})])
    sync_for(tmp_path).run([Offering({}, meanwhile=install)])
    assert [skill.source for skill in open_store(tmp_path).scan()] == [LIBRARY]


def test_a_folder_that_is_renamed_upstream_moves_in_one_sync(tmp_path):
    hub = write_skill(tmp_path / "hub/other").parent
    write_skill(hub / "old", name="notes")
    for _ in range(2):
        sync_for(tmp_path).run([Hub(str(hub), "trusted")])
        write_skill(hub / "new", name="notes")
        shutil.rmtree(hub / "old", ignore_errors=True)
    assert sorted(os.listdir(tmp_path / "skills")) == ["new", "other"]
