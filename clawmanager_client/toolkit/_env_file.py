"""Edits single entries of a `.env` file."""

import re
from collections import defaultdict
from collections.abc import Iterator
from typing import Any

from clawmanager_client.toolkit._user_file import UTF16_MARKS, Key, UserFile

# A line, or several if a quote spans them. With `junk`, dotenv skips the whole entry.
_PIECE = re.compile(
    r"""(?:[ \t]*+(?:export[ \t]++)?(?P<name>[\w.-]++)[ \t]*+=[ \t]*+
      (?:(?P<quoted>"(?:\\.|[^"\\])*+"|'(?:\\.|[^'\\])*+')[ \t]*+
          (?:(?P<remark>\#[^\r\n]*)|(?P<junk>[^\r\n]+))?
        |(?P<unclosed>["'][^\r\n]*)
        |(?P<bare>[^\r\n]*))
      |[^\r\n]*)
    (?P<end>\r\n?|\n|\Z)""",
    re.VERBOSE | re.DOTALL,
)
_REMARK = re.compile(r"[ \t](#.*)")
_CONTROLS = dict(zip("abfnrtv", "\a\b\f\n\r\t\v", strict=True))
_ESCAPES = str.maketrans({"\\": r"\\", '"': r"\"", "\n": r"\n", "\r": r"\r"})


class EnvFile(UserFile):
    """A `.env` file as python-dotenv reads it. A key is `("NAME",)`, and a value is a string.

    Values are written in double quotes. Other lines stay as they are, broken ones too. It is
    saved as UTF-8, with no byte order mark before an entry: dotenv would take that for its name.
    A file of over 256 KiB is refused.
    """

    _most_bytes = 256 << 10

    @property
    def text(self) -> str:
        """Its content, with every edit so far."""
        return "".join(self._lines())

    @text.setter
    def text(self, text: str) -> None:
        self._pieces = [piece for piece in _PIECE.finditer(text) if piece[0]]
        self._edits: dict[str, str | None] = {}
        self._entries = defaultdict[str, list[int]](list)
        for index, piece in enumerate(self._pieces):
            if piece["name"] and not (piece["junk"] or piece["unclosed"]):
                self._entries[piece["name"]].append(index)

    def names(self) -> list[str]:
        """The variables that it sets."""
        return [name for name in {**self._entries, **self._edits} if self.get((name,)) is not None]

    def get(self, key: Key) -> str | None:
        """The value, or None if there is none. Of several entries, the last one counts."""
        if key[0] in self._edits or not self._entries.get(key[0]):
            return self._edits.get(key[0])
        entry = self._pieces[self._entries[key[0]][-1]]
        if quoted := entry["quoted"]:
            escape = r"""\\([\\'"abfnrtv])""" if quoted[0] == '"' else r"\\([\\'])"
            return re.sub(escape, lambda found: _CONTROLS.get(found[1], found[1]), quoted[1:-1])
        return _REMARK.sub("", entry["bare"]).strip()

    def put(self, key: Key, value: Any) -> None:
        """Set it, or with None remove it. The user's remark on its line stays."""
        self._edits[key[0]] = value

    def _decode(self, content: bytes) -> str:
        if content.startswith(UTF16_MARKS):  # As PowerShell's `>` writes it.
            return content.decode("utf-16", errors="replace")
        return super()._decode(content)

    def _encode(self, text: str) -> bytes:
        mark = self._bom if text.startswith(("#", "\r", "\n")) else ""
        return (mark + text).encode(errors="surrogateescape")

    def _lines(self) -> Iterator[str]:
        lines = [piece[0] for piece in self._pieces]
        # After a quote that is never closed, our own first quote would close it.
        limit = next((i for i, piece in enumerate(self._pieces) if piece["unclosed"]), len(lines))
        added = []
        for name, value in self._edits.items():
            indexes = self._entries.get(name, [])
            quoted = f'"{(value or "").translate(_ESCAPES)}"'
            for index in indexes:
                piece = self._pieces[index]
                if value is None or index > limit:
                    lines[index] = self._remark(piece)
                elif index == indexes[-1]:
                    start = piece.string[piece.start() : piece.end("name")]
                    lines[index] = f"{self._remark(piece)}{start}={quoted}{piece['end']}"
            if value is not None and not (indexes and indexes[-1] < limit):
                added.append(f"{name}={quoted}{self.newline}")
        if added and limit and lines[limit - 1][-1:] not in "\r\n":
            added.insert(0, self.newline)
        yield from (*lines[:limit], *added, *lines[limit:])

    def _remark(self, piece: re.Match[str]) -> str:
        """On a line of its own, since simpler parsers would take it for a part of the value."""
        after_bare = _REMARK.search(piece["bare"] or "")
        remark = piece["remark"] or (after_bare and after_bare[1])
        return f"{remark}{self.newline}" if remark else ""
