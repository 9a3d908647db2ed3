"""The types and terms that the rest of this package uses."""

import functools
import re
import unicodedata
from collections.abc import Callable, Collection, Iterable, Sequence
from dataclasses import KW_ONLY, dataclass, field
from pathlib import Path
from typing import Protocol

from clawmanager_client._base.errors import ClawManagerError, SettingsError

LIBRARY = "library"
CONFIG = "config"
TENANT = "tenant"
AHEAD_OF_BUNDLED = (LIBRARY, TENANT)
"""The sources for whose skills a bundled one is set aside."""


class SkillError(ClawManagerError):
    """A skill could not be read, packed, installed or removed. Nothing was changed."""


class NameClash(SkillError):
    """Another skill has the name, or the place."""


class PersonaFile(Protocol):
    path: Path

    def stock_text(self) -> str: ...
    def find_problem(self, text: str) -> str: ...


@dataclass(frozen=True)
class SkillLayout:
    """Where a runtime keeps its skills, and which folders it would load."""

    roots: Sequence[Path]
    """The folders to search, at any depth. Installs go to the first."""

    skip: frozenset[str] = frozenset({".git", "node_modules", "__pycache__"})
    """Folder names that are never searched. By default `.git`, `node_modules` and `__pycache__`."""

    skip_in_skill: frozenset[str] = frozenset()
    """Folder names that are not searched directly under a skill."""

    scratch: str = ".git/clawmanager"
    """A path under a root, through a skipped name, to stage in when that root is another mount."""

    _: KW_ONLY
    bundled_folder: Path | None = None
    """The skills that come with the runtime, which `skills tenant create` copies."""
    optional_folder: Path | None = None
    """Skills that come with it, but are not installed. `skills search` and `add` find them."""
    bundled_names: Callable[[], Collection[str]] = frozenset
    """The skills that the runtime installs by itself. Hubs leave these alone.

    They are reported as `./category/name`, which leaves the short names to the user's library.
    With `other_names`, one is set aside while the library's or the tenant's has its name.
    """
    find_problem: Callable[[Path], str] | None = None
    """Why the runtime would hide the skill in a folder, or misread its `SKILL.md`, if it would."""
    other_names: Callable[[Path | None], Iterable[tuple[str, Path]]] | None = None
    """Set this if the runtime cannot load two skills of one name, and clashes will be refused.

    It yields what else answers to a name, and where: inside that folder, or with None anywhere.
    A path that ends in `SKILL.md` is a skill outside `roots` that the runtime lists.
    """
    persona: PersonaFile | None = None
    """The file that a tenant's persona is synced to.

    It has a `path`, a `stock_text()` that may be replaced, and a `find_problem(text)` that says
    why the runtime would not load a text.
    """


@dataclass(frozen=True, slots=True)
class SkillManifest:
    """What a skill says about itself."""

    file: str = ""
    name: str = ""
    description: str = ""
    version: str = ""
    author: str = ""
    tags: Sequence[str] = ()
    problem: str = ""


@dataclass(frozen=True, slots=True)
class Origin:
    """Who asked for a skill."""

    source: str
    """`library`, `config`, or the name of a skill source."""
    skill_id: str = ""
    skill_version: str = ""
    trust: str = ""


@dataclass(frozen=True, slots=True)
class Provenance:
    """What we put in a folder, so that a later edit can be told from it."""

    origin: Origin
    package_md5: str
    """The fingerprint by which the platform knows the package."""
    portable_md5: str
    """The fingerprint of `portable_files`, which is what a scan computes."""
    tree_sha256: str
    """Covers hidden files and links too."""
    litter: Sequence[str] = ()
    """The `__pycache__` and `Thumbs.db` files that the package itself brought."""
    absent: bool = False
    """The folder went away. The record applies again if it is soon back, or holds the same."""

    @property
    def is_synced(self) -> bool:
        """Whether a skill source gave it, and not the platform."""
        return self.origin.source not in (LIBRARY, CONFIG)


@dataclass(frozen=True, slots=True)
class Skill:
    path: Path
    identifier: str
    content_md5: str
    size_bytes: int
    file_count: int
    manifest: SkillManifest
    origin: Origin | None
    edited: bool
    """Whether its visible files differ from what we installed."""
    platform_id: str = field(default="", compare=False)
    """The server's id of a skill that we uploaded. Used to find the skill, and never sent."""

    @property
    def name(self) -> str:
        return self.manifest.name or self.path.name

    @property
    def names(self) -> set[str]:
        """Its own name, and its folder's."""
        return {self.name, self.path.name}

    def is_one_of(self, bundled_names: Collection[str]) -> bool:
        return self.origin is None and any(name in bundled_names for name in self.names)

    @property
    def source(self) -> str:
        return self.origin.source if self.origin else "local"

    @property
    def key(self) -> str:
        """The name by which the server files it."""
        return skill_key(self.identifier) or self.content_md5[:16]


@functools.lru_cache(maxsize=16_384)
def skill_key(identifier: str) -> str:
    kept = re.sub(r"[^a-z0-9-]", "", re.sub(r"[ _.]", "-", identifier.lower()))
    return re.sub(r"-+", "-", kept).strip("-")


@functools.lru_cache(maxsize=16_384)
def server_path(text: str) -> str:
    """The path below the skills root that servers since August read in a name, if any."""
    parts = [part.strip() for part in text.strip().replace("\\", "/").strip("/").split("/")]
    is_path = len(parts) <= 2 and all(part and not part.startswith(".") for part in parts)
    return "/".join(parts) if is_path and ".." not in text else ""


@functools.lru_cache(maxsize=16_384)
def path_key(identifier: str) -> str:
    """The key since August: only a path's last part counts, and so do letters of any script."""
    name = server_path(identifier).rpartition("/")[2]
    return _unicode_key(name) or _unicode_key(identifier)


def _unicode_key(name: str) -> str:
    # Accents are dropped, since the server's database compares keys without them.
    plain = re.sub(r"[ _.]", "-", unicodedata.normalize("NFKD", name).lower())
    return re.sub(r"-+", "-", re.sub(r"[^\w-]", "", plain)).strip("-")


def attach_folder(runtime_type: str) -> str:
    """Where in a Lite tenant's home ClawManager itself writes an attached skill."""
    return "workspace/skills" if runtime_type == "openclaw" else "skills"


def check_lite_layout(layout: SkillLayout, runtime_type: str, home: Path, whose: str) -> None:
    if layout.roots[0] != home / (folder := attach_folder(runtime_type)):
        raise SettingsError(
            f"ClawManager puts a Lite tenant's skills in <persistent dir>/{folder}, "
            f"so that must be the first root of the {whose}'s skill_layout"
        )


def describe_os_error(error: OSError) -> str:
    reason = error.strerror or str(error)
    return f"{reason}: {error.filename}" if error.filename else reason
