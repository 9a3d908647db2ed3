"""Finds the skills in a tree. Every kind of source goes through here, so all give the same."""

import hashlib
import re
from collections import deque
from collections.abc import Callable, Iterator
from dataclasses import replace

from clawmanager_client._base.text import encodable
from clawmanager_client.skills._files import File, read_chunks
from clawmanager_client.skills._manifest import parse_manifest, why_not_text
from clawmanager_client.skills._model import SkillError
from clawmanager_client.skills._sources.base import Catalogue, Offer
from clawmanager_client.skills._sources.tree import (
    SUBMODULE,
    Expander,
    Folder,
    LeftOut,
    Link,
    Tree,
    resolve,
)

_NOT_SEARCHED = ("node_modules", ".venv", "venv", "site-packages")  # Other people's packages.
_FOLDER_NAME = re.compile(r"[^./\\][^/\\]{0,63}")


def by_content(file: File) -> str:
    with open(file.path, "rb") as content:
        return hashlib.file_digest(content, "sha256").hexdigest()[:32]


def by_status(file: File) -> str:
    return f"{file.status.st_size}-{file.status.st_ctime_ns}"


def catalogue_of(
    tree: Tree, trust: str, path: str = "", version: Callable[[File], str] = by_content
) -> Catalogue:
    """The outermost folders under `path` that have a `SKILL.md`."""
    top, expander, catalogue = _top(tree, path), Expander(tree), Catalogue([])
    chosen: dict[str, tuple[str, Offer]] = {}
    for place, folder, refusal in sorted(_skill_folders(top, catalogue.warnings), key=_preference):
        name = place.rpartition("/")[2] or top.name
        offer = _offer(name, dict(expander.files(folder)), trust, version)
        offer = replace(offer, refusal=refusal or offer.refusal)
        if folder is top:
            offer = _named_by_itself(offer, top)
        first, other = chosen.setdefault(offer.name, (place, offer))
        if other.versions != offer.versions:
            catalogue.warnings.append(encodable(f"{place} is left out: {first} has that name"))
    catalogue.offers = [offer for _, (_, offer) in sorted(chosen.items())]
    return catalogue


def _top(tree: Tree, path: str) -> Folder:
    """The folder at `path`, or the one skill that it only wraps."""
    for root in filter(None, (tree.root, tree.root.only_child())):
        if isinstance(top := resolve(root, path), Folder):
            while child := top.only_child():
                if child.name in _NOT_SEARCHED:
                    break
                top = child
            return top
    raise SkillError(f"it has no folder {path!r}")


def _skill_folders(top: Folder, warnings: list[str]) -> Iterator[tuple[str, Folder, str]]:
    """Each with its path, and with why it is refused.

    Those inside a refused one are refused too. Leaving them out would have them uninstalled.
    """
    # Real folders go on the left and links on the right, so a folder is met by its own path first.
    pending, seen = deque([("", top, "")]), set(top.lineage()) - {top}
    while pending:
        place, folder, refusal = pending.popleft()
        if folder in seen:
            continue
        seen.add(folder)
        if not isinstance(folder.entries.get("SKILL.md", folder), Folder):
            why = _why_no_manifest(folder)
            yield place, folder, refusal or (why and f"SKILL.md {why}")
            if not why:
                continue
            refusal = refusal or encodable(f"it lies under {place or '.'}/SKILL.md, which {why}")
        for name, entry in sorted(folder.entries.items()):
            path, node = f"{place}/{name}".lstrip("/"), resolve(folder, name)
            if isinstance(node, Folder) and name not in _NOT_SEARCHED:
                add = pending.append if isinstance(entry, Link) else pending.appendleft
                add((path, node, refusal))
            elif isinstance(node, LeftOut) and (node is SUBMODULE or "." not in name[1:]):
                # It may have held skills.
                warnings.append(encodable(f"{path} {node.why}"))


def _preference(found: tuple[str, Folder, str]) -> tuple[bool, int, str]:
    """Of two with one name: a visible one, then the one nearer the top, then the first."""
    place = found[0]
    return "/." in f"/{place}", place.count("/"), place


def _offer(
    name: str, nodes: dict[str, File | LeftOut], trust: str, version: Callable[[File], str]
) -> Offer:
    files = {path: node for path, node in sorted(nodes.items()) if isinstance(node, File)}
    return Offer(
        encodable(name),
        trust,
        {path: version(file) for path, file in files.items()},
        sum(file.status.st_size for file in files.values()),
        lambda path: read_chunks(files[path].path),
        left_out=[
            encodable(f"left out: {path} {node.why}")
            for path, node in sorted(nodes.items())
            if isinstance(node, LeftOut)
        ],
        refusal=_why_bad_names([name, *sorted(nodes)]),
    )


def _why_bad_names(paths: list[str]) -> str:
    bad = next((encodable(path) for path in paths if encodable(path) != path), "")
    return bad and f"the name {bad} is not UTF-8; save the names as UTF-8"


def _why_no_manifest(folder: Folder) -> str:
    manifest = resolve(folder, "SKILL.md")
    if isinstance(manifest, File):
        return why_not_text(next(read_chunks(manifest.path), b""))
    return manifest.why if isinstance(manifest, LeftOut) else "is a link to a folder"


def _named_by_itself(offer: Offer, top: Folder) -> Offer:
    """When a source is one skill, what wraps it differs with the kind of source."""
    name = "" if offer.refusal else parse_manifest("SKILL.md", offer.start()).name
    is_usable = _FOLDER_NAME.fullmatch(name) and name.isprintable()
    keys = (key for key, node in top.parent.entries.items() if node is top) if top.parent else ()
    return replace(offer, name=name if is_usable else offer.name, aliases=(offer.name, *keys))
