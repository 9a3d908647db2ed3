"""Tells the skill folders that a Lite pod's server has written from the tenant's own."""

import threading
from collections.abc import Callable, Iterable, Sequence
from contextlib import suppress
from pathlib import Path

import pydantic

from clawmanager_client import models
from clawmanager_client._base.storage import fresh_status, walk_status
from clawmanager_client.agent._commands.journal import JournalEntry
from clawmanager_client.agent._skills.request import SkillRequest
from clawmanager_client.agent._skills.row import INJECTED, SkillRow
from clawmanager_client.agent._skills.skill_list import list_path
from clawmanager_client.skills._model import LIBRARY, Skill
from clawmanager_client.skills._store.store import SkillStore

_STAGING = ".tmp"
_WRITING_SECONDS = 60  # The longest that the server is taken to need for one folder.
_Stamp = tuple[int, float]
"""The inode and time of a folder at the top of the root. An edit in place changes neither."""


class Arrivals:
    """The server builds a folder in `skills/.tmp`, and moves it to the top of the root.

    So a folder is the server's if its content is new to us, and it is a little older than the last
    change of `.tmp`. Both times come from the volume, so no two clocks are compared. Reported as a
    local skill, it would become a second skill of that name.
    """

    def __init__(
        self, store: SkillStore, to_do: Callable[[], Iterable[JournalEntry]], *, in_lite_pod: bool
    ) -> None:
        self._store = store
        self._to_do = to_do
        self._root = store.layout.roots[0]
        self._in_lite_pod = in_lite_pod
        self._lock = threading.Lock()  # Guards `_listed`.
        self._listed: dict[Path, tuple[str, _Stamp | None]] = {}
        """The hash of each skill that was last found listable, and its stamp at that hash."""
        self._earliest = self.last_write() - _WRITING_SECONDS
        with suppress(OSError):  # The server may have written several while we were stopped.
            self._earliest = list_path(store).stat().st_mtime - _WRITING_SECONDS

    def remember(self, rows: Iterable[SkillRow]) -> None:
        """Take the rows of the last inventory before the agent started."""
        self._listed = {Path(row.path): (row.content_md5, None) for row in rows}

    def last_write(self) -> float:
        status = fresh_status(self._root / _STAGING) if self._in_lite_pod else None
        return status.st_mtime if status else 0

    def forget_before(self, last_write: float) -> None:
        """Every folder that the server wrote up to that time has been adopted."""
        self._earliest = max(self._earliest, last_write - _WRITING_SECONDS)

    def unclaimed(self) -> list[Skill]:
        """New folders that are not yet recorded as library skills, and await no install command."""
        if not (last_write := self.last_write()):
            return []
        awaited = self.awaiting_install()
        with self._lock:
            skills = (skill for skill in self._store.skills if skill.path not in awaited)
            return [skill for skill in skills if self._has_arrived(skill, last_write)]

    def is_as_old_as(self, skill: Skill, last_write: float) -> bool:
        """Whether the server could have written this folder, judging by its place and time."""
        stamp = self._stamp(skill)
        if stamp is None or not self._earliest < stamp[1] <= last_write:
            return False
        return all(status.st_mtime <= last_write for _, status in walk_status(skill.path))

    def awaiting_install(self) -> set[Path]:
        rows = filter(None, map(row_to_install, self._to_do()))
        return {self._root / row.identifier for row in rows}

    def listable(self) -> Sequence[Skill]:
        """The store's skills, less those that an install or an adoption is about to claim."""
        if not self._in_lite_pod:
            return self._store.skills
        last_write, awaited = self.last_write(), self.awaiting_install()
        with self._lock:
            skills = self._store.skills
            arrived = {skill.path for skill in skills if self._has_arrived(skill, last_write)}
            self._listed = {s.path: self._as_listed(s) for s in skills if s.path not in arrived}
        held = arrived | awaited
        return tuple(skill for skill in skills if skill.source == LIBRARY or skill.path not in held)

    def _has_arrived(self, skill: Skill, last_write: float) -> bool:
        md5, stamp = self._listed.get(skill.path, ("", None))
        if not last_write or md5 == skill.content_md5 or (skill.origin and not skill.edited):
            return False
        return self._stamp(skill) != stamp and self.is_as_old_as(skill, last_write)

    def _as_listed(self, skill: Skill) -> tuple[str, _Stamp | None]:
        # An old stamp is kept, since the folder may have been replaced after the scan.
        known = self._listed.get(skill.path)
        is_current = known is not None and known[0] == skill.content_md5
        return known if known and is_current else (skill.content_md5, self._stamp(skill))

    def _stamp(self, skill: Skill) -> _Stamp | None:
        with suppress(OSError):
            if skill.path.parent == self._root:
                status = skill.path.lstat()
                return status.st_ino, status.st_mtime
        return None


def row_to_install(entry: JournalEntry) -> SkillRow | None:
    """The row that the server made when it queued this command, if the user attached a skill."""
    command = entry.command
    if command.command_type == "install_skill":
        with suppress(pydantic.ValidationError):
            skill = SkillRequest.of(models.SkillPayload.model_validate(command.payload or {}))
            if skill.skill_id and command.idempotency_key.startswith("install-skill-"):
                return SkillRow(
                    skill.name, skill.content_md5, INJECTED, skill.skill_id, skill.version
                )
    return None
