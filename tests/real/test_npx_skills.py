"""Each address in the docs of npm's `skills` gives the same files with that tool and with ours."""

import gzip
import json
import os
import subprocess

import pytest

from mock_server.packages import make_zip
from tests.support import cli, read_tree, skill_md, write_skill, write_tree
from tests.support.hubs import entry, git, make_repository, serving, tarball, write_index

HOSTS = ["https://github.com/", "git@github.com:", "https://gitlab.com/", "https://git.example/"]
HOSTS += ["ssh://git@git.example/", "https://azure.example/"]
AZURE = "https://azure.example/org/project/_git/skills"
ADDRESSES = [
    "acme/skills",
    "acme/skills --skill PDF",
    "acme/skills --skill pdf --skill notes",
    "acme/skills --skill *",
    "acme/skills --skill draft",
    "acme/skills@pdf",
    "acme/skills#next@pdf",
    "acme/skills/skills/pdf",
    "acme/office.skill",
    "github:acme/skills",
    "gitlab:acme/skills",
    "https://github.com/acme/skills",
    "https://github.com/acme/skills#next",
    "https://github.com/acme/skills/tree/next/skills/pdf",
    "https://gitlab.com/acme/skills",
    "https://git.example/acme/skills/-/tree/next/skills/pdf",
    AZURE,
    f"{AZURE}?path=/skills/pdf&version=GBnext",
    "git@github.com:acme/skills.git",
    "ssh://git@git.example/acme/skills.git",
    "https://git.example/acme/skills.git",
    "{folder}/source",
    "{site}",
    "{site}/older",
    "{site}/download/zip",
    "{site}/download/tgz",
    "{site}/download/lone",
]


@pytest.fixture(scope="module")
def hubs(tmp_path_factory):
    """Git is told that each host is a folder. `./dev npx-skills` leaves only loopback."""
    folder = tmp_path_factory.mktemp("hubs")
    commit = make_repository(source := folder / "source")
    write_skill(source / "skills/notes")
    write_skill(source / "skills/pdf", **{"scripts/run.sh": "#!/bin/sh\n", "docs/a.md": "A."})
    draft = skill_md("draft").replace("\n---", "\nmetadata:\n  internal: true\n---", 1)
    write_tree(source, {"skills/draft/SKILL.md": draft})
    commit()
    git(source, "checkout", "-b", "next")
    write_skill(source / "skills/pdf", "Next.")
    commit()
    git(source, "checkout", "main")
    for name in ("acme/skills.git", "acme/office.skill.git", "org/project/_git/skills"):
        git(folder, "clone", "--bare", source, folder / "hosted" / name)
    rules = "".join(f"insteadOf = {host}\n" for host in HOSTS)
    config = f'[url "file://{folder}/hosted/"]\n{rules}'

    files = {"SKILL.md": skill_md("pdf"), "scripts/run.sh": "#!/bin/sh\n"}
    lone, tgz, packed = skill_md("notes").encode(), gzip.compress(tarball(files)), make_zip(files)
    site = write_tree(folder / "site", {"notes.md": lone, "pdf.tgz": tgz})
    write_index(
        site,
        entry("notes", "skill-md", "/notes.md", lone),
        entry("pdf", "archive", "/pdf.tgz", tgz),
    )
    older = {"skills": [{"name": "pdf", "description": "PDF.", "files": list(files)}]}
    write_tree(site / "older/.well-known/skills", {"index.json": json.dumps(older)})
    write_tree(site / "older/.well-known/skills/pdf", files)
    downloads = write_tree(folder / "other/download", {"zip": packed, "tgz": tgz, "lone": lone})
    with serving(site) as url, serving(downloads.parent) as other:
        yield write_tree(folder, {"gitconfig": config}), url, other


@pytest.mark.parametrize("address", ADDRESSES)
def test_the_same_files(hubs, tmp_path, address):
    folder, site, other = hubs
    words = address.format(folder=folder, site=other if "download" in address else site).split()
    env = {"GIT_CONFIG_GLOBAL": str(folder / "gitconfig")}
    (project := tmp_path / "project").mkdir()
    theirs = subprocess.run(
        ["skills", "add", *words, "--yes", "--copy", "--agent", "claude-code"],
        cwd=project,
        env={**env, "DISABLE_TELEMETRY": "1", "PATH": os.environ["PATH"], "HOME": str(tmp_path)},
        capture_output=True,
        text=True,
    )
    expected = read_tree(project / ".claude/skills")
    assert expected, theirs.stdout + theirs.stderr
    ours = cli(tmp_path / "home", "skills", "add", *words, env=env)
    assert (ours.returncode, read_tree(tmp_path / "home/skills")) == (0, expected), ours.stdout
