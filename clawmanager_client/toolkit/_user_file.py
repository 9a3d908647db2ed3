"""A text file that belongs to the user, and is written back the way it was saved."""

import re
import stat
from pathlib import Path

from clawmanager_client._base.errors import ClawManagerError
from clawmanager_client._base.storage import write_atomically

Key = tuple[str, ...]


def as_key(key: Key | str) -> Key:
    return (key,) if isinstance(key, str) else key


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

    _most_bytes = 64 << 20

    def __init__(self, path: Path) -> None:
        self.path = path
        self._original = self._raw()
        text = self._decode(self._original)
        self._bom = "\ufeff" if text.startswith("\ufeff") else ""
        line_end = re.search(r"\r\n?|\n", text)
        self.newline = line_end[0] if line_end else "\n"
        self.text = text.removeprefix("\ufeff")

    def error(self, why: str) -> FileError:
        """An error to raise. It reads "<name> was left as it is, since it <why>"."""
        return FileError(f"{self.path.name} was left as it is, since it {why}")

    def save(self, *, private: bool = False) -> None:
        """Write it atomically if `text` has changed, unless someone else has written it meanwhile.

        A new file gets mode 0600, and with `private` so does an old one.
        """
        content = self._encode(self.text)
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

    def _decode(self, content: bytes) -> str:
        if b"\0" in content:
            raise self.error("is not UTF-8 text; save it as UTF-8")
        return content.decode(errors="surrogateescape")

    def _encode(self, text: str) -> bytes:
        return (self._bom + text).encode(errors="surrogateescape")

    def _raw(self) -> bytes:
        try:
            if not stat.S_ISREG((status := self.path.stat()).st_mode):
                raise self.error("is not a regular file")
            if status.st_size > self._most_bytes:
                mebibytes, kibibytes = self._most_bytes >> 20, self._most_bytes >> 10
                limit = f"{mebibytes} MiB" if mebibytes else f"{kibibytes} KiB"
                raise self.error(f"is over the limit of {limit}")
            return self.path.read_bytes()
        except FileNotFoundError:
            return b""
        except (OSError, RuntimeError) as error:
            raise self.error(f"cannot be read: {getattr(error, 'strerror', error)}") from None
