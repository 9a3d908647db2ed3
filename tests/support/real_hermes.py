"""Runs the real Hermes on loopback, with a fake LLM."""

import json
import os
import subprocess
import threading
import time
from functools import cache
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from pathlib import Path
from unittest import mock

from hermes_agent.process import installation
from mock_server.launch import clean_environment
from tests.support import write_tree
from tests.support.shared_python import shared_python

QUIET_CONFIG = """\
# Keeps Hermes off the network.
security: {tirith_enabled: false, allow_lazy_installs: false}
model_catalog:
  enabled: false
"""
# Otherwise a Hermes that finds itself below pytest refuses the home's database and its logins.
UNDER_PYTEST = {"HERMES_STATE_DB_GUARD_BYPASS": "1", "PYTEST_CURRENT_TEST": ""}
NOVEMBERS_STAMP = {
    "baseVersion": "0.22.5",
    "commit": "bf0203a794a07aac3ff764972ab9087baa4e4f4e",
    "distance": 0,
}


def venv():
    return Path(os.environ["REAL_HERMES"])


@cache
def version():
    with mock.patch.dict(os.environ, HERMES_BIN=str(venv() / "bin/hermes")):
        return installation.version()


def is_the_pinned_one():
    """`REAL_HERMES` may name another."""
    return version() == "0.19.0"


def has_sound_policy(health):
    """Hermes's loader was asked, and nothing is wrong. Only on the pinned release is that `ok`."""
    if is_the_pinned_one():
        return health.get("access_policy") == "ok"
    return health.get("access_policy") == "unknown" and was_asked(health)


def was_asked(health):
    return (health.get("access_policy_detail") or "we know").startswith("we know")


def has_web_pages():
    return any(venv().glob("lib/*/site-packages/hermes_cli/web_dist/index.html"))


def shared_hermes(folder):
    """A `hermes` that other uids can run."""
    python, _ = shared_python(folder, venv())
    write_tree(folder, {"bin/hermes": f"#!{python}\nfrom hermes_cli.main import main\nmain()\n"})
    (folder / "bin/hermes").chmod(0o755)
    return folder / "bin/hermes"


def quieten(home, uid=None):
    checked = {"ts": time.time(), "behind": 0, "rev": None, "ver": "0.19.0"}
    write_tree(home, {"config.yaml": QUIET_CONFIG, ".update_check": json.dumps(checked)})
    for path in (home.parent, home, *home.iterdir()) if uid else ():
        os.chown(path, uid, uid)


def run(home, program, *arguments, env=None):
    whole = {
        **clean_environment(),
        "HOME": str(home.parent),
        "HERMES_HOME": str(home),
        **UNDER_PYTEST,
        **(env or {}),
    }
    command = [venv() / "bin" / program, *arguments]
    done = subprocess.run(command, env=whole, cwd=home, capture_output=True, text=True, timeout=150)
    assert done.returncode == 0, done.stdout + done.stderr
    return done.stdout


def ask(home, code, env=None):
    """Run `code` in Hermes's own Python. It leaves what it found in `answer`."""
    start = (
        "import json\nfrom hermes_cli.env_loader import load_hermes_dotenv\nload_hermes_dotenv()"
    )
    output = run(home, "python", "-c", f"{start}\n{code}\nprint(json.dumps(answer))", env=env)
    return json.loads(output.splitlines()[-1])


def loads(home, *names):
    """Which of these skills Hermes loads."""
    code = f"answer = [n for n in {names!r} if json.loads(skill_view(n))['success']]"
    return ask(home, f"from tools.skills_tool import skill_view\n{code}")


class FakeLlm(ThreadingHTTPServer):
    """Answers `pong`. Asked to `run: COMMAND`, it first calls the terminal tool.

    It waits with a message that it was told to `hold`, and answers 401 while it `refuses`. A
    `script` turns a request into the message, or the status, to answer with.
    """

    def __init__(self):
        super().__init__(("127.0.0.1", 0), _Handler)
        self.requests, self.refuses, self.held, self.script = [], False, {}, None
        self.url = f"http://127.0.0.1:{self.server_port}/api/v1/gateway/llm"
        threading.Thread(target=self.serve_forever, daemon=True).start()

    def hold(self, text):
        """Returns the event that lets the answer go."""
        return self.held.setdefault(text, threading.Event())


class _Handler(BaseHTTPRequestHandler):
    def log_message(self, *_):
        pass

    def do_GET(self):
        self.send_error(401 if self.server.refuses else 404)

    def do_POST(self):
        body = json.loads(self.rfile.read(int(self.headers["Content-Length"])))
        if self.path != "/api/v1/gateway/llm/chat/completions":
            self.send_error(404)
            return
        self.server.requests.append({"authorization": self.headers["Authorization"], **body})
        if self.server.refuses:
            self.send_error(401)
            return
        message, reason = {"role": "assistant", "content": "pong"}, "stop"
        last = body["messages"][-1]
        for text, released in list(self.server.held.items()):
            if text in str(last["content"]):
                released.wait()
        if (
            body.get("tools")
            and last["role"] == "user"
            and str(last["content"]).startswith("run: ")
        ):
            call = {"name": "terminal", "arguments": json.dumps({"command": last["content"][5:]})}
            calls = [{"index": 0, "id": "call_1", "type": "function", "function": call}]
            message, reason = {"role": "assistant", "tool_calls": calls}, "tool_calls"
        if self.server.script:
            if isinstance(message := self.server.script(body), int):
                self.send_error(message)
                return
            reason = "tool_calls" if "tool_calls" in message else "stop"
        usage = {"prompt_tokens": 100, "completion_tokens": 7, "total_tokens": 107}
        choice = {"index": 0, "delta" if body.get("stream") else "message": message}
        reply = {"id": "1", "model": body["model"], "usage": usage}
        text = json.dumps({**reply, "choices": [{**choice, "finish_reason": reason}]})
        self.send_response(200)
        self.send_header(
            "Content-Type", "text/event-stream" if body.get("stream") else "application/json"
        )
        self.end_headers()
        self.wfile.write(
            (f"data: {text}\n\ndata: [DONE]\n\n" if body.get("stream") else text).encode()
        )
