"""A text file that belongs to the user, and is written back the way it was saved."""

import stat
from pathlib import Path
from typing import Any

from clawmanager_client._base.errors import ClawManagerError
from clawmanager_client._base.storage import write_atomically

Key = tuple[str, ...]


class FileError(ClawManagerError):
    """A user's file cannot be read, understood or written, and so was left as it is."""


class UserFile:
    """A text file that the user edits too. Change its `text`, and `save` it.

    A missing file reads as empty. Its byte order mark, its mode and a link to it all survive.
    Subclass it with `get` and `put` to use another format with `ManagedKeys`.
    """

    path: Path
    """Where it is."""
    text: str
    """Its content, without a byte order mark."""
    newline: str
    """The line end that it uses. Use the same for lines that you add."""

    def __init__(self, path: Path) -> None:
        self.path = path
        raw = self._raw()
        if raw.startswith((b"\xff\xfe", b"\xfe\xff")):
            raise self.error("is UTF-16; save it as UTF-8")
        text = raw.decode(errors="surrogateescape")
        self._original = raw
        self._bom = "\ufeff" if text.startswith("\ufeff") else ""
        self.newline = "\r\n" if "\r\n" in text else "\n"
        self.text = text.removeprefix("\ufeff")

    def error(self, why: str) -> FileError:
        """An error to raise. It reads "<name> was left as it is, since it <why>"."""
        return FileError(f"{self.path.name} was left as it is, since it {why}")

    def save(self, *, private: bool = False) -> None:
        """Write it atomically if `text` has changed, unless someone else has written it meanwhile.

        A new file gets mode 0600, and with `private` so does an old one.
        """
        content = (self._bom + self.text).encode(errors="surrogateescape")
        if content == self._original:
            return
        if self._raw() != self._original:
            raise self.error("was changed by someone else while it was being edited")
        target = self.path.resolve()  # A link stays a link.
        mode = 0o600 if private or not target.exists() else stat.S_IMODE(target.stat().st_mode)
        try:
            write_atomically(target, content, mode=mode)
        except OSError as error:
            raise self.error(f"cannot be written: {error.strerror}") from None
        self._original = content

    def _raw(self) -> bytes:
        try:
            if not stat.S_ISREG(self.path.stat().st_mode):
                raise self.error("is not a regular file")
            return self.path.read_bytes()
        except FileNotFoundError:
            return b""
        except (OSError, RuntimeError) as error:
            raise self.error(f"cannot be read: {getattr(error, 'strerror', error)}") from None


def look_up(data: Any, key: Key) -> Any:
    for name in key:
        data = data.get(name) if isinstance(data, dict) else None
    return data


def with_value(data: Any, key: Key, value: Any) -> Any:
    """A copy of `data`. A value of None removes the key, and any section that is then empty."""
    if not key:
        return value
    changed = dict(data) if isinstance(data, dict) else {}
    changed[key[0]] = with_value(changed.get(key[0]), key[1:], value)
    if changed[key[0]] is None:
        del changed[key[0]]
    return changed or None
