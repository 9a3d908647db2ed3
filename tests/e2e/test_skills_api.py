"""The Skills API on a folder. `tests/real/test_tenants.py` has it on MinIO."""

import hashlib
import json
import re
import socket
import subprocess
import time

import pytest

from mock_server.packages import make_zip
from tests.e2e.test_sources import RISKY
from tests.support import cli, read_tree, skill_md, write_skill, write_tree
from tests.support.hubs import tarball
from tests.support.skills_api import ADMINISTRATOR_KEY, SkillsApi, check_writers_at_once, zipped


def start(folder, **options):
    return SkillsApi(folder, "--try", folder / "bucket", "--from", folder / "builtin", **options)


@pytest.fixture(scope="module")
def api(tmp_path_factory):
    folder = tmp_path_factory.mktemp("api")
    write_skill(folder / "builtin/office/pdf", **{"scripts/run.sh": "#!/bin/sh\n"})
    with start(folder) as api:
        api.bucket = folder / "bucket"
        yield api
    assert "Traceback" not in api.process.output()


def test_a_lone_file_replaces_itself_and_an_archive_the_whole_skill(api):
    def put(body):
        stored = api.call(key, "PUT", "skills/pdf", body).raise_for_status().json()
        return stored["warnings"], api.call(key, "GET", "skills/pdf").json()

    key = api.create("edits")
    assert [(s["source"], s["user_modified"]) for s in api.skills(key).values()] == [
        ("builtin", False)
    ]
    warnings, skill = put(text := "\ufeff" + skill_md("pdf", "Mine.").replace("\n", "\r\n"))
    assert (warnings, skill["content"], skill["user_modified"]) == ([], text, True)
    assert skill["files"] == ["SKILL.md", "scripts/run.sh"]
    warnings, skill = put(zipped("pdf", **{"scripts": "Now a file.", ".env": "A=1"}))
    assert (warnings, skill["files"]) == (["left out: .env is hidden"], ["SKILL.md", "scripts"])
    assert api.call(key, "DELETE", "skills/pdf").status_code == 204
    assert [api.call(key, m, "skills/pdf").status_code for m in ("GET", "DELETE")] == [404, 404]


def test_a_skill_in_a_category_is_updated_in_place_and_its_category_is_safe(api):
    key = api.create("nested")
    write_skill(api.bucket / "nested/office/notes")
    assert api.call(key, "PUT", "skills/office", zipped("office")).status_code == 409
    assert api.call(key, "DELETE", "skills/office").status_code == 404
    api.call(key, "PUT", "skills/notes", text := skill_md("notes", "New.")).raise_for_status()
    assert read_tree(api.bucket / "nested/office") == {"notes/SKILL.md": text.encode()}


GOOD = {"SKILL.md": skill_md("pdf")}
REFUSED = {
    "is empty": (422, b""),
    "no front matter": (422, "Hello.\n"),
    "--data-binary": (422, skill_md("pdf").replace("\n", "")),
    "a name and a description": (422, "---\nname: pdf\n---\n"),
    "UTF-8": (422, skill_md("pdf", "Café.").encode("cp1252")),
    "pipe-to-shell": (422, skill_md("pdf", RISKY)),
    "scripts/a.sh:1": (422, make_zip({**GOOD, "scripts/a.sh": "cat ~/.ssh/id_rsa"})),
    "has 2": (422, make_zip({"a/SKILL.md": skill_md("a"), "b/SKILL.md": skill_md("b")})),
    "'..'": (422, tarball({**GOOD, "../../edits/pdf/SKILL.md": "x"})),
    "255 bytes": (422, make_zip({**GOOD, "a" * 300: ""})),
    "1,000 files": (413, make_zip({**GOOD, **{f"f{n}": "" for n in range(1000)}})),
    "32 MiB": (413, make_zip({**GOOD, "zeros": "\0" * (33 << 20)})),
}


def test_what_is_refused_changes_nothing(api):
    key, before = api.create("refused"), read_tree(api.bucket)
    for cause, (status, body) in REFUSED.items():
        reply = api.call(key, "PUT", "skills/pdf", body)
        assert (reply.status_code, cause in reply.json()["error"]) == (status, True), reply.text
    assert read_tree(api.bucket) == before


@pytest.mark.parametrize("chunked", [False, True])
def test_a_body_past_the_limit_is_refused_before_its_end(api, chunked):
    framing = "Transfer-Encoding: chunked" if chunked else f"Content-Length: {1 << 30}"
    key = api.create(f"large-{chunked}")
    head = (
        f"PUT /v1/skills/a HTTP/1.1\r\nHost: a\r\nAuthorization: Bearer {key}\r\n{framing}\r\n\r\n"
    )
    with socket.create_connection(("127.0.0.1", int(api.url.rpartition(":")[2])), 30) as client:
        client.sendall(head.encode() + (b"100000\r\n%b\r\n" % bytes(1 << 20)) * 17 * chunked)
        assert client.recv(12) == b"HTTP/1.1 413"


def test_no_name_path_or_key_reaches_another_tenant(api):
    mine, theirs = api.create("acme"), api.create("acme_2")
    api.call(theirs, "PUT", "skills/secret", skill_md("secret")).raise_for_status()
    before = read_tree(api.bucket)
    names = ("..%2Facme_2%2Fsecret", "%2E%2E", "..%5Cacme_2", "%2Facme_2%2Fsecret", "a%00")
    for name in (*names, "_soul", ".manifest.json", "..%2F.keys", "pdf%2Fscripts", "node_modules"):
        for method in ("GET", "PUT", "DELETE"):
            reply = api.call(mine, method, f"skills/{name}", skill_md("a"))
            assert reply.status_code in (404, 422), (method, name)
    assert api.call(mine, "GET", "skills/secret").status_code == 404
    stored = hashlib.sha256(theirs.encode()).hexdigest()
    forged = (
        mine.replace("acme", "acme_2"),
        f"hk_acme_2_{stored}",
        mine.replace("acme", "../acme"),
    )
    for key in (*forged, theirs[:-1], ADMINISTRATOR_KEY, "x"):
        assert api.call(key, "GET", "skills").status_code == 401
    for method, path in (("POST", "tenants"), ("POST", "tenants/acme_2/keys")):
        assert api.call(mine, method, path, '{"id": "new"}').status_code == 401
    for tenant, status in (("acme_2", 409), (".keys", 422), ("acme/pdf", 422), ("a\n", 422)):
        reply = api.call(ADMINISTRATOR_KEY, "POST", "tenants", json={"id": tenant})
        assert reply.status_code == status
    assert read_tree(api.bucket) == before
    assert not [key for key in (mine, theirs) if key[-64:] in f"{before}{api.process.output()}"]


def test_a_key_is_replaced(api):
    old, keys = api.create("rotates"), "tenants/rotates/keys"
    (listed,) = api.call(ADMINISTRATOR_KEY, "GET", keys).json()["keys"]
    new = api.call(ADMINISTRATOR_KEY, "POST", keys).json()["api_key"]
    for status in (204, 404):
        assert api.call(ADMINISTRATOR_KEY, "DELETE", f"{keys}/{listed['id']}").status_code == status
    assert [api.call(key, "GET", "skills").status_code for key in (old, new)] == [401, 200]


def test_the_lock_of_a_copy_that_died_runs_out(api):
    key, until = api.create("locked"), time.time() + 1
    write_tree(api.bucket, {".locks/locked.json": json.dumps({"format": 1, "until": until})})
    assert api.call(key, "DELETE", "skills/pdf").status_code == 204
    assert time.time() > until


def test_a_start_syncs_every_tenant_and_keeps_its_changes(tmp_path):
    names = ("plain", "edited", "deleted", "both")
    for name in names:
        write_skill(tmp_path / "builtin" / name)
    with start(tmp_path) as api:
        key = api.create("acme")
        for name in ("edited", "both"):
            api.call(key, "PUT", f"skills/{name}", skill_md(name, "Mine.")).raise_for_status()
        for name in ("deleted", "both"):
            api.call(key, "DELETE", f"skills/{name}").raise_for_status()
    for name in (*names, "new"):
        write_skill(tmp_path / "builtin" / name, "New.")
    with start(tmp_path) as api:
        api.wait_until_it_says("synced acme")
        texts = {n: api.call(key, "GET", f"skills/{n}").json()["content"] for n in api.skills(key)}
    expected = {"plain": "New.", "new": "New.", "edited": "Mine."}
    assert texts == {name: skill_md(name, body) for name, body in expected.items()}


def test_writers_on_two_copies_lose_nothing(tmp_path):
    write_skill(tmp_path / "builtin/pdf")
    with start(tmp_path) as one, start(tmp_path) as other:
        names = check_writers_at_once([one, other])
    manifest = json.loads((tmp_path / "bucket/busy/.manifest.json").read_text())
    assert manifest["skills"].keys() == {*names, "pdf"}


def test_the_commands_that_a_trial_prints_work(tmp_path):
    with SkillsApi(tmp_path, "--try", env={"CLAWMANAGER_SKILLS_ADMIN_KEY": ""}) as api:
        api.wait_until_it_says('"acme"')
        commands = re.findall(r"^curl .*?(?=\n\n)", api.process.output(), re.DOTALL | re.MULTILINE)
        replies = [
            json.loads(subprocess.check_output(f"{c} -sf --noproxy '*'", shell=True))
            for c in commands
        ]
    assert [replies[1]["skills"][0]["name"], replies[2]["tenant"]] == ["notes", "acme"]


@pytest.mark.parametrize("key", ["", "short"])
def test_it_does_not_start_without_an_administrators_key(tmp_path, key):
    done = cli(tmp_path, "skills", "serve", env={"CLAWMANAGER_SKILLS_ADMIN_KEY": key})
    assert (done.returncode, "CLAWMANAGER_SKILLS_ADMIN_KEY" in done.stderr) == (2, True)
