"""The real Dockerfile and the real service scripts, with the real Hermes, against the mock."""

import json
import os
import subprocess
import time
from contextlib import contextmanager

import httpx
import psutil
import pytest

from mock_server import MockServer
from tests.real.image.engines import Buildah, Docker, has_docker
from tests.support import ROOT, free_ports, llm_env, skill_zip, wait_for
from tests.support.real_hermes import quieten

pytestmark = pytest.mark.timeout(1800)
CHANNEL_SECRET = "123456:planted-channel-secret"


@pytest.fixture(scope="module")
def engine(tmp_path_factory):
    engine = Docker() if has_docker() else Buildah(tmp_path_factory.mktemp("buildah"))
    engine.build("pro")
    yield engine
    engine.close()


@pytest.fixture
def config(tmp_path):
    (tmp_path / "config/Desktop").mkdir(parents=True)
    (tmp_path / "config/Desktop/notes.txt").write_text("mine")
    quieten(tmp_path / "config/.hermes")  # Owned by root, as after a careless copy.
    return tmp_path / "config"


@contextmanager
def booted(engine, env, volume, target="pro", at="/config"):
    log = volume.with_name("container.log")
    with log.open("w") as output:
        engine.boot(target, env, [f"{volume}:{at}"], output)
    try:
        yield log
    finally:
        print(log.read_text()[-6000:])
        engine.shut_down()


def running_pid(mock, other_than=None):
    def pid():
        runtime = mock.inspect()["runtime"]
        found = runtime.get("openclaw_status") == "running" and runtime.get("openclaw_pid")
        return found != other_than and found

    return wait_for(pid, "a running gateway", 120)


def service(engine, name, field):
    return engine.inside(f"PATH=$PATH:/command s6-svstat -o {field} /run/service/{name}")


def test_scripts_pass_shellcheck():
    files = [path for path in (ROOT / "image").rglob("*") if path.is_file()]
    scripts = [path for path in files if path.read_bytes().startswith(b"#!")]
    assert len(scripts) == 6
    assert all(os.access(script, os.X_OK) for script in scripts)
    others = [ROOT / ".ci/run", ROOT / "tests/real/image/stand-in-init"]
    subprocess.run(["shellcheck", *scripts, *others], check=True)


def test_the_desktop_image(engine, config, clawmanager):
    mock = clawmanager
    off = {"telegram": {"enabled": False, "botToken": CHANNEL_SECRET}}
    env = {
        **mock.env("/config/.hermes"),
        **llm_env(f"{mock.url}/api/v1/gateway/llm"),
        "CLAWMANAGER_HERMES_CHANNELS_JSON": json.dumps(off),
        "CLAWMANAGER_HERMES_AGENTS_JSON": "{not json",
        "HERMES_DESKTOP_PORT": "0",
        "PUID": "1000",
        "PGID": "1000",
    }
    secrets = [env["CLAWMANAGER_AGENT_BOOTSTRAP_TOKEN"], env["OPENAI_API_KEY"], CHANNEL_SECRET]
    with booted(engine, env, config) as log:
        began = time.time()
        mock.wait_until_online(30)
        print(f"registered after {mock.requests('register')[0]['at'] - began:.1f} s")
        gateway = running_pid(mock)
        runtime = mock.inspect()["runtime"]
        assert runtime["openclaw_version"] == "hermes-0.19.0"
        assert runtime["health"]["bootstrap_config"] == "error"
        wait_for(lambda: len(mock.inspect()["skills"]) >= 73, "the bundled skills", 60)

        assert mock.run("install_skill", mock.add_skill(skill_zip("wx")))["status"] == "succeeded"
        assert engine.inside("stat -c %U /config/.hermes/skills/wx/SKILL.md") == "abc"
        assert engine.inside("find /config/.hermes ! -user abc") == ""

        environ = engine.inside(f"tr '\\0' '\\n' </proc/{gateway}/environ")
        assert "HERMES_HOME=/config/.hermes" in environ
        assert not [text for text in (*secrets, "CLAWMANAGER_") if text in environ]

        restart = mock.wait_for_result(mock.enqueue("restart_openclaw"), 120)
        assert restart["status"] == "succeeded", restart
        assert running_pid(mock, gateway) == int(service(engine, "hermes-gateway", "pid"))

        agent = service(engine, "hermes-agent", "pid")
        assert engine.inside(f"ps -o uid= -p {agent},{running_pid(mock)}").split() == ["1000"] * 2
        as_abc = "PATH=$PATH:/command s6-setuidgid abc"
        assert (
            engine.inside(f"{as_abc} s6-svc -d /run/service/hermes-agent || echo denied")
            == "denied"
        )
        assert engine.inside(f"{as_abc} cat /proc/{agent}/environ || echo denied") == "denied"
        if isinstance(engine, Buildah):  # On the real base, the desktop listens there.
            assert 3001 not in [
                c.laddr.port for c in psutil.net_connections() if c.status == "LISTEN"
            ]

        engine.inside(f"kill -KILL {agent}")
        assert mock.run("health_check")["status"] == "succeeded"
        assert service(engine, "hermes-agent", "pid") not in (agent, "-1")
        assert "online" in engine.inside("clawmanager-hermes status")
        engine.inside("clawmanager-hermes status --alive && clawmanager-hermes skills list")
        assert mock.wait_for_result(mock.enqueue("stop_openclaw"), 60)["status"] == "succeeded"
        assert not [secret for secret in secrets if secret in log.read_text()]

    with booted(engine, {**env, "PUID": "1234"}, config) as log:
        wait_for(lambda: "stays down" in log.read_text(), "the stop to hold", 60)
        assert mock.run("sync_skill_inventory")["status"] == "succeeded"
        assert len(mock.requests("register")) == 1
        skills = {skill["skill_key"]: skill for skill in mock.inspect()["skills"]}
        assert skills["wx"]["source_type"] == "injected_by_clawmanager"
        assert (config / "Desktop/notes.txt").read_text() == "mine"
        assert engine.inside("find /config/.hermes ! -uid 1234") == ""
        assert mock.wait_for_result(mock.enqueue("start_openclaw"), 120)["status"] == "succeeded"


@pytest.mark.parametrize(
    ("env", "message"),
    [({}, "The agent is disabled"), ({"CLAWMANAGER_AGENT_ENABLED": "True"}, "is not usable")],
)
def test_it_idles_with_one_message(engine, config, env, message):
    with booted(engine, env, config) as log:
        wait_for(lambda: message in log.read_text(), message, 60)
        wait_for(lambda: service(engine, "hermes-agent", "wantedup") == "false", "s6 to give up")
        assert log.read_text().count(message) == 1


def test_the_lite_image(engine, tmp_path):
    engine.build("lite")
    ports, workspaces = free_ports(4), tmp_path / "workspaces"
    quieten(workspaces / "hermes/user-1/instance-7/home/.hermes", uid=200007)
    with MockServer(gateway_ports=ports[1:]) as mock:
        env = {**mock.pod_env(), "RUNTIME_AGENT_LISTEN_ADDR": f"127.0.0.1:{ports[0]}"}
        with booted(
            engine, {**env, "RUNTIME_GATEWAY_CGROUPS": "0"}, workspaces, "lite", "/workspaces"
        ):
            mock.operate("start_gateway", instance_id=7)
            wait_for(
                lambda: mock.operate("inspect_pods")["gateways"][0]["state"] == "running", "", 120
            )
            reply = httpx.get(f"http://127.0.0.1:{ports[1]}/api/config", trust_env=False)
            assert reply.status_code == 401
