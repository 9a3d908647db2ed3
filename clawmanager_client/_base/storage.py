"""Small reads, atomic writes, walks, removals and file locks."""

import fcntl
import os
import shutil
import stat
import tempfile
import time
from collections.abc import Callable, Container, Iterator
from contextlib import contextmanager, suppress
from pathlib import Path

_TEMPORARY = ".clawmanager-tmp"


def make_folder(path: Path) -> None:
    path.mkdir(mode=0o700, parents=True, exist_ok=True)


@contextmanager
def replacing(
    path: Path,
    *,
    mode: int = 0o600,
    durable: bool = True,
    before_replace: Callable[[], None] | None = None,
) -> Iterator[int]:
    """Yield a descriptor whose content takes the place of `path`, whole or not at all.

    `before_replace` is called when the slow part is over, and can raise to keep the old file.
    """
    make_folder(path.parent)
    descriptor, name = _locked_temporary(path.parent)
    try:
        os.fchmod(descriptor, mode)
        yield descriptor
        if durable:
            os.fsync(descriptor)
        if before_replace:
            before_replace()
        os.replace(name, path)
    except BaseException:
        with suppress(OSError):
            os.unlink(name)
        raise
    finally:
        os.close(descriptor)
    if durable:
        sync_folder(path.parent)


def _locked_temporary(folder: Path) -> tuple[int, str]:
    """The lock tells `sweep_temporaries` that it is in use. A sweep may come before the lock."""
    while True:
        descriptor, name = tempfile.mkstemp(_TEMPORARY, ".", folder)
        with suppress(OSError):  # Where nobody can lock, no sweep deletes.
            fcntl.flock(descriptor, fcntl.LOCK_EX)
        if os.path.exists(name):
            return descriptor, name
        os.close(descriptor)


def write_atomically(path: Path, content: bytes, *, mode: int = 0o600) -> None:
    with replacing(path, mode=mode) as descriptor, open(descriptor, "wb", closefd=False) as file:
        file.write(content)


def sync_folder(path: Path) -> None:
    with suppress(OSError):  # Not every file system can.
        descriptor = os.open(path, os.O_RDONLY)
        try:
            os.fsync(descriptor)
        finally:
            os.close(descriptor)


def sync_tree(folder: Path) -> None:
    """Put a new folder's content on the disk, so that a power cut leaves no empty file in it."""
    for path, status in walk_status(folder):
        if stat.S_ISDIR(status.st_mode):
            sync_folder(Path(path))
        elif stat.S_ISREG(status.st_mode):
            with open(path, "rb") as file:
                os.fsync(file.fileno())
    sync_folder(folder)


def sweep_temporaries(folder: Path) -> None:
    """Delete what a killed process left half-written in `folder`."""
    for path in folder.glob(f".*{_TEMPORARY}"):
        with suppress(OSError), file_lock(path, timeout=0):
            path.unlink()


def read_start(path: str | Path) -> bytes:
    """The first 4 KiB of a small file, such as one in /proc. Empty if it cannot be read."""
    with suppress(OSError), open(path, "rb", buffering=0) as file:
        return file.read(4096)
    return b""


def fresh_status(folder: Path) -> os.stat_result | None:
    """On NFS, `stat` may answer from a cache that is a minute old. Opening asks the server."""
    try:
        descriptor = os.open(folder, os.O_RDONLY | os.O_DIRECTORY)
    except OSError:
        return None
    try:
        return os.fstat(descriptor)
    finally:
        os.close(descriptor)


def walk_status(folder: Path, skip: Container[str] = ()) -> Iterator[tuple[str, os.stat_result]]:
    """Everything below `folder` that can be read. No link or path in `skip` is entered."""
    pending = [os.fspath(folder)]
    while pending:
        with suppress(OSError), os.scandir(pending.pop()) as entries:
            for entry in entries:
                try:
                    yield entry.path, entry.stat(follow_symlinks=False)
                except OSError:
                    continue
                if entry.is_dir(follow_symlinks=False) and entry.path not in skip:
                    pending.append(entry.path)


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
def file_lock(path: Path, *, timeout: float = 60, create: bool = False) -> Iterator[None]:
    """Hold `flock` on a file or folder for the length of a `with` block.

    Raises `TimeoutError` if another holder keeps it. With `create`, a missing file is made.
    """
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
