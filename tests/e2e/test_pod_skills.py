"""July's server writes a Lite tenant's skill folders itself, and resets every mode in the home."""

import os
import shutil
import subprocess

import pytest

from clawmanager_client.agent._home.modes import restore_modes
from tests.support import skill_zip, wait_for, write_skill
from tests.support.pod import ids_of

pytestmark = pytest.mark.clawmanager(dialect="2026-07")
FILES = {"run.sh": "#!/bin/sh\necho ran\n", ".env.example": "KEY="}


def change(pod, action, skill_id):
    command = pod.mock.operate(action, instance_id=1, skill_id=skill_id)
    assert pod.mock.wait_for_result(command["id"])["status"] == "succeeded"


def upload(pod, name, body="Say hello."):
    return pod.mock.operate("upload_skill", zip=skill_zip(name, body, **FILES))["skill_id"]


def reported(pod):
    reports = [r["request"] for r in pod.mock.requests("reportInventory")]
    return {(s["identifier"], s["source"]) for r in reports for s in r["skills"]}


def mode(path):
    return path.stat().st_mode & 0o777


def runs(path):
    return os.access(path, os.X_OK) and subprocess.run([path], check=False).returncode == 0


def test_an_attach_leaves_scripts_running_secrets_private_and_no_backup(pod):
    home = pod.home(1)
    pod.start()
    pod.schedule(1, instance_agent=True)
    pod.wait_state(1, "running")
    mine = write_skill(home / "skills/mine", **FILES)
    shutil.copy(shutil.which("true"), mine / "program")
    (mine / "run.sh").chmod(0o755)
    for path in (mine, *mine.iterdir(), mine.parent):
        os.chown(path, *ids_of(1).values())

    def check(*attached):
        for name in ("mine", *attached):
            assert runs(home / "skills" / name / "run.sh")
            assert (home / "skills" / name / ".env.example").exists()
        assert (runs(mine / "program"), mode(mine / "SKILL.md")) == (True, 0o600)
        assert (mode(home / ".env"), mode(home / "hermes-agent")) == (0o600, 0o700)
        assert not list(home.glob("hermes-agent/shelf/*"))

    notes = upload(pod, "notes")
    for _ in range(2):
        change(pod, "attach_skill", notes)
        check("notes")
    change(pod, "attach_skill", upload(pod, "notes", "Another version."))
    assert "Another" in (home / "skills/notes/SKILL.md").read_text()
    check("notes")
    change(pod, "detach_skill", notes)
    check()


def test_an_attached_folder_is_never_reported_as_a_local_skill(pod):
    pod.start()
    pod.schedule(1, instance_agent=True)
    wait_for(lambda: pod.mock.requests("reportInventory"))
    pod.mock.fault("hang", route="download")
    pod.mock.operate("attach_skill", instance_id=1, skill_id=upload(pod, "notes"))
    write_skill(pod.home(1) / "skills/mine")
    wait_for(lambda: ("mine", "discovered_in_instance") in reported(pod))
    assert ("notes", "discovered_in_instance") not in reported(pod)


def test_a_folder_is_held_back_while_the_server_is_slow_to_queue_its_command(pod):
    pod.start(RUNTIME_AGENT_SKILLS_REPORT_INTERVAL="1h")
    pod.schedule(1, instance_agent=True)
    wait_for(lambda: pod.mock.requests("reportInventory"))
    notes, mark = upload(pod, "notes"), pod.mock.requests()[-1]["number"]
    pod.home(1).joinpath("hermes-agent").chmod(0o750)
    write_skill(pod.workspace(1) / "home/.hermes/skills/notes")
    wait_for(lambda: len(pod.mock.requests("nextCommand", after=mark)) > 4)
    change(pod, "attach_skill", notes)
    assert ("notes", "discovered_in_instance") not in reported(pod)


def test_what_is_reset_after_a_walk_has_passed_it_is_mended_by_the_next(tmp_path):
    state = tmp_path / "agent"
    state.mkdir(0o750)
    for name in (".env", "later"):
        (tmp_path / name).touch(0o640)
        restore_modes(tmp_path, state)
        assert mode(tmp_path / name) == 0o600
    restore_modes(tmp_path, state)
    assert mode(state) == 0o700


@pytest.mark.parametrize("when", ["at the next survey", "at the next start"])
def test_a_tenant_with_no_agent_is_mended_too(pod, when):
    pod.start(RUNTIME_AGENT_SKILLS_REPORT_INTERVAL="1h")
    pod.schedule(1)
    pod.wait_state(1, "running")
    pod.mock.operate("attach_skill", instance_id=1, skill_id=upload(pod, "notes"))
    script, secrets = pod.home(1) / "skills/notes/run.sh", pod.home(1) / ".env"
    assert (runs(script), mode(secrets)) == (False, 0o640)
    if when == "at the next survey":
        pod.client.resync_skills(1)
    else:
        pod.schedule(1)
        pod.wait_state(1, "running", generation=2)
    assert (runs(script), mode(secrets)) == (True, 0o600)
