"""Where Hermes looks for skills, and what it takes for one."""

import os
from collections.abc import Iterator, Sequence
from contextlib import suppress
from functools import partial
from pathlib import Path

from clawmanager_client.agent import SkillLayout
from clawmanager_client.toolkit import CachedFile, Variables
from hermes_agent.config.official import OfficialHome
from hermes_agent.config.values import read_setting
from hermes_agent.process import installation
from hermes_agent.skills.front_matter import (
    Misread,
    listed_name,
    read_fields,
    why_hidden_here,
    why_unusable,
)
from hermes_agent.skills.soul import Soul

_SKIPPED = frozenset(
    {
        *(".git", ".github", ".hub", ".archive", ".curator_backups", ".restore-backups"),
        *(".venv", "venv", "node_modules", "site-packages", "__pycache__"),
        *(".tox", ".nox", ".pytest_cache", ".mypy_cache", ".ruff_cache"),
        ".tmp",  # Hermes has no such rule, but ClawManager stages a Lite tenant's skills there.
    }
)
_SUPPORT = frozenset({"references", "templates", "assets", "scripts"})
_SCRATCH = ".hub/clawmanager"


def layout(home: Path, listed: Sequence[Path] = ()) -> SkillLayout:
    """`listed` are the folders in `HERMES_SKILL_DIRS`."""
    default = home / "skills"
    if not listed and (official := OfficialHome.find(home)):
        listed = [default, *official.skill_roots()]
    roots = sorted(dict.fromkeys(listed or [default]), key=lambda root: root != default)
    return SkillLayout(
        roots=roots,
        skip=_SKIPPED,
        skip_in_skill=_SUPPORT,
        scratch=_SCRATCH,
        bundled_folder=_shipped("HERMES_BUNDLED_SKILLS", "skills"),
        optional_folder=_shipped("HERMES_OPTIONAL_SKILLS", "optional-skills"),
        bundled_names=partial(_bundled_names, home),
        find_problem=partial(_find_problem, home),
        other_names=partial(_other_names, home, roots, CachedFile(home / "config.yaml", _external)),
        persona=Soul(home),
    )


def _shipped(variable: str, name: str) -> Path | None:
    if given := Variables().text(variable, default=""):
        return Path(given)
    code = installation.code_folder()
    return code / name if code and (code / name).is_dir() else None


def _find_problem(home: Path, folder: Path) -> str:
    if not (folder / "SKILL.md").is_file():
        return "Hermes loads only folders with a SKILL.md"
    try:
        fields = read_fields(folder / "SKILL.md")
    except Misread as error:
        return f"SKILL.md {error}"
    why = why_unusable(fields, folder.name)
    # Hermes itself brings skills for other platforms, and they are no fault.
    if not why and (hidden := why_hidden_here(fields)):
        why = "" if {folder.name, fields.get("name")} & _bundled_names(home) else hidden
    return why and f"SKILL.md {why}"


def _other_names(
    home: Path, roots: list[Path], external: CachedFile[list[Path]], inside: Path | None
) -> Iterator[tuple[str, Path]]:
    if inside:
        yield from ((f.stem, f) for f in _markdown_files(inside) if f.name != "SKILL.md")
        return
    ours = {os.path.realpath(root) for root in roots}
    for top in dict.fromkeys(map(os.path.realpath, (home / "skills", *external.get()))):
        for file in _markdown_files(Path(top)):
            if file.name != "SKILL.md":
                yield file.stem, file
            elif top not in ours and _SKIPPED.isdisjoint(file.relative_to(top).parts):
                yield listed_name(file), file


def _markdown_files(top: Path) -> Iterator[Path]:
    """Hermes also opens any `<name>.md` outside the support folders, even in a hidden one."""
    for parent, folders, files in os.walk(top):
        if parent.endswith((f"/{_SCRATCH}", "/.tmp")):  # Skills are only staged there.
            folders.clear()
            continue
        folders[:] = [name for name in folders if not ("SKILL.md" in files and name in _SUPPORT)]
        yield from (Path(parent, name) for name in files if name.endswith(".md"))
        links = filter(os.path.islink, (f"{parent}/{name}" for name in folders))
        yield from filter(os.path.isfile, (Path(link, "SKILL.md") for link in links))


def _external(config: Path) -> list[Path]:
    listed = None
    with suppress(OSError):
        if b"external_dirs" in config.read_bytes():  # Most have none, and parsing is slow.
            listed = read_setting(config, "skills", "external_dirs")
    entries = [listed] if isinstance(listed, str) else listed if isinstance(listed, list) else []
    texts = (entry.strip() for entry in entries if isinstance(entry, str) and "\0" not in entry)
    return [config.parent / os.path.expanduser(os.path.expandvars(text)) for text in texts if text]


def _bundled_names(home: Path) -> set[str]:
    names = set()
    with suppress(OSError):
        lines = (home / "skills/.bundled_manifest").read_text(errors="replace").splitlines()
        names = {line.partition(":")[0].strip() for line in lines}
    bundle = Variables().text("HERMES_BUNDLED_SKILLS", default="")
    if bundle and not (home / ".no-bundled-skills").exists():
        names |= {file.parent.name for file in Path(bundle).rglob("SKILL.md")}
    return names
