"""Edits single values of `config.yaml` in its text, so that every other byte stays.

It parses with the library that Hermes uses, and checks each edit by parsing the result.
"""

import re
from pathlib import Path
from typing import Any

import yaml

from clawmanager_client._text import yaml_value
from clawmanager_client.agent._user_file import UserFile

MEMBER = "[]"
"""In `(..., MEMBER, item)`, the key stands for one item of a list, and its value is True."""

Key = tuple[str, ...]


class YamlFile(UserFile):
    def __init__(self, path: Path) -> None:
        super().__init__(path)
        try:
            data = yaml.safe_load(self.text)
        except (yaml.YAMLError, ValueError, RecursionError) as error:
            mark = getattr(error, "problem_mark", None)  # Its text would quote the file.
            raise self.refusal(
                "is not YAML" + (f" (line {mark.line + 1})" if mark else "")
            ) from None
        if not isinstance(data, dict | None):
            raise self.refusal("is not a YAML mapping")
        self.data: dict[Any, Any] = data or {}

    def get(self, key: Key) -> Any:
        if key[-2:-1] == (MEMBER,):
            return key[-1] in as_list(_lookup(self.data, key[:-2])) or None
        return _lookup(self.data, key)

    def put(self, key: Key, value: Any) -> None:
        """Set it, or with None remove it, along with any section that this leaves empty."""
        for depth in range(1, len(key)):
            section = _lookup(self.data, key[:depth])
            if section and not isinstance(section, list | str if key[depth] == MEMBER else dict):
                raise self.refusal(f"has a value at {'.'.join(key[:depth])} that we would destroy")
        if key[-2:-1] == (MEMBER,):
            items = [item for item in as_list(_lookup(self.data, key[:-2])) if item != key[-1]]
            key, value = key[:-2], ([*items, key[-1]] if value else items) or None
        if value is None and _lookup(self.data, key) is None:
            return
        expected = _with(self.data, key, value) or {}
        try:
            root = yaml.compose(self.text, yaml.SafeLoader)
            text = self._edit_root(root, key, expected)
            agrees = (yaml.safe_load(text) or {}) == expected
        except (yaml.YAMLError, TypeError, ValueError):
            agrees = False
        if not agrees:
            raise self.refusal(f"writes {'.'.join(key)} in a way that cannot be edited safely")
        self.text, self.data = text, expected

    def _edit_root(self, root: yaml.Node | None, key: Key, wanted: dict[Any, Any]) -> str:
        if isinstance(root, yaml.MappingNode) and not root.flow_style:
            return self._edit(root, key, wanted)
        start, end = (root.start_mark.index, root.end_mark.index) if root else (0, 0)
        rest = self.text[:start] + self.text[end:]
        gap = self.newline if rest and not rest.endswith("\n") else ""
        return rest + gap + self.newline.join([*_block(wanted, 0), ""])

    def _edit(self, mapping: yaml.MappingNode, key: Key, wanted: dict[Any, Any]) -> str:
        """`wanted` is what this block mapping should hold. Only `key` differs from it."""
        name, indent = key[0], mapping.value[0][0].start_mark.column
        pair = next((pair for pair in reversed(mapping.value) if pair[0].value == name), None)
        if pair is None:
            return self._insert_after(mapping, _block({name: wanted[name]}, indent))
        label, node = pair
        if name not in wanted:
            return self._cut(label.start_mark.index, node)
        value = wanted[name]
        is_block = isinstance(node, yaml.CollectionNode) and not node.flow_style
        if is_block and isinstance(node, yaml.MappingNode) and key[1:] and isinstance(value, dict):
            return self._edit(node, key[1:], value)
        if is_block and isinstance(node, yaml.SequenceNode) and isinstance(value, list):
            return self._edit_list(node, value)
        colon = self.text.index(":", label.end_mark.index) + 1
        end = max(self._end(node), colon)
        if not (isinstance(value, dict | list) and value):
            return f"{self.text[:colon]} {yaml_value(value)}{self.text[end:]}"
        line_end = self._line_end(end)
        lines = self.newline.join(["", *_block(value, indent + 2)])
        return self.text[:colon] + self.text[end:line_end] + lines + self.text[line_end:]

    def _edit_list(self, sequence: yaml.SequenceNode, wanted: list[Any]) -> str:
        """One item was added at the end, or one was removed."""
        if len(wanted) > len(sequence.value):
            start = sequence.value[0].start_mark.index
            indent = self.text.rindex("-", 0, start) - self._line_start(start)
            return self._insert_after(sequence, _block(wanted[-1:], indent))
        for item in sequence.value:
            if item.tag.endswith(":str") and item.value not in wanted:
                return self._cut(item.start_mark.index, item)
        return self.text

    def _insert_after(self, node: yaml.Node, lines: list[str]) -> str:
        at = self._line_end(self._end(node))
        return self.text[:at] + self.newline.join(["", *lines]) + (self.text[at:] or self.newline)

    def _cut(self, start: int, node: yaml.Node) -> str:
        """Remove whole lines, but keep the remarks on them and between them."""
        start, value_end = self._line_start(start), max(self._end(node), start)
        end = self._line_end(value_end)
        between = "" if isinstance(node, yaml.ScalarNode) else self.text[start:value_end]
        remarks = re.findall(r"^[ \t]*#[^\r\n]*", between, re.MULTILINE)
        remarks += re.findall(r"#[^\r\n]*", self.text[value_end:end])
        rest = re.sub(r"\A\r?\n", "", self.text[end:])
        return self.text[:start] + self.newline.join([*remarks, rest])

    def _end(self, node: yaml.Node) -> int:
        """Where its last character is. The parser's own mark runs on over what follows."""
        while isinstance(node, yaml.CollectionNode) and not node.flow_style:
            node = node.value[-1][1] if isinstance(node, yaml.MappingNode) else node.value[-1]
        return len(self.text[: node.end_mark.index].rstrip())

    def _line_start(self, index: int) -> int:
        return self.text.rfind("\n", 0, index) + 1

    def _line_end(self, index: int) -> int:
        found = re.compile(r"\r?\n").search(self.text, index)
        return found.start() if found else len(self.text)


def as_list(value: Any) -> list[Any]:
    """Hermes takes one name in place of a list of them."""
    return value if isinstance(value, list) else [value] if isinstance(value, str) and value else []


def _lookup(data: Any, key: Key) -> Any:
    for name in key:
        data = data.get(name) if isinstance(data, dict) else None
    return data


def _with(data: Any, key: Key, value: Any) -> Any:
    if not key:
        return value
    changed = dict(data) if isinstance(data, dict) else {}
    changed[key[0]] = _with(changed.get(key[0]), key[1:], value)
    if changed[key[0]] is None:
        del changed[key[0]]
    return changed or None


def _block(value: dict[Any, Any] | list[Any], indent: int) -> list[str]:
    margin = " " * indent
    if isinstance(value, list):
        return [f"{margin}- {yaml_value(item)}" for item in value]
    lines = []
    for name, inner in value.items():
        plain = re.fullmatch(r"[a-z][a-z0-9_-]*", str(name)) and yaml.safe_load(name) == name
        label = f"{margin}{name if plain else yaml_value(name)}:"
        if isinstance(inner, dict | list) and inner:
            lines += [label, *_block(inner, indent + 2)]
        else:
            lines.append(f"{label} {yaml_value(inner)}")
    return lines
