"""The list of a skill's files, and the fingerprint of that list."""

import hashlib
import os
import re
import stat
from collections.abc import Callable, Generator, Iterator, Mapping
from pathlib import Path
from typing import IO, NamedTuple

from clawmanager_client._base.text import encodable
from clawmanager_client.skills._model import SkillError, describe_os_error

CHUNK = 256 * 1024
# What Go's strings.TrimSpace removes. Python's own `strip` takes four more.
_SPACE = "\t\n\v\f\r \x85\xa0\u1680\u2028\u2029\u202f\u205f\u3000" + "".join(
    map(chr, range(0x2000, 0x200B))
)
_LITTER = re.compile(r"(?:^|/)(?:__pycache__/|Thumbs\.db$)")


class File(NamedTuple):
    path: str
    status: os.stat_result


Listing = Mapping[str, File]
"""Files by their name in the hash and the zip."""


def content_md5(path: str | os.PathLike[str]) -> str:
    """ClawManager's fingerprint of a skill folder, as lower-case hex.

    Hidden files, links, special files and empty folders do not count.
    """
    try:
        return fingerprint(visible_files(Path(path)))
    except OSError as error:
        raise SkillError(f"cannot read the skill: {describe_os_error(error)}") from None


def walk(folder: Path, *, hidden: bool) -> Iterator[tuple[str, File]]:
    """Everything but folders, by relative path. Links are not followed."""
    pending = [("", os.fspath(folder))]
    while pending:
        prefix, directory = pending.pop()
        with os.scandir(directory) as entries:
            for entry in entries:
                if not hidden and entry.name.startswith("."):
                    continue
                if entry.is_dir(follow_symlinks=False):
                    pending.append((f"{prefix}{entry.name}/", entry.path))
                else:
                    yield prefix + entry.name, File(entry.path, entry.stat(follow_symlinks=False))


Tree = list[tuple[str, File]]
"""One walk of a folder, sorted. Give it to several of the functions below to walk only once."""


def read_tree(folder: Path, *, hidden: bool = True) -> Tree:
    return sorted(walk(folder, hidden=hidden))


def visible_files(folder: Path | Tree) -> Listing:
    """The files that the server would hash, under the names that it would give them."""
    return _listing(folder, lambda name: name)


def portable_files(folder: Path | Tree) -> Listing:
    """The files that we report and upload, chosen so that every server version hashes them alike.

    Running a skill or browsing it leaves litter that is no edit. Later servers read a backslash
    as a separator, and a zip cannot carry a name that is not UTF-8.
    """
    return _listing(
        folder, lambda name: "" if is_litter(name) else encodable(name).replace("\\", "%5C")
    )


def is_litter(name: str) -> bool:
    return _LITTER.search(name) is not None


def _listing(folder: Path | Tree, rename: Callable[[str], str]) -> Listing:
    files = {}
    for found, file in read_tree(folder, hidden=False) if isinstance(folder, Path) else folder:
        name = rename(found.strip(_SPACE + "/"))
        if name and stat.S_ISREG(file.status.st_mode) and "/." not in f"/{name}":
            files[name] = file
    return files


def chunks_of(file: IO[bytes]) -> Iterator[bytes]:
    """All of an open file, from its start."""
    file.seek(0)
    return iter(lambda: file.read(CHUNK), b"")


def read_chunks(path: str | Path, *, follow: bool = False) -> Generator[bytes, None, None]:
    # It may have become a FIFO or a link since it was listed.
    descriptor = os.open(path, os.O_RDONLY | os.O_NONBLOCK | (0 if follow else os.O_NOFOLLOW))
    try:
        if not stat.S_ISREG(os.fstat(descriptor).st_mode):
            raise OSError(0, "Not a regular file", path)
        while chunk := os.read(descriptor, CHUNK):
            yield chunk
    finally:
        os.close(descriptor)


def fingerprint(
    files: Listing,
    read: Callable[[str, File], Iterator[bytes]] = lambda _, file: read_chunks(file.path),
) -> str:
    folders: dict[str, File | None] = {}
    for name in files:
        while (name := name.rpartition("/")[0]) and name not in folders:
            folders[name] = None
    digest = hashlib.md5(usedforsecurity=False)
    for name, file in sorted({**files, **folders}.items(), key=lambda entry: os.fsencode(entry[0])):
        digest.update(os.fsencode(name) + (b"\nfile\n" if file else b"\ndir\n"))
        if file:
            for chunk in read(name, file):
                digest.update(chunk)
            digest.update(b"\n")
    return digest.hexdigest()


def left_out_of_upload(folder: Path) -> list[str]:
    """What the user can see in the folder, but neither the hash nor a package can hold."""
    return [
        f"{encodable(name)} is {'a link' if stat.S_ISLNK(mode) else 'not a regular file'}"
        for name, file in read_tree(folder, hidden=False)
        if not stat.S_ISREG(mode := file.status.st_mode)
    ]


def tree_sha256(folder: Path | Tree) -> str:
    """A digest of all that a user could lose: hidden files and links too, but no litter."""
    digest = hashlib.sha256()
    for name, file in read_tree(folder) if isinstance(folder, Path) else folder:
        if is_litter(name):
            continue
        mode = file.status.st_mode
        digest.update(b"%b\0%d\0%d\0" % (os.fsencode(name), stat.S_IFMT(mode), file.status.st_size))
        if stat.S_ISLNK(mode):
            digest.update(os.fsencode(os.readlink(file.path)))
        elif stat.S_ISREG(mode):
            for chunk in read_chunks(file.path):
                digest.update(chunk)
    return digest.hexdigest()
