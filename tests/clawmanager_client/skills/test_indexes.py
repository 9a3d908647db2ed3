"""Version 0.2 of Agent Skills Discovery, and the ways in which sites get it wrong."""

import gzip
import json
import zlib

import pytest

from mock_server.packages import make_zip
from tests.clawmanager_client.skills.test_hubs import PAGE, add, said
from tests.support import cli, read_tree, skill_md, write_tree
from tests.support.hubs import INDEX, SCHEMA, entry, serving, sync_for, tarball, write_index

NOTES = {"SKILL.md": skill_md("notes"), "scripts/run.sh": "#!/bin/sh\n"}
INSTALLED = {f"notes/{name}": text.encode() for name, text in NOTES.items()}


@pytest.fixture
def web(tmp_path):
    """As `site`, with the paths that were asked for, and each path's status or headers."""
    asked, oddities = [], {}
    with serving(tmp_path / "site", asked, oddities) as url:
        yield tmp_path / "site", url, asked, oddities


def test_each_address_of_a_site_and_each_kind_of_url(tmp_path, site):
    folder, url = site
    artifacts = {
        "files/one.md": skill_md("one").encode(),
        ".well-known/agent-skills/notes.tar.gz": gzip.compress(tarball(NOTES)),
        "cdn/two": make_zip({"SKILL.md": skill_md("two")}),
    }
    one, notes, two = artifacts.values()
    write_tree(folder, {**artifacts, ".well-known/agent-skills/notes/SKILL.md": NOTES["SKILL.md"]})
    write_index(
        folder,
        entry("one", "skill-md", "/files/one.md", one),
        {**entry("notes", "archive", "notes.tar.gz", notes), "unknown": 1},
        entry("two", "archive", f"{url}/cdn/two", two),
    )
    everything = {**INSTALLED, "one/SKILL.md": one, "two/SKILL.md": skill_md("two").encode()}
    known = "/.well-known/agent-skills"
    places = dict.fromkeys(("", "/", known, f"{known}/", f"/{INDEX}"), everything)
    places |= dict.fromkeys((f"{known}/notes", f"{known}/notes.tar.gz", "#skill=Notes"), INSTALLED)
    for number, (place, expected) in enumerate(places.items()):
        events = add(tmp_path / str(number), url + place)
        assert read_tree(tmp_path / f"{number}/skills") == expected, (place, events)


def test_only_a_new_digest_is_downloaded(tmp_path, web):
    def publish(**bodies):
        texts = {name: skill_md(name, body).encode() for name, body in bodies.items()}
        write_tree(folder, {f"{name}.md": text for name, text in texts.items()})
        write_index(folder, *(entry(n, "skill-md", f"/{n}.md", t) for n, t in texts.items()))
        asked.clear()

    folder, url, asked, _ = web
    publish(a="A.", b="B.", unwanted="C.")
    found = json.loads(cli(tmp_path / "other", "skills", "search", "--json", "--hub", url).stdout)
    assert (found["skills"][0]["description"], len(asked)) == ("About a.", 1)
    add(tmp_path, url, "a", "b")
    publish(a="A.", b="New.", unwanted="New.")
    assert [event.outcome for event in sync_for(tmp_path).run([])] == ["unchanged", "updated"]
    assert asked == [f"/{INDEX}", "/b.md"]
    publish(a="A.")
    assert [event.outcome for event in sync_for(tmp_path).run([])] == ["unchanged", "removed"]


NEW = {"SKILL.md": skill_md("notes", "New.")}
BAD_UPDATES = {
    "and the index gives another": (tarball(NEW), {"digest": f"sha256:{'0' * 64}"}),
    "no digest": (tarball(NEW), {"digest": "md5:1"}),
    "unknown type 'oci'": (tarball(NEW), {"type": "oci"}),
    "no url": (tarball(NEW), {"url": None}),
    "answered 404": (tarball(NEW), {"url": "/gone"}),
    "not http or https": (tarball(NEW), {"url": "file:///etc/passwd"}),
    "no zip and no tarball": (NEW["SKILL.md"].encode(), {}),
    "SKILL.md at the top": (tarball({"notes/SKILL.md": NEW["SKILL.md"]}), {}),
    "path with '..'": (tarball({**NEW, "../x": ""}), {}),
    "absolute path": (tarball({**NEW, "/x": ""}), {}),
    "leads out": (tarball(NEW, links={"x": "../x"}), {}),
    "is a web page": (PAGE.encode(), {"type": "skill-md"}),
}


@pytest.mark.parametrize("cause", BAD_UPDATES)
def test_a_bad_entry_leaves_its_skill_as_it_is(tmp_path, site, cause):
    def publish(content, changes):
        write_tree(site[0], {"a": content})
        write_index(site[0], entry("notes", "archive", "/a", content) | changes, {"name": 5})

    publish(tarball(NOTES), {})
    assert "entry 2 is left out" in said(add(tmp_path, site[1]))
    publish(*BAD_UPDATES[cause])
    (event,) = sync_for(tmp_path).run([])
    assert (event.outcome, cause in event.detail) == ("error", True), event
    assert read_tree(tmp_path / "skills") == INSTALLED


NEWER = json.dumps({"skills": [entry("notes", "archive", "/a", b"")]})
BAD_INDEXES = {
    "JSON has no comments": f"// Generated.\n{NEWER}",
    "line 1: Expecting": NEWER[:-1],
    "unknown $schema": json.dumps({"$schema": SCHEMA.replace("0.2", "0.3"), "skills": []}),
    'no "$schema"': NEWER,
    'list called "skills"': json.dumps({"$schema": SCHEMA, "skills": {}}),
}


@pytest.mark.parametrize("cause", BAD_INDEXES)
def test_a_bad_index_is_named(tmp_path, site, cause):
    write_tree(site[0], {INDEX: BAD_INDEXES[cause]})
    for place in ("", f"/{INDEX}"):
        assert cause in said(add(tmp_path, site[1] + place))


def test_the_older_index_is_read_only_if_the_site_has_no_newer(tmp_path, web):
    folder, url, _, oddities = web
    older = {"index.json": json.dumps({"skills": [{"name": "notes", "files": list(NOTES)}]})}
    write_tree(folder / "docs/.well-known/skills", older | INSTALLED)
    oddities[f"/docs/{INDEX}"] = 503
    assert "answered 503" in said(add(tmp_path, f"{url}/docs"))
    oddities.clear()
    write_tree(folder, {f"docs/{INDEX}": PAGE, "index.html": PAGE})
    add(tmp_path, f"{url}/docs")
    assert read_tree(tmp_path / "skills") == INSTALLED
    assert ".well-known/agent-skills" in said(add(tmp_path, url))


def test_a_site_that_refuses_its_newer_index_loses_no_skill_to_its_older(tmp_path, web):
    folder, url, _, oddities = web
    write_tree(folder, {"a": tarball(NOTES), ".well-known/skills/old/SKILL.md": skill_md("old")})
    write_tree(folder, {".well-known/skills/index.json": '{"skills": [{"name": "old"}]}'})
    write_index(folder, entry("notes", "archive", "/a", tarball(NOTES)))
    add(tmp_path, url)
    oddities[f"/{INDEX}"] = 403
    assert [event.outcome for event in sync_for(tmp_path).run([])] == ["error"]
    assert read_tree(tmp_path / "skills") == INSTALLED
    add(tmp_path, url)
    assert [event.outcome for event in sync_for(tmp_path).run([])] == ["unchanged", "removed"]


def test_a_download_needs_no_answer_about_an_index(tmp_path, web):
    write_tree(web[0], {"get": tarball(NOTES)})
    web[3][f"/get/{INDEX}"] = 500
    add(tmp_path, f"{web[1]}/get")
    assert read_tree(tmp_path / "skills") == INSTALLED


TEXT = skill_md("notes", "Long. " * 100_000).encode()


@pytest.mark.parametrize(
    ("encoding", "content", "outcome"),
    [
        ("gzip", gzip.compress(TEXT), "installed"),
        ("deflate", zlib.compress(TEXT), "installed"),
        ("utf-8", TEXT, "installed"),
        ("gzip", gzip.compress(TEXT)[:-9], "cut short"),
        ("gzip", gzip.compress(TEXT) * 2, "more follows"),
        ("br", TEXT, "encoding 'br'"),
    ],
    ids=lambda value: value if isinstance(value, str) else "",
)
def test_a_file_that_is_compressed_unasked(tmp_path, web, encoding, content, outcome):
    folder, url, _, oddities = web
    write_tree(folder, {"SKILL.md": content})
    oddities["/SKILL.md"] = {"Content-Encoding": encoding}
    assert outcome in said(add(tmp_path, f"{url}/SKILL.md"))
    expected = {"notes/SKILL.md": TEXT} if outcome == "installed" else {}
    assert read_tree(tmp_path / "skills") == expected


def test_the_limit_counts_what_was_decoded(tmp_path, web, monkeypatch):
    monkeypatch.setattr("clawmanager_client.skills._sources.web.MAX_PACKED", 100_000)
    write_tree(web[0], {"SKILL.md": gzip.compress(TEXT)})
    web[3]["/SKILL.md"] = {"Content-Encoding": "gzip"}
    assert "over the limit" in said(add(tmp_path, f"{web[1]}/SKILL.md"))
