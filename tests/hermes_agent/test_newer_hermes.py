"""Installations of a later Hermes, and the homes that it leaves."""

import hashlib
import json
import shlex
import sqlite3
from contextlib import closing

import pytest

from clawmanager_client.toolkit import Variables
from hermes_agent.process import desktop_web, installation
from hermes_agent.process.messaging import Messaging
from tests.support import fake_hermes, llm_env, read_tree, wait_for, write_tree
from tests.support.real_hermes import NOVEMBERS_STAMP

STAMP = {"install-stamp.json": '{"baseVersion": "0.22.5"}', "hermes_cli/main.py": ""}
FORMATS = {
    "hermes_cli/config.py": '    "_config_version": 33,\n',
    "hermes_state.py": "\nSCHEMA_VERSION = 22\n",
}


@pytest.mark.parametrize("layout", ["venv in the checkout", "wrapper", "stamp elsewhere", "none"])
def test_the_release_comes_from_the_stamp(tmp_path, monkeypatch, layout):
    checkout = tmp_path / "hermes agent"
    script = fake_hermes(checkout / ".venv", version="0.0.0")
    write_tree(tmp_path / "root" if layout == "stamp elsewhere" else checkout, STAMP)
    if layout == "stamp elsewhere":
        monkeypatch.setenv("HERMES_INSTALL_ROOT", str(tmp_path / "root"))
    elif layout == "wrapper":
        code = shlex.quote(f"import sys\nsys.path.insert(0, {str(checkout)!r})")
        (script := tmp_path / "hermes").write_text(
            f"#!/bin/sh\nexec /store/bin/python -I -c {code}"
        )
        script.chmod(0o755)
    elif layout == "none":
        (checkout / "install-stamp.json").write_text("[]")
    monkeypatch.setenv("HERMES_BIN", str(script))
    assert installation.version() == (None if layout == "none" else "0.22.5")
    assert installation.why_too_old() is None


@pytest.mark.parametrize("newer", ["config.yaml", "state.db", None])
def test_a_home_of_a_newer_hermes_is_not_opened(world, tmp_path, newer):
    def hermes_files():
        return {n: c for n, c in read_tree(world.home).items() if not n.startswith("hermes-agent/")}

    world.env["HERMES_BIN"] = str(fake_hermes(tmp_path / "hermes"))
    write_tree(tmp_path / "hermes/lib/python3.11/site-packages", FORMATS)
    write_tree(
        world.home, {"config.yaml": f"_config_version: {50 if newer == 'config.yaml' else 33}"}
    )
    with closing(sqlite3.connect(world.home / "state.db")) as database:
        database.execute("PRAGMA journal_mode=WAL")
        version = 31 if newer == "state.db" else 22
        database.execute(f"CREATE TABLE schema_version AS SELECT {version} AS version")
    before = hermes_files()
    world.start(llm_env("http://127.0.0.1:9/llm"))
    if newer is None:
        assert world.succeed("start_openclaw")["status"] == "running"
        return
    assert f"{newer} has the format" in world.fail("start_openclaw")
    assert [world.cli(name, env=world.env).returncode for name in ("gateway", "check-home")] == [
        78,
        78,
    ]
    errors = wait_for(lambda: [p for p in world.health()["problems"] if p["severity"] == "error"])
    assert ([problem["code"] for problem in errors], hermes_files()) == (["home_too_new"], before)


def test_the_venv_of_a_checkout_is_found_by_the_installers_record(tmp_path, monkeypatch):
    checkout = write_tree(tmp_path / "hermes-agent", STAMP)
    state = tmp_path / "installs" / hashlib.sha256(bytes(checkout)).hexdigest()[:16]
    fake_hermes(venv := state / "environments/1/venv", version="0.0.0")
    facts = {"packages": {"venv": {"environment": str(venv)}}}
    write_tree(state, {"facts.json": json.dumps(facts), "environments/1/venv/bin/python": ""})
    code = shlex.quote(f"import sys\nsys.path.insert(0, {str(checkout)!r})")
    (script := tmp_path / "hermes").write_text(f"#!/bin/sh\nexec /store/bin/python -I -c {code}")
    script.chmod(0o755)
    monkeypatch.setenv("HERMES_BIN", str(script))
    assert (installation.python(), installation.code_folder()) == (venv / "bin/python", checkout)


@pytest.mark.parametrize(("version", "is_needed"), [("0.19.0", False), ("0.22.2", True)])
@pytest.mark.parametrize(
    "files", [{".env": "TELEGRAM_BOT_TOKEN=1:abc"}, {"cron/jobs.json": '{"jobs": [{"id": "a"}]}'}]
)
def test_in_lite_another_profiles_work_needs_the_gateway(
    tmp_path, monkeypatch, version, is_needed, files
):
    monkeypatch.setenv("HERMES_BIN", str(fake_hermes(tmp_path / "hermes", version=version)))
    messaging = Messaging(tmp_path / "home", tmp_path / "state", pod=None)
    write_tree(tmp_path / "home/profiles/work", {"config.yaml": ""})
    assert not messaging.is_needed()
    write_tree(tmp_path / "home/profiles/work", files)
    assert messaging.is_needed() == is_needed


@pytest.mark.parametrize("change", [{"distance": 3}, {"dirty": True}, {"commit": None}])
def test_novembers_page_is_not_offered_for_what_is_no_release(tmp_path, monkeypatch, change):
    write_tree(tmp_path, {"install-stamp.json": json.dumps({**NOVEMBERS_STAMP, **change})})
    monkeypatch.setenv("HERMES_INSTALL_ROOT", str(tmp_path))
    assert desktop_web.capabilities(Variables({})) == {}
