"""The server's import and export, against a tenant that runs."""

import os
import signal
import sqlite3
from contextlib import closing
from itertools import count
from types import SimpleNamespace

import pytest

from clawmanager_client.pod._imports import swap_in_import
from tests.support import llm_env, read_tree, skill_md, wait_for, write_tree
from tests.support.pod import AS_ROOT, ids_of, is_gone
from tests.support.transfer import archive_of, begin, files_in, transfer

pytestmark = pytest.mark.skipif(not AS_ROOT, reason="it needs several uids")
MEMORY = "memories/MEMORY.md"


def running(pod, number, memory):
    pod.give(number, {MEMORY: memory})
    env = {
        **llm_env("http://127.0.0.1:9/llm"),
        "CLAWMANAGER_LLM_API_KEY": f"key-of-number-{number}",
    }
    pod.schedule(number, instance_agent=True, environment=env)
    return pod.wait_state(number, "running")


def test_a_home_moves_to_another_tenant(pod):
    pod.be_stock()
    pod.start()
    running(pod, 1, "first")
    old = running(pod, 2, "second")
    pod.give(1, {"skills/mine/SKILL.md": skill_md("mine"), "skills/mine/run.sh": "#!/bin/sh\n"})
    (pod.home(1) / "skills/mine/run.sh").chmod(0o700)
    assert pod.mock.run("health_check", instance_id=2)["status"] == "succeeded"
    with closing(sqlite3.connect(pod.home(1) / "state.db", isolation_level=None)) as sessions:
        sessions.executescript(
            "PRAGMA journal_mode=WAL; CREATE TABLE chats (text); INSERT INTO chats VALUES ('hello')"
        )
        pod.give(1, {})
        code, archive, errors = transfer(pod, 1, "export")
    assert (code, errors, ".hermes/state.db-wal" in files_in(archive)) == (0, "", False)

    assert transfer(pod, 2, "import", archive) == (0, b"", "")
    home = pod.home(2)
    assert (pod.get(2), is_gone(old["gateway_pid"])) == (401, True)
    assert (home / MEMORY).read_text() == "first"
    assert pod.run(2, "home/.hermes/skills/mine/run.sh && echo ran") == "ran\n"
    with closing(sqlite3.connect(home / "state.db")) as sessions:
        assert sessions.execute("SELECT * FROM chats").fetchall() == [("hello",)]
    assert (home / MEMORY).stat().st_uid == ids_of(2)["uid"]
    env = (home / ".env").read_text()
    assert ("key-of-number-1" in env, "key-of-number-2" in env) == (False, True)
    wait_for(lambda: "'mine'" in str(pod.mock.operate("inspect", instance_id=2)["skills"]))
    wait_for(lambda: not list(home.parent.glob(".hermes.*")), "the old home to go")
    assert pod.process.output().count("for instance 2 at") == 1  # Its agent has run on.


def test_a_bad_archive_changes_nothing_and_no_link_steers(pod):
    pod.start()
    dashboard = running(pod, 1, "mine")["gateway_pid"]
    running(pod, 2, "theirs")
    whole = archive_of({".hermes/big": os.urandom(1 << 20)})
    for archive, why in (
        (b"not an archive", "could not be unpacked"),
        (whole[: len(whole) // 2], "could not be unpacked"),
        (archive_of({"hermes/a": b""}), "no folder .hermes"),
        (archive_of({f"../.hermes/{MEMORY}": b"lost"}), "could not be unpacked"),
    ):
        code, _, errors = transfer(pod, 1, "import", archive)
        assert (code, why in errors) == (1, True), errors
    assert ((pod.home(1) / MEMORY).read_text(), is_gone(dashboard)) == ("mine", False)

    links = ("door", ".hermes", "home/.hermes.unpacking", "home/.hermes/door")
    pod.run(1, "; ".join(f"ln -s {pod.home(2)} {name}" for name in links))
    assert b"theirs" not in files_in(transfer(pod, 1, "export")[1]).values()
    archive = archive_of({f"{top}/{MEMORY}": b"planted" for top in (".hermes", "door")})
    assert transfer(pod, 1, "import", archive)[0] == 0
    assert [(pod.home(n) / MEMORY).read_text() for n in (1, 2)] == ["planted", "theirs"]
    assert "instance 9 is not in this pod" in transfer(pod, 9, "export")[2]


def test_the_old_home_stays_until_the_new_one_has_started(pod):
    pod.start()
    running(pod, 1, "old")
    archive = archive_of({f".hermes/{MEMORY}": b"new", ".hermes/refuse": b""})
    assert transfer(pod, 1, "import", archive)[0] == 0
    pod.wait_state(1, "error")
    (old,) = pod.home(1).parent.glob(f".hermes.before-import-*/{MEMORY}")
    assert old.read_text() == "old"
    (pod.home(1) / "refuse").unlink()
    pod.give(1, {"config.yaml": "{}"})
    wait_for(lambda: not old.exists(), timeout=60)


def test_a_kill_while_it_unpacks_or_before_the_swap_loses_neither_home(pod):
    pod.start()
    running(pod, 1, "old")
    home = pod.home(1)
    archive = archive_of({f".hermes/{MEMORY}": b"new", ".hermes/big": os.urandom(4 << 20)})
    with begin(pod, 1, "import") as importer:
        importer.stdin.write(archive[: 2 << 20])
        wait_for(home.with_name(".hermes.unpacking").joinpath(".hermes/big").exists)
        importer.kill()
    wait_for(lambda: not home.with_name(".hermes.unpacking").exists())
    assert (home / MEMORY).read_text() == "old"

    with begin(pod, 1, "import") as importer:
        importer.stdin.write(archive[: 2 << 20])
        wait_for(home.with_name(".hermes.unpacking").exists)
        pod.process.stop(signal.SIGKILL)
        assert b"only at the next start" in importer.communicate(archive[2 << 20 :])[1]
    assert (importer.returncode, (home / MEMORY).read_text()) == (1, "old")
    pod.process.kill_leftovers()
    pod.start()
    pod.wait_state(1, "running")
    assert sorted(path.read_text() for path in home.parent.glob(f"*/{MEMORY}")) == ["new", "old"]
    assert (home / MEMORY).read_text() == "new"


def test_a_kill_at_any_step_of_the_swap_loses_neither_home(tmp_path):
    for step in count():
        homes = {".hermes/file": "old", ".hermes.imported/file": "new"}
        folder = write_tree(tmp_path / f"{step}/home", homes)
        tenant = SimpleNamespace(workspace=folder.parent)
        if (pid := os.fork()) == 0:
            renames, rename = count(), os.rename
            os.rename = lambda *a, **k: os._exit(9) if next(renames) == step else rename(*a, **k)  # noqa: B023
            swap_in_import(tenant, "hermes")
            os._exit(0)
        was_killed = os.waitpid(pid, 0)[1]
        assert sorted(read_tree(folder).values()) == [b"new", b"old"]
        (old,) = swap_in_import(tenant, "hermes")
        assert read_tree(folder) == {".hermes/file": b"new", f"{old}/file": b"old"}
        if not was_killed:
            break
    assert step == 2
