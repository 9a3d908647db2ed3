"""Tells the skills that a user has attached, and that are yet to be installed, from local ones."""

from collections.abc import Sequence
from contextlib import suppress
from pathlib import Path

import pydantic

from clawmanager_client import models
from clawmanager_client._base.errors import ClawManagerError
from clawmanager_client.agent._commands.journal import Entry, Journal
from clawmanager_client.agent._commands.poller import Poller
from clawmanager_client.agent._core.shared import Shared
from clawmanager_client.agent._home.modes import was_reset
from clawmanager_client.agent._skills.request import SkillRequest
from clawmanager_client.agent._skills.row import INJECTED, Row
from clawmanager_client.skills._model import Skill
from clawmanager_client.skills._store.store import SkillStore

_HOLD_SECONDS = 20  # The server resets the whole home before it queues the command.
_POLL_SECONDS = 5


class Arrivals:
    """In a Lite pod the server writes the folder, and only then queues its install command.

    Reported in between, the folder would become a second, local skill of that name.
    """

    def __init__(self, store: SkillStore, poller: Poller, journal: Journal, shared: Shared) -> None:
        self._store = store
        self._poller = poller
        self._journal = journal
        self._home, self._in_lite_pod = shared.options.home, shared.options.in_lite_pod
        self._now = shared.clock.now
        self._checked: set[Path] = set()
        self._held_until: dict[Path, float] = {}

    @property
    def is_holding(self) -> bool:
        """Whether `check` has to be called again soon."""
        return bool(self._held_until)

    def check(self) -> None:
        """Hold back a folder that came with a reset of modes, until its command is in."""
        if not self._in_lite_pod:
            return
        unclaimed = {skill.path for skill in self._store.skills if not skill.origin}
        new, now = unclaimed - self._checked, self._now()
        held = {}
        if new and was_reset(self._home, self._store.state_dir):
            held = {path: self._held_until.get(path, now + _HOLD_SECONDS) for path in new}
        if new:
            with suppress(ClawManagerError):  # A failing poll must not hold up every report.
                self._poller.take_all(_POLL_SECONDS)
        self._held_until = {path: until for path, until in held.items() if until > now}
        self._checked = unclaimed - self._held_until.keys()

    def listable(self) -> Sequence[Skill]:
        if not self._in_lite_pod:
            return self._store.skills
        rows = filter(None, map(row_to_install, self._journal.to_do()))
        local = self._checked - {self._store.layout.roots[0] / row.identifier for row in rows}
        return tuple(skill for skill in self._store.skills if skill.origin or skill.path in local)


def row_to_install(entry: Entry) -> Row | None:
    """The row that the server made when it queued this command, if the user attached a skill."""
    command = entry.command
    if command.command_type == "install_skill":
        with suppress(pydantic.ValidationError):
            skill = SkillRequest.of(models.SkillPayload.model_validate(command.payload or {}))
            if skill.skill_id and command.idempotency_key.startswith("install-skill-"):
                return Row(skill.name, skill.content_md5, INJECTED, skill.skill_id, skill.version)
    return None
