"""The Team's shared folder. No path leaves it: `..` is refused, and no link is followed."""

import errno
import hashlib
import os
import re
import secrets
import stat
from collections.abc import Iterator, Sequence
from contextlib import contextmanager, suppress
from pathlib import Path

from clawmanager_client._base.errors import ClawManagerError

Parts = tuple[str, ...]
_AS_FOLDER = os.O_RDONLY | os.O_DIRECTORY | os.O_NOFOLLOW
_VARIABLE = "CLAWMANAGER_TEAM_SHARED_DIR"  # The server's prompt tells the model to use it.
_UNFIT = re.compile(r"""[\x00-\x1f"'`{}\[\]\\]""")  # The server cuts a reference at these.


class ToolError(ClawManagerError):
    """The text is for the model, which can try again."""


def reference(parts: Sequence[str]) -> str:
    return "/".join(("/team", *parts))


def segment(identifier: str) -> str:
    name = re.sub(r"[^A-Za-z0-9._-]+|^\.+$", "_", identifier)
    if identifier.isascii() and len(name) <= 200:
        return name
    # Without the hash, all Chinese names would share the folder `_`.
    return f"{name[:100]}-{hashlib.sha256(identifier.encode()).hexdigest()[:8]}"


class SharedFolder:
    def __init__(self, root: Path) -> None:
        self.root = root

    def locate(self, path: str, base: Parts) -> Parts:
        """A path is relative to `base`, or begins with `/team` or the folder's real place."""
        for top in (str(self.root), "/team", f"${_VARIABLE}", f"${{{_VARIABLE}}}"):
            if path == top or path.startswith(f"{top}/"):
                path, base = path.removeprefix(top).lstrip("/"), ()
                break
        parts = tuple(part for part in path.split("/") if part not in ("", "."))
        if path.startswith("/") or ".." in parts:
            raise ToolError(f"{path} is outside the shared folder, /team")
        if _UNFIT.search(path) or len(parts) > 32:
            raise ToolError("a path may have 32 levels, and no quotes, brackets or backslashes")
        return (*base, *parts)

    def write(self, parts: Parts, content: bytes) -> None:
        temporary = f".{secrets.token_hex(8)}.tmp"
        with self._folder(parts[:-1], create=True, about=parts) as folder:
            descriptor = os.open(temporary, os.O_WRONLY | os.O_CREAT | os.O_EXCL, dir_fd=folder)
            try:
                with open(descriptor, "wb") as file:
                    os.fchmod(descriptor, 0o664)
                    file.write(content)
                os.rename(temporary, parts[-1], src_dir_fd=folder, dst_dir_fd=folder)
            except OSError:
                os.unlink(temporary, dir_fd=folder)
                raise

    def make_folder(self, parts: Parts) -> None:
        with self._folder(parts, create=True, about=parts):
            pass

    def read(self, parts: Parts, offset: int, count: int) -> tuple[bytes, int]:
        """Also returns the file's size."""
        with self._folder(parts[:-1], about=parts) as folder:
            flags = os.O_RDONLY | os.O_NOFOLLOW | os.O_NONBLOCK
            descriptor = os.open(parts[-1] if parts else ".", flags, dir_fd=folder)
            try:
                if not stat.S_ISREG((status := os.fstat(descriptor)).st_mode):
                    raise ToolError(f"{reference(parts)} is not a file")
                return os.pread(descriptor, count, offset), status.st_size
            finally:
                os.close(descriptor)

    def has(self, parts: Parts) -> bool:
        with suppress(ToolError), self._folder(parts[:-1], about=parts) as folder:
            return not stat.S_ISLNK(os.lstat(parts[-1], dir_fd=folder).st_mode)
        return False

    def names(self, parts: Parts) -> list[str]:
        """A folder's name ends in a slash."""
        with self._folder(parts, about=parts) as folder, os.scandir(folder) as entries:
            return sorted(
                f"{e.name}/" if e.is_dir(follow_symlinks=False) else e.name for e in entries
            )

    @contextmanager
    def _folder(self, parts: Parts, *, about: Parts, create: bool = False) -> Iterator[int]:
        folder = None
        try:
            folder = os.open(self.root, os.O_RDONLY | os.O_DIRECTORY)
            for name in parts:
                is_new = create and _make(name, folder)
                inner = os.open(name, _AS_FOLDER, dir_fd=folder)
                os.close(folder)
                folder = inner
                if is_new:  # Other members have uids of their own, and share only the group.
                    os.fchmod(folder, 0o2775)
            yield folder
        except OSError as error:
            is_link = error.errno in (errno.ELOOP, errno.ENOTDIR)
            why = "a link or a file is in the way" if is_link else error.strerror
            raise ToolError(f"{reference(about)}: {why}") from None
        finally:
            if folder is not None:
                os.close(folder)


def _make(name: str, parent: int) -> bool:
    with suppress(FileExistsError):
        os.mkdir(name, dir_fd=parent)
        return True
    return False
