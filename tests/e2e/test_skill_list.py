"""On July's server, where a removed row stays removed. `tests/live` has what a user would try."""

import shutil

import pytest

from clawmanager_client import content_md5
from tests.support import injected, skill_zip, wait_for, wipe, write_skill

pytestmark = pytest.mark.clawmanager(dialect="2026-07")
LONG_GRACE = {"CLAWMANAGER_AGENT_SKILL_GRACE_SECONDS": "1h"}


def attach(world, name, body="Say hello."):
    number = int(world.mock.add_skill(skill_zip(name, body))["skill_id"].removeprefix("skill_"))
    return world.mock.operate("attach_skill", skill_id=number)["id"]


def full_reports(world, mark):
    sent = (request["request"] for request in world.accepted("reportInventory", mark))
    return [report for report in sent if report["mode"] == "full"]


def path_of(row):
    return str(row["install_path"]).replace("\\", "/")


def detach(world, folder):
    (row,) = (row for row in world.listed().values() if path_of(row) == str(folder))
    command = world.mock.operate("detach_skill", skill_id=row["skill_id"])
    return world.mock.wait_for_result(command["id"])


def wait_paths(world, *folders):
    def paths():
        return sorted(map(path_of, world.listed().values()))

    wait_for(lambda: paths() == sorted(map(str, folders)), f"one row for each of {folders}")


def wait_count(world, count):
    wait_for(lambda: world.runtime()["summary"].get("skill_count") == count, f"{count} skills")


def test_a_deletion_is_reported_while_an_install_is_stuck(world):
    write_skill(world.skills / "old")
    world.start()
    world.settle()
    world.mock.fault("status", route="download", status=503)
    command = attach(world, "slow")
    shutil.rmtree(world.skills / "old")
    world.wait_listed("slow")
    world.mock.fault("none")
    assert world.mock.wait_for_result(command)["status"] == "succeeded"
    assert world.listed()["slow"]["install_path"]


@pytest.mark.clawmanager(dialect="2026-07", poll_interval=60, heartbeat_interval=20)
def test_a_full_inventory_first_takes_the_commands_that_wait_on_the_server(world):
    world.mock.operate("scanner", mode="enabled", collect=False)
    write_skill(world.skills / "old")
    world.start()
    shutil.rmtree(world.skills / "old")
    attach(world, "new")
    world.wait_listed("new")


def test_without_polls_additions_are_reported_and_removals_wait(world):
    write_skill(world.skills / "old")
    world.start()
    world.settle()
    world.mock.fault("status", route="nextCommand")
    attach(world, "new")
    shutil.rmtree(world.skills / "old")
    assert "waits for the queue" in world.wait_health("skills", "error")["skills_error"]
    write_skill(world.skills / "added")
    world.wait_listed("old", "new", "added")
    world.mock.fault("none")
    world.wait_listed("new", "added")


def test_a_detach_needs_no_full_inventory(world):
    world.start()
    world.mock.wait_for_result(attach(world, "wx"))
    mark = world.mark()
    world.mock.wait_for_result(world.mock.operate("detach_skill", skill_id=1)["id"])
    world.request("heartbeat", world.mark(), count=3)  # The grace period passes.
    assert (world.listed(), full_reports(world, mark)) == ({}, [])


def test_an_attach_during_a_full_inventory_is_logged(world):
    world.start()
    world.mock.fault("delay", route="reportInventory", count=1, seconds=2)
    world.mock.enqueue("sync_skill_inventory")
    wait_for(lambda: world.mock.requests("reportInventory")[-1]["fault"], "the slow report")
    attach(world, "unlucky")
    wait_for(lambda: "unlucky was attached while a full inventory" in world.agent.output())
    assert world.listed() == {}
    world.mock.wait_for_result(attach(world, "unlucky"))
    assert world.listed()["unlucky"]["install_path"]


def test_a_command_removes_at_once_and_spares_a_folder_that_is_away(world, tmp_path):
    for name in ("away", "risky", "deleted"):
        write_skill(world.skills / name)
    world.start(LONG_GRACE)
    world.settle()
    (world.skills / "away").rename(tmp_path / "away")
    shutil.rmtree(world.skills / "deleted")
    world.succeed("quarantine_skill", {"target_name": "risky"})
    assert set(world.listed()) == {"away", "deleted"}
    assert world.succeed("remove_skill", {"target_name": "deleted"})["status"] == "absent"
    assert set(world.listed()) == {"away"}


def test_a_folder_that_is_away_at_a_restart_is_not_lost(world, tmp_path):
    write_skill(world.skills / "mine")
    attach(world, "theirs")
    world.start()
    world.settle()
    before = world.listed()
    world.agent.stop()
    world.skills.rename(tmp_path / "aside")
    world.start(LONG_GRACE)
    assert (world.listed(), len(before)) == (before, 2)


def test_a_library_skill_that_comes_back_with_other_content_is_still_the_librarys(world):
    """As after `git checkout`."""
    attach(world, "wx")
    world.start(LONG_GRACE)
    world.settle()
    shutil.rmtree(world.skills / "wx")
    wait_count(world, 0)
    write_skill(world.skills / "wx", "Of another branch.")
    world.succeed("sync_skill_inventory")
    world.settle()  # Its upload has a row of its own for a moment.
    assert [(key, row["source_type"]) for key, row in world.listed().items()] == [
        ("wx", "injected_by_clawmanager")
    ]


def test_an_import_of_its_own_export_keeps_every_row(world, tmp_path):
    write_skill(world.skills / "mine")
    attach(world, "theirs")
    world.start({"CLAWMANAGER_AGENT_SKILL_GRACE_SECONDS": "20"})
    world.settle()
    before = world.listed()
    export = shutil.copytree(world.home, tmp_path / "export")
    wipe(*world.home.iterdir())
    wait_for(lambda: "the home was replaced" in world.agent.output())  # The stream has stalled.
    wait_count(world, 0)
    shutil.copytree(export, world.home, dirs_exist_ok=True)
    wait_count(world, 2)
    world.succeed("sync_skill_inventory")
    assert world.listed() == before


def test_a_skill_that_comes_back_is_listed_again_and_keeps_that_name(world):
    write_skill(world.skills / "notes")
    world.start()
    world.settle()
    world.succeed("disable_skill", {"target_name": "notes"})
    assert world.cli("skills", "restore", "notes").returncode == 0
    (key,) = wait_for(world.listed)
    world.restart()
    assert (list(world.listed()), key[:6]) == ([key], "notes-")
    assert world.succeed("collect_skill_package", {"identifier": key})["status"] == "uploaded"
    assert list(world.listed()) == [key]


def test_two_names_with_one_key_get_a_row_each(world):
    for name in ("天气v2", "新闻v2"):
        write_skill(world.skills / name)
    world.start()
    world.settle()
    paths = {row["install_path"] for row in world.listed().values()}
    assert paths == {str(world.skills / name) for name in ("天气v2", "新闻v2")}


def test_a_skill_keeps_its_row_when_a_twin_comes_and_goes(world):
    first = write_skill(world.skills / "a/twin")
    world.start()
    wait_paths(world, first, write_skill(world.skills / "b/twin", "Another."))
    shutil.rmtree(world.skills / "b")
    world.wait_listed("atwin")


@pytest.mark.parametrize("category", "ab")
def test_either_twin_can_be_detached(world, category):
    folders = {name: write_skill(world.skills / name / "twin", name) for name in "ab"}
    world.start()
    world.settle()
    wait_paths(world, *folders.values())
    assert detach(world, gone := folders.pop(category))["result"]["install_path"] == str(gone)
    wait_paths(world, *folders.values())


def test_detaching_a_twin_that_has_just_been_deleted_spares_the_other(world):
    kept, deleted = (write_skill(world.skills / name / "twin", name) for name in "ab")
    world.start(LONG_GRACE)
    world.settle()
    shutil.rmtree(deleted)
    detach(world, deleted)
    assert kept.exists()
    wait_paths(world, kept)


def test_a_skill_that_the_server_files_under_another_id_can_be_detached(world):
    """As one from another user's library is."""
    payload = world.mock.add_skill(skill_zip("theirs"))
    world.start()
    world.succeed("install_skill", {**payload, "skill_id": "skill_99", "target_name": "wx"})
    assert detach(world, world.skills / "wx")["result"]["status"] == "removed"


def test_a_detach_during_an_upload_leaves_no_row(world):
    world.mock.fault("delay", route="upload", count=1, seconds=1)
    folder = write_skill(world.skills / "天气")
    world.start()
    wait_for(lambda: world.mock.requests("uploadSkill"))
    assert detach(world, folder)["status"] == "succeeded"
    world.wait_listed()


def test_a_namesake_whose_content_the_server_has_keeps_one_row(world):
    versions = [world.mock.add_skill(skill_zip("wx", text)) for text in ("One.", "Two.")]
    world.start()
    for text, version in zip(("One.", "Two."), versions, strict=True):
        write_skill(world.skills / "wx", text)
        wait_for(lambda md5=version["content_md5"]: md5 in str(world.listed()))
    wait_paths(world, world.skills / "wx")


def start_uploading_a_namesake(world, env):
    """The server has taken the upload, and its reply is some seconds away."""
    folder = write_skill(world.skills / "report", "Mine.")
    world.mock.fault("drip", route="upload", count=1, seconds=0.008)
    world.start(env)
    world.struck("uploadSkill")
    return folder


@pytest.mark.parametrize("slow_report", [False, True], ids=["sent", "still under way"])
def test_a_namesake_keeps_a_row_when_a_full_inventory_overlaps_its_upload(world, slow_report):
    library = world.mock.add_skill(skill_zip("report"))
    folder = start_uploading_a_namesake(world, LONG_GRACE)
    if slow_report:
        world.mock.fault("delay", route="reportInventory", count=1, seconds=5)
    world.succeed("sync_skill_inventory")
    world.settle()
    world.succeed("sync_skill_inventory")
    ((key, row),) = world.listed().items()
    assert row["install_path"] == str(folder)
    assert key != f"report-{content_md5(folder)[:8]}", "the two did not overlap"
    assert world.mock.operate("attach_skill", skill_id=1)["payload"] == library


def test_a_namesake_that_is_deleted_during_its_upload_leaves_the_list(world):
    world.mock.add_skill(skill_zip("report"))
    grace = {"CLAWMANAGER_AGENT_SKILL_GRACE_SECONDS": "6"}
    shutil.rmtree(start_uploading_a_namesake(world, grace))
    world.settle()
    world.wait_listed()


def test_a_folder_that_comes_back_during_a_slow_poll_is_kept(world, tmp_path):
    write_skill(world.skills / "notes")
    world.start({"CLAWMANAGER_AGENT_SKILL_GRACE_SECONDS": "3"})
    world.settle()
    (world.skills / "notes").rename(tmp_path / "notes")
    wait_count(world, 0)
    world.mock.fault("delay", route="nextCommand", count=2, seconds=3)
    command = world.mock.enqueue("sync_skill_inventory")
    wait_for(lambda: world.commands("sync_skill_inventory")[0]["status"] == "running")
    (tmp_path / "notes").rename(world.skills / "notes")
    world.mock.wait_for_result(command)
    assert set(world.listed()) == {"notes"}


def test_detaching_a_local_skill_spares_the_library_row_of_its_folders_name(world):
    attach(world, "notes")
    world.start()
    world.settle()
    write_skill(world.skills / "office/notes", "Mine.", name="office-notes")
    world.wait_listed("notes", "officenotes")
    world.settle()
    world.mock.fault("skew", seconds=10)  # The library's row is now older than the detach.
    world.mock.fault("status", route="reportInventory", status=503, count=2)
    detach(world, world.skills / "office/notes")
    assert (set(world.listed()), (world.skills / "notes").exists()) == ({"notes"}, True)


def test_a_config_skill_spares_its_library_namesake(world):
    library = world.mock.add_skill(skill_zip("bot"))
    world.start(injected(skills={"bot": {"prompt": "Help."}}))
    assert [command["status"] for command in world.settle()] == ["succeeded"]
    assert world.mock.operate("attach_skill", skill_id=1)["payload"] == library


def test_edits_make_no_new_skills_on_the_server(world):
    world.start()
    ids = set()
    for number in range(3):
        md5 = content_md5(write_skill(world.skills / "notes", f"Draft {number}."))
        ids.add(world.succeed("collect_skill_package", {"content_md5": md5})["skill_id"])
    world.wait_listed("notes")
    assert len(ids) == 1
