"""The real Dockerfile and the real service scripts, with the real Hermes, against the mock."""

import json
import os
import shlex
import subprocess
import time
from pathlib import Path

import httpx
import psutil
import pytest

from mock_server import MockServer
from tests.real.image.engines import Buildah
from tests.real.image.stand_ins import NEW_LIST, OLD_LIST
from tests.support import (
    ROOT,
    free_ports,
    injected,
    llm_env,
    official_home,
    skill_zip,
    wait_for,
    write_tree,
)
from tests.support.real_hermes import QUIET_CONFIG, quieten
from tests.support.transfer import script_for
from tests.support.version import local_version

pytestmark = [pytest.mark.timeout(1800), pytest.mark.usefixtures("private_network")]
CHANNEL_SECRET = "123456:planted-channel-secret"
AS_ABC = "PATH=$PATH:/command HOME=/config s6-setuidgid abc"


@pytest.fixture
def config(tmp_path):
    (tmp_path / "config/Desktop").mkdir(parents=True)
    (tmp_path / "config/Desktop/notes.txt").write_text("mine")
    quieten(tmp_path / "config/.hermes")  # Owned by root, as after a careless copy.
    return tmp_path / "config"


def variables(mock):
    return {**mock.env("/config/.hermes"), "HERMES_DESKTOP_PORT": "0"}


def running_pid(mock, other_than=None):
    def pid():
        runtime = mock.inspect()["runtime"] or {}
        found = runtime.get("openclaw_status") == "running" and runtime.get("openclaw_pid")
        return found != other_than and found

    mock.wait_until_online(60)
    return wait_for(pid, "a running gateway", 120)


def service(engine, name, field):
    return engine.inside(f"PATH=$PATH:/command s6-svstat -o {field} /run/service/{name}")


def test_the_desktop_image(engine, pro, config, clawmanager):
    mock = clawmanager
    off = {"telegram": {"enabled": False, "botToken": CHANNEL_SECRET}}
    env = {
        **variables(mock),
        **llm_env(f"{mock.url}/api/v1/gateway/llm"),
        "CLAWMANAGER_HERMES_CHANNELS_JSON": json.dumps(off),
        "CLAWMANAGER_HERMES_AGENTS_JSON": "{not json",
    }
    secrets = [env["CLAWMANAGER_AGENT_BOOTSTRAP_TOKEN"], env["OPENAI_API_KEY"], CHANNEL_SECRET]
    with engine.booted(pro, env, config) as log:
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
        engine.inside("hermes cron list")  # As root.
        export = shlex.quote(script_for("/config", "export"))
        exported = engine.inside(f"sh -lc {export} | tar tzf -").splitlines()
        assert (".hermes/state.db" in exported, ".hermes/state.db-wal" in exported) == (True, False)
        assert engine.inside("find /config/.hermes ! -user abc") == ""

        environ = engine.inside(f"tr '\\0' '\\n' </proc/{gateway}/environ")
        assert "HERMES_HOME=/config/.hermes" in environ
        assert not [text for text in (*secrets, "CLAWMANAGER_") if text in environ]

        restart = mock.wait_for_result(mock.enqueue("restart_openclaw"), 120)
        assert restart["status"] == "succeeded", restart
        assert running_pid(mock, gateway) == int(service(engine, "hermes-gateway", "pid"))

        # s6 must not take the service's second name for a second service.
        engine.inside("/command/s6-svscanctl -an /run/service")
        for commands in (["restart"], ["stop", "start"], ["stop", "restart"]):
            before = running_pid(mock)
            for command in commands:
                engine.inside(f"{AS_ABC} hermes gateway {command}")
            assert running_pid(mock, before) == int(service(engine, "hermes-gateway", "pid"))
        assert "hermes is error" not in log.read_text()
        assert engine.inside("pgrep -cf '^s6-supervise .*gateway'") == "1"

        agent = service(engine, "hermes-agent", "pid")
        assert engine.inside(f"ps -o uid= -p {agent},{running_pid(mock)}").split() == ["1000"] * 2
        assert (
            engine.inside(f"{AS_ABC} s6-svc -d /run/service/hermes-agent || echo denied")
            == "denied"
        )
        assert engine.inside(f"{AS_ABC} cat /proc/{agent}/environ || echo denied") == "denied"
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

    with engine.booted(pro, {**env, "PUID": "1234"}, config) as log:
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
def test_it_idles_with_one_message(engine, pro, config, env, message):
    with engine.booted(pro, env, config) as log:
        wait_for(lambda: message in log.read_text(), message, 60)
        wait_for(lambda: service(engine, "hermes-agent", "wantedup") == "false", "s6 to give up")
        assert log.read_text().count(message) == 1


def test_on_an_empty_volume_our_services_start_beside_the_bases(
    engine, either_layout, tmp_path, clawmanager
):
    volume = tmp_path / "config"
    volume.mkdir()
    with engine.booted(either_layout, variables(clawmanager), volume):
        running_pid(clawmanager)
        assert engine.inside("id -u abc; find /config ! -user abc") == "1000"
        listed = engine.inside("ls /etc/s6-overlay/*/user/contents.d/hermes-agent")
        if isinstance(engine, Buildah):
            assert listed.split("/")[3] == (OLD_LIST if either_layout == "pro" else NEW_LIST)
            assert service(engine, "svc-desktop", "up,ready") == "true true"


def test_a_slow_desktop_holds_nothing_up(engine, either_layout, config, clawmanager):
    if not isinstance(engine, Buildah):
        pytest.skip("only the stand-in's desktop can be slowed down")
    (config / "slow").touch()
    with engine.booted(either_layout, variables(clawmanager), config):
        running_pid(clawmanager)
        assert service(engine, "svc-desktop", "up,ready") == "true false"
        (config / "slow").unlink()
        wait_for(lambda: service(engine, "svc-desktop", "ready") == "true", "the desktop")


@pytest.mark.parametrize("owner", [1000, 911], ids=["official", "without PUID"])
def test_a_used_volume_is_taken_over(engine, pro, tmp_path, clawmanager, owner):
    volume = write_tree(tmp_path / "config", {"Desktop/notes.txt": "mine", "of-root": ""})
    official_home.lay_out(
        volume / ".hermes", volume / "hermes/skills", lambda path: f"/{path.relative_to(tmp_path)}"
    )
    subprocess.run(["chown", "-R", f"{owner}:{owner}", volume], check=True)
    os.chown(volume / "of-root", 0, 0)
    os.chown(volume / ".hermes", 1000, 1000)  # As ClawManager's init container does in some pods.
    env = {**variables(clawmanager), **llm_env(official_home.URL, ["auto", "New"])}
    with engine.booted(pro, {**env, **injected({})}, volume):
        running_pid(clawmanager)
        wait_for(lambda: "notes" in [s["skill_key"] for s in clawmanager.inspect()["skills"]])
        assert engine.inside("find /config ! -uid 1000") == "/config/of-root"
        assert "New" in engine.inside(f"{AS_ABC} hermes config get providers.clawmanager.models")
        assert "TELEGRAM_BOT_TOKEN" not in (volume / ".hermes/.env").read_text()


def use_tools(engine, home, user, inside="/config/.hermes", uid=1000):
    """What real Hermes does with each program that the image brings."""
    for name in ("mcp_server.js", "use_tools.py"):
        (home / name).write_bytes((ROOT / "tests/real/image" / name).read_bytes())
    server = {"command": "node", "args": [f"{inside}/mcp_server.js"]}
    (home / "config.yaml").write_text(f"{QUIET_CONFIG}mcp_servers: {json.dumps({'local': server})}")
    hermes = f"cd {inside}; HERMES_HOME={inside} {user} /opt/hermes/venv/bin"
    assert "roll_dice" in engine.inside(f"{hermes}/hermes mcp test local")
    assert json.loads(engine.inside(f"{hermes}/python use_tools.py").splitlines()[-1]) == {
        "uid": uid,
        "node": "22",
        "ripgrep": True,
        "found": True,
        "voice message": "OggS",
        "page title": "Made by a script",
        "optional skill": True,
        "missing modules": [],
        "warns of pip": False,
        "bridge": True,
    }


def test_hermes_has_its_tools(engine, pro, config, clawmanager):
    with engine.booted(pro, variables(clawmanager), config):
        running_pid(clawmanager)
        use_tools(engine, config / ".hermes", AS_ABC)


@pytest.mark.variant
def test_the_heavy_parts_can_be_left_out(engine, lean, config, clawmanager):
    with engine.booted(lean, variables(clawmanager), config):
        running_pid(clawmanager)
        found = engine.inside("command -v node npx agent-browser ffmpeg rg")
        assert found == "/usr/bin/rg"
        wait_for(lambda: len(clawmanager.inspect()["skills"]) >= 73, "the bundled skills", 60)


def test_a_new_desktop_opens_hermes_once_unless_that_is_switched_off(engine, pro, config):
    terminal = '#!/bin/bash\necho "$PWD" >>/config/opened; shift; exec "$@" </config/keys\n'
    write_tree(config, {"bin/konsole": terminal})
    (config / "bin/konsole").chmod(0o755)
    os.mkfifo(config / "keys", 0o644)
    with engine.booted(pro, {"HERMES_AUTOSTART": "False"}, config):
        wait_for(lambda: (config / ".hermes").stat().st_uid == 1000)
        entry = engine.inside("sed -n s/^Exec=//p /etc/xdg/autostart/hermes-runtime.desktop")
        in_desktop = f"{AS_ABC} env PATH=/config/bin:$PATH"
        engine.inside(f"{in_desktop} {entry}")
        assert not (config / "opened").exists()
        engine.inside("ln -sf /usr/bin/true /usr/bin/plasmashell")
        engine.inside(f"{in_desktop} HERMES_AUTOSTART= plasmashell >/config/screen 2>&1")
        with (config / "keys").open("rb+", buffering=0):
            wait_for(lambda: engine.inside("pgrep -u abc -fx '.*/bin/hermes' || true"), "Hermes")
            engine.inside(f"{in_desktop} HERMES_AUTOSTART= timeout 20 {entry}")
        assert (config / "opened").read_text() == "/config\n"


# Runs a command with the confinement and the variables of tenant 7.
AS_TENANT = """
import os, subprocess, sys
from clawmanager_client.pod._local import LocalPod
from clawmanager_client.toolkit import Variables
here = os.getcwd()
sys.exit(LocalPod(Variables()).tenant(7).run(lambda: subprocess.call(sys.argv[1:], cwd=here)))
"""


def test_the_lite_image(engine, lite, tmp_path):
    ports, workspaces = free_ports(4), tmp_path / "workspaces"
    quieten(workspaces / "hermes/user-1/instance-7/home/.hermes", uid=200007)
    with MockServer(gateway_ports=ports[1:]) as mock:
        env = {**mock.pod_env(), "RUNTIME_AGENT_LISTEN_ADDR": f"127.0.0.1:{ports[0]}"}
        with engine.booted(
            lite, {**env, "RUNTIME_GATEWAY_CGROUPS": "0"}, workspaces, "/workspaces"
        ):
            mock.operate("start_gateway", instance_id=7)
            wait_for(
                lambda: mock.operate("inspect_pods")["gateways"][0]["state"] == "running", "", 120
            )
            reply = httpx.get(f"http://127.0.0.1:{ports[1]}/api/config", trust_env=False)
            assert reply.status_code == 401

            assert local_version() in engine.inside("clawmanager-fleet --version")
            doctor = json.loads(engine.inside("clawmanager-hermes doctor --json"))["findings"]
            assert {f["check"] for f in doctor if f["status"] != "ok"} <= {
                "variables",
                "confinement",
            }

            home = "/workspaces/hermes/user-1/instance-7/home/.hermes"
            for direction, stream in (("export", ">/tmp/home.tgz"), ("import", "</tmp/home.tgz")):
                script = script_for(Path(home).parents[1], direction)
                engine.inside(f"sh -lc {shlex.quote(script)} {stream}")
                engine.inside(f"test ! -e {home}/newer && touch {home}/newer")

            (workspaces / "as_tenant.py").write_text(AS_TENANT)
            user = "/opt/clawmanager/bin/python /workspaces/as_tenant.py"
            use_tools(engine, workspaces / home.removeprefix("/workspaces/"), user, home, 200007)
