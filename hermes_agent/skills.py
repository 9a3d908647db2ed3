"""Where Hermes looks for skills, and what it takes for one."""

import os
from collections.abc import Iterator
from contextlib import suppress
from functools import partial
from pathlib import Path

from clawmanager_client._storage import locked
from clawmanager_client.agent import SkillLayout
from hermes_agent import installation

_SKIPPED = frozenset(
    {
        *(".git", ".github", ".hub", ".archive", ".curator_backups", ".restore-backups"),
        *(".venv", "venv", "node_modules", "site-packages", "__pycache__"),
        *(".tox", ".nox", ".pytest_cache", ".mypy_cache", ".ruff_cache"),
    }
)
_SUPPORT = frozenset({"references", "templates", "assets", "scripts"})
_INDEX_MARK = "clawmanager-index-"


def layout(home: Path) -> SkillLayout:
    default = home / "skills"
    entries = (entry.strip() for entry in os.environ.get("HERMES_SKILL_DIRS", "").split(":"))
    listed = [Path(os.path.abspath(os.path.expanduser(entry))) for entry in entries if entry]
    return SkillLayout(
        roots=sorted(dict.fromkeys(listed or [default]), key=lambda root: root != default),
        skip=_SKIPPED,
        skip_in_skill=_SUPPORT,
        scratch=".hub/clawmanager",
        claimed_names=_claimed_names,
        bundled_names=partial(_bundled_names, home),
        soul=home / "SOUL.md",
        stock_soul=installation.stock_soul,
    )


def refresh_index(home: Path, state_dir: Path) -> None:
    """Make a running gateway rebuild the model's list of skills, with no restart.

    Hermes caches that list by the content of `skills.disabled`, so one entry there, which names
    no skill, is replaced by a new one.
    """
    from hermes_agent.config.yaml_file import MEMBER, YamlFile, as_list

    disabled = ("skills", "disabled")
    with locked(state_dir / "apply.lock", timeout=5, create=True):
        config = YamlFile(home / "config.yaml")
        marks = [
            name for name in as_list(config.get(disabled)) if str(name).startswith(_INDEX_MARK)
        ]
        config.put((*disabled, MEMBER, _INDEX_MARK + os.urandom(4).hex()), True)
        for mark in marks:
            config.put((*disabled, MEMBER, mark), None)
        config.save()


def _claimed_names(folder: Path) -> Iterator[str]:
    """Hermes also loads nested skills, and any `<name>.md` outside the support folders."""
    from clawmanager_client.skills._manifest import read_manifest

    for parent, folders, files in os.walk(folder):
        is_skill = "SKILL.md" in files
        folders[:] = [name for name in folders if not (is_skill and name in _SUPPORT)]
        yield from (name[:-3] for name in files if name.endswith(".md") and name != "SKILL.md")
        if is_skill and parent != str(folder):
            yield from (Path(parent).name, read_manifest(Path(parent)).name)


def _bundled_names(home: Path) -> set[str]:
    names = set()
    with suppress(OSError):
        lines = (home / "skills/.bundled_manifest").read_text(errors="replace").splitlines()
        names = {line.partition(":")[0].strip() for line in lines}
    bundle = os.environ.get("HERMES_BUNDLED_SKILLS")
    if bundle and not (home / ".no-bundled-skills").exists():
        names |= {file.parent.name for file in Path(bundle).rglob("SKILL.md")}
    return names
