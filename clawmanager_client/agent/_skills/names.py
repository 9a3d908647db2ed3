"""The names under which skills are listed and uploaded, chosen so that the library is safe.

The server files a skill under the key of its identifier. An upload replaces whichever skill has
that key, even the library's, and we cannot know the library's keys. So a package is always
uploaded under a *suffixed name*, `<identifier>-<8 hex digits>`, which no library has. Packages are
shared by hash, so the skill's own row gets it too.

A skill is listed under its path in the root if it can be, and otherwise under a suffixed name.
"""

import secrets
import zlib
from collections.abc import Collection, Container, Iterable
from dataclasses import replace
from pathlib import Path

from clawmanager_client.agent._skills.locations import NO_PATH, Locations
from clawmanager_client.agent._skills.row import SkillRow
from clawmanager_client.skills._discovery import path_identifier
from clawmanager_client.skills._model import LIBRARY, Skill
from clawmanager_client.skills._store.store import SkillStore


class SkillNames:
    def __init__(self, store: SkillStore, runtime_name: str, *, in_lite_pod: bool) -> None:
        self._layout = store.layout
        self._runtime_name = runtime_name
        self.locations = Locations(store, in_lite_pod=in_lite_pod)
        self._bundled: Collection[str] = ()
        self._bundled_upload_name = shared_upload_name("bundled-skills", runtime_name)

    def read_bundled_names(self) -> None:
        self._bundled = self._layout.bundled_names()

    def row_for(
        self,
        skill: Skill,
        before: SkillRow | None,
        taken: Iterable[Container[str]],
        *,
        is_twin: bool,
    ) -> SkillRow:
        """`before` is its folder's present row. `taken` has the keys that it cannot have.

        A detach names only a row's id and its folder's name. So the second of two folders with one
        name gets a suffixed name too: an upload then lands on its own row, and tells us the id.
        """
        path = str(skill.path)
        name, upload = path_identifier(path, self._layout), ""
        if before:  # A new key would cost the row, so the key stays while the folder does.
            name, upload = before.identifier, before.upload_name
        elif skill.is_one_of(self._bundled):
            name = path_identifier(path, self._layout, category=self._runtime_name)
            upload = self._bundled_upload_name
        row = replace(SkillRow.of(skill, name), upload_name=upload)
        if skill.source == LIBRARY:
            return self.located(row)
        # As no path, its key is made from the whole name. A discovered skill holds its key for
        # good, so the runtime's own always leave the short ones free.
        choices = [row, replace(row, identifier=NO_PATH + name.removeprefix(NO_PATH))]
        if upload == self._bundled_upload_name:
            del choices[0]
        for choice in map(self.located, choices if before or not is_twin else ()):
            if not any(key in keys for key in choice.keys for keys in taken):
                return choice
        return self.listed_as(row, unused_name(skill))

    def listed_as(self, row: SkillRow, suffixed_name: str) -> SkillRow:
        return self.located(replace(row, identifier=suffixed_name, upload_name=suffixed_name))

    def located(self, row: SkillRow) -> SkillRow:
        path = row.skill.path if row.skill else Path(row.path)
        identifier = self.locations.identifier(row.identifier, path)
        install_path = self.locations.install_path(identifier, path)
        return replace(row, identifier=identifier, install_path=install_path)


def upload_name(row: SkillRow) -> str:
    # July's server gives this very name to the duplicate that it makes of a library skill.
    return row.upload_name or f"{row.identifier.removeprefix(NO_PATH)}-{row.content_md5[:8]}"


def shared_upload_name(purpose: str, runtime_name: str) -> str:
    """One name for many packages, so that they make one extra row, not dozens."""
    return f"{purpose}-{zlib.crc32(runtime_name.encode()):08x}"


def unused_name(skill: Skill) -> str:
    return f"{skill.identifier}-{secrets.token_hex(4)}"
