"""A text file that belongs to the user, and is written back the way it was saved."""

import stat
from pathlib import Path

from clawmanager_client._errors import ClawManagerError
from clawmanager_client._storage import write_atomically


class Untouchable(ClawManagerError):
    """The file cannot be understood, so it stays as it is."""


class UserFile:
    def __init__(self, path: Path) -> None:
        self.path = path
        raw = self._raw()
        if raw.startswith((b"\xff\xfe", b"\xfe\xff")):
            raise self.refusal("is UTF-16; save it as UTF-8")
        text = raw.decode(errors="surrogateescape")
        self._original = raw
        self._bom = "\ufeff" if text.startswith("\ufeff") else ""
        self.newline = "\r\n" if "\r\n" in text else "\n"
        self.text = text.removeprefix("\ufeff")

    def refusal(self, why: str) -> Untouchable:
        return Untouchable(f"{self.path.name} was left as it is, since it {why}")

    def save(self, *, private: bool = False) -> None:
        content = (self._bom + self.text).encode(errors="surrogateescape")
        if content == self._original:
            return
        if self._raw() != self._original:
            raise self.refusal("was changed by someone else while it was being edited")
        target = self.path.resolve()  # A link stays a link.
        mode = 0o600 if private or not target.exists() else stat.S_IMODE(target.stat().st_mode)
        try:
            write_atomically(target, content, mode=mode)
        except OSError as error:
            raise self.refusal(f"cannot be written: {error.strerror}") from None
        self._original = content

    def _raw(self) -> bytes:
        try:
            if not stat.S_ISREG(self.path.stat().st_mode):
                raise self.refusal("is not a regular file")
            return self.path.read_bytes()
        except FileNotFoundError:
            return b""
        except (OSError, RuntimeError) as error:
            raise self.refusal(f"cannot be read: {getattr(error, 'strerror', error)}") from None
