"""Edits single values of a JSON or JSON5 file, and keeps every other byte."""

import json
import re
from collections.abc import Iterator
from pathlib import Path
from typing import Any

from clawmanager_client.toolkit._data_file import DataFile, Section
from clawmanager_client.toolkit._json5 import Node, parse

_Splice = tuple[int, int, str]
_ENDS_LINE = re.compile(r"[ \t]*,?[ \t]*[\r\n]")


class JsonFile(DataFile):
    """A JSON object, edited in its text. Its keys are those of a `YamlFile`.

    With `json5` it may have comments, bare keys and trailing commas, which all stay.
    """

    def __init__(self, path: Path, *, json5: bool = False) -> None:
        self._json5 = json5
        super().__init__(path)

    def _parse(self, text: str) -> Section:
        try:
            data = parse(text).value if self._json5 else json.loads(text.rstrip() or "{}")
        except (ValueError, RecursionError) as error:
            line = f" (line {error.lineno})" if isinstance(error, json.JSONDecodeError) else ""
            raise self.error(f"is not {'JSON5' if self._json5 else 'plain JSON'}{line}") from None
        if not isinstance(data, dict):
            raise self.error("is not a JSON object")
        return data

    def _render(self, text: str, old: Section, new: Section) -> str:
        root, indent = parse(text), re.search(r"[\r\n]([ \t]+)[^\s*]", text)
        self._indent = indent[1] if indent else "  "
        if root.start == len(text):  # It is empty, or only comments.
            return (
                self.newline.join(filter(None, (text.rstrip(), self._dump(new, 0)))) + self.newline
            )
        splices, pieces, position = self._edit(text, root, old, new, 1), [], 0
        for start, end, replacement in sorted(splices, key=lambda splice: splice[:2]):
            pieces += [text[position:start], replacement]
            position = end
        return "".join([*pieces, text[position:]])

    def _edit(
        self, text: str, node: Node, old: Section, new: Section, depth: int
    ) -> Iterator[_Splice]:
        last = {member.name: member for member in node.members}  # Of duplicates, it counts.
        for member in node.members:
            before, after = old[member.name], new.get(member.name)
            if member.name not in new:
                start = member.name_start
                while text[start - 1] in " \t":
                    start -= 1
                if _ENDS_LINE.match(text, member.end) and text.endswith(self.newline, 0, start):
                    start -= len(self.newline)
                yield start, member.end, ""
                if member.comma:
                    yield member.comma, member.comma + 1, ""
            elif before is not after and last[member.name] is member:
                if isinstance(before, dict) and isinstance(after, dict):
                    yield from self._edit(text, member, before, after, depth + 1)
                else:
                    yield member.start, member.end, self._dump(after, depth)
        margin, kept = (
            self.newline + self._indent * depth,
            [m for m in node.members if m.name in new],
        )
        added = [
            f"{margin}{self._dump(name, 0)}: {self._dump(value, depth)}"
            for name, value in new.items()
            if name not in last
        ]
        if kept and added and not kept[-1].comma:
            yield kept[-1].end, kept[-1].end, ","
        elif kept and not added and kept[-1].comma and not node.members[-1].comma:
            yield kept[-1].comma, kept[-1].comma + 1, ""
        if added:  # Just before the brace, so that a comment stays with its member.
            start = node.start + len(text[node.start : node.end - 1].rstrip())
            yield start, node.end - 1, ",".join(added) + margin.removesuffix(self._indent)

    def _dump(self, value: Any, depth: int) -> str:
        text = json.dumps(value, indent=self._indent, ensure_ascii=False)
        # Half a surrogate pair can stand in JSON only as an escape. Stray bytes stay as they are.
        text = re.sub("[\ud800-\udc7f\udd00-\udfff]", lambda m: f"\\u{ord(m[0]):04x}", text)
        return text.replace("\n", self.newline + self._indent * depth)
