"""Edits single values of a YAML file in its text, so that every other byte stays.

Each edit is checked by parsing the result with PyYAML.
"""

import re
from pathlib import Path
from typing import Any

import yaml

from clawmanager_client._base.text import yaml_value
from clawmanager_client.toolkit._user_file import Key, UserFile, look_up, with_value

_MEMBER = "[]"


class YamlFile(UserFile):
    """A YAML mapping, edited in its text so that comments and layout stay. It needs PyYAML.

    A key is a path, such as `("model", "default")`. A key that ends in `"[]", item` stands for
    that item of a list, and its value is True or None.
    """

    def __init__(self, path: Path) -> None:
        super().__init__(path)
        try:
            data = yaml.safe_load(self.text)
        except (yaml.YAMLError, ValueError, RecursionError) as error:
            mark = getattr(error, "problem_mark", None)  # Its text would quote the file.
            raise self.error("is not YAML" + (f" (line {mark.line + 1})" if mark else "")) from None
        if not isinstance(data, dict | None):
            raise self.error("is not a YAML mapping")
        self._data: dict[Any, Any] = data or {}

    def get(self, key: Key) -> Any:
        """The value, or None if there is none."""
        if key[-2:-1] == (_MEMBER,):
            return key[-1] in _as_list(look_up(self._data, key[:-2])) or None
        return look_up(self._data, key)

    def put(self, key: Key, value: Any) -> None:
        """Set it, or with None remove it, along with any section that this leaves empty."""
        for depth in range(1, len(key)):
            section = look_up(self._data, key[:depth])
            if section and not isinstance(section, list | str if key[depth] == _MEMBER else dict):
                raise self.error(f"has a value at {'.'.join(key[:depth])} that we would destroy")
        if key[-2:-1] == (_MEMBER,):
            items = [item for item in _as_list(look_up(self._data, key[:-2])) if item != key[-1]]
            key, value = key[:-2], ([*items, key[-1]] if value else items) or None
        if value is None and look_up(self._data, key) is None:
            return
        expected = with_value(self._data, key, value) or {}
        try:
            root = yaml.compose(self.text, yaml.SafeLoader)
            text = self._edit_root(root, key, expected)
            agrees = (yaml.safe_load(text) or {}) == expected
        except (yaml.YAMLError, TypeError, ValueError):
            agrees = False
        if not agrees:
            raise self.error(f"writes {'.'.join(key)} in a way that cannot be edited safely")
        self.text, self._data = text, expected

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


def _as_list(value: Any) -> list[Any]:
    """People write one name in place of a list of them."""
    return value if isinstance(value, list) else [value] if isinstance(value, str) and value else []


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
