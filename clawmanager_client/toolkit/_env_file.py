"""Edits single entries of a `.env` file."""

import io
import re
from codecs import BOM_UTF8
from collections import defaultdict
from collections.abc import Iterator
from typing import Any

from dotenv.parser import parse_stream

from clawmanager_client._base.text import decode_text
from clawmanager_client.toolkit._user_file import Key, UserFile, as_key

# The parts of an entry that dotenv has accepted, and does not return.
_ENTRY = re.compile(
    r"""(?P<before>(?:\s*[\r\n])?)(?P<name>[^=]*?)[ \t]*(?:(?=[\#\r\n]|\Z)|=
    (?:[ \t]*(?:"(?:\\.|[^"\\])*+"|'(?:\\.|[^'\\])*+')[ \t]*|.*?(?:[ \t](?=\#)|(?=[\r\n]|\Z))))
    (?P<remark>\#[^\r\n]*)?""",
    re.VERBOSE | re.DOTALL,
)
_ESCAPES = str.maketrans({"\\": r"\\", '"': r"\"", "\n": r"\n", "\r": r"\r"})


class EnvFile(UserFile):
    """A `.env` file, read by python-dotenv. A key is a variable's name, and a value is a string.

    Values are written in double quotes. Other lines stay as they are, broken ones too. It is
    saved as UTF-8 with no byte order mark before an entry, since older dotenvs misread that.
    A file of over 256 KiB is refused.
    """

    _most_bytes = 256 << 10

    @property
    def text(self) -> str:
        """Its content, with every edit so far."""
        return "".join(self._lines())

    @text.setter
    def text(self, text: str) -> None:
        if re.search(r"[^\S\r\n]{1000}", text):  # dotenv takes quadratic time over these.
            raise self.error("has a run of spaces over the limit of 1,000")
        self._pieces = list(parse_stream(io.StringIO(text, newline="")))
        self._edits: dict[str, str | None] = {}
        self._entries = defaultdict[str, list[int]](list)
        for index, piece in enumerate(self._pieces):
            if piece.key:
                self._entries[piece.key].append(index)

    def names(self) -> list[str]:
        """The variables that it sets."""
        return [name for name in {**self._entries, **self._edits} if self.get(name) is not None]

    def get(self, key: Key | str) -> str | None:
        """The value, or None if there is none. Of several entries, the last one counts."""
        name = as_key(key)[0]
        if name in self._edits or not self._entries.get(name):
            return self._edits.get(name)
        return self._pieces[self._entries[name][-1]].value

    def put(self, key: Key | str, value: Any) -> None:
        """Set it, or with None remove it. The user's remark on its line stays."""
        self._edits[as_key(key)[0]] = value

    def _decode(self, content: bytes) -> str:
        try:
            return decode_text(content, "surrogateescape")
        except UnicodeDecodeError:
            raise self.error("is not UTF-8 text; save it as UTF-8") from None

    def _encode(self, text: str) -> bytes:
        keeps_mark = self._original.startswith(BOM_UTF8) and text.startswith(("#", "\r", "\n"))
        return (BOM_UTF8 if keeps_mark else b"") + super()._encode(text)

    def _lines(self) -> Iterator[str]:
        lines = [piece.original.string for piece in self._pieces]
        # After a quote that is never closed, our own first quote would close it.
        broken = (i for i, p in enumerate(self._pieces) if p.error and re.search("['\"]", lines[i]))
        limit, added = next(broken, len(lines)), []
        for name, value in self._edits.items():
            indexes = self._entries.get(name, [])
            quoted = f'"{(value or "").translate(_ESCAPES)}"'
            for index in indexes:
                if value is None or index > limit:
                    lines[index] = self._rewritten(lines[index], None)
                elif index == indexes[-1]:
                    lines[index] = self._rewritten(lines[index], quoted)
            if value is not None and not (indexes and indexes[-1] < limit):
                added.append(f"{name}={quoted}{self.newline}")
        if added and limit and lines[limit - 1][-1:] not in "\r\n":
            added.insert(0, self.newline)
        yield from (*lines[:limit], *added, *lines[limit:])

    def _rewritten(self, entry: str, quoted: str | None) -> str:
        """Its remark gets a line of its own, since simpler parsers would take it for the value."""
        parts = _ENTRY.match(entry)
        assert parts is not None
        kept = parts["before"] + (f"{parts['remark']}{self.newline}" if parts["remark"] else "")
        line_end = entry[len(entry.rstrip("\r\n")) :]
        return f"{kept}{parts['name']}={quoted}{line_end}" if quoted else kept
