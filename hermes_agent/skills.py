"""Where Hermes looks for skills, and what it takes for one."""

import os
from collections.abc import Iterator
from contextlib import suppress
from functools import partial
from pathlib import Path

from clawmanager_client.agent import SkillLayout
from hermes_agent import installation
from hermes_agent.official import OfficialHome

_SKIPPED = frozenset(
    {
        *(".git", ".github", ".hub", ".archive", ".curator_backups", ".restore-backups"),
        *(".venv", "venv", "node_modules", "site-packages", "__pycache__"),
        *(".tox", ".nox", ".pytest_cache", ".mypy_cache", ".ruff_cache"),
    }
)
_SUPPORT = frozenset({"references", "templates", "assets", "scripts"})


def layout(home: Path) -> SkillLayout:
    default = home / "skills"
    entries = (entry.strip() for entry in os.environ.get("HERMES_SKILL_DIRS", "").split(":"))
    listed = [Path(os.path.abspath(os.path.expanduser(entry))) for entry in entries if entry]
    if not listed and (official := OfficialHome.find(home)):
        listed = [default, *official.skill_roots()]
    return SkillLayout(
        roots=sorted(dict.fromkeys(listed or [default]), key=lambda root: root != default),
        skip=_SKIPPED,
        skip_in_skill=_SUPPORT,
        scratch=".hub/clawmanager",
        claimed_names=_claimed_names,
        bundled_names=partial(_bundled_names, home),
        soul=home / "SOUL.md",
        stock_soul=installation.stock_soul,
        injected_earlier=partial(_official_skills, home),
    )


def _official_skills(home: Path) -> list[Path]:
    official = OfficialHome.find(home)
    return official.config_skills() if official else []


def _claimed_names(folder: Path) -> Iterator[str]:
    """Hermes also loads any `<name>.md` outside the support folders."""
    for _, folders, files in os.walk(folder):
        folders[:] = [name for name in folders if not ("SKILL.md" in files and name in _SUPPORT)]
        yield from (name[:-3] for name in files if name.endswith(".md") and name != "SKILL.md")


def _bundled_names(home: Path) -> set[str]:
    names = set()
    with suppress(OSError):
        lines = (home / "skills/.bundled_manifest").read_text(errors="replace").splitlines()
        names = {line.partition(":")[0].strip() for line in lines}
    bundle = os.environ.get("HERMES_BUNDLED_SKILLS")
    if bundle and not (home / ".no-bundled-skills").exists():
        names |= {file.parent.name for file in Path(bundle).rglob("SKILL.md")}
    return names
