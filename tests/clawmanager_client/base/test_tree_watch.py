import mmap
import os
import random
import shutil
from contextlib import closing
from pathlib import Path

import pytest

from clawmanager_client._base.inotify import EventsLost, TreeWatch, are_local


@pytest.fixture
def root(tmp_path):
    (tmp_path / "root/old/inner").mkdir(parents=True)
    return tmp_path / "root"


@pytest.fixture
def watch(root):
    with closing(TreeWatch(skip=lambda name: name == ".git")) as watch:
        watch.add(str(root))
        yield watch


def kernel_watches(watch):
    return Path(f"/proc/self/fdinfo/{watch.fileno()}").read_text().count("inotify wd:")


@pytest.mark.parametrize("seed", range(20))
def test_after_any_moves_just_the_folders_in_the_tree_are_watched(watch, root, tmp_path, seed):
    chance = random.Random(seed)
    (outside := tmp_path / "outside").mkdir()

    def below(*tops):
        return sorted(path for top in tops for path in top.rglob("*") if path.is_dir())

    for step in range(40):
        folders = below(root, outside)
        target = chance.choice([root, outside, *folders]) / chance.choice("abc")
        source = chance.choice(folders) if folders else None
        if target.exists():
            shutil.rmtree(target)
        elif source and source not in target.parents and step % 2:
            source.rename(target)
        else:
            (target / "deeper").mkdir(parents=True)
        if chance.random() < 0.3:
            watch.changes()
    while watch.changes():
        pass
    for folder in (root, *below(root, outside)):
        (folder / "file").write_text("x")
    assert watch.changes() == {str(folder / "file") for folder in (root, *below(root))}
    assert kernel_watches(watch) == 1 + len(below(root))


def test_reading_is_no_change(watch, root):
    (root / "file").write_text("x")
    assert watch.changes() == {str(root / "file")}
    (root / "file").read_text()
    list(root.rglob("*"))
    assert watch.changes() == set()


def test_links_and_skipped_folders_are_not_entered(watch, root, tmp_path):
    (root / "link").symlink_to(tmp_path)
    (root / ".git/objects").mkdir(parents=True)
    assert watch.changes() == {str(root / "link"), str(root / ".git")}
    assert kernel_watches(watch) == 3


def test_a_name_that_is_not_utf8(watch, root):
    (odd := root / os.fsdecode(b"caf\xe9")).mkdir()
    assert watch.changes() == {str(odd)}
    (odd / "file").touch()
    assert watch.changes() == {str(odd / "file")}


def test_a_deleted_top_ends_the_watch(watch, root):
    shutil.rmtree(root)
    with pytest.raises(EventsLost):
        watch.changes()


def test_a_top_that_is_moved_away_and_back_ends_the_watch(watch, root, tmp_path):
    root.rename(tmp_path / "away").rename(root)
    with pytest.raises(EventsLost):
        watch.changes()


def test_a_write_through_mmap(watch, root):
    (root / "file").write_text("x")
    watch.changes()
    with (root / "file").open("r+b") as file, mmap.mmap(file.fileno(), 0) as memory:
        memory[:] = b"y"
    assert watch.changes() == {str(root / "file")}


def test_an_overflow_ends_the_watch(watch, root):
    files = [root / "a", root / "b"]  # The kernel merges an event with its twin before it.
    limit = int(Path("/proc/sys/fs/inotify/max_queued_events").read_text())
    if limit > 100_000:
        pytest.skip("this machine's queue takes too long to fill")
    for number in range(limit + 1):
        files[number % 2].touch()
    with pytest.raises(EventsLost):
        all(iter(watch.changes, set()))


@pytest.mark.parametrize(
    ("folder", "expected"),
    [("/config/skills", True), ("/my share/a", False), ("/my shares", True), ("/data", False)],
)
def test_only_a_known_disk_is_trusted_to_send_events(tmp_path, folder, expected):
    (mounts := tmp_path / "mountinfo").write_text(
        "1 0 0:1 / / rw - overlay overlay rw\n"
        "2 1 8:0 / /config rw shared:1 - ext4 /dev/sda rw\n"
        "3 1 0:3 / /my\\040share rw - nfs4 server:/ rw\n"
        "4 1 0:4 / /data/team rw - fuse.sshfs host: rw\n"
    )
    assert are_local([folder], mounts) is expected
