"""An import empties the home under the running agent, and unpacks an archive into it."""

import json
import os
import shutil
import signal
import subprocess

import pytest

from tests.support import (
    AGENT,
    LLM_KEY,
    injected,
    llm_env,
    read_tree,
    wait_for,
    wipe,
    write_skill,
    write_tree,
)
from tests.support.privileges import WITHOUT_PRIVILEGES

APPLIED = "the home was replaced"


def test_an_import_under_the_running_agent(world, tmp_path):
    # Another instance, with a library skill, a channel and a command that it never finished.
    other_home = tmp_path / "other"
    world.mock.operate("create_instance", instance_id=124)
    theirs = injected(
        {"discord": {"token": "their-token"}, "telegram": {"botToken": "their-token"}},
        skills={"theirs": {}},
    )
    other = world.start(
        {**world.mock.env(other_home, 124), **llm_env("http://127.0.0.1:9/theirs"), **theirs}
    )
    world.mock.fault("status", route="finish", instance_id=124)
    foreign = world.mock.enqueue("health_check", instance_id=124)
    world.struck("finishCommand")
    other.stop()

    world.with_fake_hermes()
    world.start(
        {
            **llm_env("http://127.0.0.1:9/ours"),
            **injected({"telegram": {"botToken": "our-token"}}, skills={"ours": {}}),
        }
    )
    world.install("wx")
    gateway = world.succeed("start_openclaw")["pid"]
    world.settle()
    world.mock.fault("status", route="finish", instance_id=123)
    unfinished = world.mock.enqueue("health_check")
    wait_for(
        lambda: (
            world.mock.requests("finishCommand")[-1]["instance_id"] == 123
            and world.mock.requests("finishCommand")[-1]["fault"]
        )
    )
    mark = world.mark()
    wipe(*world.home.iterdir())
    shutil.copytree(other_home, world.home, dirs_exist_ok=True)

    world.wait_listed("ours", "theirs")
    assert world.listed()["theirs"]["source_type"] == "discovered_in_instance"
    files = read_tree(world.home)
    assert b'TELEGRAM_BOT_TOKEN="our-token"' in files[".env"]
    assert b'DISCORD_BOT_TOKEN="their-token"' in files[".env"]
    assert b"/ours" in files["config.yaml"]
    assert f"hermes-agent/journal/{unfinished}.json" in files
    assert f"hermes-agent/journal/{foreign}.json" not in files
    wait_for(
        lambda: (
            json.loads((world.state / "session.json").read_text())["owner"]["instance_id"] == 123
        )
    )
    wait_for(
        lambda: world.runtime().get("openclaw_pid", gateway) != gateway,
        "a gateway with the new files",
    )
    assert not os.path.exists(f"/proc/{gateway}")
    world.mock.fault("none")
    assert world.mock.wait_for_result(unfinished, 60)["status"] == "succeeded"
    assert {request["instance_id"] for request in world.mock.requests(after=mark)} == {123}
    assert LLM_KEY not in world.agent.output()


def test_a_journal_from_an_old_export_is_not_carried_out(world, tmp_path):
    write_skill(world.skills / "notes")
    world.start()
    world.settle()
    world.mock.fault("hang", route="start")
    command_id = world.mock.enqueue("uninstall_skill", {"target_name": "notes"})
    world.struck("startCommand")
    world.agent.stop(signal.SIGKILL)
    world.mock.fault("none")
    shutil.copytree(world.state.rename(tmp_path / "export"), world.state)
    world.start()
    assert "came from an import" in world.mock.wait_for_result(command_id)["error_message"]
    assert set(world.listed()) == {"notes"}


def test_importing_its_own_export_keeps_the_users_edits_and_provenance(world, tmp_path):
    world.start(llm_env("http://127.0.0.1:9/llm"))
    world.install("wx")
    config = world.home / "config.yaml"
    config.write_text(config.read_text().replace('default: "auto"', "default: GPT 4.1"))
    export = shutil.copytree(world.home, tmp_path / "export")
    write_skill(export / "skills/wx", "Edited.")
    write_skill(export / "skills/older")
    wipe(*world.home.iterdir())
    shutil.copytree(export, world.home, dirs_exist_ok=True)
    world.wait_listed("wx", "older")
    assert world.listed()["wx"]["source_type"] == "injected_by_clawmanager"
    assert "default: GPT 4.1" in config.read_text()


def test_a_backup_unpacked_over_the_old_files_counts_too(world, tmp_path):
    world.start()
    world.install("wx")
    backup = shutil.copytree(world.home, tmp_path / "backup")
    write_skill(backup / "skills/wx", "Edited.")
    world.succeed("uninstall_skill", {"target_name": "wx"})
    world.settle()
    archive = subprocess.check_output(["tar", "-c", "--sort=name", "-C", backup, "."])
    subprocess.run(["tar", "-x", "-C", world.home], input=archive, check=True)
    wait_for(lambda: APPLIED in world.agent.output())
    world.wait_listed("wx")
    assert world.listed()["wx"]["source_type"] == "injected_by_clawmanager"


@pytest.mark.parametrize("touch", [os.utime, lambda path: path.chmod(0o640)], ids=["time", "mode"])
def test_touching_the_state_files_is_no_import(world, touch):
    world.with_fake_hermes()
    world.start()
    pid = world.succeed("start_openclaw")["pid"]
    wait_for((world.state / "session.json").exists)
    for path in [world.state, *world.state.glob("*.json")]:
        touch(path)
    wait_for_a_look(world)
    assert APPLIED not in world.agent.output()
    assert world.runtime()["openclaw_pid"] == pid


def wait_for_a_look(world):
    """Each report is followed by a look at the files, and then by a save."""
    for _ in range(2):
        command = world.mock.run("health_check")
        wait_for(lambda id=command["id"]: id in saved_commands(world))


def saved_commands(world):
    status = json.loads((world.state / "state.json").read_text())["data"]
    return [command["id"] for command in status["recent_commands"]]


def test_files_that_arrive_after_a_stall_are_configured_too(world, tmp_path):
    theirs = write_tree(tmp_path / "export", {"config.yaml": "theme: dark\n", ".env": "A=1\n"})
    world.start(llm_env("http://127.0.0.1:9/ours"))
    wipe(*world.home.iterdir())
    wait_for(lambda: APPLIED in world.agent.output())
    world.succeed("reload_config")
    for path in theirs.iterdir():
        (world.home / path.name).unlink()
        shutil.copy2(path, world.home)  # Like tar, it keeps the file's old time.

    def is_configured():
        files = read_tree(world.home) if world.agent.output().count(APPLIED) > 1 else {}
        return b"/ours" in files.get("config.yaml", b"") and b"igt_" in files[".env"]

    wait_for(is_configured)
    assert (world.home / "config.yaml").read_text().startswith("theme: dark\n")


def test_an_old_file_that_is_copied_in_afterwards_is_no_import(world, tmp_path):
    old = write_tree(tmp_path, {"template": "text"}) / "template"
    world.start(llm_env("http://127.0.0.1:9/ours"))
    wipe(*world.home.iterdir())
    wait_for(lambda: APPLIED in world.agent.output())
    world.install("wx")
    shutil.copy2(old, world.home)
    shutil.copy2(old, world.skills / "wx/SKILL.md")
    wait_for_a_look(world)
    assert world.agent.output().count(APPLIED) == 1


@pytest.mark.skipif(os.geteuid() != 0, reason="it needs a folder of another user's")
def test_it_waits_for_a_folder_that_tar_keeps_closed(world):
    world.start(llm_env("http://127.0.0.1:9/llm"), command=[*WITHOUT_PRIVILEGES, *AGENT])
    (closed := world.home.with_name("sessions")).mkdir(0o700)
    os.chown(closed, 4242, 4242)
    closed = closed.rename(world.home / "sessions")
    wipe(*set(world.home.iterdir()) - {closed})
    # State reports are 5 s apart, and it would call an import whole after 2 s of quiet.
    world.request("reportState", after=world.mark(), count=3)
    assert (APPLIED in world.agent.output(), (world.home / ".env").exists()) == (False, False)
    os.chown(closed, 0, 0)
    wait_for(lambda: APPLIED in world.agent.output())
