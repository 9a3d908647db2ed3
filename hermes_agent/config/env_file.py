"""Edits single entries of `.env`, in the one form that both of Hermes's parsers read alike."""

import re
from collections.abc import Iterator
from pathlib import Path
from typing import Any

from clawmanager_client.toolkit import UserFile

_ENTRY = re.compile(
    r"""[ \t]*(?:export[ \t]+)?(?P<name>[\w.-]+)[ \t]*=[ \t]*
    (?:(?P<quoted>"(?:\\.|[^"\\])*+"|'(?:\\.|[^'\\])*+')(?P<remark>[ \t]*(?:\#[^\r\n]*)?)
      |(?P<bare>[^\r\n]*))
    (?P<end>\r\n?|\n|\Z)""",
    re.VERBOSE | re.DOTALL,
)
_OTHER_LINE = re.compile(r"[^\r\n]*(?:\r\n?|\n|\Z)")
_REMARK = re.compile(r"[ \t]#")


def why_unfit(name: str, value: str) -> str | None:
    """Why Hermes would read this value back as something else, if it would."""
    if not value.isprintable():
        return "a control character or a line end"
    if "${" in value:
        return "'${', which Hermes would expand"
    if value.endswith("\\"):
        return "a backslash at its end"
    if re.search(r"[A-Z]_[A-Z0-9_]{1,64}=(?!=*$)|_(KEY|TOKEN|SECRET)=", value):
        return "something that looks like another variable"
    if name.endswith(("KEY", "TOKEN", "SECRET")) and not value.isascii():
        return "a character outside ASCII, which Hermes would drop"
    return None


class EnvFile(UserFile):
    def __init__(self, path: Path) -> None:
        super().__init__(path)
        for entry in self._entries():
            if (entry["bare"] or "").startswith(("'", '"')):
                line = self.text.count("\n", 0, entry.start()) + 1
                raise self.error(f"has a quote on line {line} that is not closed properly")

    def get(self, key: tuple[str, ...]) -> str | None:
        entries = self._named(key[0])
        if not entries:
            return None
        if quoted := entries[-1]["quoted"]:
            return re.sub(rf"\\([\\{quoted[0]}])", r"\1", quoted[1:-1])
        return _REMARK.split(entries[-1]["bare"])[0].strip()

    def put(self, key: tuple[str, ...], value: Any) -> None:
        """Set it, or with None remove it. The user's remark on its line stays."""
        entries = self._named(key[0])
        quoted = '"{}"'.format(re.sub(r'[\\"]', r"\\\g<0>", value or ""))
        if value is not None and not entries:
            if self.text and not self.text.endswith(("\n", "\r")):
                self.text += self.newline
            self.text += f"{key[0]}={quoted}{self.newline}"
            return
        # The last of several wins, so that is the one to set, and a removal must take them all.
        for entry in reversed(entries) if value is None else entries[-1:]:
            rest = entry["remark"] if entry["quoted"] else entry["bare"]
            found = re.search("#" if entry["quoted"] else r"(?<=[ \t])#", rest)
            # On a line of its own, since Hermes's simpler parser would take it for the value.
            lines = f"{rest[found.start() :]}{self.newline}" if found else ""
            if value is not None:
                lines += f"{self.text[entry.start() : entry.end('name')]}={quoted}{entry['end']}"
            self.text = self.text[: entry.start()] + lines + self.text[entry.end() :]

    def _named(self, name: str) -> list[re.Match[str]]:
        return [entry for entry in self._entries() if entry["name"] == name]

    def _entries(self) -> Iterator[re.Match[str]]:
        position = 0
        while position < len(self.text):
            if entry := _ENTRY.match(self.text, position):
                yield entry
            line = entry or _OTHER_LINE.match(self.text, position)
            assert line is not None
            position = line.end()
