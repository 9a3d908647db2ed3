"""Changes a YAML text from one mapping to another, in one pass, and keeps every other byte.

Libraries that keep comments lay the whole file out anew, and edit an alias along with its anchor.
"""

import copy
import re
from bisect import bisect_right
from collections import deque
from collections.abc import Iterable, Iterator
from typing import Any

import yaml
from yaml import MappingNode, Node, ScalarNode, SequenceNode

from clawmanager_client._base.text import yaml_value

LOADER = getattr(yaml, "CSafeLoader", yaml.SafeLoader)
_MERGE, _STRING = "tag:yaml.org,2002:merge", "tag:yaml.org,2002:str"
_END_MARKER = re.compile(r"^\.\.\.(?!\S)", re.MULTILINE)
_REST_OF_LINE = re.compile(r"[^\r\n]*(?:\r\n?|\n|\Z)")


def edit(text: str, newline: str, old: dict[Any, Any], new: dict[Any, Any]) -> str:
    """`old` is what `text` holds. Values that are the same objects in `new` are left alone.

    A key that a merge key supplies cannot be removed. It is set to null, in `new` too.
    """
    return _Editor(_with_last_line_end(text, newline), newline).run(old, new)


def _with_last_line_end(text: str, newline: str) -> str:
    """A block scalar at the very end would gain that line end, unless it says to strip it."""
    if not text or text.endswith(("\n", "\r")):
        return text
    event: Any
    for event in yaml.parse(text, LOADER):
        is_block = getattr(event, "style", None) in ("|", ">")
        if is_block and event.end_mark.index == len(text) and not event.value.endswith("\n"):
            head, tail = text[: event.start_mark.index], text[event.start_mark.index :]
            return head + re.sub(r"([|>])[-+]?(\d?)[-+]?", r"\1\2-", tail, count=1) + newline
    return text + newline


class _Composer(yaml.composer.Composer, yaml.resolver.Resolver):
    """Gives each alias a node of its own, with the alias's place in the text."""

    def __init__(self, events: Iterable[Any]) -> None:
        yaml.composer.Composer.__init__(self)
        yaml.resolver.Resolver.__init__(self)
        self._events = deque(events)
        self.targets: dict[Node, Node] = {}

    def check_event(self, *kinds: type) -> bool:
        return isinstance(self._events[0], kinds)

    def peek_event(self) -> Any:
        return self._events[0]

    def get_event(self) -> Any:
        return self._events.popleft()

    def compose_node(self, parent: Any, index: Any) -> Any:
        event = self.peek_event()
        node: Any = super().compose_node(parent, index)
        if isinstance(event, yaml.AliasEvent):
            node, target = copy.copy(node), node
            node.start_mark, node.end_mark = event.start_mark, event.end_mark
            self.targets[node] = target
        return node


class _Editor:
    def __init__(self, text: str, newline: str) -> None:
        self._text = text
        self._newline = newline
        composer = _Composer(yaml.parse(text, LOADER))
        self._root = composer.get_single_node()
        self._targets = composer.targets
        self._entered: set[Node] = set()
        self._splices: list[tuple[int, int, str]] = []

    def run(self, old: dict[Any, Any], new: dict[Any, Any]) -> str:
        root = self._root
        if root is None:
            self._insert(len(self._text), _block(new, 0))
        elif isinstance(root, MappingNode) and self._is_block(root):
            self._edit_mapping(root, old, new)
        else:
            start, end = root.start_mark.index, root.end_mark.index
            self._splices.append((start, end, ""))
            is_own_line = start == end == self._line_start(start)
            self._insert(start if is_own_line else self._next_line(end), _block(new, 0))
        if not new and (marker := _END_MARKER.search(self._text)):
            self._splices.append((*marker.span(), ""))  # Only a document can have an end.
        self._write_out_stale_aliases()
        pieces, position = [], 0
        for start, end, text in sorted(self._splices, key=lambda splice: splice[:2]):
            pieces += [self._text[position:start], text]
            position = end
        return "".join([*pieces, self._text[position:]])

    def _edit_mapping(self, mapping: MappingNode, old: dict[Any, Any], new: dict[Any, Any]) -> None:
        self._entered.add(mapping)
        for name in _merged_names(mapping):
            if name not in new and name in old:
                new[name] = None
        changed = {n for n in {**old, **new} if old.get(n, ...) is not new.get(n, ...)}
        pairs = [p for p in mapping.value if p[0].tag == _STRING and p[0].value in changed]
        last = {label.value: node for label, node in pairs}  # Of duplicates, the last one counts.
        for label, node in pairs:
            if label.value not in new:
                self._cut(label.start_mark.index, node)
            elif last[label.value] is node:
                self._edit_value(label, node, old[label.value], new[label.value])
        added = {name: value for name, value in new.items() if name in changed and name not in last}
        indent = self._indent(mapping.value[0][0].start_mark.index)
        self._insert(self._after(mapping), _block(added, indent))

    def _edit_value(self, label: Node, node: Node, old: Any, new: Any) -> None:
        if new and self._is_block(node):
            if isinstance(node, MappingNode) and isinstance(old, dict) and isinstance(new, dict):
                return self._edit_mapping(node, old, new)
            if isinstance(node, SequenceNode) and isinstance(new, list):
                kept = [item for item in old if item in new]
                if new[: len(kept)] == kept:
                    return self._edit_list(node, [item in new for item in old], new[len(kept) :])
        colon = self._text.index(":", label.end_mark.index) + 1
        end = max(self._end(node), colon)
        if new and isinstance(new, dict | list):
            self._splices.append((colon, end, ""))
            indent = self._indent(label.start_mark.index) + 2
            return self._insert(self._next_line(end), _block(new, indent))
        return self._splices.append((colon, end, f" {_flow(new)}"))

    def _edit_list(self, sequence: SequenceNode, keep: list[bool], added: list[Any]) -> None:
        self._entered.add(sequence)
        dashes = [self._text.rindex("-", 0, item.start_mark.index) for item in sequence.value]
        for item, dash, is_kept in zip(sequence.value, dashes, keep, strict=True):
            if not is_kept:
                self._cut(dash, item)
        self._insert(self._after(sequence), _block(added, self._indent(dashes[0])))

    def _insert(self, at: int, lines: Iterable[str]) -> None:
        self._splices.append((at, at, "".join(line + self._newline for line in lines)))

    def _cut(self, start: int, node: Node) -> None:
        """Remove whole lines, but keep the remarks on them and between them."""
        margin, value_end = " " * self._indent(start), max(self._end(node), start)
        start, end = self._line_start(start), max(self._after(node), self._next_line(start))
        between = "" if isinstance(node, ScalarNode) else self._text[start:value_end]
        remarks = re.findall(r"[\r\n][ \t]*(#[^\r\n]*)", between)
        remarks += re.findall(r"#[^\r\n]*", self._text[value_end:end])
        self._splices.append((start, end, "".join(margin + r + self._newline for r in remarks)))

    def _write_out_stale_aliases(self) -> None:
        """An alias must keep its value when its anchor changes, or goes."""
        spans = sorted((start, end) for start, end, _ in self._splices if start < end)

        def is_replaced(node: Node) -> bool:
            before = bisect_right(spans, (node.start_mark.index, len(self._text)))
            return before > 0 and node.start_mark.index < spans[before - 1][1]

        stale = [
            (alias.start_mark.index, alias.end_mark.index, target)
            for alias, target in self._targets.items()
            if (target in self._entered or is_replaced(target)) and not is_replaced(alias)
        ]
        for start, end, target in stale:
            value = yaml.constructor.SafeConstructor().construct_document(target)
            self._splices.append((start, end, _flow(value)))

    def _is_block(self, node: Node) -> bool:
        is_collection = isinstance(node, yaml.CollectionNode) and not node.flow_style
        return is_collection and node not in self._targets

    def _last_value(self, node: Node) -> Node:
        while self._is_block(node):
            node = node.value[-1][1] if isinstance(node, MappingNode) else node.value[-1]
        return node

    def _end(self, node: Node) -> int:
        """Where its last character is. The parser's own mark runs on over what follows."""
        end: int = self._last_value(node).end_mark.index
        while self._text[end - 1] in " \t\r\n":
            end -= 1
        return end

    def _after(self, node: Node) -> int:
        """Where the next line starts. The blank lines after a block scalar may belong to it."""
        last = self._last_value(node)
        keeps_blank_lines = isinstance(last, ScalarNode) and last.style in ("|", ">")
        if keeps_blank_lines and last not in self._targets:
            return int(last.end_mark.index)
        return self._next_line(self._end(node))

    def _line_start(self, index: int) -> int:
        while index and self._text[index - 1] not in "\r\n":
            index -= 1
        return index

    def _next_line(self, index: int) -> int:
        return _REST_OF_LINE.search(self._text, index).end()  # type: ignore[union-attr]

    def _indent(self, index: int) -> int:
        line = self._text[self._line_start(index) : index + 1]
        return len(line) - len(line.lstrip(" "))


def _merged_names(mapping: Node) -> Iterator[str]:
    for label, node in mapping.value:
        sources = node.value if isinstance(node, SequenceNode) else [node]
        for source in sources if label.tag == _MERGE else ():
            yield from (inner.value for inner, _ in source.value if inner.tag == _STRING)
            yield from _merged_names(source)


def _block(value: dict[Any, Any] | list[Any], indent: int) -> Iterator[str]:
    margin = " " * indent
    if isinstance(value, list):
        yield from (f"{margin}- {_flow(item)}" for item in value)
        return
    for name, inner in value.items():
        is_word = isinstance(name, str) and re.fullmatch(r"[A-Za-z][\w-]*", name, re.ASCII)
        label = name if is_word and yaml.load(name, LOADER) == name else _flow(name)
        if inner and isinstance(inner, dict | list):
            yield f"{margin}{label}:"
            yield from _block(inner, indent + 2)
        else:
            yield f"{margin}{label}: {_flow(inner)}"


def _flow(value: Any) -> str:
    """On one line, so that it fits anywhere."""
    if isinstance(value, dict):
        return "{" + ", ".join(f"{_flow(k)}: {_flow(v)}" for k, v in value.items()) + "}"
    if isinstance(value, list):
        return f"[{', '.join(map(_flow, value))}]"
    if isinstance(value, str | int | None):
        return yaml_value(value)
    return yaml.safe_dump([value], default_flow_style=True, width=1 << 30)[1:-2]
