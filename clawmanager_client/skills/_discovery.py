"""Finds the skill folders under a runtime's roots."""

import errno
import hashlib
import os
from collections import Counter, deque
from collections.abc import Container
from dataclasses import dataclass, field

from clawmanager_client._base.text import encodable
from clawmanager_client.skills._manifest import MANIFEST_FILES
from clawmanager_client.skills._model import SkillLayout

_GONE = (errno.ENOENT, errno.ENOTDIR, errno.ELOOP)


@dataclass
class Discovery:
    skills: dict[str, str] = field(default_factory=dict)
    """Each skill's path, to the same path with links resolved."""
    links: set[str] = field(default_factory=set)
    """The links that lead to a folder, or may come to."""
    unreadable: dict[str, OSError] = field(default_factory=dict)


def discover(
    layout: SkillLayout, installed: Container[str] = (), *, under: str | None = None
) -> Discovery:
    """A skill is a folder with a manifest, or one that we `installed`.

    With `under`, only that folder is searched, and it may be a skill itself.
    """
    found = Discovery()
    roots = [os.fspath(root) for root in layout.roots]
    # Real folders go on the left and links on the right, so a folder is met by its own path first.
    pending = deque((top, os.path.realpath(top), False) for top in ([under] if under else roots))
    searched: set[str] = set()
    while pending:
        path, real, is_link = pending.popleft()
        if real in searched and not is_link:
            continue
        try:
            with os.scandir(path) as listing:
                entries = list(listing)
        except OSError as error:
            if error.errno not in _GONE:
                found.unreadable[path] = error
            continue
        is_skill = path not in roots and (
            path in installed
            or any(entry.name in MANIFEST_FILES and not _is_folder(entry) for entry in entries)
        )
        if is_skill:
            found.skills[path] = real
        if real in searched:
            continue
        searched.add(real)
        for entry in sorted(filter(_may_be_folder, entries), key=lambda entry: entry.name):
            if entry.name in layout.skip or (is_skill and entry.name in layout.skip_in_skill):
                continue
            if not entry.is_symlink():
                pending.appendleft((entry.path, f"{real}/{entry.name}", False))
                continue
            found.links.add(entry.path)
            if target := destination(entry.path, real):
                pending.append((entry.path, target, True))
    return found


def destination(link: str, real_parent: str) -> str | None:
    """Where a link leads. None for a folder above it, which would bring in all around it."""
    target = os.path.realpath(link)
    return None if is_within(real_parent, target) else target


def _may_be_folder(entry: os.DirEntry[str]) -> bool:
    return not os.path.isfile(entry.path) if entry.is_symlink() else _is_folder(entry)


def _is_folder(entry: os.DirEntry[str]) -> bool:
    try:
        return entry.is_dir()
    except OSError as error:
        return error.errno not in _GONE  # Searching it will then report why it cannot be read.


def is_within(path: str, folder: str) -> bool:
    return path == folder or path.startswith(folder.rstrip("/") + "/")


def lineage(path: str) -> list[str]:
    """The path and the folders above it, nearest first."""
    paths = []
    while path:
        paths.append(path)
        path = path.rpartition("/")[0]
    return paths


def identifiers(paths: list[str], layout: SkillLayout) -> dict[str, str]:
    """The folder's name; where two share it, the path in its root; failing that, the whole path."""
    roots = [os.fspath(root) for root in layout.roots]

    def in_root(path: str) -> str:
        return _path_in_root(path, roots)

    names = {path: path.rpartition("/")[2] for path in paths}
    # In two roots, a skill of the first keeps the short name.
    for longer in (in_root, lambda path: in_root(path) if is_within(path, roots[0]) else path):
        uses = Counter(names.values())
        names = {path: longer(path) if uses[name] > 1 else name for path, name in names.items()}
    return {path: _fitting(encodable(name)) for path, name in names.items()}


def path_identifier(path: str, layout: SkillLayout, category: str = "") -> str:
    """The path in its root. A skill at the top is named as if it were in `category`, if given."""
    name = _path_in_root(path, [os.fspath(root) for root in layout.roots])
    return _fitting(encodable(name if "/" in name or not category else f"{category}/{name}"))


def _path_in_root(path: str, roots: list[str]) -> str:
    return next((path[len(root) + 1 :] for root in roots if is_within(path, root)), path)


def _fitting(name: str) -> str:
    """The server's key takes 120 characters, suffixes included. One too long fails every report."""
    if len(name) <= 100:
        return name
    return f"{name[:91]}-{hashlib.sha256(name.encode()).hexdigest()[:8]}"
