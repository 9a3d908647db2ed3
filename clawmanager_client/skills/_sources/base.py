"""The one interface of a skill source."""

from abc import ABC, abstractmethod
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from pathlib import Path

from clawmanager_client._base.deadline import Deadline
from clawmanager_client.skills._archive import check_limits, safe_parts, write_file
from clawmanager_client.skills._files import read_chunks
from clawmanager_client.skills._manifest import parse_manifest
from clawmanager_client.skills._model import SkillManifest


@dataclass(frozen=True)
class Offer:
    """One skill that a source has."""

    name: str
    trust: str
    versions: Mapping[str, str]
    """By file: a text that changes when its content does."""
    size_bytes: int
    read: Callable[[str], Iterable[bytes]]
    aliases: Sequence[str] = ()
    """Its folder's name, if it goes by another."""
    left_out: Sequence[str] = ()
    refusal: str = ""
    """Why it cannot be installed. A version that is installed already stays."""
    is_doubtful: bool = False
    """A lone file with no front matter, which could as well be a server's error message."""
    is_built_in: bool = False
    """A copy of a skill that comes with the runtime, or is meant to."""
    listed: SkillManifest | None = None
    """What an index says of it."""
    fetch: "Callable[[], Offer] | None" = None
    """For one whose files are unknown until it is downloaded. It gives the offer that has them."""

    def manifest(self) -> SkillManifest:
        return self.listed or parse_manifest("SKILL.md", self.start())

    def other_names(self) -> tuple[str, ...]:
        return (*self.aliases, self.manifest().name)

    def answers_to(self, name: str) -> bool:
        return name.casefold() in map(str.casefold, (self.name, *self.other_names()))

    def start(self) -> bytes:
        """The first bytes of its `SKILL.md`."""
        return next(iter(self.read("SKILL.md")), b"") if "SKILL.md" in self.versions else b""

    def write_to(
        self, folder: Path, check: Callable[[], None], copies: Mapping[str, Path] | None = None
    ) -> None:
        """Create `folder`. The files that we have `copies` of are not fetched."""
        if self.fetch:
            self.fetch().write_to(folder, check)
            return
        paths = {name: safe_parts(name) for name in self.versions}
        levels = max(map(len, paths.values()), default=0)
        check_limits(len(paths), self.size_bytes, levels, folder.parent)
        received = 0

        def counted(chunks: Iterable[bytes]) -> Iterator[bytes]:
            nonlocal received
            for chunk in chunks:
                received += len(chunk)
                check_limits(0, received, 0)
                yield chunk

        folder.mkdir()
        for name, parts in paths.items():
            chunks = read_chunks(copies[name]) if copies and name in copies else self.read(name)
            write_file(folder.joinpath(*parts), counted(chunks), check)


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
