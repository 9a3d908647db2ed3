"""Spaces out the reports of a skill that keeps changing, such as one that writes its own log."""

import math
import os
from collections.abc import Callable
from dataclasses import dataclass

from clawmanager_client.skills._discovery import lineage

_PROMPT_REPORTS = 3
_FIRST_PAUSE, _LONGEST_PAUSE = 4, 900
_QUIET_SECONDS = 60


@dataclass
class _Restless:
    reports: int = 0
    due: float = 0
    changed_at: float = 0
    is_held: bool = False

    @property
    def release_at(self) -> float:
        return min(self.due, self.changed_at + _QUIET_SECONDS)


class ReportThrottle:
    def __init__(self, now: Callable[[], float]) -> None:
        self._now = now
        self._skills: dict[str, _Restless] = {}

    def is_held(self, folder: str) -> bool:
        return folder in self._skills and self._skills[folder].is_held

    def next_release(self) -> float:
        return min(
            (skill.release_at for skill in self._skills.values() if skill.is_held), default=math.inf
        )

    def paths_to_read(self, changed: set[str]) -> set[str]:
        """Drop the paths inside throttled skills, and add the skills whose pause has ended."""
        now, paths = self._now(), set()
        for folder, skill in list(self._skills.items()):
            if skill.is_held and now >= skill.release_at:
                skill.is_held = False
                paths.add(folder)
            if not skill.is_held and now - skill.changed_at >= _QUIET_SECONDS:
                del self._skills[folder]
        for path in changed:
            folder = next((above for above in lineage(path) if above in self._skills), "")
            is_deletion = folder and (path == folder or not os.path.isdir(folder))
            if not folder or is_deletion or not self._holds(self._skills[folder]):
                paths.add(path)
        return paths

    def note_change(self, folder: str) -> None:
        """A scan has found new content there."""
        if not self._holds(skill := self._skills.setdefault(folder, _Restless())):
            skill.reports += 1
            if (extra := skill.reports - _PROMPT_REPORTS) >= 0:
                skill.due = self._now() + min(_FIRST_PAUSE * 2 ** min(extra, 10), _LONGEST_PAUSE)

    def forget(self, folder: str) -> None:
        self._skills.pop(folder, None)

    def _holds(self, skill: _Restless) -> bool:
        skill.changed_at = self._now()
        skill.is_held = skill.changed_at < skill.due
        return skill.is_held
