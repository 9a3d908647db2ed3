"""On a full disk, whatever frees space or switches something off still works."""

import json
import subprocess
from contextlib import suppress

import pytest

from tests.support import read_tree, skill_zip, wait_for, write_skill


@pytest.fixture
def clawmanager_home(tmp_path):
    (home := tmp_path / "home").mkdir()
    mount = ["mount", "-t", "tmpfs", "-o", "size=2m,nr_inodes=400", "small", home]
    if subprocess.run(mount, capture_output=True).returncode:
        pytest.skip("only root can mount a small file system")
    yield home
    subprocess.run(["umount", "--lazy", home], check=True)


def fill(home, *, inodes):
    """With `inodes`, not even a folder can be made, as on a full ext4 or XFS."""
    with suppress(OSError), (home / "filler").open("ab", buffering=0) as file:
        while True:
            file.write(bytes(4096))
    with suppress(OSError):
        for number in range(400 * inodes):
            (home / f"filler-{number}").touch()


def make_room(home):
    for path in home.glob("filler*"):
        path.unlink()


@pytest.mark.parametrize("inodes", [False, True], ids=["blocks", "inodes"])
def test_skills_can_be_removed_and_switched_off(world, inodes):
    notes = read_tree(write_skill(world.skills / "notes"))
    world.start()
    for name in ("wx", "risky", "unwanted", "edited"):
        world.install(name)
    edited = read_tree(write_skill(world.skills / "edited", "My own words."))
    world.settle()
    for command, name in [
        ("disable_skill", "unwanted"),
        ("quarantine_skill", "risky"),
        ("uninstall_skill", "notes"),
        ("uninstall_skill", "edited"),
        ("uninstall_skill", "wx"),
    ]:
        fill(world.home, inodes=inodes)
        result = world.succeed(command, {"target_name": name})
        assert not (world.skills / name).exists()
    assert "backup_path" not in result  # The library has it, so its space is freed.
    world.wait_listed()
    fill(world.home, inodes=inodes)
    assert "space" in world.fail("install_skill", world.mock.add_skill(skill_zip("new")))

    make_room(world.home)
    world.restart()
    for name in ("notes", "unwanted", "edited"):
        assert world.cli("skills", "restore", name).returncode == 0
    assert [read_tree(world.skills / name) for name in ("notes", "edited")] == [notes, edited]
    wait_for(
        lambda: world.listed().get("unwanted", {}).get("source_type") == "injected_by_clawmanager"
    )


def test_a_skill_on_another_mount_can_be_quarantined(world, tmp_path):
    root = write_skill(tmp_path / "extra" / ("天气" * 12), name="wx").parent
    world.env["HERMES_SKILL_DIRS"] = str(root)
    world.start()
    world.settle()
    wait_for(lambda: not any((world.state / "journal").iterdir()))
    fill(world.home, inodes=True)
    world.succeed("quarantine_skill", {"target_name": "天气" * 12})
    world.wait_listed()
    make_room(world.home)
    assert world.cli("skills", "restore", "天气" * 12).returncode == 0
    assert (root / ("天气" * 12) / "SKILL.md").exists()


def test_a_parked_skill_does_not_come_back_as_its_namesake(world):
    write_skill(world.skills / "notes", "Mine.")
    world.start()
    world.settle()
    fill(world.home, inodes=True)
    world.succeed("disable_skill", {"target_name": "notes"})
    make_room(world.home)
    world.install("notes")
    assert world.cli("skills", "restore", "notes").returncode == 0
    assert (
        json.loads(world.cli("skills", "list", "--json").stdout)["skills"][0]["source"] == "local"
    )


def test_a_stop_is_saved_once_there_is_room(world):
    world.with_fake_hermes()
    world.start()
    world.succeed("start_openclaw")
    wait_for(lambda: not any((world.state / "journal").iterdir()))
    (world.home / "kept").hardlink_to(world.home / "gateway.pid")  # Its deletion would make room.
    fill(world.home, inodes=False)
    assert world.succeed("stop_openclaw") == {"status": "stopped"}
    assert "control.json: cannot be written" in world.health()["agent_error"]
    make_room(world.home)
    wait_for(lambda: json.loads((world.state / "control.json").read_text())["data"]["stopped"])
    world.wait_health("agent", "ok")
