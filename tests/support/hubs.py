"""Hubs of each kind, on loopback and on disk."""

import hashlib
import io
import json
import subprocess
import tarfile
import threading
from contextlib import contextmanager
from functools import partial
from http.server import SimpleHTTPRequestHandler, ThreadingHTTPServer
from types import SimpleNamespace

from clawmanager_client._base.deadline import Deadline
from clawmanager_client.agent import SkillLayout
from clawmanager_client.skills._sources.sync import Sync
from clawmanager_client.skills._store.store import SkillStore
from tests.support import write_tree

INDEX = ".well-known/agent-skills/index.json"
SCHEMA = "https://schemas.agentskills.io/discovery/0.2.0/schema.json"


@contextmanager
def serving(folder, asked=None, oddities=None):
    """`asked` gets each path. `oddities` may give a path another status, or more headers."""

    class Handler(SimpleHTTPRequestHandler):
        def log_message(self, *_):
            pass

        def send_response(self, code, message=None):
            if asked is not None:
                asked.append(self.path)
            oddity = (oddities or {}).get(self.path, {})
            super().send_response(oddity if isinstance(oddity, int) else code, message)
            for header in oddity.items() if isinstance(oddity, dict) else ():
                self.send_header(*header)

    with ThreadingHTTPServer(("127.0.0.1", 0), partial(Handler, directory=folder)) as server:
        threading.Thread(target=server.serve_forever, args=(0.02,), daemon=True).start()
        yield f"http://127.0.0.1:{server.server_port}"
        server.shutdown()


def entry(name, kind, url, content):
    digest = f"sha256:{hashlib.sha256(content).hexdigest()}"
    return {
        "name": name,
        "type": kind,
        "description": f"About {name}.",
        "url": url,
        "digest": digest,
    }


def write_index(site, *entries):
    write_tree(site, {INDEX: json.dumps({"$schema": SCHEMA, "skills": entries})})


def tarball(files, links=None):
    with tarfile.open(fileobj=(data := io.BytesIO()), mode="w") as archive:
        for name, text in files.items():
            (member := tarfile.TarInfo(name)).size = len(text)
            archive.addfile(member, io.BytesIO(text.encode()))
        for name, target in (links or {}).items():
            (member := tarfile.TarInfo(name)).type, member.linkname = tarfile.SYMTYPE, target
            archive.addfile(member)
    return data.getvalue()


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
    persona = SimpleNamespace(path=home / "SOUL.md", stock_text=str, find_problem=lambda _: "")
    layout = SkillLayout([home / "skills"], other_names=lambda _: (), persona=persona)
    return SkillStore(layout, home / "state", 1)


def sync_for(home):
    return Sync(open_store(home), Deadline(60))
