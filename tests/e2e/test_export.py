"""The server's export of a Pro instance, with the desktop image's login profile."""

import sqlite3
import subprocess
import sys
from contextlib import closing

from mock_server.launch import AgentProcess, clean_environment
from tests.support import write_tree
from tests.support.transfer import PRO_PROFILE, files_in, login_environment, script_for


def test_a_home_that_is_being_written_is_exported_whole(tmp_path):
    home = write_tree(tmp_path / ".hermes", {"big.log": bytes(20 << 20), "SOUL.md": "Be kind."})
    env = login_environment(tmp_path / "login", sys.executable, clean_environment(), PRO_PROFILE)
    with (
        AgentProcess(["sh", "-c", f"while echo; do :; done >>{home}/big.log"], env),
        closing(sqlite3.connect(home / "state.db", isolation_level=None)) as sessions,
    ):
        sessions.executescript("PRAGMA journal_mode=WAL; CREATE TABLE chats AS SELECT 'hello'")
        command = ["sh", "-lc", script_for(tmp_path, "export")]
        files = files_in(subprocess.check_output(command, env=env))
    assert files[".hermes/SOUL.md"] == b"Be kind."
    (copy := tmp_path / "copy.db").write_bytes(files[".hermes/state.db"])
    with closing(sqlite3.connect(copy)) as sessions:
        assert sessions.execute("SELECT * FROM chats").fetchall() == [("hello",)]
