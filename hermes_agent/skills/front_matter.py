"""Reads a `SKILL.md` by Hermes's rules, to tell when it would hide a skill or misread it."""

import json
import os
import re
import sys
from collections.abc import Iterable
from contextlib import suppress
from itertools import islice
from pathlib import Path
from typing import Any

_READ_CHARACTERS = 4000
_LONGEST_NAME = 64
_BLOCK = re.compile(r"---(.*?)\n---\s*\n", re.DOTALL)
# A pattern, a path that leads elsewhere, a drive, or a colon after what is no plugin's name.
_NO_NAME = re.compile(r"[*?\[]|^[/\\]|(^|[/\\])\.\.?($|[/\\])|^.:|^(?![\w-]+:)[^:]*:", re.ASCII)
_PLATFORMS = {"macos": "darwin", "windows": "win32"}
_ENVIRONMENTS = {
    "kanban": (),  # Only a board's workers see it.
    "s6": ("/run/s6", "/package/admin/s6-overlay"),
    "docker": ("/.dockerenv", "/run/.containerenv", "/run/secrets/kubernetes.io"),
}


class Misread(Exception):
    """The text follows "SKILL.md"."""


def read_fields(file: Path) -> dict[Any, Any]:
    import yaml  # A restart that finds nothing changed never loads it.

    class Loader(getattr(yaml, "CSafeLoader", yaml.SafeLoader)):  # type: ignore[misc]
        def flatten_mapping(self, node: yaml.MappingNode) -> None:
            super().flatten_mapping(node)
            if len(node.value) > _READ_CHARACTERS:  # Merge keys can double it with each line.
                raise ValueError

    try:
        with file.open(encoding="utf-8") as text:
            start = text.read(_READ_CHARACTERS).removeprefix("\ufeff")
            while text.read(1 << 16):
                pass
    except UnicodeDecodeError:
        raise Misread("is not UTF-8 throughout, so Hermes hides it; save it as UTF-8") from None
    if not start.startswith("---"):
        raise Misread("does not begin with ---, so Hermes ignores its front matter")
    if not (block := _BLOCK.match(start)):
        raise Misread(
            "needs a whole line of --- after its front matter, within 4,000 characters, "
            "or Hermes ignores that"
        )
    try:
        fields = yaml.load(block[1], Loader)
    except Exception:  # The parser raises more than YAMLError on odd input.
        raise Misread("has front matter that Hermes cannot read as YAML") from None
    return fields if isinstance(fields, dict) else {}


def listed_name(file: Path) -> str:
    with suppress(Misread, OSError):
        if file.is_file() and isinstance(name := read_fields(file).get("name"), str):
            return name
    return file.parent.name


def why_unusable(fields: dict[Any, Any], folder_name: str) -> str:
    name, description = fields.get("name", folder_name), fields.get("description") or ""
    for key, value in (("name", name), ("description", description)):
        if not isinstance(value, str):
            return f"has a {key} that YAML does not read as text; put it in quotes"
    if not 0 < len(name) <= _LONGEST_NAME:
        return "needs a name of 1 to 64 characters, or Hermes cannot open it"
    if name != " ".join(name.split()) or _NO_NAME.search(name):
        return f"has the name {name!r}, by which Hermes cannot open it; use letters, digits and -"
    for key in ("metadata", "compatibility"):
        if not _is_json(fields.get(key)):
            return f"has a date or the like under {key}, so Hermes cannot open it; put it in quotes"
    metadata, needs = (_section(fields.get(key)) for key in ("metadata", "prerequisites"))
    if not isinstance(metadata.get("hermes") or {}, dict):
        return "has a metadata.hermes that is no mapping, so Hermes cannot open it"
    if not all(isinstance(needs.get(key) or "", Iterable) for key in ("env_vars", "commands")):
        return "has prerequisites that are no lists, so Hermes cannot open it"
    return ""


def _section(value: Any) -> dict[Any, Any]:
    return value if isinstance(value, dict) else {}


def _is_json(value: Any) -> bool:
    try:  # Aliases can stand for billions of values.
        return sum(1 for _ in islice(json.JSONEncoder().iterencode(value), 100_000)) < 100_000
    except (TypeError, ValueError, RecursionError):
        return False


def why_hidden_here(fields: dict[Any, Any]) -> str:
    platforms, environments = _words(fields.get("platforms")), _words(fields.get("environments"))
    if platforms and not any(sys.platform.startswith(_PLATFORMS.get(p, p)) for p in platforms):
        return f"is only for the platforms {', '.join(platforms)}, so Hermes hides it here"
    if environments and not any(map(_is_in, filter(None, environments))):
        return f"is only for the environments {', '.join(environments)}, so Hermes hides it here"
    return ""


def _words(value: Any) -> list[str]:
    items = (value if isinstance(value, list) else [value]) if value else []
    return [
        "?" if isinstance(item, list | dict) else str(item).lower().strip()[:40]
        for item in items[:20]
    ]


def _is_in(environment: str) -> bool:
    """An environment that Hermes does not know hides no skill."""
    return environment not in _ENVIRONMENTS or any(map(os.path.exists, _ENVIRONMENTS[environment]))
