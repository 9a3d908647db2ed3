"""Since July, the server writes a Lite tenant's skill folders itself, and resets every mode in the home."""

import os
import shutil
import subprocess
from contextlib import suppress

import pytest

from clawmanager_client import ClawManagerError, content_md5
from clawmanager_client.agent._home.modes import restore_modes
from tests.support import skill_md, skill_zip, wait_for, write_skill, write_tree
from tests.support.pod import ids_of

pytestmark = pytest.mark.clawmanager(dialect="2026-07")
each_server = pytest.mark.parametrize(
    "server",
    [pytest.param(d, marks=pytest.mark.clawmanager(dialect=d)) for d in ("2026-07", "2026-08")],
)
on_august = pytest.mark.clawmanager(dialect="2026-08")
FILES = {"run.sh": "#!/bin/sh\necho ran\n", ".env.example": "KEY="}


def change(pod, action, skill_id):
    if command := pod.mock.operate(action, instance_id=1, skill_id=skill_id):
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


def test_a_folder_is_no_local_skill_while_the_server_is_slow_to_queue_its_command(pod):
    pod.start(RUNTIME_AGENT_SKILLS_REPORT_INTERVAL="1h")
    pod.schedule(1, instance_agent=True)
    wait_for(lambda: pod.mock.requests("reportInventory"))
    notes, mark = upload(pod, "notes"), pod.mock.requests()[-1]["number"]
    staged = write_skill(pod.home(1) / "skills/.tmp/notes")
    staged.rename(pod.home(1) / "skills/notes")
    pod.home(1).joinpath("hermes-agent").chmod(0o750)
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


def start_with(pod, *paths, **fields):
    """A tenant with its agent, and with these skills listed."""
    skills = pod.home(1) / "skills"
    for path in paths:
        write_skill(skills / path, path)
    pod.start(
        RUNTIME_AGENT_SKILLS_REPORT_INTERVAL="200ms", CLAWMANAGER_AGENT_SKILL_GRACE_SECONDS="1"
    )
    pod.schedule(1, instance_agent=True, **fields)
    wait_for(lambda: pod.mock.requests("reportInventory") and len(rows(pod)) == len(paths))
    return skills


def rows(pod):
    return pod.mock.operate("inspect", instance_id=1)["skills"]


def on_disk(skills):
    return {str(file.parent.relative_to(skills)) for file in skills.rglob("SKILL.md")}


@each_server
def test_a_detach_deletes_that_skill_and_no_other(pod, server):
    # Each is named so that some server could take it for another folder of this list.
    paths = ["office/travel", "home/travel", "research/arxiv", "tools/skill-maker", "My Notes"]
    paths += ["a/b", "办公/旅行", "café", "skill-creator", "dogfood"]
    others = ["travel/flights", "travel/hotels", "arxiv/mine", "skill-maker/x", "my-notes/y"]
    others += ["ab/z", "旅行/机票", "hermes/dogfood/w"]
    write_tree(pod.home(1), {"skills/.bundled_manifest": "arxiv:\ndogfood:\n"})
    skills = start_with(pod, *paths, *others)
    for number, path in enumerate(paths, 1):
        md5 = content_md5(skills / path)
        (row,) = wait_for(
            lambda md5=md5: [
                r for r in rows(pod) if r["observed_hash"] == md5 and r["install_path"]
            ]
        )
        change(pod, "detach_skill", row["skill_id"])
        assert on_disk(skills) == {*paths[number:], *others}, path


@each_server
def test_a_skill_that_the_server_cannot_reach_costs_no_other(pod, server):
    paths, others = ["ml/eval/bench", "a..b", " x", "café"], ["bench/mine", "a-b/mine", "x/mine"]
    skills = start_with(pod, *paths, *others, "cafe")
    for path in paths:
        md5 = content_md5(skills / path)
        (row,) = wait_for(
            lambda md5=md5: [
                r for r in rows(pod) if r["observed_hash"] == md5 and r["install_path"]
            ]
        )
        change(pod, "detach_skill", row["skill_id"])
    assert on_disk(skills) >= {*others, "cafe"}


@on_august
def test_only_the_instance_agent_writes_its_list(pod):
    start_with(pod, "notes")
    mark = pod.mock.requests()[-1]["number"]
    assert pod.client.resync_skills(1).instances == 0
    wait_for(lambda: len(pod.mock.requests("reportPodSkills", after=mark)) > 3)
    assert not [
        r
        for r in pod.mock.requests("reportPodSkills")
        if r["request"] and r["request"]["instances"]
    ]


@on_august
def test_an_attach_with_no_command_is_completed(pod):
    skills = start_with(pod, "mine")
    notes = upload(pod, "notes")

    def is_whole(text):
        folder = skills / "notes"
        has_files = (folder / ".env.example").exists() and text in (folder / "SKILL.md").read_text()
        listed = {r["skill_key"]: r["install_path"] for r in rows(pod)}
        is_listed = listed.keys() == {"mine", "notes"} and all(listed.values())
        return has_files and is_listed and runs(folder / "run.sh")

    for step in ("first", "again", "after a detach", "Another version."):
        if step == "after a detach":
            change(pod, "detach_skill", notes)
            wait_for(lambda: pod.mock.requests("reportInventory")[-1]["request"]["mode"] == "full")
        if step == "Another version.":
            upload(pod, "notes", step)
        change(pod, "attach_skill", notes)
        wait_for(lambda step=step: is_whole(step if "." in step else "hello"), step)
        wait_for(lambda: mode(pod.home(1) / ".env") == 0o600)
    assert not pod.mock.operate("inspect", instance_id=1)["commands"]
    assert not list(pod.home(1).glob("hermes-agent/shelf/*"))
    assert ("notes", "discovered_in_instance") not in reported(pod)


@on_august
def test_what_is_attached_while_the_tenant_is_stopped_is_completed_at_its_start(pod):
    skills = start_with(pod, "mine")
    pod.mock.operate("stop_gateway", instance_id=1)
    for name in ("one", "two"):
        change(pod, "attach_skill", upload(pod, name))
    pod.schedule(1, instance_agent=True)
    wait_for(lambda: all((skills / name / ".env.example").exists() for name in ("one", "two")))
    assert ("mine", "injected_by_clawmanager") not in reported(pod)


@each_server
def test_a_bundled_skill_makes_way_for_the_librarys_and_comes_back(pod, server):
    write_tree(pod.home(1), {"skills/.bundled_manifest": "arxiv:\n"})
    skills = start_with(pod, "research/arxiv")
    arxiv = upload(pod, "arxiv")
    change(pod, "attach_skill", arxiv)
    wait_for(lambda: on_disk(skills) == {"arxiv"} and [r["skill_id"] for r in rows(pod)] == [arxiv])
    change(pod, "detach_skill", arxiv)
    wait_for(lambda: on_disk(skills) == {"research/arxiv"} and len(rows(pod)) == 1)
    assert not list(pod.home(1).glob("hermes-agent/shelf/*"))


@each_server
def test_a_detach_spares_the_skills_inside_the_folder(pod, server):
    skills = start_with(pod, "travel", "travel/flights", "office/mail", " skill-x", "skill-x/a")
    write_skill(skills / "office/mail/drafts")
    wait_for(lambda: any("drafts" in r["skill_key"] for r in rows(pod)))
    for path in ("travel", "office/mail", " skill-x"):
        md5 = content_md5(skills / path)
        found = wait_for(lambda md5=md5: [r for r in rows(pod) if r["observed_hash"] == md5])
        for row in found:
            pod.mock.operate("detach_skill", instance_id=1, skill_id=row["skill_id"])
        kept = {*skills.rglob("SKILL.md"), *pod.home(1).glob("hermes-agent/shelf/**/SKILL.md")}
        assert {file.parent.name for file in kept} >= {"flights", "drafts", "a"}


@on_august
@pytest.mark.parametrize("is_stopped", [False, True])
def test_an_own_skill_that_is_edited_after_an_attach_stays_the_users(pod, is_stopped):
    skills = start_with(pod, "mine")
    change(pod, "attach_skill", upload(pod, "notes"))
    wait_for((skills / "notes/.env.example").exists)
    if is_stopped:
        pod.mock.operate("stop_gateway", instance_id=1)
    with (skills / "mine/SKILL.md").open("a") as file:
        file.write("An edit.\n")
    if is_stopped:
        pod.schedule(1, instance_agent=True)
    wait_for(lambda: content_md5(skills / "mine") in [r["observed_hash"] for r in rows(pod)])
    assert ("mine", "injected_by_clawmanager") not in reported(pod)


@on_august
def test_an_attach_is_completed_after_a_restart_that_interrupted_it(pod):
    skills = start_with(pod, "mine")
    pod.mock.fault("hang", route="download")
    change(pod, "attach_skill", upload(pod, "notes"))
    wait_for(lambda: pod.mock.requests("uploadSkill"))
    pod.mock.operate("stop_gateway", instance_id=1)
    pod.mock.fault("none")
    os.utime(skills / "notes", (0, 0))
    pod.schedule(1, instance_agent=True)
    wait_for((skills / "notes/.env.example").exists)


@on_august
def test_a_tenant_with_no_agent_can_attach_a_skill_again(pod):
    pod.start(RUNTIME_AGENT_SKILLS_REPORT_INTERVAL="1h")
    pod.schedule(1)
    pod.wait_state(1, "running")
    notes = upload(pod, "notes")
    for action in ("attach_skill", "detach_skill", "attach_skill"):
        change(pod, action, notes)
        pod.client.resync_skills(1)
    assert [row["skill_id"] for row in rows(pod)] == [notes]


@pytest.mark.parametrize("has_agent", [True, False])
@pytest.mark.parametrize(
    "server",
    [pytest.param(d, marks=pytest.mark.clawmanager(dialect=d)) for d in ("2026-07", "2026-08")],
)
def test_a_tenants_own_work_outlives_the_servers_attach_and_detach(pod, server, has_agent):
    def is_kept(folder, text):
        with suppress(OSError):
            return any(text in f.read_text() for f in state.glob(f"{folder}/*/content/SKILL.md"))

    home = pod.home(1)
    state, manifest = home / "hermes-agent", home / "skills/notes/SKILL.md"
    pod.give(1, {"skills/notes/SKILL.md": skill_md("notes", "My own."), "skills/notes/.env": "A=1"})
    pod.give(1, {"skills/draft/SKILL.md": skill_md("draft", "Unwanted.")})
    notes = upload(pod, "notes")
    pod.start(RUNTIME_AGENT_SKILLS_REPORT_INTERVAL="1s")
    pod.schedule(1, instance_agent=has_agent)
    wait_for(lambda: is_kept("copies/skills", "My own.") and is_kept("copies/skills", "Unwanted."))
    (home / "skills/draft").rename(home / "skills/moved")
    wait_for(lambda: list(state.glob("copies/skills/moved-*/content")))
    pod.mock.operate("attach_skill", instance_id=1, skill_id=notes)
    wait_for(lambda: is_kept("shelf", "My own."), "the backup")
    if has_agent:
        wait_for((home / "skills/notes/.env.example").exists, "the whole package")
        pod.give(1, {"skills/notes/SKILL.md": skill_md("notes", "My edit.")})
        wait_for(lambda: is_kept("copies/skills", "My edit."))
    pod.mock.operate("detach_skill", instance_id=1, skill_id=notes)
    wait_for(lambda: not manifest.exists() and (is_kept("shelf", "My edit.") or not has_agent))
    (backup,) = state.glob("shelf/*/content/.env")
    restored = pod.cli("skills", "restore", backup.parent.parent.name, "--instance", 1)
    assert restored.returncode == 0, restored.stderr
    assert ("My own." in manifest.read_text(), manifest.stat().st_uid) == (True, ids_of(1)["uid"])
    assert not is_kept("shelf", "Unwanted.")


def test_a_resync_of_all_fails_if_the_server_takes_none(pod):
    pod.start(RUNTIME_AGENT_SKILLS_REPORT_INTERVAL="1h")
    pod.schedule(1)
    pod.wait_state(1, "running")
    assert pod.client.resync_skills().instances == 1
    pod.mock.fault("status", route="skills/report", status=503)
    with pytest.raises(ClawManagerError) as raised:
        pod.client.resync_skills()
    assert raised.value.status == 502


def test_a_survey_that_fails_gives_its_cause(pod):
    hook = "def hook(event, arguments):\n"
    hook += "    if event == 'os.scandir' and str(arguments[0]).endswith('/skills/huge'):\n"
    hook += "        raise MemoryError('no room \\x1b[2J')\n"
    files = {"sitecustomize.py": f"import sys\n{hook}sys.addaudithook(hook)\n"}
    path = [write_tree(pod.root.with_name("site"), files), pod.env.get("PYTHONPATH")]
    pod.start(
        RUNTIME_AGENT_SKILLS_REPORT_INTERVAL="1h", PYTHONPATH=":".join(map(str, filter(None, path)))
    )
    pod.schedule(1)
    pod.wait_state(1, "running")
    write_skill(pod.home(1) / "skills/huge")
    with pytest.raises(ClawManagerError, match=r"cannot be read: MemoryError: no room \\x1b"):
        pod.client.resync_skills(1)
