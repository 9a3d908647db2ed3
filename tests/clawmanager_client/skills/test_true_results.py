"""The store reports success only for what is so."""

import errno
import os
from pathlib import Path

import pytest

from clawmanager_client._base.deadline import Deadline
from clawmanager_client.agent._config.apply import pending_steps
from clawmanager_client.agent._config.bootstrap import Bootstrap
from clawmanager_client.skills._model import LIBRARY, Origin, SkillError
from clawmanager_client.skills._sources.base import Catalogue, Offer, Source
from clawmanager_client.skills._store.index import FolderIndex
from tests.support import injected, skill_md, write_skill, write_tree
from tests.support.hubs import open_store, sync_for


def install(store, body):
    def stage(folder):
        write_skill(folder, body, "notes", **{"docs/a.md": "A."})

    return store.install(store.target_for("notes"), Origin(LIBRARY), stage)


def test_a_skill_whose_manifest_is_a_link_is_not_packed(tmp_path):
    write_tree(tmp_path, {"elsewhere.md": skill_md("notes"), "skills/notes/a.md": "A."})
    (tmp_path / "skills/notes/SKILL.md").symlink_to(tmp_path / "elsewhere.md")
    (skill,) = (store := open_store(tmp_path)).scan()
    with pytest.raises(SkillError, match="is a link"), store.package(skill, lambda: None):
        pass


def test_every_file_is_synced_before_the_skill_appears(tmp_path, monkeypatch):
    target, synced, fsync = tmp_path / "skills/notes", set(), os.fsync

    def note(descriptor):
        if not target.exists():
            synced.add(os.fstat(descriptor).st_ino)
        fsync(descriptor)

    monkeypatch.setattr(os, "fsync", note)
    install(open_store(tmp_path), "One.")
    assert {path.stat().st_ino for path in (target, *target.rglob("*"))} <= synced


def test_an_old_file_that_nfs_keeps_open_is_not_called_a_backup(tmp_path, monkeypatch):
    def busy(path, **options):
        if Path(path).name == "a.md":
            raise OSError(errno.EBUSY, "Device or resource busy")
        unlink(path, **options)

    store, unlink = open_store(tmp_path), os.unlink
    install(store, "One.")
    with monkeypatch.context() as nfs:
        nfs.setattr(os, "unlink", busy)
        assert install(store, "Two.").backup is None
    assert [skill.edited for skill in store.scan()] == [False]
    assert not list(tmp_path.glob("state/staging/*"))


def test_the_scans_for_config_skills_do_not_grow_with_their_number(tmp_path, monkeypatch):
    def scans_for(count):
        store, before = open_store(tmp_path / str(count)), len(scans)
        for wanted in ({f"s{n}": {} for n in range(count)}, {"s0": {}}):
            bootstrap = Bootstrap.from_env(injected(skills=wanted))
            for _, step in pending_steps(store, bootstrap, Deadline(60)):
                step()
            assert len(store.skills) == len(wanted)
        return len(scans) - before

    def counted(function):
        return lambda *arguments: scans.append(1) or function(*arguments)

    scans = []
    monkeypatch.setattr(FolderIndex, "refresh", counted(FolderIndex.refresh))
    assert scans_for(30) == scans_for(3)


@pytest.mark.parametrize(
    ("content", "cause"),
    [("Café.".encode("cp1252"), "UTF-8"), ("Hi".encode("utf-16"), "UTF-8"), (b" \n", "empty")],
)
def test_a_soul_that_would_not_load_replaces_none(tmp_path, content, cause):
    def sync(soul):
        class Tenant(Source):
            name = "tenant"

            def catalogue(self, scratch, deadline):
                versions = {"SOUL.md": soul.hex()}
                return Catalogue([], Offer("_soul", "trusted", versions, 9, lambda _: [soul]))

        return sync_for(tmp_path).run([Tenant()])

    sync(b"Arr.")
    for _ in range(2):
        assert [(e.outcome, cause in e.detail) for e in sync(content)] == [("skipped", True)]
    assert (tmp_path / "SOUL.md").read_text() == "Arr."
