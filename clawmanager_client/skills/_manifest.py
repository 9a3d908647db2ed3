"""Reads a skill's name and description from `SKILL.md` or `skill.json`, however it was saved."""

import codecs
import json
import re
from contextlib import closing
from pathlib import Path
from typing import Any

from clawmanager_client._base.text import decode_text, encodable, shorten
from clawmanager_client.skills._files import read_chunks
from clawmanager_client.skills._model import SkillManifest

MANIFEST_FILES = ("SKILL.md", "skill.json")
_LIMIT = 64 * 1024
_MAX_ITEMS = 64
_OPENING = re.compile(r"\s*---[ \t]*\n")
_CLOSING = re.compile(r"^(?:---|\.\.\.)[ \t]*$", re.MULTILINE)
_WEB_PAGE = re.compile(
    r"(?:\s|<!--.*?-->)*+<(?:!doctype|\?xml|(?:html|head|body|meta|title|script)[\s>])",
    re.IGNORECASE | re.DOTALL,
)


class _Broken(Exception):
    pass


def read_manifest(folder: Path) -> SkillManifest:
    """Never fails on content: what is wrong goes into `problem`."""
    for name in MANIFEST_FILES:
        if (folder / name).is_file():
            with closing(read_chunks(folder / name, follow=True)) as chunks:
                return parse_manifest(name, next(chunks, b""))
    return SkillManifest(problem="it has no SKILL.md")


def parse_manifest(file: str, start: bytes) -> SkillManifest:
    text, problem = _decode(start), why_not_text(start)
    try:
        fields = _json_fields(text) if file == "skill.json" else _front_matter(text)
    except _Broken as broken:
        fields, problem = _plain_fields(text), problem or str(broken)
    tags = _field(fields, "tags")
    if isinstance(tags, str):
        tags = re.split(r"[,;]" if re.search(r"[,;]", tags) else r"\s", tags.strip("[]"))
    return SkillManifest(
        file=file,
        name=_text(fields.get("name"), 255),
        description=_text(fields.get("description"), 1024),
        version=_text(_field(fields, "version"), 64),
        author=_text(_field(fields, "author") or fields.get("authors"), 255),
        tags=[tag for item in _items(tags) if (tag := _text(item, 64))],
        problem=problem and f"{file} {problem}",
    )


def is_internal(start: bytes) -> bool:
    """Whether its publisher marks it as one that is installed only by name."""
    try:
        metadata = _front_matter(_decode(start)).get("metadata") if b"internal" in start else {}
    except _Broken:
        return False
    return isinstance(metadata, dict) and str(metadata.get("internal")).lower() == "true"


def why_not_text(start: bytes) -> str:
    """Judges a `SKILL.md` by its first bytes. Runtimes read it as UTF-8."""
    try:  # The last character may be cut.
        text = codecs.getincrementaldecoder("utf-8-sig")().decode(start)
    except UnicodeDecodeError:
        return "is not UTF-8; save it as UTF-8"
    if "\0" in text:
        return "is not text"
    if _WEB_PAGE.match(text):
        return "is a web page; use the raw file's URL"
    return "" if text.strip() else "is empty"


def _decode(start: bytes) -> str:
    return re.sub(r"\r\n?", "\n", decode_text(start, "replace"))


def _front_matter(text: str) -> dict[Any, Any]:
    import yaml  # A restart that finds nothing changed never loads it.

    opening = _OPENING.match(text)
    if not opening:
        raise _Broken("has no front matter")
    closing_line = _CLOSING.search(text, opening.end())
    block = text[opening.end() : closing_line.start() if closing_line else None]
    if len(block.encode(errors="replace")) > _LIMIT:
        raise _Broken("has front matter over the limit of 64 KiB")
    if not closing_line:
        raise _Broken("has no --- after its front matter")
    # The base loader keeps every scalar as text, so 1.10 stays 1.10. It shares aliases without
    # expanding them, and `_text` looks only two levels deep.
    try:
        # Not the C loader, which can overflow the stack. This one takes no tab for a space.
        fields = yaml.load(block.expandtabs(2), yaml.BaseLoader)
    except Exception as error:  # The parser raises more than YAMLError on odd input.
        mark = getattr(error, "problem_mark", None)
        line = text.count("\n", 0, opening.end()) + 1 + (mark.line if mark else 0)
        raise _Broken(f"has front matter that is not YAML (line {line})") from None
    if not isinstance(fields, dict):
        raise _Broken("has front matter with no `key: value` lines")
    return fields


def _json_fields(text: str) -> dict[Any, Any]:
    try:
        fields = json.loads(text, parse_float=str, parse_int=str)
    except (ValueError, RecursionError):
        raise _Broken("is not JSON, or is too large to read") from None
    if not isinstance(fields, dict):
        raise _Broken("is not a JSON object")
    return fields


def _plain_fields(text: str) -> dict[Any, Any]:
    """Runtimes fall back on plain `key: value` lines, and the name decides what clashes."""
    opening = _OPENING.match(text)
    block = _CLOSING.split(text[opening.end() : _LIMIT], maxsplit=1)[0] if opening else ""
    lines = re.findall(r"^(name|description|version|author|tags):(.*)$", block, re.MULTILINE)
    return {key: value.strip().strip("'\"") for key, value in lines}


def _field(fields: dict[Any, Any], name: str) -> Any:
    """At the top, under `metadata` as the Agent Skills standard has it, or as `metadata.x.name`."""
    metadata = fields.get("metadata")
    sections = [fields, metadata, *metadata.values()] if isinstance(metadata, dict) else [fields]
    return next((part[name] for part in sections if isinstance(part, dict) and part.get(name)), [])


def _items(value: Any) -> list[Any]:
    return value[:_MAX_ITEMS] if isinstance(value, list) else [value]


def _text(value: Any, limit: int) -> str:
    names = (item.get("name") if isinstance(item, dict) else item for item in _items(value))
    words = [" ".join(name[: 4 * limit].split()) for name in names if isinstance(name, str)]
    text = ", ".join(word for word in words if word not in ("", "~", "null"))
    return shorten(encodable(text), limit)
