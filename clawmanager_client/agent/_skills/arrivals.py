"""Tells the skill folders that a Lite pod's server has written from the tenant's own."""

import threading
from collections.abc import Iterable, Sequence
from contextlib import suppress
from pathlib import Path

import pydantic

from clawmanager_client import models
from clawmanager_client._base.storage import fresh_status
from clawmanager_client.agent._commands.journal import Entry, Journal
from clawmanager_client.agent._skills.request import SkillRequest
from clawmanager_client.agent._skills.row import INJECTED, Row
from clawmanager_client.agent._skills.skill_list import list_path
from clawmanager_client.skills._model import LIBRARY, Skill
from clawmanager_client.skills._store.store import SkillStore

_STAGING = ".tmp"
_WRITING_SECONDS = 60  # The longest that the server is taken to need for one folder.


class Arrivals:
    """The server builds a folder in `skills/.tmp`, and moves it to the top of the root.

    So a folder is the server's if its content is new to us, and it is a little older than the last
    change of `.tmp`. Both times come from the volume, so no two clocks are compared. Reported as a
    local skill, it would become a second skill of that name.
    """

    def __init__(self, store: SkillStore, journal: Journal, *, in_lite_pod: bool) -> None:
        self._store = store
        self._journal = journal
        self._root = store.layout.roots[0]
        self._in_lite_pod = in_lite_pod
        self._lock = threading.Lock()  # Guards `_listed`.
        self._listed: set[tuple[str, str]] = set()
        """The path and hash of each skill that was last found listable."""
        self._earliest = self.last_write() - _WRITING_SECONDS
        with suppress(OSError):  # The server may have written several while we were stopped.
            self._earliest = list_path(store).stat().st_mtime

    def remember(self, rows: Iterable[Row]) -> None:
        """What was listed before the agent started."""
        self._listed = {(row.path, row.content_md5) for row in rows}

    def last_write(self) -> float:
        status = fresh_status(self._root / _STAGING) if self._in_lite_pod else None
        return status.st_mtime if status else 0

    def forget_before(self, last_write: float) -> None:
        """All that had arrived by then has been taken in."""
        self._earliest = max(self._earliest, last_write - _WRITING_SECONDS)

    def unclaimed(self) -> list[Skill]:
        """Those that are neither on record as the library's, nor awaiting an install command."""
        if not (last_write := self.last_write()):
            return []
        awaited = self.awaiting_install()
        with self._lock:
            skills = (skill for skill in self._store.skills if skill.path not in awaited)
            return [skill for skill in skills if self._has_arrived(skill, last_write)]

    def is_as_old_as(self, skill: Skill, last_write: float) -> bool:
        """Whether its place and its time fit a folder that the server wrote up to then."""
        with suppress(OSError):
            is_at_top = skill.path.parent == self._root
            return is_at_top and self._earliest < skill.path.lstat().st_mtime <= last_write
        return False

    def awaiting_install(self) -> set[Path]:
        rows = filter(None, map(row_to_install, self._journal.to_do()))
        return {self._root / row.identifier for row in rows}

    def listable(self) -> Sequence[Skill]:
        """The store's skills, less those that an install or an adoption is about to claim."""
        if not self._in_lite_pod:
            return self._store.skills
        last_write, awaited = self.last_write(), self.awaiting_install()
        with self._lock:
            skills = self._store.skills
            arrived = {skill.path for skill in skills if self._has_arrived(skill, last_write)}
            self._listed = {(str(s.path), s.content_md5) for s in skills if s.path not in arrived}
        held = arrived | awaited
        return tuple(skill for skill in skills if skill.source == LIBRARY or skill.path not in held)

    def _has_arrived(self, skill: Skill, last_write: float) -> bool:
        if not last_write or (str(skill.path), skill.content_md5) in self._listed:
            return False
        return (skill.origin is None or skill.edited) and self.is_as_old_as(skill, last_write)


def row_to_install(entry: Entry) -> Row | None:
    """The row that the server made when it queued this command, if the user attached a skill."""
    command = entry.command
    if command.command_type == "install_skill":
        with suppress(pydantic.ValidationError):
            skill = SkillRequest.of(models.SkillPayload.model_validate(command.payload or {}))
            if skill.skill_id and command.idempotency_key.startswith("install-skill-"):
                return Row(skill.name, skill.content_md5, INJECTED, skill.skill_id, skill.version)
    return None
