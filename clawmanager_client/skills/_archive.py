"""Packs and unpacks skill zips, streaming, within fixed limits."""

import io
import os
import shutil
import stat
import zipfile
import zlib
from collections.abc import Callable, Iterable, Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import IO

from clawmanager_client.skills._files import File, Listing, chunks_of, fingerprint, read_chunks
from clawmanager_client.skills._model import SkillError

MAX_PACKED = 512 << 20
MAX_UNPACKED = 2 << 30
MAX_ENTRIES = 100_000
MAX_LEVELS = 64
_MAX_DIRECTORY = 64 << 20
_UTF8_NAME, _ENCRYPTED = 0x800, 0x41


def check_limits(entries: int, size: int, levels: int, destination: Path | None = None) -> None:
    if entries > MAX_ENTRIES:
        raise SkillError("the package is over the limit of 100,000 entries")
    if size > MAX_UNPACKED:
        raise SkillError("the package is over the limit of 2 GiB unpacked")
    if levels > MAX_LEVELS:
        raise SkillError("the package is over the limit of 64 levels")
    if destination and size > (free := shutil.disk_usage(destination).free):
        raise SkillError(f"the package unpacks to {size} bytes, and the disk has {free} free")


def pack(files: Listing, top: str, destination: IO[bytes], check: Callable[[], None]) -> str:
    """Zip `files` under the folder `top`, and return the fingerprint of the very bytes zipped."""
    if not files:
        raise SkillError("it has no visible file to upload")
    size = sum(file.status.st_size for file in files.values())
    check_limits(len(files), size, max(name.count("/") + 1 for name in files))
    with zipfile.ZipFile(destination, "w", zipfile.ZIP_DEFLATED, compresslevel=1) as archive:

        def read_and_zip(name: str, file: File) -> Iterator[bytes]:
            # Opening by name gives the fixed date 1980-01-01, so an older file is no obstacle.
            with archive.open(f"{top}/{name}", "w") as entry:
                for chunk in read_chunks(file.path):
                    check()
                    entry.write(chunk)
                    if destination.tell() > MAX_PACKED:
                        raise SkillError("the package is over the limit of 512 MiB packed")
                    yield chunk

        return fingerprint(files, read_and_zip)


def is_zip(file: IO[bytes]) -> bool:
    file.seek(0)
    return file.read(4) in (b"PK\x03\x04", b"PK\x05\x06")  # The second is an empty one.


def unpack(package: IO[bytes], folder: Path, check: Callable[[], None]) -> None:
    """Create `folder` from a library package. Every entry is judged before the first is written."""
    with open_zip(package) as archive:
        files = _without_top(_validate(archive.infolist()), archive.infolist())
        size = sum(info.file_size for info in files.values())
        levels = max((len(parts) for parts in files), default=0)
        check_limits(len(archive.infolist()), size, levels, folder.parent)
        folder.mkdir()
        for parts, info in files.items():
            with archive.open(info) as entry:  # It yields no more than the declared size.
                write_file(folder.joinpath(*parts), chunks_of(entry), check)


@contextmanager
def open_zip(package: IO[bytes]) -> Iterator[zipfile.ZipFile]:
    if package.seek(0, os.SEEK_END) > MAX_PACKED:
        raise SkillError("the package is over the limit of 512 MiB packed")
    try:
        reader = _GuardedReader(package)
        with zipfile.ZipFile(reader) as archive:
            reader.in_directory = False
            for info in archive.infolist():
                _check_readable(info)
            yield archive
    except (zipfile.BadZipFile, zlib.error, EOFError, ValueError, NotImplementedError) as error:
        reason = str(error) or "it ends too soon"
        raise SkillError(f"the package is not a whole zip, or is damaged: {reason}") from None


def write_file(path: Path, chunks: Iterable[bytes], check: Callable[[], None]) -> None:
    """Create one file of a staged skill. Packages carry no modes, so `#!` means executable."""
    path.parent.mkdir(parents=True, exist_ok=True)
    with path.open("xb") as file:
        for chunk in chunks:
            check()
            if file.tell() == 0 and chunk.startswith(b"#!"):
                os.fchmod(file.fileno(), 0o755)
            file.write(chunk)


def safe_parts(name: str) -> tuple[str, ...]:
    """The segments of a relative path from outside, which cannot lead out of its folder."""
    parts = tuple(part for part in name.split("/") if part not in ("", "."))
    if name.startswith(("/", "\\")) or name[1:3] in (":/", ":\\"):
        raise SkillError(f"the package has an absolute path: {name!r}")
    if ".." in name.replace("\\", "/").split("/"):
        raise SkillError(f"the package has a path with '..': {name!r}")
    if "\0" in name:
        raise SkillError(f"the package has a path with a NUL: {name!r}")
    check_limits(0, 0, len(parts) - 1)
    return parts


def entry_name(info: zipfile.ZipInfo) -> str:
    name = info.orig_filename
    # Without the flag, zipfile guessed cp437. The server hashes the raw bytes.
    return name if info.flag_bits & _UTF8_NAME else os.fsdecode(name.encode("cp437"))


def _parts(info: zipfile.ZipInfo) -> tuple[str, ...]:
    return safe_parts(entry_name(info))


def _check_readable(info: zipfile.ZipInfo) -> None:
    if info.flag_bits & _ENCRYPTED:
        raise SkillError("the package is encrypted")
    if info.compress_type not in (zipfile.ZIP_STORED, zipfile.ZIP_DEFLATED):
        name = info.orig_filename
        raise SkillError(f"the package compresses {name!r} with something other than deflate")
    if info.header_offset < 0:
        raise zipfile.BadZipFile("its start is missing")


def _validate(entries: list[zipfile.ZipInfo]) -> dict[tuple[str, ...], zipfile.ZipInfo]:
    files: dict[tuple[str, ...], zipfile.ZipInfo] = {}
    folders: set[tuple[str, ...]] = {()}
    for info in entries:
        parts, name = _parts(info), info.orig_filename
        kind = stat.S_IFMT(info.external_attr >> 16)
        if kind not in (0, stat.S_IFREG, stat.S_IFDIR):
            what = "link" if kind == stat.S_IFLNK else "device or other special file"
            raise SkillError(f"the package has a {what}: {name!r}")
        if not name.endswith("/"):
            if files.setdefault(parts, info) is not info:
                raise SkillError(f"the package has a duplicate entry: {name!r}")
            parts = parts[:-1]
        while parts not in folders:
            folders.add(parts)
            parts = parts[:-1]
        check_limits(len(folders) - 2, 0, 0)
    for parts in folders.intersection(files):
        raise SkillError(f"the package has {'/'.join(parts)!r} as both a file and a folder")
    if not files:
        raise SkillError("the package has no files")
    return files


def _without_top(
    files: dict[tuple[str, ...], zipfile.ZipInfo], entries: list[zipfile.ZipInfo]
) -> dict[tuple[str, ...], zipfile.ZipInfo]:
    for parts in files:
        if len(parts) == 1:
            raise SkillError(f"the package has a loose file outside its top folder: {parts[0]!r}")
    tops = sorted({top for info in entries for top in _parts(info)[:1]})
    if len(tops) > 1:
        raise SkillError(f"the package has several top folders: {tops[0]!r} and {tops[1]!r}")
    return {parts[1:]: info for parts, info in files.items()}


class _GuardedReader(io.RawIOBase):
    """zipfile reads the whole list of entries at once, so its size is judged on the way in."""

    def __init__(self, file: IO[bytes]) -> None:
        self._file = file
        self.in_directory = True

    def read(self, size: int = -1) -> bytes:
        if self.in_directory and size > _MAX_DIRECTORY:
            check_limits(MAX_ENTRIES + 1, 0, 0)
        data = self._file.read(size)
        if self.in_directory:
            check_limits(data.count(b"PK\x01\x02"), 0, 0)
        return data

    def seek(self, offset: int, whence: int = os.SEEK_SET) -> int:
        if offset > MAX_PACKED:
            raise zipfile.BadZipFile("an entry lies past its end")
        return self._file.seek(offset, whence)

    def seekable(self) -> bool:
        return True
