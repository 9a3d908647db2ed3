"""A local folder in the place of the bucket, for `skills serve --try`."""

import os
from collections.abc import Iterator
from contextlib import suppress
from pathlib import Path

from clawmanager_client._base.deadline import Deadline
from clawmanager_client._base.storage import file_lock, make_folder, write_atomically
from clawmanager_client.skills._archive import safe_parts
from clawmanager_client.skills._files import read_chunks, walk
from clawmanager_client.skills._sources.bucket import NoSuchObject, Object


class FolderBucket:
    def __init__(self, folder: Path) -> None:
        self._folder = folder
        self.name = str(folder)

    def create_if_missing(self) -> None:
        make_folder(self._folder)

    def folders(self) -> list[str]:
        return sorted(path.name for path in self._folder.iterdir() if path.is_dir())

    def objects(self, prefix: str, deadline: Deadline) -> dict[str, Object]:
        folder, _, start = prefix.rpartition("/")
        with file_lock(self._folder):
            files = (
                walk(self._path(folder), hidden=True) if os.path.isdir(self._path(folder)) else ()
            )
            return {
                name.removeprefix(start): _describe(file.status)
                for name, file in files
                if name.startswith(start)
            }

    def read(self, key: str) -> Iterator[bytes]:
        try:
            yield from read_chunks(self._path(key))
        except FileNotFoundError:
            raise NoSuchObject(f"there is no {key}") from None

    def upload(self, key: str, file: Path) -> None:
        with file_lock(self._folder):
            write_atomically(self._path(key), file.read_bytes())

    def delete(self, key: str) -> None:
        with file_lock(self._folder):
            (path := self._path(key)).unlink(missing_ok=True)
            with suppress(OSError):  # A bucket has no empty folders.
                while (path := path.parent) != self._folder:
                    path.rmdir()

    def write_if_unchanged(self, key: str, data: bytes, known: Object | None) -> bool:
        with file_lock(self._folder):
            path = self._path(key)
            if is_unchanged := known == (_describe(path.stat()) if path.exists() else None):
                write_atomically(path, data)
            return is_unchanged

    def _path(self, key: str) -> Path:
        return self._folder.joinpath(*safe_parts(key))


def _describe(status: os.stat_result) -> Object:
    return Object(f"{status.st_ino}-{status.st_mtime_ns}", status.st_size)
