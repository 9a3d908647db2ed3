"""The one interface of a skill source, and the simplest source: a folder."""

import hashlib
import os
import stat
from abc import ABC, abstractmethod
from collections.abc import Callable, Iterable, Mapping
from dataclasses import dataclass, field
from pathlib import Path

from clawmanager_client._base.deadline import Deadline
from clawmanager_client.skills._discovery import discover
from clawmanager_client.skills._files import File, is_litter, read_chunks, walk
from clawmanager_client.skills._model import SkillError, SkillLayout, describe_os_error


@dataclass(frozen=True)
class Offer:
    """One skill that a source has."""

    name: str
    trust: str
    versions: Mapping[str, str]
    """By file: a text that changes when its content does."""
    size_bytes: int
    read: Callable[[str], Iterable[bytes]]


@dataclass
class Catalogue:
    offers: list[Offer]
    soul: Offer | None = None
    """Its one file is `SOUL.md`."""
    warnings: list[str] = field(default_factory=list)


class Source(ABC):
    name: str
    """How health and `skills list` call it. It holds no secret."""

    @abstractmethod
    def catalogue(self, scratch: Path, deadline: Deadline) -> Catalogue:
        """All that it has now, or a `SkillError`. Never a part: what is missing gets removed.

        The empty folder `scratch` lasts as long as the offers are used.
        """


class FolderSource(Source):
    def __init__(self, name: str, folder: Path, trust: str) -> None:
        self.name = name
        self._folder = folder
        self._trust = trust

    def catalogue(self, scratch: Path, deadline: Deadline) -> Catalogue:
        return Catalogue(offers_in(self._folder, self._trust, self._folder.name, _by_status))


def offers_in(
    folder: Path, trust: str, own_name: str, version: Callable[[File], str] | None = None
) -> list[Offer]:
    """The skill that `folder` is, under `own_name`, or else the outermost ones below it."""
    if not folder.is_dir():
        raise SkillError(f"{folder} is not a folder")
    if (folder / "SKILL.md").is_file():
        return [_offer(folder, own_name, trust, version or _by_content)]
    found = discover(SkillLayout([folder]))
    for error in found.unreadable.values():
        raise SkillError(describe_os_error(error))
    inside = os.path.realpath(folder) + "/"  # A link must not bring in a folder from elsewhere.
    paths = {Path(path) for path, real in found.skills.items() if real.startswith(inside)}
    outermost = sorted(path for path in paths if paths.isdisjoint(path.parents))
    return [_offer(path, path.name, trust, version or _by_content) for path in outermost]


def _offer(folder: Path, name: str, trust: str, version: Callable[[File], str]) -> Offer:
    files = {
        path: file
        for path, file in sorted(walk(folder, hidden=True))
        if stat.S_ISREG(file.status.st_mode)
        and not is_litter(path)
        and ".git" not in path.split("/")
    }
    versions = {path: version(file) for path, file in files.items()}
    size = sum(file.status.st_size for file in files.values())
    return Offer(name, trust, versions, size, lambda path: read_chunks(folder / path))


def _by_status(file: File) -> str:
    return f"{file.status.st_size}-{file.status.st_ctime_ns}"


def _by_content(file: File) -> str:
    with open(file.path, "rb") as content:
        return hashlib.file_digest(content, "sha256").hexdigest()[:32]
