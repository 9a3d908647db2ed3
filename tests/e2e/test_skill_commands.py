import io
import json
import os
import shutil
import tempfile
import zipfile
from itertools import pairwise
from pathlib import Path

import pytest

from clawmanager_client import Client, Settings, content_md5
from tests.e2e.test_inventory import each_dialect
from tests.support import AGENT, read_tree, skill_zip, wait_for, write_skill, write_tree
from tests.support.privileges import WITHOUT_PRIVILEGES, with_limit


def collected(world, count=1):
    commands = wait_for(lambda: world.commands("collect_skill_package")[count - 1 :], "a collect")
    return world.mock.wait_for_result(commands[0]["id"], 90)


@each_dialect
def test_install_repeat_restart_and_uninstall(world):
    files = skill_zip(
        "weather-tool",
        top="Weather Tool",
        **{"run.sh": "#!/bin/sh\n", ".env": "A=1", "Thumbs.db": "x"},
    )
    payload = world.mock.add_skill(files)
    world.start()
    command = world.mock.wait_for_result(world.mock.operate("attach_skill", skill_id=1)["id"])
    folder = world.skills / "weather-tool"
    assert command["result"].items() >= {"status": "installed", "install_path": str(folder)}.items()
    assert command["result"]["content_md5"] == payload["content_md5"]
    assert [os.access(folder / name, os.X_OK) for name in ("run.sh", "SKILL.md", ".env")] == [
        True,
        False,
        False,
    ]
    order = [request["operation"] for request in world.mock.requests() if request["status"] == 200]
    assert "reportInventory" in order[order.index("downloadSkill") : order.index("finishCommand")]

    before = folder.stat()
    assert world.succeed("install_skill", payload)["status"] == "unchanged"
    assert (folder.stat().st_ino, len(world.accepted("downloadSkill"))) == (before.st_ino, 1)

    write_tree(folder, {"__pycache__/x.pyc": "run"})
    world.restart()
    (listed,) = world.mock.inspect()["skills"]
    assert (listed["source_type"], listed["observed_hash"]) == (
        "injected_by_clawmanager",
        payload["content_md5"],
    )
    command = world.mock.wait_for_result(world.mock.operate("detach_skill", skill_id=1)["id"])
    assert (command["result"]["status"], list(world.skills.iterdir())) == ("removed", [])
    assert "backup_path" not in command["result"]
    assert not world.commands("collect_skill_package")


def test_the_users_work_is_kept_on_update_and_removal(world):
    mine = read_tree(write_skill(world.skills / "wx", "Mine."))
    world.start()
    world.settle()
    first = world.succeed("install_skill", world.mock.add_skill(skill_zip("wx", "One.")))
    assert read_tree(Path(first["backup_path"])) == mine
    assert "backup_path" not in world.succeed(
        "update_skill", world.mock.add_skill(skill_zip("wx", "Two."))
    )
    for command_type in ("update_skill", "remove_skill"):
        (world.skills / "wx/.env").write_text(command_type)
        result = world.succeed(command_type, world.mock.add_skill(skill_zip("wx", command_type)))
        assert Path(result["backup_path"], ".env").read_text() == command_type
        assert not Path(result["backup_path"]).is_relative_to(world.skills)


def test_health_warns_of_large_backups_and_deletes_none(world):
    world.start()
    with open(write_skill(world.skills / "wx") / ".large", "wb") as file:
        file.truncate(30 << 20)
    kept = world.succeed("uninstall_skill", {"target_name": "wx"})["backup_path"]
    assert world.health()["skill_backups"] == "warning"
    assert Path(kept, ".large").exists()


def test_a_name_that_would_make_another_skill_unloadable_is_refused(world):
    write_skill(world.skills / "research/arxiv")
    write_skill(world.skills / "folder", name="inner-name")
    world.start()
    world.settle()
    before = read_tree(world.skills)
    for files, other in (
        (skill_zip("arxiv"), "research/arxiv"),
        (skill_zip("inner-name", top="fresh"), "folder"),
        (skill_zip("notes", **{"arxiv.md": "x"}), "research/arxiv"),
        (skill_zip("research"), "research/arxiv"),
    ):
        assert str(world.skills / other) in world.fail("install_skill", world.mock.add_skill(files))
    assert read_tree(world.skills) == before


def test_removal_by_every_kind_of_name(world, tmp_path):
    for path in ("a/twin", "b/twin", "cat/My_Skill", "by-path"):
        write_skill(world.skills / path)
    (world.skills / "linked").symlink_to(write_skill(tmp_path / "target"))
    (world.skills / "shared").symlink_to(write_skill(tmp_path / "category/behind").parent)
    world.start()
    one, two = world.install("one")["skill_id"], world.install("two")["skill_id"]
    assert "ambiguous" in world.fail("uninstall_skill", {"target_name": "twin"})
    assert "behind the link" in world.fail("uninstall_skill", {"target_name": "behind"})
    for payload in (
        {},
        {"target_name": "."},
        {"target_name": "../x"},
        {"target_path": str(world.skills)},
        {"target_path": str(tmp_path / "target")},
    ):
        assert "was not removed" in world.fail("uninstall_skill", payload)
    for name in ("nothing", "cat"):
        assert world.succeed("uninstall_skill", {"target_name": name})["status"] == "absent"
    for payload in (
        {"target_name": one.replace("_", "-")},
        {"skill_id": int(two[6:])},
        {"identifier": "a/twin"},
        {"skill_name": "my-skill"},
        {"install_path": str(world.skills / "by-path")},
        {"target_name": "linked"},
    ):
        assert world.succeed("remove_skill", payload)["status"] == "removed"
    assert sorted(key[:6] for key in world.listed()) == ["btwin-", "shared"]
    assert (tmp_path / "target/SKILL.md").exists()


@pytest.mark.parametrize(
    ("command_type", "extra", "state"),
    [
        ("disable_skill", {}, "disabled"),
        ("quarantine_skill", {}, "quarantined"),
        ("handle_skill_risk", {"risk_action": "Quarantine"}, "quarantined"),
    ],
)
def test_switching_off_and_restoring(world, command_type, extra, state):
    world.start()
    world.install("wx")
    files = read_tree(world.skills)
    assert world.succeed(command_type, {"target_name": "wx", **extra})["status"] == state
    assert (read_tree(world.skills), world.listed()) == ({}, {})
    assert [
        (item["name"], item["state"])
        for item in json.loads(world.cli("skills", "list", "--json").stdout)["shelved"]
    ] == [("wx", state)]
    assert world.cli("skills", "restore", "wx").returncode == 0
    world.wait_listed("wx")
    assert (read_tree(world.skills), world.listed()["wx"]["source_type"]) == (
        files,
        "injected_by_clawmanager",
    )
    assert "nothing called 'wx'" in world.cli("skills", "restore", "wx").stderr


def test_an_unknown_risk_action_fails(world):
    world.start()
    assert "unsupported skill risk action 'x'" in world.fail("handle_skill_risk", {"action": "x"})


@each_dialect
def test_an_upload_holds_no_hidden_file_and_spares_the_library(world, clawmanager_env):
    library = world.mock.add_skill(skill_zip("weather"))
    files = {".env": "SECRET=1", "__pycache__/x.pyc": "x", "src/main.py": "m"}
    write_skill(world.skills / "1-day-forecast", **files)
    world.start()
    assert collected(world)["status"] == "succeeded"
    (row,) = world.listed().values()
    assert (row["skill_key"], row["package_stored"]) == ("1-day-forecast", True)
    assert row["install_path"]
    world.agent.stop()
    with Client(Settings.from_env(clawmanager_env)) as client:
        client.download_skill("ver_2", package := io.BytesIO())
    assert zipfile.ZipFile(package).namelist() == [
        "1-day-forecast/SKILL.md",
        "1-day-forecast/src/main.py",
    ]
    assert world.mock.operate("attach_skill", skill_id=1)["payload"] == library


@each_dialect
def test_an_edited_library_skill_is_uploaded_under_a_name_of_its_own(world):
    world.start()
    library = world.install("wx")
    write_skill(world.skills / "wx", "Edited.")
    assert collected(world)["status"] == "succeeded"
    assert world.listed()["wx"]["package_stored"]
    world.wait_listed("wx")
    world.succeed("uninstall_skill", {"target_name": "wx"})
    write_skill(world.skills / "wx", "The user's own, under the library's name.")
    assert collected(world, 2)["status"] == "succeeded"
    wait_for(lambda: [key[:3] for key in world.listed()] == ["wx-"])
    assert world.mock.operate("attach_skill", skill_id=1)["payload"] == library


def test_collect_finds_a_skill_and_notices_a_change(world):
    folder = write_skill(world.skills / "cat/My_Notes")
    world.start({"CLAWMANAGER_AGENT_SKILL_POLL_SECONDS": "3600"})
    old = collected(world)["payload"]["content_md5"]
    for payload in (
        {"content_md5": old.upper()},
        {"identifier": "My_Notes"},
        {"identifier": "my-notes", "skill_id": "skill_1"},
    ):
        assert world.succeed("collect_skill_package", payload)["content_md5"] == old
    write_skill(folder, "Changed.")
    assert "changed since it was reported" in world.fail(
        "collect_skill_package", {"content_md5": old}
    )
    assert world.listed()["catmy-notes"]["observed_hash"] == content_md5(folder)
    assert "on disk any more" in world.fail("collect_skill_package", {"identifier": "gone"})


@each_dialect
def test_passing_faults_are_retried_and_refusals_are_not(world):
    for fault in ({"kind": "status"}, {"kind": "html"}, {"kind": "drop_after"}):
        world.mock.fault(route="upload", count=1, **fault)
    write_skill(world.skills / "one")
    world.start()
    assert collected(world)["status"] == "succeeded"
    world.mock.operate("scanner", mode="disabled")
    mark = world.mark()
    write_skill(world.skills / "two")
    assert "scan" in collected(world, 2)["error_message"]
    assert len(world.mock.requests("uploadSkill", after=mark)) == 1


def test_work_that_was_done_succeeds_though_the_inventory_must_follow(world):
    world.start()
    world.mock.fault("status", route="inventory")
    assert (
        world.succeed("install_skill", world.mock.add_skill(skill_zip("wx")))["inventory_reported"]
        is False
    )
    world.mock.fault("none")
    world.wait_listed("wx")


def test_a_root_on_another_file_system(world):
    with tempfile.TemporaryDirectory(dir="/dev/shm") as name:
        root = write_skill(Path(name, "wx"), "Mine.").parent
        assert root.stat().st_dev != world.home.stat().st_dev
        world.env["HERMES_SKILL_DIRS"] = name
        world.start()
        world.settle()
        result = world.succeed("install_skill", world.mock.add_skill(skill_zip("wx", "Theirs.")))
        assert "Mine." in Path(result["backup_path"], "SKILL.md").read_text()
        world.succeed("quarantine_skill", {"target_name": "wx"})
        assert read_tree(root) == {}
        assert world.cli("skills", "restore", "wx").returncode == 0
        assert list(read_tree(root)) == ["wx/SKILL.md"]


def test_ten_thousand_files_under_a_limit_of_256_open_files(world):
    write_skill(world.skills / "many", **{f"d{n % 500}/f{n}": str(n) for n in range(10_000)})
    world.start(command=[*with_limit("nofile", 256), *AGENT])
    md5 = collected(world)["result"]["content_md5"]
    shutil.rmtree(world.skills / "many")
    payload = {"skill_version": "ver_1", "target_name": "many", "content_md5": md5}
    assert (
        world.mock.wait_for_result(world.mock.enqueue("install_skill", payload), 90)["status"]
        == "succeeded"
    )
    assert content_md5(world.skills / "many") == md5
    beats = [request["at"] for request in world.accepted("heartbeat")]
    assert max(later - earlier for earlier, later in pairwise(beats)) < 15


@pytest.mark.parametrize("lost", ["skills.json", "*.json"])
def test_the_library_is_spared_even_when_provenance_is_lost(world, lost):
    world.start()
    library = world.install("wx")
    world.agent.stop()
    write_skill(world.skills / "wx", "Edited.")
    for file in world.state.glob(lost):
        file.write_text("")
    world.start()
    assert collected(world)["status"] == "succeeded"
    assert world.mock.operate("attach_skill", skill_id=1)["payload"] == library


@each_dialect
def test_a_failed_install_leaves_the_list_and_its_removal_spares_a_namesake(world):
    write_skill(world.skills / "mine", name="wx")
    world.mock.add_skill(skill_zip("wx"))
    world.start()
    assert (
        world.mock.wait_for_result(world.mock.operate("attach_skill", skill_id=1)["id"])["status"]
        == "failed"
    )
    assert set(world.listed()) == {"mine"}
    assert (
        world.succeed("uninstall_skill", {"target_name": "wx", "skill_id": 1})["status"] == "absent"
    )


def test_an_upload_to_a_skills_own_row_teaches_its_id_and_another_does_not(world):
    for path in ("a/twin", "b/twin"):  # Only the second is listed under its name for uploads.
        write_skill(world.skills / path, path)
    world.start()
    ids = [collected(world, count)["result"]["skill_id"] for count in (1, 2)]
    assert ids == ["skill_3", "skill_2"]
    results = [world.succeed("uninstall_skill", {"target_name": f"skill-{n}"}) for n in (3, 2)]
    assert [result["status"] for result in results] == ["absent", "removed"]


def test_a_skill_that_was_never_readable_can_be_quarantined(world):
    (write_skill(world.skills / "odd", closed="x") / "closed").chmod(0)
    world.start(command=[*WITHOUT_PRIVILEGES, *AGENT])
    assert world.succeed("quarantine_skill", {"target_name": "odd"})["status"] == "quarantined"
    assert list(world.skills.iterdir()) == []
