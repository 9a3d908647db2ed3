"""A skill on disk, as the server is told of it."""

from dataclasses import dataclass, field
from typing import Self

from clawmanager_client import models
from clawmanager_client._base.text import scrub
from clawmanager_client.skills._model import CONFIG, LIBRARY, Skill, path_key, skill_key

INJECTED, DISCOVERED = "injected_by_clawmanager", "discovered_in_instance"
WIRE_SOURCES = {LIBRARY: INJECTED, CONFIG: "bootstrap_config"}


@dataclass(frozen=True, slots=True)
class SkillRow:
    """One line of the platform's list of this instance's skills."""

    identifier: str
    content_md5: str
    source: str
    skill_id: str = ""
    """Never an id of our own making: the server would read `5-day-forecast` as library skill 5."""
    skill_version: str = ""
    path: str = ""
    upload_name: str = field(default="", compare=False)
    """The name that its packages go under, once one is chosen."""
    skill: Skill | None = None
    """None if the folder has not been seen since the agent started."""
    install_path: str = ""
    """`path`, as `Locations` spells it for the server."""

    @classmethod
    def of(cls, skill: Skill, identifier: str) -> Self:
        library = skill.origin if skill.source == LIBRARY else None
        return cls(
            identifier,
            skill.content_md5,
            WIRE_SOURCES.get(skill.source, DISCOVERED),
            library.skill_id if library else "",
            library.skill_version if library else skill.manifest.version,
            str(skill.path),
            skill=skill,
        )

    @property
    def key(self) -> str:
        return skill_key(self.identifier) or self.content_md5[:16]

    @property
    def keys(self) -> set[str]:
        """Its key on every server."""
        return {self.key, path_key(self.identifier) or self.key}

    @property
    def id(self) -> str:
        """What the server tells rows apart by."""
        return f"#{self.skill_id}" if self.skill_id else self.key

    def record(self, runtime_name: str) -> models.SkillRecord:
        record = models.SkillRecord(
            identifier=self.identifier,
            content_md5=self.content_md5,
            skill_id=self.skill_id or None,
            skill_version=self.skill_version or None,
            install_path=self.install_path or None,
            source=self.source,
            type=f"{runtime_name}-skill",
        )
        if skill := self.skill:
            record.size_bytes, record.file_count = skill.size_bytes, skill.file_count
            record.metadata = _metadata(skill, runtime_name)
        return record


def _metadata(skill: Skill, runtime_name: str) -> dict[str, object]:
    metadata = {
        "runtime": runtime_name,
        "manifest": skill.manifest.file,
        "name": skill.name,
        "description": skill.manifest.description,
        "version": skill.manifest.version,
        "author": skill.manifest.author,
        "tags": skill.manifest.tags,
        "origin": skill.source,
        "edited": skill.edited,
    }
    return dict(scrub({name: value for name, value in metadata.items() if value}))
