"""`status` and `doctor`."""

import json
import os
import pty
import socket
import ssl
import subprocess
import threading
from contextlib import suppress

import pytest
import trustme

from tests.support import (
    AGENT,
    MOCK,
    cli,
    injected,
    isolated,
    read_tree,
    skill_md,
    wait_for,
    write_skill,
    write_tree,
)
from tests.support.privileges import WITHOUT_PRIVILEGES


def test_status_works_without_the_tokens(world):
    assert "it is not running" in world.cli("status").stdout
    world.start(injected({"slack": {"botToken": "xoxb-1", "appToken": "xapp-1"}}))
    world.fail("no_such")
    wait_for(lambda: "unsupported command type" in world.cli("status").stdout)
    done = world.cli("status")
    assert (done.returncode, "\x1b" in done.stdout) == (0, False)
    assert all(
        text in done.stdout
        for text in ("online", "Last contact", "stopped", "answers nobody", "0 listed")
    )

    enabled = {"CLAWMANAGER_AGENT_ENABLED": "true"}
    world.mock.fault("html")
    wait_for(lambda: world.cli("status").returncode == 1)
    assert "HTML page" in json.loads(world.cli("status", "--json").stdout)["last_error"]
    assert world.cli("status", "--alive", env=enabled).returncode == 0
    world.agent.stop(9)
    assert (
        world.cli("status", "--alive", env=enabled).returncode,
        world.cli("status", "--alive").returncode,
    ) == (1, 0)


def test_colour_on_a_terminal(clawmanager_home):
    ours, theirs = pty.openpty()
    subprocess.run(
        [*AGENT, "status"], stdout=theirs, env={**isolated(clawmanager_home), "TERM": "xterm"}
    )
    assert b"\x1b[31moffline" in os.read(ours, 4096)


@pytest.mark.parametrize("command", [AGENT, MOCK], ids=["agent", "mock"])
@pytest.mark.parametrize("flag", ["--help", "--version"])
def test_help_and_version_load_nothing_heavy(command, flag):
    done = subprocess.run(
        [command[0], "-X", "importtime", *command[1:], flag], capture_output=True, text=True
    )
    assert (done.returncode, "clawmanager-" in done.stdout, "pydantic" in done.stderr) == (
        0,
        True,
        False,
    )


@pytest.fixture
def doctor(world, clawmanager_env):
    world.with_fake_hermes()

    def run(env=None):
        whole = {**clawmanager_env, **world.env, **(env or {})}
        done = cli(world.home, "doctor", "--json", env=whole, command=[*WITHOUT_PRIVILEGES, *AGENT])
        report = json.loads(done.stdout)
        assert done.returncode == (not report["ok"])
        assert all(finding["remedy"] for finding in report["findings"] if finding["status"] != "ok")
        for request in world.mock.requests(after=mark):
            assert (request["method"], "/config/revisions/" in request["path"]) == ("GET", True)
        return [
            f"{f['status']} {f['check']}: {f['detail']}"
            for f in report["findings"]
            if f["status"] != "ok"
        ]

    mark = world.mark()
    return run


def assert_names(findings, start, cause):
    assert [line for line in findings if line.startswith(start) and cause in line], findings


def test_a_sound_set_up_has_no_error_and_is_not_touched(world, doctor):
    assert not [line for line in doctor() if line.startswith("error")]
    assert list(world.home.iterdir()) == []


@pytest.mark.parametrize(
    ("env", "start", "cause"),
    [
        ({"CLAWMANAGER_AGENT_ENABLED": ""}, "error variables", "ENABLED is not true"),
        ({"CLAWMANAGER_AGENT_INSTANCE_ID": "twelve"}, "error variables", "INSTANCE_ID"),
        ({"CLAWMANAGER_HERMES_SKILLS_JSON": "{"}, "error payloads", "SKILLS_JSON is not JSON"),
        ({"CLAWMANAGER_SKILLS_TENANT_ID": "acme"}, "error skill sources", "MINIO_ENDPOINT"),
        ({"HERMES_BIN": "nowhere"}, "error hermes", "not installed"),
        (injected({"discord": {"token": "abc"}}), "error channel", "messaging"),
        (injected({"discord": {"token": ""}}), "error config", "discord: botToken is empty"),
    ],
)
def test_broken_variables(doctor, env, start, cause):
    assert_names(doctor(env), start, cause)


@pytest.mark.parametrize(
    ("files", "start", "cause"),
    [
        ({"config.yaml": "a: ["}, "error config", "is not YAML"),
        ({"skills/x/skill.json": "{}"}, "warning skills", "only folders with a SKILL.md"),
        ({"skills/x/SKILL.md": "---\nname: off\n---\n"}, "warning skills", "not read as text"),
        (
            dict.fromkeys(("skills/x/SKILL.md", "skills/a/x/SKILL.md"), skill_md("x")),
            "warning skills",
            "also answers to 'x'",
        ),
        ({"plugins/flat.py": ""}, "warning plugins", "flat .py"),
    ],
    ids=range(5),
)
def test_broken_files(world, doctor, files, start, cause):
    write_tree(world.home, files)
    assert_names(doctor(), start, cause)


def test_a_home_too_large_to_import(world, doctor):
    os.truncate(write_tree(world.home, {"large": ""}) / "large", 501 << 20)
    assert_names(doctor(), "warning import size", "501 MiB")


@pytest.mark.parametrize("arguments", ["doctor", "status", "apply --dry-run", "skills list"])
def test_looking_changes_nothing_even_if_the_state_is_damaged(world, clawmanager_env, arguments):
    env = {**clawmanager_env, **injected({"telegram": {"botToken": "123456:secret"}})}
    world.start(env)
    world.install("wx")
    world.succeed("stop_openclaw")
    world.succeed("disable_skill", {"target_name": "wx"})
    world.agent.stop()
    for path in world.state.rglob("*.json"):
        path.write_text("{damaged")
    before = read_tree(world.home)
    done = world.cli(*arguments.split(), env=env)
    assert (read_tree(world.home), "Traceback" in done.stderr) == (before, False)
    assert ("skills.json is damaged" in done.stdout) == (arguments == "doctor")


def test_a_home_that_is_closed_or_anothers(world, doctor):
    if os.geteuid() == 0:
        os.chown(write_skill(world.skills / "x"), 4242, 4242)
        assert_names(doctor(), "error ownership", "uid 4242")
    world.home.chmod(0o500)
    assert_names(doctor(), "error home", "read-only")
    world.home.chmod(0o700)


@pytest.mark.clawmanager(check_contract=False)  # A wrong base URL is a breach.
def test_broken_routes(world, doctor, tmp_path):
    url = "CLAWMANAGER_AGENT_BASE_URL"
    assert_names(doctor({url: f"{world.mock.url}/wrong"}), "error server", "not from ClawManager")
    # A resolver that knows no name, so that no query leaves this machine.
    no_dns = "import socket\ndef fail(*_, **__): raise socket.gaierror('Name unknown')\nsocket.getaddrinfo = fail"
    hook = {"PYTHONPATH": str(write_tree(tmp_path / "hook", {"sitecustomize.py": no_dns}))}
    assert_names(doctor({**hook, url: "http://clawmanager.invalid"}), "error dns", "cannot resolve")
    with socket.socket() as closed:
        closed.bind(("127.0.0.1", 0))
        address = f"127.0.0.1:{closed.getsockname()[1]}"
        assert_names(doctor({url: f"http://{address}"}), "error server", "Connection refused")
        assert_names(
            doctor({"http_proxy": address, "NO_PROXY": "", "no_proxy": ""}),
            "error server",
            "the proxy",
        )
        context = ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)
        trustme.CA().issue_cert("127.0.0.1").configure_cert(context)

        def shake_hands():
            with suppress(OSError):
                context.wrap_socket(closed.accept()[0], server_side=True)

        closed.listen()
        threading.Thread(target=shake_hands, daemon=True).start()
        assert_names(doctor({url: f"https://{address}"}), "error tls", "CERTIFICATE_VERIFY_FAILED")
    world.mock.fault("skew", seconds=300)
    assert_names(doctor(), "warning clock", "behind the server's")
    assert [breach for breach in world.mock.breaches if "/wrong/" not in breach] == []


def test_output_in_an_ascii_locale(world):
    write_skill(world.skills / "天气")
    assert "\\u5929" in world.cli("skills", "list", env={"PYTHONIOENCODING": "ascii"}).stdout
