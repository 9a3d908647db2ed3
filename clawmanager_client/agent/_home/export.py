"""Packs a home that is in use, in place of ClawManager's `tar`.

That fails when a file changes while it is read, and can tear a database.
"""

import gzip
import sqlite3
import sys
import tarfile
from collections.abc import Iterator
from contextlib import ExitStack, closing, suppress
from pathlib import Path
from typing import IO

from clawmanager_client._base.errors import ClawManagerError

_NOTHING_TO_EXPORT = 42  # The server answers 404 for this exit code.
_DATABASE_START = b"SQLite format 3\0"


def export_home(home: Path, snapshot: Path) -> int:
    """Write it to standard output, and return the exit code. `snapshot` is a scratch file."""
    if not home.is_dir():
        return _NOTHING_TO_EXPORT
    real, in_snapshot = home.resolve(), set[str]()
    with (
        gzip.GzipFile("", "wb", 6, sys.stdout.buffer) as packed,
        tarfile.open(fileobj=packed, mode="w|") as archive,
    ):
        for path in _walk(real):
            name = str(home.name / path.relative_to(real))
            with suppress(FileNotFoundError):  # The runtime goes on working.
                if path.is_symlink() or path.is_dir():
                    archive.addfile(archive.gettarinfo(path, name))
                elif name in in_snapshot or not path.is_file():
                    continue
                elif _add_file(archive, path, name, snapshot):
                    in_snapshot |= {name + end for end in ("-wal", "-shm", "-journal")}
    return 0


def _walk(path: Path) -> Iterator[Path]:
    """A folder that cannot be read is an error, since the backup would lack it."""
    yield path
    with suppress(FileNotFoundError):
        if path.is_dir() and not path.is_symlink():
            for inner in sorted(path.iterdir()):
                yield from _walk(inner)


def _add_file(archive: tarfile.TarFile, path: Path, name: str, snapshot: Path) -> bool:
    """Returns whether it went in as the snapshot of a database."""
    with ExitStack() as stack:
        file = stack.enter_context(path.open("rb"))
        entry = archive.gettarinfo(arcname=name, fileobj=file)
        stack.callback(snapshot.unlink, missing_ok=True)
        is_database = entry.isfile() and file.read(len(_DATABASE_START)) == _DATABASE_START
        if has_snapshot := is_database and _take_snapshot(path, snapshot):
            file, entry.size = stack.enter_context(snapshot.open("rb")), snapshot.stat().st_size
        file.seek(0)
        archive.addfile(entry, _Padded(file))
    return has_snapshot


class _Padded:
    """A log may be cut short while we read it, and the archive has its size already."""

    def __init__(self, file: IO[bytes]) -> None:
        self._file = file

    def read(self, size: int = 0, /) -> bytes:
        return self._file.read(size).ljust(size, b"\0")


def _take_snapshot(path: Path, snapshot: Path) -> bool:
    """A plain copy of a database that is in use could be torn. False if it is locked or damaged."""
    with closing(sqlite3.connect(f"{path.as_uri()}?mode=ro", timeout=5, uri=True)) as database:
        try:
            database.execute("BEGIN")
            database.execute("SELECT count(*) FROM sqlite_master").fetchall()
        except sqlite3.Error:
            return False
        try:
            with closing(sqlite3.connect(snapshot)) as copy:
                database.backup(copy)
        except sqlite3.Error as error:
            raise ClawManagerError(f"{path} cannot be copied: {error}") from None
    return True
