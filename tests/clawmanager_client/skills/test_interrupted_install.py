"""Kills a real process at each file-system step of a change, and lets the next one recover."""

import io
import itertools
from functools import partial

import pytest

from clawmanager_client.agent import SkillLayout
from clawmanager_client.skills._archive import unpack
from clawmanager_client.skills._model import LIBRARY, Origin
from clawmanager_client.skills._store import swap as swapping
from clawmanager_client.skills._store.store import SkillStore
from mock_server.packages import make_zip
from tests.support import read_tree, write_tree
from tests.support.crashes import dies_at

pytestmark = pytest.mark.filterwarnings("ignore:This process:DeprecationWarning")

OLD = {"SKILL.md": b"old", "a/b": b"old", ".env": b"the user's"}
NEW = {"SKILL.md": b"new", "c/d": b"new"}
STEPS = ("open", "os.mkdir", "os.rename", "os.remove", "os.rmdir", "os.chmod")


def open_store(home):
    return SkillStore(SkillLayout([home / "skills"]), home / "state", 1)


def install(store):
    package = io.BytesIO(make_zip({f"top/{name}": data for name, data in NEW.items()}))
    origin = Origin(LIBRARY, "skill_1")
    store.install(store.target_for("wx"), origin, lambda folder: unpack(package, folder, int))


def remove(store):
    store.remove(store.target_for("wx"))


@pytest.mark.parametrize(
    ("change", "exchange"), [(install, True), (install, False), (remove, True)]
)
def test_each_step(tmp_path, monkeypatch, change, exchange):
    if not exchange:  # As on NFS.
        monkeypatch.setattr(swapping, "_exchange", lambda *_: False)
    after, outcomes = NEW if change is install else {}, set()
    for step in itertools.count():
        home = tmp_path / str(step)
        folder = write_tree(home / "skills/wx", OLD)
        if not dies_at(step, partial(change, open_store(home)), STEPS):
            break
        assert not exchange or read_tree(folder) in (OLD, after), step
        store = open_store(home)
        sources = [skill.source for skill in store.scan()]
        backups = [read_tree(item.content) for item in store.shelf.items()]
        done = read_tree(folder) == after
        outcomes.add(done)
        expected = (after, [LIBRARY] * bool(after), [OLD]) if done else (OLD, ["local"], [])
        assert (read_tree(folder), sources, backups) == expected, step
        assert not list(home.glob("state/staging/*")), step
        assert len(list(home.glob("state/shelf/*"))) == len(backups), step
    assert (outcomes, step > 20) == ({False, True}, True)


def test_an_edit_made_just_before_the_swap_is_kept(tmp_path, monkeypatch):
    install(store := open_store(tmp_path))
    swap = swapping.Workspace.swap

    def edit_and_swap(workspace, swaps):
        (tmp_path / "skills/wx/.env").write_text("late")
        return swap(workspace, swaps)

    monkeypatch.setattr(swapping.Workspace, "swap", edit_and_swap)
    assert (store.remove(tmp_path / "skills/wx") / ".env").read_text() == "late"


def test_a_read_error_after_the_swap_loses_nothing(tmp_path, monkeypatch):
    def fail(_):
        raise OSError(5, "Input/output error")

    write_tree(tmp_path / "skills/wx", OLD)
    with monkeypatch.context() as patch:
        patch.setattr(swapping, "_parse_intent", fail)
        backup = open_store(tmp_path).remove(tmp_path / "skills/wx")
    open_store(tmp_path).scan()
    assert read_tree(backup) == OLD
