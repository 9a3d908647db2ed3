"""Every kind of hub gives the same skills, and what is no skill is never installed."""

import gzip
import itertools
import json
import os
import shutil
import zipfile

import pytest

from clawmanager_client.skills._model import SkillError
from clawmanager_client.skills._sources.address import parse_address
from clawmanager_client.skills._sources.hub import Hub
from mock_server.packages import make_zip
from tests.support import read_tree, skill_md, write_skill, write_tree
from tests.support.hubs import git, make_repository, sync_for, tarball

LFS_POINTER = f"version https://git-lfs.github.com/spec/v1\noid sha256:{'0' * 64}\nsize 9\n"
PAGE = "<!-- A comment. -->\n<!DOCTYPE html>\n<html><body>Sign in</body></html>"


def add(home, address, *names):
    return sync_for(home).add(Hub(str(address), "trusted"), names)


def said(events):
    return "\n".join(f"{e.outcome} {e.skill} {e.detail} {e.warnings}" for e in events)


def every_kind(repository, folder):
    make_repository(repository)()
    yield from (repository, f"git+file://{repository}")
    for kind in ("zip", "tar.gz", "tar"):
        git(repository, "archive", "--prefix=repo-main/", "-o", folder / f"a.{kind}", "HEAD")
        yield folder / f"a.{kind}"
    for kind in ("xztar", "bztar"):
        shutil.rmtree(repository / ".git", ignore_errors=True)
        yield shutil.make_archive(folder / "plain", kind, repository)


def test_a_repository_gives_the_same_in_every_form(tmp_path):
    files = {
        "AGENTS.md": "Read me.",
        "docs/notes.md": skill_md("notes"),
        "common/lib.sh": "#!/bin/sh\n",
        "skills/pdf/SKILL.md": skill_md("pdf-tools"),
        "skills/pdf/model.bin": LFS_POINTER,
        ".alpha/skills/twin/SKILL.md": skill_md("twin", "Alpha."),
        ".beta/skills/twin/SKILL.md": skill_md("twin", "Beta."),
    }
    repository = write_tree(tmp_path / "repo", files)
    for link, target in {
        "CLAUDE.md": "AGENTS.md",
        "skills/notes/SKILL.md": "../../docs/notes.md",
        "skills/pdf/scripts": "../../common",
        "skills/pdf/stolen": "/etc/passwd",
        "skills/pdf/above": "../../../outside",
        "skills/pdf/loop": "..",
        ".claude/skills": "../skills",
    }.items():
        (repository / link).parent.mkdir(exist_ok=True)
        (repository / link).symlink_to(target)
    expected = {
        "notes/SKILL.md": skill_md("notes").encode(),
        "pdf/SKILL.md": skill_md("pdf-tools").encode(),
        "pdf/scripts/lib.sh": b"#!/bin/sh\n",
        "twin/SKILL.md": skill_md("twin", "Alpha.").encode(),
    }
    for number, address in enumerate(every_kind(repository, tmp_path)):
        text = said(add(tmp_path / f"added{number}", address))
        sync_for(tmp_path / f"synced{number}").run([Hub(str(address), "trusted")])
        for home in (f"added{number}", f"synced{number}"):
            assert read_tree(tmp_path / home / "skills") == expected, address
        for name in ("model.bin is a Git LFS", "stolen is", "above is", "loop is", ".beta/skills"):
            assert name in text, address


def test_a_lone_skill_has_one_name_in_every_form(tmp_path, site):
    repository = write_skill(tmp_path / "repo", name="notes")
    index = {"skills": [{"name": "other", "files": ["SKILL.md"]}]}
    files = {"index.json": json.dumps(index), "other/SKILL.md": skill_md("notes")}
    write_tree(site[0] / ".well-known/skills", files)
    places = ("", "/index.json", "/other", "/other/SKILL.md")
    urls = [f"{site[1]}/.well-known/skills{place}" for place in places]
    kinds = itertools.chain(urls, [repository / "SKILL.md"], every_kind(repository, tmp_path))
    for number, address in enumerate(kinds):
        add(tmp_path / str(number), address)
        assert list(read_tree(tmp_path / f"{number}/skills")) == ["notes/SKILL.md"], address


def test_a_skill_keeps_its_folder_when_its_hub_gains_or_loses_a_second(tmp_path):
    hub, home = write_skill(tmp_path / "hub/a", name="alpha").parent, tmp_path / "home"
    add(home, hub)
    write_skill(hub / "b", name="beta")
    assert said(sync_for(home).run([])).split()[:2] == ["unchanged", "alpha"]
    add(home, hub, "beta")
    assert [event.outcome for event in sync_for(home).run([])] == ["unchanged"] * 2
    shutil.rmtree(hub / "a")
    sync_for(home).run([])
    assert list(read_tree(home / "skills")) == ["b/SKILL.md"]


def test_a_stray_empty_manifest_or_a_missing_folder_removes_nothing(tmp_path):
    hub = write_skill(tmp_path / "c#/hub/a").parent
    add(tmp_path, write_skill(hub / "b").parent)
    before = read_tree(tmp_path / "skills")
    (hub / "SKILL.md").touch()
    assert "lies under ./SKILL.md, which is empty" in said(sync_for(tmp_path).run([]))
    shutil.rmtree(hub)
    assert "no such file" in said(sync_for(tmp_path).run([]))
    assert (len(before), read_tree(tmp_path / "skills")) == (2, before)


def test_zips_from_windows_and_macos(tmp_path):
    files = {"notes\\SKILL.md": skill_md("notes"), "notes\\references\\guide.md": "Guide."}
    files |= {"__MACOSX/notes/._SKILL.md": "x", "notes/.DS_Store": "x"}
    add(tmp_path, write_tree(tmp_path, {"a.zip": make_zip(files)}) / "a.zip")
    assert set(read_tree(tmp_path / "skills/notes")) == {"SKILL.md", "references/guide.md"}


@pytest.mark.parametrize(("encoding", "installed"), [("gbk", False), ("utf-8", True)])
def test_names_in_a_zip_with_no_flag(tmp_path, encoding, installed):
    name = "说明".encode(encoding)
    package = make_zip({"notes/SKILL.md": skill_md("notes"), f"notes/{'Q' * len(name)}.md": "x"})
    write_tree(tmp_path, {"a.zip": package.replace(b"Q" * len(name), name)})
    text = said(add(tmp_path, tmp_path / "a.zip"))
    assert (tmp_path / "skills/notes/说明.md").exists() == installed
    assert ("save the names as UTF-8" in text) == (not installed)


def test_a_submodule_is_named(tmp_path):
    repository = write_skill(tmp_path / "repo/notes").parent
    write_tree(repository, {".gitmodules": '[submodule "v"]\n\tpath = notes/vendor\n'})
    make_repository(repository)()
    git(repository, "update-index", "--add", "--cacheinfo", f"160000,{'1' * 40},notes/vendor")
    git(repository, "commit", "-m", "x")
    git(repository, "archive", "--prefix=repo-main/", "-o", tmp_path / "a.zip", "HEAD")
    for number, address in enumerate((f"git+file://{repository}", tmp_path / "a.zip")):
        assert "vendor is a submodule" in said(add(tmp_path / str(number), address))


TWO = tarball({"a/SKILL.md": skill_md("a"), "notes/SKILL.md": skill_md("notes", "New.")})
NO_SKILLS = {
    "a page": PAGE,
    "an error in JSON": '{"error": "rate limit"}',
    "an error in words": "Rate limit exceeded",
    "an error in XML": '<?xml version="1.0"?><Error/>',
    "nothing": "\n",
    "a picture": b"\x89PNG\r\n\x1a\n\0\0",
    "UTF-16": skill_md("notes").encode("utf-16"),
    "a pointer": LFS_POINTER,
    "gzip of no tarball": gzip.compress(skill_md("notes").encode()),
    "a tarball cut between members": TWO[:1024],
    "a tarball with a damaged header": TWO[:1024] + b"x" + TWO[1025:],
    "a cut gzip": gzip.compress(TWO)[:-4],
    "a path that leads out": tarball({"../notes/SKILL.md": skill_md("notes")}),
    "a page in a zip": make_zip({"notes/SKILL.md": PAGE}),
}


@pytest.mark.parametrize("kind", NO_SKILLS)
def test_what_is_no_skill_replaces_none(tmp_path, site, kind):
    write_skill(site[0] / "notes")
    add(tmp_path, f"{site[1]}/notes/SKILL.md")
    write_tree(site[0], {"notes/SKILL.md": NO_SKILLS[kind]})
    assert [event.outcome for event in sync_for(tmp_path).run([])] == ["error"]
    assert read_tree(tmp_path / "skills") == {"notes/SKILL.md": skill_md("notes").encode()}


def test_an_index_with_a_missing_file_leaves_that_skill_as_it_is(tmp_path, site):
    base = site[0] / ".well-known/skills"
    skills = [{"name": name, "files": ["SKILL.md", "refs/a b.md"]} for name in ("one", "two")]
    write_tree(base, {"index.json": json.dumps({"skills": skills})})
    for name in ("one", "two"):
        write_skill(base / name, **{"refs/a b.md": "A."})
    add(tmp_path, f"{site[1]}/.well-known/skills")
    before = read_tree(tmp_path / "skills")
    (base / "one/refs/a b.md").unlink()
    assert [e.outcome for e in sync_for(tmp_path).run([])] == ["error", "unchanged"]
    assert (len(before), read_tree(tmp_path / "skills")) == (4, before)


def test_a_deep_path_is_refused_and_leaves_nothing_behind(tmp_path):
    make_repository(repository := write_skill(tmp_path / "repo"))()
    blob = git(repository, "rev-parse", "HEAD:SKILL.md")
    git(repository, "update-index", "--add", "--cacheinfo", f"100644,{blob},{'d/' * 1100}f")
    git(repository, "commit", "-m", "x")
    assert "limit of 64 levels" in said(add(tmp_path, f"git+file://{repository}"))
    assert not list(tmp_path.glob("state/staging/*"))


def test_links_that_multiply_are_refused(tmp_path):
    with zipfile.ZipFile(tmp_path / "a.zip", "w") as archive:
        archive.writestr("s/SKILL.md", skill_md("s"))
        links = {f"{n}/{side}": f"../{n + 1}" for n in range(30) for side in "ab"}
        for name, target in {**links, "s/start": "../0"}.items():
            (info := zipfile.ZipInfo(name)).external_attr = 0o120777 << 16
            archive.writestr(info, target)
    assert "limit of 100,000 entries" in said(add(tmp_path, tmp_path / "a.zip"))


def test_addresses_of_a_repository_on_github(tmp_path, monkeypatch):
    repository = tmp_path / "hosted/team/skills"
    commit = make_repository(repository)
    write_skill(repository / "office/other")
    for text in ("tag", "branch", "main"):
        write_skill(repository / "office/notes", text)
        commit()
        if text != "main":
            git(repository, text, "v1" if text == "tag" else "fix/notes")
    short = git(repository, "rev-parse", "--short", "v1")
    monkeypatch.setenv("GIT_CONFIG_COUNT", "2")
    for number, start in enumerate(("https://github.com/", "git@git.example:")):
        monkeypatch.setenv(f"GIT_CONFIG_KEY_{number}", f"url.file://{tmp_path}/hosted/.insteadOf")
        monkeypatch.setenv(f"GIT_CONFIG_VALUE_{number}", start)
    page = "https://github.com/team/skills"
    for number, (address, text) in enumerate(
        {
            "team/skills": "main",
            "team/skills/office/notes": "main",
            "team/skills#v1": "tag",
            "team/skills#v1@notes": "tag",
            "github:team/skills@notes": "main",
            f"{page}#fix/notes": "branch",
            f"team/skills#ref={short}&path=office": "tag",
            "github.com/team/skills": "main",
            "git@git.example:team/skills": "main",
            f"{page}/?tab=readme": "main",
            f"{page}#readme": "main",
            f"{page}/tree/fix/notes": "branch",
            f"{page}/tree/fix/notes/office": "branch",
            f"{page}/tree/{short}/office/notes": "tag",
            f"{page}/blob/v1/office/notes/SKILL.md#L3": "tag",
        }.items()
    ):
        events = add(home := tmp_path / str(number), address, "notes")
        assert read_tree(home / "skills") == {"notes/SKILL.md": skill_md("notes", text).encode()}, (
            address,
            events,
        )
        assert [event.outcome for event in sync_for(home).run([])] == ["unchanged"]


def test_what_is_on_disk_or_looks_like_a_file_is_no_repository(tmp_path, monkeypatch):
    monkeypatch.chdir(write_tree(tmp_path, {"team/c#/SKILL.md": "x"}))
    for text in ("team/c#", "team/a.skill", "dist/a.zip", "dist/a/SKILL.md", "./team/missing"):
        assert parse_address(text).location == os.path.abspath(text)
    for path in ("-/snippets/1/raw", "a/b/raw/main/SKILL.md", "a/b/-/archive/main/b.zip"):
        assert not parse_address(f"https://gitlab.com/{path}").is_git
    with pytest.raises(SkillError, match="no login"):
        parse_address("https://token@github.com/team/skills")


@pytest.mark.parametrize(
    ("text", "expected"),
    {
        "acme/office.skill": ("https://github.com/acme/office.skill", "HEAD", ""),
        "gitlab:a/b/c#v1": ("https://gitlab.com/a/b/c.git", "v1", ""),
        "https://host/a/b/-/tree/v1/x?ref_type=tags": ("https://host/a/b.git", "HEAD", "v1/x"),
        "https://host/a/_git/b?path=/c%20d&version=GBx/y": ("https://host/a/_git/b", "x/y", "c d"),
    }.items(),
)
def test_other_repositories_and_their_stored_form(text, expected):
    address = parse_address(text)
    assert (address.location, address.ref, address.path or address.ref_and_path) == expected
    assert (address.is_git, parse_address(address.text)) == (True, address)
