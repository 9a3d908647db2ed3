"""Reads a zip or a tarball into a tree."""

import gzip
import io
import os
import re
import stat
import tarfile
from collections.abc import Callable, Iterator
from pathlib import Path
from typing import IO, Any

from clawmanager_client.skills._archive import (
    MAX_ENTRIES,
    check_limits,
    entry_name,
    is_zip,
    open_zip,
    safe_parts,
)
from clawmanager_client.skills._files import CHUNK
from clawmanager_client.skills._model import SkillError
from clawmanager_client.skills._sources.tree import SPECIAL, Blobs, Link, Node, SizeCheck, Tree

_Check = Callable[[], None]
_MOST_HEADER_BYTES = 1 << 20


def read_archive(
    file: IO[bytes], name: str, scratch: Path, check: _Check, check_size: SizeCheck | None = None
) -> Tree | None:
    """None if it is no archive."""
    tree, blobs = Tree(name), Blobs(scratch, check_size)
    if is_zip(file):
        _read_zip(file, tree, blobs, check)
    elif content := _open_tar(file):
        read_tar(content, tree, blobs, check)
    else:
        return None
    if top := tree.root.only_child():  # GitHub names it after the repository and the ref.
        top.name = re.sub(r"(?<=.)-(main|master|[0-9a-f]{7,40})$", "", top.name)
    tree.mark_submodules()
    return tree


def _read_zip(file: IO[bytes], tree: Tree, blobs: Blobs, check: _Check) -> None:
    with open_zip(file) as archive:
        entries = archive.infolist()
        check_limits(len(entries), sum(info.file_size for info in entries), 0, blobs.folder)
        for info in entries:
            name = entry_name(info).replace("\\", "/")  # As some Windows tools write it.
            kind, parts = stat.S_IFMT(info.external_attr >> 16), safe_parts(name)
            node: Node | None
            with archive.open(info) as entry:
                if name.endswith("/") or kind == stat.S_IFDIR:
                    node = None
                elif kind == stat.S_IFLNK:
                    node = Link(os.fsdecode(entry.read(4096)))
                else:
                    is_file = kind in (0, stat.S_IFREG)
                    node = blobs.add(_chunks(entry, check)) if is_file else SPECIAL
            tree.add(parts, node)
            check_limits(tree.size - 1, 0, 0)


def _open_tar(file: IO[bytes]) -> Any:
    """Unpacked here and not by tarfile, so that `_Guarded` sees what it asks for."""
    file.seek(0)
    start = file.read(tarfile.BLOCKSIZE)
    file.seek(0)
    if start.startswith(b"\x1f\x8b"):
        return gzip.open(file)
    if re.match(rb"BZh\d1AY", start):
        import bz2

        return bz2.open(file)
    if start.startswith(b"\xfd7zXZ"):
        import lzma

        return lzma.open(file)
    return file if start[257:263] in (b"ustar\0", b"ustar ") else None


def read_tar(content: IO[bytes], tree: Tree, blobs: Blobs, check: _Check) -> None:
    reader = _Guarded(content, check)
    try:
        with tarfile.open(fileobj=reader, mode="r:") as archive:
            for count, member in enumerate(archive, 1):
                check_limits(max(count, tree.size), member.size, 0, blobs.folder)
                parts = safe_parts(member.name)
                node: Node | None
                if member.issym():
                    node = Link(member.linkname[:4096])
                elif member.islnk():  # Its target is a path from the top.
                    node = Link("../" * (len(parts) - 1) + member.linkname[:4096])
                elif member.isfile() and (entry := archive.extractfile(member)):
                    node = blobs.add(_chunks(entry, check))
                else:
                    node = None if member.isdir() else SPECIAL
                tree.add(parts, node)
            # tarfile ends in silence at a cut or a damaged header, and what is missing would be
            # uninstalled. Reading on also has the checksum checked.
            is_whole = reader.tell() == archive.offset + tarfile.BLOCKSIZE
            if not is_whole or any(chunk.strip(b"\0") for chunk in _chunks(reader, check)):
                raise tarfile.ReadError("it is cut short")
    except (tarfile.TarError, ValueError, RecursionError) as error:
        raise SkillError(f"the package is not a whole tarball, or is damaged: {error}") from None


def _chunks(file: IO[bytes] | io.RawIOBase, check: _Check) -> Iterator[bytes]:
    check()
    while chunk := file.read(CHUNK):
        check()
        yield chunk


class _Guarded(io.RawIOBase):
    """tarfile reads a header of any size at once, and skips any length of unpacked data."""

    def __init__(self, file: IO[bytes], check: _Check) -> None:
        self._file = file
        self._check = check

    def read(self, size: int = -1) -> bytes:
        self._check()
        if not 0 <= size <= _MOST_HEADER_BYTES:
            raise tarfile.ReadError("it has a header over the limit of 1 MiB")
        self._check_position(self._file.tell())
        return bytes(self._unpacking(self._file.read, size))

    def seek(self, offset: int, whence: int = os.SEEK_SET) -> int:
        self._check_position(offset)
        return int(self._unpacking(self._file.seek, offset, whence))

    def tell(self) -> int:
        return self._file.tell()

    @staticmethod
    def _check_position(position: int) -> None:
        check_limits(0, position - MAX_ENTRIES * 4 * tarfile.BLOCKSIZE, 0)

    @staticmethod
    def _unpacking(call: Callable[..., Any], *arguments: int) -> Any:
        try:
            return call(*arguments)
        except Exception as error:  # Each kind of compression has errors of its own.
            raise tarfile.ReadError(str(error)) from None
