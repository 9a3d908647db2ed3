from dataclasses import replace

import pytest

from clawmanager_client.skills._manifest import parse_manifest
from clawmanager_client.skills._model import SkillManifest

CLEAN = "---\nname: wx\ndescription: Tells the weather\nversion: '1.10'\nauthor: A, B\ntags: [x, y]\n---\nBody\n"
EXPECTED = SkillManifest("SKILL.md", "wx", "Tells the weather", "1.10", "A, B", ["x", "y"])


@pytest.mark.parametrize(
    ("old", "new"),
    [
        ("", ""),
        ("---\nname", "\ufeff---\nname"),
        ("---\nname", "\n  \n--- \nname"),
        ("\n", "\r\n"),
        ("\n", "\r"),
        ("\n", " \t\n"),
        (": ", ":\t"),
        ("Tells the weather", ">\n  Tells\n  the weather"),
        ("Tells the weather", "|\n  Tells the weather"),
        ("'1.10'", "1.10"),
        ("A, B", "\n  - A\n  - name: B"),
        ("[x, y]", "x, y"),
        ("[x, y]", "x y"),
        ("tags: [x, y]", "metadata: {hermes: {tags: [x, y]}}"),
        ("---\nBody\n", "---"),
    ],
)
def test_files_as_people_save_them(old, new):
    assert parse_manifest("SKILL.md", CLEAN.replace(old, new).encode()) == EXPECTED


@pytest.mark.parametrize("encoding", ["utf-16", "cp1252"])
def test_other_encodings_are_read_and_flagged(encoding):
    manifest = parse_manifest("SKILL.md", CLEAN.replace("Body", "Café.").encode(encoding))
    assert replace(manifest, problem="") == EXPECTED
    assert "save it as UTF-8" in manifest.problem


@pytest.mark.parametrize(
    ("text", "name", "problem"),
    [
        ("# Title", "", "no front matter"),
        ("---\nname: wx\n", "wx", "no --- after"),
        ("---\nname: wx\ndescription: a: b\n---\n", "wx", "not YAML (line 3)"),
        ("---\n- a\n---\n", "", "no `key: value`"),
        (f"---\nname: wx\nx: {'y' * 70_000}\n---\n", "wx", "64 KiB"),
        (f"---\nx: {'[' * 3000}\n---\n", "", "not YAML"),
    ],
    ids=range(6),
)
def test_broken_front_matter(text, name, problem):
    manifest = parse_manifest("SKILL.md", text.encode())
    assert manifest.name == name
    assert problem in manifest.problem


def test_aliases_are_not_expanded():
    lines = ["a0: &a0 [x, x]", *(f"a{n}: &a{n} [*a{n - 1}, *a{n - 1}]" for n in range(1, 80))]
    manifest = parse_manifest(
        "SKILL.md", "\n".join(["---", *lines, "tags: *a79", "author: *a79", "---"]).encode()
    )
    assert (manifest.tags, manifest.author) == ([], "")


def test_skill_json():
    manifest = parse_manifest("skill.json", b'\xef\xbb\xbf{"name": "wx", "version": 1.10}')
    assert (manifest.name, manifest.version, manifest.problem) == ("wx", "1.10", "")
