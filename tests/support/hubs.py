"""Hubs of each kind, on loopback and on disk."""

import subprocess
import threading
from contextlib import contextmanager
from functools import partial
from http.server import SimpleHTTPRequestHandler, ThreadingHTTPServer

from clawmanager_client._base.deadline import Deadline
from clawmanager_client.agent import SkillLayout
from clawmanager_client.skills._sources.sync import Sync
from clawmanager_client.skills._store.store import SkillStore


@contextmanager
def serving(folder):
    class Handler(SimpleHTTPRequestHandler):
        def log_message(self, *_):
            pass

    with ThreadingHTTPServer(("127.0.0.1", 0), partial(Handler, directory=folder)) as server:
        threading.Thread(target=server.serve_forever, args=(0.02,), daemon=True).start()
        yield f"http://127.0.0.1:{server.server_port}"
        server.shutdown()


def git(folder, *arguments):
    identity = ["-c", "user.name=Test", "-c", "user.email=test@example.invalid"]
    command = ["git", *identity, *map(str, arguments)]
    done = subprocess.run(command, cwd=folder, check=True, capture_output=True)
    return done.stdout.decode().strip()


def make_repository(folder):
    def commit():
        for arguments in (["init", "-b", "main"], ["add", "."], ["commit", "-m", "x"]):
            git(folder, *arguments)

    return commit


def open_store(home):
    layout = SkillLayout([home / "skills"], claimed_names=lambda _: (), soul=home / "SOUL.md")
    return SkillStore(layout, home / "state", 1)


def sync_for(home):
    return Sync(open_store(home), Deadline(60))
