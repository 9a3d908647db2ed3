"""The names under which skills are listed and uploaded, chosen so that the library is safe.

The server files a skill under the key of its identifier. An upload replaces whichever skill has
that key, even the library's, and we cannot know the library's keys. So a package is always
uploaded under a *suffixed name*, `<identifier>-<8 hex digits>`, which no library has. Packages are
shared by hash, so the skill's own row gets it too.

A skill is listed under its plain identifier if it can be, and otherwise under a suffixed name.
"""

import secrets
import zlib
from collections.abc import Collection, Container, Iterable
from dataclasses import replace

from clawmanager_client.agent._skills.row import Row
from clawmanager_client.skills._discovery import path_identifier
from clawmanager_client.skills._model import LIBRARY, Skill, SkillLayout, skill_key


class SkillNames:
    def __init__(self, layout: SkillLayout, runtime_name: str) -> None:
        self._layout = layout
        self._runtime_name = runtime_name
        self._bundled: Collection[str] = ()

    def read_bundled_names(self) -> None:
        self._bundled = self._layout.bundled_names()

    def row_for(
        self, skill: Skill, before: Row | None, taken: Iterable[Container[str]], *, is_twin: bool
    ) -> Row:
        """`before` is its folder's present row. `taken` has the keys that it cannot have.

        A detach names only a row's id and its folder's name. So the second of two folders with one
        name gets a suffixed name too: an upload then lands on its own row, and tells us the id.
        """
        if skill.source == LIBRARY:
            return Row.of(skill, skill.identifier)
        if before:  # A new name would cost the row, so the name stays while the folder does.
            row = replace(Row.of(skill, before.identifier), upload_name=before.upload_name)
        elif self._is_bundled(skill):
            row = self._bundled_row(skill)
        else:
            row = Row.of(skill, skill.identifier)
        if (is_twin and not before) or any(row.key in keys for keys in taken):
            return listed_as(row, unused_name(skill))
        return row

    def _is_bundled(self, skill: Skill) -> bool:
        names = self._bundled
        return skill.origin is None and (skill.name in names or skill.path.name in names)

    def _bundled_row(self, skill: Skill) -> Row:
        """A discovered skill holds its key for good, so the runtime's own leave short ones free."""
        name = path_identifier(str(skill.path), self._layout, category=self._runtime_name)
        # They share one name for uploads, so that a first start makes one extra row, not dozens.
        shared = f"bundled-skills-{zlib.crc32(self._runtime_name.encode()):08x}"
        return replace(Row.of(skill, name), upload_name=shared)


def upload_name(row: Row) -> str:
    if row.upload_name:
        return row.upload_name
    if not skill_key(row.identifier):
        return row.identifier  # Its key is the start of its hash, which is as safe as a suffix.
    # The server gives this very name to the duplicate that it makes of a library skill.
    return f"{row.identifier}-{row.content_md5[:8]}"


def unused_name(skill: Skill) -> str:
    return f"{skill.identifier}-{secrets.token_hex(4)}"


def listed_as(row: Row, suffixed_name: str) -> Row:
    return replace(row, identifier=suffixed_name, upload_name=suffixed_name)
