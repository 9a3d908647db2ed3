"""Where Hermes looks for skills, and what it takes for one."""

import os
import subprocess
from collections.abc import Iterator
from contextlib import suppress
from functools import partial
from pathlib import Path

from clawmanager_client.agent import SkillLayout
from clawmanager_client.toolkit import CachedFile, FileError, YamlFile
from hermes_agent import installation
from hermes_agent.front_matter import (
    Misread,
    listed_name,
    read_fields,
    why_hidden_here,
    why_unusable,
)
from hermes_agent.official import OfficialHome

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


def layout(home: Path) -> SkillLayout:
    default = home / "skills"
    entries = (entry.strip() for entry in os.environ.get("HERMES_SKILL_DIRS", "").split(":"))
    listed = [Path(os.path.abspath(os.path.expanduser(entry))) for entry in entries if entry]
    if not listed and (official := OfficialHome.find(home)):
        listed = [default, *official.skill_roots()]
    roots = sorted(dict.fromkeys(listed or [default]), key=lambda root: root != default)
    return SkillLayout(
        roots=roots,
        skip=_SKIPPED,
        skip_in_skill=_SUPPORT,
        scratch=_SCRATCH,
        claimed_names=_claimed_names,
        bundled_names=partial(_bundled_names, home),
        soul=home / "SOUL.md",
        stock_soul=installation.stock_soul,
        injected_earlier=partial(_official_skills, home),
        other_names=partial(_other_names, home, roots, CachedFile(home / "config.yaml", _external)),
        find_problem=partial(_find_problem, home),
        bundled_folder=_shipped("HERMES_BUNDLED_SKILLS", "skills"),
        optional_folder=_shipped("HERMES_OPTIONAL_SKILLS", "optional-skills"),
        find_soul_problem=_find_soul_problem,
    )


def _find_soul_problem(text: str) -> str:
    """Hermes drops the whole file if its own scan finds anything, so that scan is asked."""
    if (python := installation.python()) is None:
        return ""
    script = (
        "import sys; from tools.threat_patterns import scan_for_threats as scan; "
        "print(*scan(sys.stdin.buffer.read().decode(), scope='context'), sep=', ')"
    )
    with suppress(OSError, subprocess.SubprocessError):
        found = subprocess.check_output(
            [python, "-c", script],
            input=text.strip().encode(),
            stderr=subprocess.DEVNULL,
            cwd=installation.code_folder(),
            timeout=60,
        )
        if rules := found.decode().strip():
            return f"would not be loaded, since Hermes takes it for prompt injection ({rules})"
    return ""


def _official_skills(home: Path) -> list[Path]:
    official = OfficialHome.find(home)
    return official.config_skills() if official else []


def _shipped(variable: str, name: str) -> Path | None:
    if given := os.environ.get(variable, "").strip():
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


def _claimed_names(folder: Path) -> Iterator[str]:
    return (file.stem for file in _markdown_files(folder) if file.name != "SKILL.md")


def _other_names(
    home: Path, roots: list[Path], external: CachedFile[list[Path]]
) -> Iterator[tuple[str, Path]]:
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
        links = (Path(parent, name, "SKILL.md") for name in folders if _is_link(parent, name))
        yield from filter(os.path.isfile, links)


def _is_link(parent: str, name: str) -> bool:
    return os.path.islink(f"{parent}/{name}")


def _external(config: Path) -> list[Path]:
    try:
        if b"external_dirs" not in config.read_bytes():  # Most have none, and parsing is slow.
            return []
        listed = YamlFile(config).get(("skills", "external_dirs"))
    except (OSError, FileError):
        return []
    entries = [listed] if isinstance(listed, str) else listed if isinstance(listed, list) else []
    texts = (entry.strip() for entry in entries if isinstance(entry, str) and "\0" not in entry)
    return [config.parent / os.path.expanduser(os.path.expandvars(text)) for text in texts if text]


def _bundled_names(home: Path) -> set[str]:
    names = set()
    with suppress(OSError):
        lines = (home / "skills/.bundled_manifest").read_text(errors="replace").splitlines()
        names = {line.partition(":")[0].strip() for line in lines}
    bundle = os.environ.get("HERMES_BUNDLED_SKILLS")
    if bundle and not (home / ".no-bundled-skills").exists():
        names |= {file.parent.name for file in Path(bundle).rglob("SKILL.md")}
    return names
