import json
import os
import signal
import subprocess
import sys

import psutil
import pytest

from mock_server.launch import AgentProcess
from tests.support import LLM_KEY, ROOT, cli, free_ports, injected, llm_env, wait_for, write_tree

MINIMAL, OPENCLAW = ROOT / "examples/minimal.py", ROOT / "examples/openclaw/agent.py"
FAKE_OPENCLAW = f"""#!{sys.executable}
import http.server, pathlib, sys
if sys.argv[1] == "config":
    print('{{"issues": [{{"path": "channels.pigeon", "message": "unknown channel"}}]}}')
    sys.exit(1)
pathlib.Path("healthz").touch()
http.server.HTTPServer(("127.0.0.1", int(sys.argv[-1])), http.server.SimpleHTTPRequestHandler).serve_forever()
"""


def test_the_demo():
    done = subprocess.run(
        [sys.executable, ROOT / "examples/demo.py"], capture_output=True, text=True
    )
    assert (done.returncode, done.stderr) == (0, "")
    assert [line[3:19].strip() for line in done.stdout.splitlines()[1:6]] == [
        *("Registered", "Metrics", "Metrics", "Skill installed", "Skill collected")
    ]


def test_the_minimal_agent_is_short():
    assert len(MINIMAL.read_text().splitlines()) <= 20


def test_the_minimal_agent(world):
    agent = world.start(injected({"telegram": {}}), [sys.executable, str(MINIMAL)])
    assert world.wait_status("running")["openclaw_pid"] == agent.pid
    world.install("wx")
    assert "does not control" in world.fail("stop_openclaw")
    assert world.health()["channels"]["telegram"]["status"] == "unsupported"


@pytest.fixture
def with_openclaw(tmp_path):
    folder = write_tree(
        tmp_path / "bin", {"openclaw": FAKE_OPENCLAW, "package.json": '{"version": "1.2"}'}
    )
    (folder / "openclaw").chmod(0o755)
    return {"PATH": f"{folder}:{os.environ['PATH']}"}


def test_the_openclaw_agent(world, with_openclaw):
    config = write_tree(world.home, {".openclaw/openclaw.json": "{}"})
    config /= ".openclaw/openclaw.json"
    telegram = {
        "enabled": False,
        "botToken": "123456:example",
        "dmPolicy": "open",
        "allowFrom": ["*"],
    }
    env = {
        **with_openclaw,
        **llm_env(f"{world.mock.url}/llm"),
        "OPENCLAW_GATEWAY_PORT": str(free_ports(4)[0]),
    }
    command = [sys.executable, str(OPENCLAW)]
    world.start({**env, **injected({"telegram": telegram, "pigeon": {}})}, command)
    first = world.wait_status("running")["openclaw_pid"]
    assert world.health()["channels"] == {
        "telegram": {"status": "disabled"},
        "pigeon": {
            "status": "error",
            "reason": "OpenClaw refuses channels.pigeon: unknown channel",
        },
    }
    written = json.loads(config.read_text())
    assert (written["update"], written["channels"]["telegram"]["botToken"]) == (
        {"checkOnStart": False},
        "123456:example",
    )
    assert [model["id"] for model in written["models"]["providers"]["auto"]["models"]] == [
        "auto",
        "GPT 4.1",
    ]
    assert LLM_KEY not in config.read_text()
    assert world.runtime()["openclaw_version"] == "1.2"
    world.install("wx")
    assert (world.home / ".openclaw/workspace/skills/wx/SKILL.md").is_file()

    def run(command_type):
        command = world.mock.wait_for_result(world.mock.enqueue(command_type))
        assert command["status"] == "succeeded", command
        return command["result"]

    second = run("restart_openclaw")["pid"]
    assert not psutil.pid_exists(first)
    run("stop_openclaw")
    assert not psutil.pid_exists(second)
    world.agent.stop()
    world.start(env, command)
    assert run("reload_config")["status"] == "stopped"
    assert "channels" not in json.loads(config.read_text())


def test_the_openclaw_agent_has_every_subcommand(world, clawmanager_env, with_openclaw):
    own = {"theme": "深色", "channels": {"telegram": {"botToken": "mine", "streaming": False}}}
    config = write_tree(world.home, {".openclaw/openclaw.json": json.dumps(own)})
    config /= ".openclaw/openclaw.json"
    command = [sys.executable, str(OPENCLAW)]
    env = {**clawmanager_env, **with_openclaw, "OPENCLAW_GATEWAY_PORT": str(free_ports(4)[0])}
    channel = injected({"telegram": {"botToken": "123456:injected"}})

    def run(*arguments, env=env | channel):
        done = cli(world.home, *arguments, env=env, command=command)
        assert (done.returncode, done.stderr) == (0, ""), done.stdout
        return done.stdout

    assert "set channels.telegram.botToken = ***" in run("apply", "--dry-run")
    assert json.loads(config.read_text()) == own
    run("apply")
    telegram = json.loads(config.read_text())["channels"]["telegram"]
    assert telegram == {"botToken": "123456:injected", "streaming": False}

    world.start(env | channel, [*command, "run"])
    pid = world.wait_status("running")["openclaw_pid"]
    world.install("wx")
    wait_for(lambda: cli(world.home, "status", env=env, command=command).returncode == 0)
    assert json.loads(run("status", "--json"))["gateway"]["pid"] == pid
    assert "wx" in run("skills", "list")
    findings = {f["check"]: f["status"] for f in json.loads(run("doctor", "--json"))["findings"]}
    assert findings.items() >= {"openclaw": "ok", "config": "ok", "gateway": "ok"}.items()

    run("apply", env=env)
    assert json.loads(config.read_text()).items() >= own.items()


def test_sigterm_ends_the_demo_and_its_agent(tmp_path):
    (scratch := tmp_path / "scratch").mkdir()
    command = [sys.executable, str(ROOT / "examples/demo.py"), "--stay"]
    with AgentProcess(command, {**os.environ, "TMPDIR": str(scratch)}, tmp_path / "log") as demo:
        wait_for(lambda: "Registered" in demo.output())
        (agent,) = psutil.Process(demo.pid).children()
        os.kill(demo.pid, signal.SIGTERM)
        wait_for(lambda: demo.exit_code is not None)
        assert (agent.is_running(), list(scratch.iterdir())) == (False, [])
