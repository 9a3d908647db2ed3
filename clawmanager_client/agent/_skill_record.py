"""A skill on disk, as the server is told of it."""

from clawmanager_client import models
from clawmanager_client._text import encodable, scrub
from clawmanager_client.skills._model import CONFIG, LIBRARY, Skill

WIRE_SOURCES = {LIBRARY: "injected_by_clawmanager", CONFIG: "bootstrap_config"}


def record_of(skill: Skill, runtime_name: str) -> models.SkillRecord:
    manifest, library = skill.manifest, skill.origin if skill.source == LIBRARY else None
    metadata = {
        "runtime": runtime_name,
        "manifest": manifest.file,
        "name": skill.name,
        "description": manifest.description,
        "version": manifest.version,
        "author": manifest.author,
        "tags": manifest.tags,
        "origin": skill.source,
        "edited": skill.edited,
    }
    return models.SkillRecord(
        identifier=skill.identifier,
        content_md5=skill.content_md5,
        # Never an id of our own making: the server would read `5-day-forecast` as library skill 5.
        skill_id=(library and library.skill_id) or None,
        skill_version=(library.skill_version if library else manifest.version) or None,
        install_path=encodable(str(skill.path))[-1024:],
        source=WIRE_SOURCES.get(skill.source, "discovered_in_instance"),
        type=f"{runtime_name}-skill",
        size_bytes=skill.size_bytes,
        file_count=skill.file_count,
        metadata=scrub({name: value for name, value in metadata.items() if value}),
    )
