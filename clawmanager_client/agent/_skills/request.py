"""Which skill a command means. Servers and agents have spelled that in many ways."""

import os
import re
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Self

from clawmanager_client import models
from clawmanager_client.skills._model import LIBRARY, Skill, SkillError, skill_key


@dataclass(frozen=True)
class SkillRequest:
    name: str = ""
    path: str = ""
    skill_id: str = ""
    version: str = ""
    content_md5: str = ""
    action: str = ""

    @classmethod
    def of(cls, payload: models.SkillPayload) -> Self:
        def first(*values: str | int | None) -> str:
            return next((str(value) for value in values if value not in (None, "")), "")

        return cls(
            name=first(payload.target_name, payload.identifier, payload.skill_name),
            path=first(payload.target_path, payload.install_path),
            skill_id=first(payload.skill_id),
            version=first(payload.skill_version, payload.skill_version_id),
            content_md5=first(payload.content_md5, payload.content_hash, payload.md5).lower(),
            action=first(payload.action, payload.risk_action).strip().lower(),
        )

    def __str__(self) -> str:
        known_as = self.name or self.path or self.skill_id or self.content_md5
        return f"skill {known_as!r}" if known_as else "the skill"

    def subjects(self, skills: Sequence[Skill]) -> frozenset[str]:
        """Every name by which another command could mean the same skill."""
        names = {skill_key(self.name), skill_key(Path(self.path).name), self.content_md5}
        names |= {_number(self.skill_id), _number(self.name)}
        names |= {skill_key(skill.path.name) for skill in self.matches(skills)}
        return frozenset(names - {""})

    def matches(self, skills: Sequence[Skill]) -> list[Skill]:
        """The skills that fit best: by path, id, name, the `skill-<n>` form, then skill key."""
        name, number = self.name, _number(self.skill_id)
        if self.path:
            return [skill for skill in skills if skill.path == Path(os.path.normpath(self.path))]
        tests: list[Callable[[Skill], bool]] = [
            lambda skill: bool(number) and _known_number(skill) == number,
            lambda skill: name in (skill.identifier, skill.path.name),
            lambda skill: name.startswith("skill-") and _known_number(skill) == _number(name) != "",
            # With an id it means one skill, not whichever calls itself that.
            lambda skill: name == skill.key or (name == skill.name and not number),
        ]
        # A namesake that the platform knows under another id is not what it means.
        skills = [s for s in skills if not number or _library_number(s) in ("", number)]
        found = (list(filter(test, skills)) for test in tests)
        best = next(filter(None, found), [])
        return [s for s in best if not number or _known_number(s) in ("", number)] or best

    def the_one(self, skills: Sequence[Skill]) -> Skill | None:
        found = self.matches(skills)
        if len(found) > 1:
            paths = ", ".join(str(skill.path) for skill in found[:5])
            raise SkillError(f"the name is ambiguous: {paths}; give a target_path")
        return found[0] if found else None


def _known_number(skill: Skill) -> str:
    return _library_number(skill) or _number(skill.platform_id)


def _library_number(skill: Skill) -> str:
    return _number(skill.origin.skill_id) if skill.origin and skill.source == LIBRARY else ""


def _number(skill_id: str) -> str:
    """`skill_5`, `skill-5` and `5` are one id."""
    match = re.fullmatch(r"(?:skill[-_])?(\d+)", skill_id)
    return match[1] if match else ""
