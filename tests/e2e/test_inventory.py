import os
import re
import shutil

import pytest

from clawmanager_client import content_md5
from mock_server.dialects import RULES
from tests.support import AGENT, wait_for, write_skill, write_tree
from tests.support.privileges import WITHOUT_PRIVILEGES

each_dialect = pytest.mark.parametrize(
    "clawmanager", [{"dialect": dialect} for dialect in RULES], indirect=True, ids=list(RULES)
)


def reports(world, mark):
    sent = [request["request"] for request in world.accepted("reportInventory", mark)]
    return [(r["mode"], sorted(s["identifier"] for s in r["skills"])) for r in sent]


def test_discovery(world, tmp_path):
    skills, extra = world.skills, tmp_path / "extra"
    live = ("top", "cat/sub/deep", "top/inner", "a/twin", "b/twin", ".dotted/live", "scripts/real")
    skipped = (
        ".hub/x",
        ".archive/x",
        "venv/x",
        "c/node_modules/x",
        "top/references/x",
        "top/scripts/x",
    )
    for path in (*live, *skipped):
        write_skill(skills / path)
    write_tree(
        skills,
        {
            "cat/DESCRIPTION.md": "x",
            "old/skill.json": "{}",
            "low/skill.md": "x",
            "bare/SKILL.md": "# Hi",
        },
    )
    write_skill(extra / "more", name="other", **{"x.md": "x"})
    (skills / "linked").symlink_to(write_skill(tmp_path / "outside"))
    (skills / "cat/loop").symlink_to(skills)
    (skills / "top/self").symlink_to(".")
    (skills / "knot").symlink_to("knot")
    world.start({"HERMES_SKILL_DIRS": f"{extra}: {skills}/:{tmp_path}/missing"})
    records = {
        r["identifier"]: r for r in world.accepted("reportInventory")[0]["request"]["skills"]
    }
    names = {
        "./top",  # A detach by its path would delete the skill inside it.
        "cat/sub/deep",
        "top/inner",
        "a/twin",
        "./b/twin-SUFFIX",
        ".dotted/live",
        "scripts/real",
        "old",
        "bare",
        "./more",  # In another root.
        "linked",
    }
    assert {re.sub("-[0-9a-f]{8}$", "-SUFFIX", name) for name in records} == names
    assert not any("skill_id" in record for record in records.values())
    assert (
        records["./more"]["metadata"].items()
        >= {"name": "other", "description": "About other"}.items()
    )
    assert records["linked"]["content_md5"] == content_md5(tmp_path / "outside")
    problems = world.health()["skill_problems"]
    assert problems.keys() == {"bare", "old", "a/twin", "b/twin"}
    assert problems["bare"] == "SKILL.md has no front matter"
    world.install("wx")
    assert (skills / "wx").is_dir()

    write_skill(tmp_path / "outside", "Changed behind the link.")
    wait_for(lambda: world.listed()["linked"]["observed_hash"] == content_md5(tmp_path / "outside"))


def test_installs_go_to_the_first_root_when_the_default_is_not_listed(world, tmp_path):
    world.start({"HERMES_SKILL_DIRS": f"{tmp_path}/one:{tmp_path}/two"})
    world.install("wx")
    assert (tmp_path / "one/wx/SKILL.md").is_file()


@each_dialect
def test_additions_and_edits_are_incremental_and_a_removal_is_full(unscanned, tmp_path):
    world = unscanned
    write_skill(world.skills / "old")
    world.start()
    world.install("wx")
    mark = world.mark()
    for name in "abc":
        write_skill(tmp_path / "burst" / name)
    (tmp_path / "burst").rename(world.skills / "burst")
    burst = [f"burst/{name}" for name in "abc"]
    is_path = RULES[world.mock.operate("overview")["dialect"]].identifier_is_path
    keys = [*"abc"] if is_path else [name.replace("/", "") for name in burst]
    world.wait_listed("old", "wx", *keys)
    write_skill(world.skills / "wx", "Edited.")
    wait_for(lambda: world.listed()["wx"]["observed_hash"] == content_md5(world.skills / "wx"))
    (world.skills / "old").rename(tmp_path / "old")
    world.wait_listed("wx", *keys)
    assert reports(world, mark) == [
        ("incremental", burst),
        ("incremental", ["wx"]),
        ("full", [*burst, "wx"]),
    ]
    assert all(skill["install_path"] for skill in world.listed().values())


def test_an_edit_that_keeps_size_and_time_is_seen(world):
    file = write_skill(world.skills / "notes", "aaaa") / "SKILL.md"
    world.start()
    before = file.stat()
    file.write_text(file.read_text().replace("aaaa", "bbbb"))
    os.utime(file, ns=(before.st_atime_ns, before.st_mtime_ns))
    wait_for(lambda: world.listed()["notes"]["observed_hash"] == content_md5(file.parent))


def test_a_skill_with_no_key_of_its_own_leaves_no_old_record(world):
    write_skill(world.skills / "天气")
    world.start()
    world.settle()
    world.wait_listed(content_md5(write_skill(world.skills / "天气", "Edited."))[:16])


def test_a_report_that_failed_is_sent_again(world):
    world.start()
    world.mock.fault("status", route="inventory", count=2)
    write_skill(world.skills / "notes")
    world.wait_listed("notes")


def test_a_root_that_is_missing_or_made_again_is_watched(world):
    world.start()
    for name in ("first", "second"):
        write_skill(world.skills / name)
        world.wait_listed(name)
        write_skill(world.skills / f"after-{name}")
        world.wait_listed(name, f"after-{name}")
        world.settle()
        shutil.rmtree(world.skills)


def test_without_file_events_the_scan_finds_a_change(world, tmp_path):
    """A write through a hard link raises no event, as a write on another NFS client does not."""

    def is_reported():
        skills = world.accepted("reportInventory")[-1]["request"]["skills"]
        return [skill["content_md5"] for skill in skills] == [content_md5(world.skills / "notes")]

    os.link(write_skill(world.skills / "notes") / "SKILL.md", tmp_path / "elsewhere")
    world.start({"CLAWMANAGER_AGENT_SKILL_POLL_SECONDS": "0.5"})
    world.settle()
    for edit in ("One.", "Two.", "Three."):  # A report after the start could catch one by chance.
        with (tmp_path / "elsewhere").open("a") as file:
            file.write(edit)
        wait_for(is_reported, timeout=15)
        world.settle()


def test_what_cannot_be_read_keeps_its_record(world):
    locked = [
        write_skill(world.skills / "one") / "SKILL.md",
        write_skill(world.skills / "cat/two").parent,
    ]
    world.start(command=[*WITHOUT_PRIVILEGES, *AGENT])
    world.settle()
    before = world.listed()
    for path in locked:
        path.chmod(0)
    world.agent.stop()
    world.start(command=[*WITHOUT_PRIVILEGES, *AGENT])
    world.succeed("sync_skill_inventory")
    problems = world.health()["skill_problems"]
    for path in locked:
        path.chmod(0o700)
    assert world.listed() == before
    assert [text[:33] for text in problems.values()] == ["cannot be read: Permission denied"] * 2


def test_unchanged_files_are_not_read_again(world, tmp_path):
    write_skill(world.skills / "notes")
    world.start()
    world.settle()
    spy = "import sys\nsys.addaudithook(lambda e, a: e == 'open' and print('opened', a[0], flush=True))"
    env = {"PYTHONPATH": str(write_tree(tmp_path / "spy", {"sitecustomize.py": spy}))}
    agent = world.restart(env)
    world.succeed("refresh_skill_inventory")
    assert f"opened {world.skills}/notes" not in agent.output()
    write_skill(world.skills / "notes", "Edited.")
    wait_for(lambda: f"opened {world.skills}/notes" in agent.output(), "the spy to see a real read")


@each_dialect
def test_odd_files_break_nothing(world):
    world.skills.mkdir()
    world.start()
    odd = write_skill(world.skills / os.fsdecode(b"caf\xe9"), name="cafe")
    write_tree(
        odd,
        {os.fsdecode(b"\xff.txt"): "x", "a\\b": "x", " padded ": "x", "Thumbs.db": "x", "old": "x"},
    )
    os.utime(odd / "old", (0, 0))
    os.mkfifo(odd / "pipe")
    (odd / "secret").symlink_to("/etc/passwd")
    wait_for(lambda: world.listed().get("cafe9", {}).get("package_stored"), "the upload")
    write_skill(world.skills / "after")
    world.wait_listed("cafe9", "after")
    assert world.health()["agent"] == "ok"


def test_a_long_name_does_not_stop_the_inventory(world):
    for name in ("n" * 200, "n" * 201):
        write_skill(world.skills / name)
    world.start()
    assert [command["status"] for command in world.settle()] == ["succeeded"] * 2
    assert [len(key) for key in world.listed()] == [100, 100]


def test_a_skill_is_still_watched_after_an_update_and_after_a_move(world, unscanned):
    world.start()
    world.install("wx")
    world.install("wx", "A second version.")

    def edit_is_seen(folder, text):
        mark = world.mark()
        (folder / "notes.md").write_text(text)
        wait_for(lambda: content_md5(folder) in str(world.accepted("reportInventory", mark)))

    edit_is_seen(world.skills / "wx", "one")
    (world.skills / "category").mkdir()
    moved = (world.skills / "wx").rename(world.skills / "category/wx")
    edit_is_seen(moved, "two")
    edit_is_seen(moved, "three")


def point(link, target):
    link.with_name(".new").symlink_to(target)
    link.with_name(".new").rename(link)


def wait_hash(world, folder):
    def hashes():
        return [skill["observed_hash"] for skill in world.listed().values()]

    wait_for(lambda: hashes() == [content_md5(folder)], f"the hash of {folder}")


def edits_are_seen(world, folder):
    """The first may be found by the scan that follows a new watch."""
    for _ in range(2):
        wait_hash(world, write_skill(folder, f"Edit {world.mark()}."))


@pytest.fixture
def unscanned(world):
    """With no collect commands, whose scans would find what the watch misses."""
    world.mock.operate("scanner", mode="enabled", collect=False)
    return world


def test_a_linked_root_is_followed(unscanned, tmp_path):
    one, two = (write_skill(tmp_path / name / "root/notes", name) for name in ("one", "two"))
    point(unscanned.skills, one.parent)
    unscanned.start()
    point(unscanned.skills, two.parent)
    wait_hash(unscanned, two)
    moved = (tmp_path / "two").rename(tmp_path / "moved")
    point(unscanned.skills, moved / "root")
    edits_are_seen(unscanned, moved / "root/notes")


def test_a_linked_skill_is_followed(unscanned, tmp_path):
    one, two = (write_skill(tmp_path / name / "notes", name) for name in ("one", "two"))
    unscanned.skills.mkdir()
    point(unscanned.skills / "notes", two)
    unscanned.start()
    point(tmp_path / "current", one.parent)
    point(unscanned.skills / "notes", tmp_path / "current/notes")
    wait_hash(unscanned, one)
    point(tmp_path / "current", two.parent)
    wait_hash(unscanned, two)
    shutil.rmtree(two)
    unscanned.wait_listed()
    edits_are_seen(unscanned, two)


def test_a_root_that_is_closed_at_first_is_watched_once_it_opens(unscanned):
    notes = write_skill(unscanned.skills / "notes")
    unscanned.skills.chmod(0)
    try:
        unscanned.start(command=[*WITHOUT_PRIVILEGES, *AGENT])
    finally:
        unscanned.skills.chmod(0o700)
    edits_are_seen(unscanned, notes)
