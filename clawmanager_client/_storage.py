"""Atomic writes, file locks, and the versioned JSON files that hold the agent's state."""

import fcntl
import json
import logging
import os
import shutil
import stat
import tempfile
import time
from collections.abc import Callable, Iterator, Mapping
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import Any, TypeVar

T = TypeVar("T")
log = logging.getLogger("clawmanager")

FORMAT = 1
_TEMPORARY = ".clawmanager-tmp"


def make_folder(path: Path) -> None:
    path.mkdir(mode=0o700, parents=True, exist_ok=True)


@contextmanager
def replacing(path: Path, *, mode: int = 0o600, durable: bool = True) -> Iterator[int]:
    """Yield a descriptor whose content takes the place of `path`, whole or not at all."""
    make_folder(path.parent)
    descriptor, name = tempfile.mkstemp(_TEMPORARY, ".", path.parent)
    try:
        fcntl.flock(descriptor, fcntl.LOCK_EX)  # Tells `sweep_temporaries` that it is in use.
        os.fchmod(descriptor, mode)
        yield descriptor
        if durable:
            os.fsync(descriptor)
        os.replace(name, path)
    except BaseException:
        with suppress(OSError):
            os.unlink(name)
        raise
    finally:
        os.close(descriptor)
    if durable:
        _sync_folder(path.parent)


def write_atomically(path: Path, content: bytes, *, mode: int = 0o600) -> None:
    with replacing(path, mode=mode) as descriptor, open(descriptor, "wb", closefd=False) as file:
        file.write(content)


def _sync_folder(path: Path) -> None:
    with suppress(OSError):  # Not every file system can.
        descriptor = os.open(path, os.O_RDONLY)
        try:
            os.fsync(descriptor)
        finally:
            os.close(descriptor)


def sweep_temporaries(folder: Path) -> None:
    """Delete what a killed process left half-written in `folder`."""
    for path in folder.glob(f".*{_TEMPORARY}"):
        with suppress(OSError), locked(path, timeout=0):
            path.unlink()


def remove_tree(path: Path) -> None:
    """Delete a file, a link (never its target) or a folder, read-only parts included."""
    if path.is_symlink() or not path.is_dir():
        path.unlink(missing_ok=True)
        return
    try:
        shutil.rmtree(path)
    except PermissionError:
        path.chmod(stat.S_IRWXU)
        for parent, folders, _ in os.walk(path):
            for folder in (Path(parent, name) for name in folders):
                if not folder.is_symlink():
                    folder.chmod(stat.S_IRWXU)
        shutil.rmtree(path)


@contextmanager
def locked(path: Path, *, timeout: float = 60, create: bool = False) -> Iterator[None]:
    """Hold `flock` on a file or folder. Raises `TimeoutError` if another holder keeps it."""
    if create:
        make_folder(path.parent)
    # NFS grants an exclusive lock on a file only to a writer.
    flags = os.O_RDONLY if path.is_dir() else os.O_RDWR | (os.O_CREAT if create else 0)
    descriptor = os.open(path, flags, 0o600)
    try:
        give_up = time.monotonic() + timeout
        while not try_lock(descriptor):
            if time.monotonic() >= give_up:
                raise TimeoutError(f"another process holds the lock on {path}")
            time.sleep(0.02)
        yield
    finally:
        os.close(descriptor)


def try_lock(descriptor: int) -> bool:
    try:
        fcntl.flock(descriptor, fcntl.LOCK_EX | fcntl.LOCK_NB)
    except BlockingIOError:
        return False
    return True


class StateFile:
    """`{"format": 1, "owner": ..., "inode": ..., "data": ...}`, mode 0600, replaced atomically.

    The folder can be swapped for another instance's at any moment, so a file names its `owner`,
    and one with another owner reads as absent. With no owner given, any is accepted and kept.
    """

    def __init__(
        self, path: Path, owner: Mapping[str, Any] | None = None, *, durable: bool = True
    ) -> None:
        self.path = path
        self.copied = False
        """Whether the last load found a copy (an import, a restore) and not the file we wrote."""
        self._owner = None if owner is None else dict(owner)
        self.found_owner: Any = None
        self._durable = durable

    def load(self, parse: Callable[[Any], T]) -> T | None:
        """What `parse` makes of the data. If it raises, the file is damaged and is set aside."""
        try:
            with self.path.open("rb") as file:
                inode = os.fstat(file.fileno()).st_ino
                document = json.load(file)
            if document["format"] > FORMAT:
                self._step_aside()
                return self.load(parse)
            if self._owner is not None and document["owner"] != self._owner:
                return None
            self.found_owner = document["owner"]
            self.copied = document.get("inode") != inode
            return parse(document["data"])
        except (FileNotFoundError, NotADirectoryError):
            return None
        except (
            IsADirectoryError,
            ValueError,
            LookupError,
            TypeError,
            AttributeError,
            RecursionError,
        ):
            aside = self.path.with_name(f"{self.path.name}.damaged")
            log.warning("%s is damaged; it is set aside as %s", self.path, aside.name)
            with suppress(OSError):
                self.path.replace(aside)
            return None
        except OSError as error:
            log.warning("cannot read %s: %s", self.path, error.strerror)
            return None

    def save(self, data: Any) -> None:
        while self._is_newer():
            self._step_aside()
        with (
            replacing(self.path, durable=self._durable) as descriptor,
            open(descriptor, "w", closefd=False, encoding="ascii") as file,
        ):
            owner = self._owner or self.found_owner
            inode = os.fstat(descriptor).st_ino
            file.write(json.dumps({"format": FORMAT, "owner": owner, "inode": inode, "data": data}))

    def delete(self) -> None:
        if not self._is_newer():
            self.path.unlink(missing_ok=True)

    def _is_newer(self) -> bool:
        try:
            with self.path.open("rb") as file:
                start = file.read(16)
                if start.startswith(b'{"format": %d,' % FORMAT):
                    return False
                return bool(json.loads(start + file.read())["format"] > FORMAT)
        except (OSError, ValueError, LookupError, TypeError, RecursionError):
            return False

    def _step_aside(self) -> None:
        """Leave a newer release's file alone, and keep ours beside it."""
        log.warning("%s is from a newer release, and is left as it is", self.path)
        self.path = self.path.with_suffix(f".format{FORMAT}.json")
