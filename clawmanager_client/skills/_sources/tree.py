"""What a source holds, as names in memory. Folders, archives, git and indexes all become this.

No name from outside reaches the disk here, and links are followed only inside the tree.
"""

import os
import re
import stat
from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import dataclass, field
from pathlib import Path
from typing import IO

from clawmanager_client.skills._archive import MAX_ENTRIES, check_limits
from clawmanager_client.skills._files import File, chunks_of, read_chunks
from clawmanager_client.skills._model import SkillError

_LITTER = frozenset({".git", "__pycache__", "__MACOSX", ".DS_Store", "Thumbs.db"})
_MOST_HOPS = 40
_MOST_PATH_BYTES = 4096
_LFS_POINTER = b"version https://git-lfs.github.com/spec/"


@dataclass(frozen=True)
class Link:
    target: str


@dataclass(frozen=True)
class LeftOut:
    why: str
    """It follows the name, as in "vendor is a submodule"."""


SPECIAL = LeftOut("is a device or another special file")
SUBMODULE = LeftOut("is a submodule")
_OUTSIDE = LeftOut("is a link that leads out of the source")


@dataclass(eq=False)
class Folder:
    name: str
    parent: "Folder | None" = None
    entries: "dict[str, Node]" = field(default_factory=dict)

    def lineage(self) -> "Iterator[Folder]":
        folder: Folder | None = self
        while folder:
            yield folder
            folder = folder.parent

    def only_child(self) -> "Folder | None":
        """The folder that it wraps, as GitHub's archives wrap a repository."""
        child = next(iter(self.entries.values())) if len(self.entries) == 1 else None
        return child if isinstance(child, Folder) else None


Node = Folder | File | Link | LeftOut
SizeCheck = Callable[[int, int], None]
"""A tighter limit than the usual one. It gets the files and the bytes so far."""


class Tree:
    def __init__(self, name: str) -> None:
        """`name` is for a skill at the top that does not name itself."""
        self.root = Folder(name)
        self.size = 0
        """The number of entries."""

    def add(self, parts: Sequence[str], node: Node | None) -> None:
        """With None, a folder."""
        check_limits(0, 0, len(parts) - 1)
        if sum(map(len, parts)) > _MOST_PATH_BYTES:
            raise SkillError("the package has a path over the limit of 4,096 bytes")
        if not parts or not _LITTER.isdisjoint(parts) or parts[-1].startswith("._"):
            return
        folder: Node = self.root
        for name in parts if node is None else parts[:-1]:
            assert isinstance(folder, Folder)
            self.size += name not in folder.entries
            folder = folder.entries.setdefault(name, Folder(name, folder))
            if not isinstance(folder, Folder):
                raise SkillError(f"the package has {name!r} as both a file and a folder")
        if node is not None:
            assert isinstance(folder, Folder)
            self.size += 1
            if isinstance(node, File) and _is_lfs_pointer(node):
                node = LeftOut("is a Git LFS pointer, and not the file")
            if folder.entries.setdefault(parts[-1], node) is not node:
                raise SkillError(f"the package has a duplicate entry: {'/'.join(parts)!r}")

    def mark_submodules(self, *, every_empty_folder: bool = False) -> None:
        """A submodule comes as an empty folder. Git itself keeps no other."""
        top = self.root.only_child() or self.root
        listing = top.entries.get(".gitmodules")
        text = next(read_chunks(listing.path), b"") if isinstance(listing, File) else b""
        paths = re.findall(r"^[ \t]*path[ \t]*=(.*)$", os.fsdecode(text), re.MULTILINE)
        named = [resolve(top, path.strip().strip('"')) for path in paths]
        for folder in list(_folders(self.root)) if every_empty_folder else named:
            if isinstance(folder, Folder) and folder.parent and not folder.entries:
                folder.parent.entries[folder.name] = SUBMODULE


def read_lone_skill(file: IO[bytes], name: str, scratch: Path) -> Tree:
    """A source that is just a `SKILL.md`."""
    (tree := Tree(name)).add(["SKILL.md"], Blobs(scratch).add(chunks_of(file)))
    return tree


def read_folder(path: Path) -> Tree:
    if not path.is_dir():
        raise SkillError(f"{path} is not a folder")
    tree, real = Tree(path.name), Path(os.path.realpath(path))
    pending: list[tuple[str, ...]] = [()]
    while pending:
        with os.scandir(real.joinpath(*(above := pending.pop()))) as entries:
            for entry in entries:
                parts, status = (*above, entry.name), entry.stat(follow_symlinks=False)
                if stat.S_ISDIR(status.st_mode):
                    tree.add(parts, None)
                    pending += [parts] if entry.name not in _LITTER else []
                elif stat.S_ISLNK(status.st_mode):
                    tree.add(parts, _link_in_folder(entry.path, real))
                else:
                    is_file = stat.S_ISREG(status.st_mode)
                    tree.add(parts, File(entry.path, status) if is_file else SPECIAL)
    tree.mark_submodules()
    return tree


def _link_in_folder(link: str, root: Path) -> Link | LeftOut:
    """On disk, an absolute path can lead inside too."""
    target = Path(os.path.realpath(link))
    if not target.is_relative_to(root):
        return _OUTSIDE
    return Link(os.path.relpath(target, os.path.dirname(link)))


class Blobs:
    """Keeps the content of a tree in numbered files."""

    def __init__(self, folder: Path, check_size: SizeCheck | None = None) -> None:
        self.folder = folder
        self._check_size = check_size
        self._count = self._bytes = 0

    def add(self, chunks: Iterable[bytes]) -> File:
        self._count += 1
        self._check()
        path = f"{self.folder}/blob{self._count}"
        with open(path, "xb") as file:
            for chunk in chunks:
                self._bytes += len(chunk)
                self._check()
                file.write(chunk)
        return File(path, os.stat(path))

    def _check(self) -> None:
        check_limits(self._count, self._bytes, 0)
        if self._check_size:
            self._check_size(self._count, self._bytes)


def resolve(folder: Folder, path: str) -> Folder | File | LeftOut:
    """What is at `path`, following links as the kernel would if the source were all there is."""
    pending, hops = path.split("/")[::-1], 0
    node: Node = folder
    while pending and not isinstance(node, LeftOut):
        name = pending.pop()
        if not isinstance(node, Folder) or not (name in node.entries or name in ("", ".", "..")):
            return LeftOut("is a link to nothing")
        if name == "..":
            node = node.parent or _OUTSIDE
        elif name not in ("", "."):
            found = node.entries[name]
            if not isinstance(found, Link):
                node = found
            elif (hops := hops + 1) > _MOST_HOPS:
                node = LeftOut("is a link that goes round in a circle")
            elif found.target.startswith("/"):
                node = _OUTSIDE
            else:
                pending += found.target.split("/")[::-1]
    assert not isinstance(node, Link)
    return node


class Expander:
    """Lists folders with their links followed. A few links can stand for billions of files."""

    def __init__(self, tree: Tree) -> None:
        self._budget = tree.size + MAX_ENTRIES

    def files(self, top: Folder) -> Iterator[tuple[str, File | LeftOut]]:
        pending: list[tuple[str, tuple[Folder, ...]]] = [("", (top,))]
        while pending:
            prefix, chain = pending.pop()
            check_limits(0, 0, len(chain))
            for name in chain[-1].entries:
                self._budget -= 1
                if self._budget < 0:
                    raise SkillError("its links add over the limit of 100,000 entries")
                node = resolve(chain[-1], name)
                if not isinstance(node, Folder):
                    yield prefix + name, node
                elif node in chain or node in top.lineage():
                    yield prefix + name, LeftOut("is a link to a folder that holds it")
                else:
                    pending.append((f"{prefix}{name}/", (*chain, node)))


def _folders(top: Folder) -> Iterator[Folder]:
    pending = [top]
    while pending:
        yield (folder := pending.pop())
        pending += (node for node in folder.entries.values() if isinstance(node, Folder))


def _is_lfs_pointer(file: File) -> bool:
    fits = 100 < file.status.st_size < 1024
    return fits and next(read_chunks(file.path), b"").startswith(_LFS_POINTER)
