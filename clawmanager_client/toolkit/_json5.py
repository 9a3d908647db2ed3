"""Parses JSON5, and notes where each value is. An edit needs that to keep the comments."""

import json
import re
from collections.abc import Iterator
from dataclasses import dataclass, field
from typing import Any

_TOKEN = re.compile(
    r"""(?:\s|//[^\r\n]*|/\*.*?\*/)*+
    ("(?:\\\r\n|\\.|[^"\\\r\n])*+"|'(?:\\\r\n|\\.|[^'\\\r\n])*+'|[\w$.+-]++|.|\Z)""",
    re.VERBOSE | re.DOTALL,
)
_ESCAPE = re.compile(r"\\(u[0-9a-fA-F]{4}|x[0-9a-fA-F]{2}|\r\n|.)", re.DOTALL)
_ESCAPED = dict(zip("bfnrtv0", "\b\f\n\r\t\v\0", strict=True))
_ESCAPED |= dict.fromkeys(("\n", "\r", "\r\n", "\u2028", "\u2029"), "")
_INTEGER = re.compile(r"[+-]?(0|[1-9][0-9]*|0[xX][0-9a-fA-F]+)")
_FLOAT = re.compile(r"[+-]?(((0|[1-9][0-9]*)(\.[0-9]*)?|\.[0-9]+)([eE][+-]?[0-9]+)?|Infinity|NaN)")
_WORDS = {"true": True, "false": False, "null": None}


@dataclass
class Node:
    value: Any
    start: int
    end: int
    members: list["Node"] = field(default_factory=list)
    name: str = ""
    name_start: int = 0
    comma: int = 0
    """Where the comma after it is, or 0."""


def parse(text: str) -> Node:
    """A text with no value is an empty object. Raises `json.JSONDecodeError`."""
    tokens = _TOKEN.finditer(text)
    if not (first := next(tokens))[1]:
        return Node({}, len(text), len(text))
    root = _node(first, tokens)
    _expect(next(tokens), "")
    return root


def _node(token: re.Match[str], tokens: Iterator[re.Match[str]]) -> Node:
    start, closing = token.start(1), {"{": "}", "[": "]"}.get(token[1])
    if closing is None:
        return Node(_scalar(token), start, token.end())
    members: list[Node] = []
    while (token := next(tokens))[1] != closing:
        if closing == "}":
            name = token[1] if token[1].replace("$", "_").isidentifier() else _string(token)
            _expect(next(tokens), ":")
            members.append(_node(next(tokens), tokens))
            members[-1].name, members[-1].name_start = name, token.start(1)
        else:
            members.append(_node(token, tokens))
        if _expect(token := next(tokens), ",", closing) == closing:
            break
        members[-1].comma = token.start(1)
    if closing == "]":
        return Node([member.value for member in members], start, token.end())
    return Node({member.name: member.value for member in members}, start, token.end(), members)


def _scalar(token: re.Match[str]) -> Any:
    if _INTEGER.fullmatch(word := token[1]):
        return int(word, 0)
    if _FLOAT.fullmatch(word):
        return float(word)
    return _WORDS[word] if word in _WORDS else _string(token)


def _string(token: re.Match[str]) -> str:
    def unescape(found: re.Match[str]) -> str:
        code = found[1]
        return chr(int(code[1:], 16)) if len(code) > 2 else _ESCAPED.get(code, code)

    if len(token[1]) < 2 or token[1][0] not in "\"'":
        _expect(token)
    text = _ESCAPE.sub(unescape, token[1][1:-1])
    return text.encode("utf-16", "surrogatepass").decode("utf-16", "surrogatepass")  # Joins pairs.


def _expect(token: re.Match[str], *allowed: str) -> str:
    if token[1] not in allowed:
        raise json.JSONDecodeError("unexpected text", token.string, token.start(1))
    return token[1]
