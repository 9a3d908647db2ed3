"""What many tests share."""

import os
import random
import socket
import subprocess
import sys
import time
from contextlib import suppress
from pathlib import Path

from mock_server import MockServer
from mock_server.injected import llm_variables
from mock_server.launch import clean_environment

ROOT = Path(__file__).parents[2]
DATA = ROOT / "tests/data"
AGENT = [sys.executable, "-m", "hermes_agent"]
MOCK = [sys.executable, "-m", "mock_server"]
FAKE_HERMES = Path(__file__).with_name("fake_hermes.py")
BROKEN_AGENT = [sys.executable, str(Path(__file__).with_name("broken_agent.py"))]
LLM_KEY = "igt_" + "5e" * 32
QUIET_BROWSER = (
    "--disable-background-networking",
    "--disable-component-update",
    "--disable-quic",
    "--no-proxy-server",
    "--host-resolver-rules=MAP * ~NOTFOUND, EXCLUDE 127.0.0.1",
)


def wait_for(condition, what="a condition", timeout=30, interval=0.03):
    """A real server is asked less often than the mock, so that asking does not slow it."""

    def paced():
        return condition() or time.sleep(max(0, interval - 0.03))

    return MockServer.wait_for(paced, what, timeout)


def is_listening(port):
    with suppress(OSError), socket.create_connection(("127.0.0.1", port), timeout=1):
        return True
    return False


def skill_md(name, body="Say hello."):
    return f"---\nname: {name}\ndescription: About {name}\n---\n{body}\n"


def skill_zip(name, body="Say hello.", top=None, **files):
    files = {"SKILL.md": skill_md(name, body), **files}
    return {f"{top or name}/{path}": content for path, content in files.items()}


def write_tree(folder, files):
    for name, content in files.items():
        (folder / name).parent.mkdir(parents=True, exist_ok=True)
        (folder / name).write_bytes(content if isinstance(content, bytes) else content.encode())
    return folder


def write_skill(folder, body="Say hello.", name=None, **files):
    return write_tree(folder, {"SKILL.md": skill_md(name or folder.name, body), **files})


def wipe(*paths):
    """Delete under a live agent, which may add or rename a file at any moment."""
    wait_for(lambda: subprocess.run(["rm", "-rf", *paths]).returncode == 0, "the deletion")


def read_tree(folder):
    files = (path for path in folder.rglob("*") if path.is_file())
    return {str(path.relative_to(folder)): path.read_bytes() for path in files}


def llm_env(url, models=("auto", "GPT 4.1")):
    return {**llm_variables(url, LLM_KEY, models), "OPENAI_MODEL": "auto"}


def injected(channels=None, **kinds):
    """Under Hermes's names alone, so that a test can replace one."""
    variables = MockServer.injected(**kinds, **({} if channels is None else {"channels": channels}))
    return {name: value for name, value in variables.items() if "_HERMES_" in name}


def isolated(home):
    """Keeps the agent away from this machine's own Hermes, service and desktop, and brisk."""
    return {
        "CLAWMANAGER_AGENT_PERSISTENT_DIR": str(home),
        "HERMES_BIN": str(home / "no-hermes"),
        "HERMES_GATEWAY_SERVICE": str(home / "no-service"),
        "HERMES_DESKTOP_PORT": "0",
        "CLAWMANAGER_AGENT_SKILL_GRACE_SECONDS": "1",
    }


def cli(home, *arguments, env=None, command=AGENT):
    whole = {**clean_environment(), "HOME": str(home.parent), **isolated(home), **(env or {})}
    arguments = [*command, *map(str, arguments)]
    return subprocess.run(arguments, env=whole, capture_output=True, text=True, timeout=100)


def free_ports(count):
    """A range below the ephemeral ports, in a block that no other pytest worker uses.

    The blocks lie above the mock's default range for gateways.
    """
    worker = int(os.environ.get("PYTEST_XDIST_WORKER", "gw0")[2:]) % 12
    while True:
        first = 20300 + 1000 * worker + random.SystemRandom().randrange(1000 - count)
        try:
            for port in range(first, first + count):
                with socket.socket() as trial:
                    trial.bind(("127.0.0.1", port))
        except OSError:
            continue
        return range(first, first + count)


def fake_hermes(folder, python=sys.executable, version="0.19.0"):
    """An installation of the stand-in. Returns its script."""
    write_tree(folder, {"bin/hermes": f"#!{python} -S\n{FAKE_HERMES.read_text()}"})
    for name in (f"hermes_agent-{version}.dist-info", "telegram", "slack_bolt"):
        (folder / "lib/python3.11/site-packages" / name).mkdir(parents=True)
    (folder / "bin/hermes").chmod(0o755)
    return folder / "bin/hermes"
