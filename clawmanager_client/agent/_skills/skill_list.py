"""What the platform should list: the skills on disk, and those that were there a moment ago."""

import math
import threading
from collections.abc import Callable, Sequence
from dataclasses import fields, replace
from itertools import islice
from pathlib import Path
from typing import Any

from clawmanager_client._base.clock import Clock
from clawmanager_client._base.state_file import StateFile
from clawmanager_client.agent._skills.locations import NO_PATH
from clawmanager_client.agent._skills.names import SkillNames, unused_name, upload_name
from clawmanager_client.agent._skills.row import INJECTED, SkillRow
from clawmanager_client.skills._discovery import is_within
from clawmanager_client.skills._model import LIBRARY, Skill, skill_key
from clawmanager_client.skills._store.store import SkillStore

_STORED_FIELDS = [
    field.name for field in fields(SkillRow) if field.name not in ("skill", "install_path")
]
_KEPT_RETIRED_KEYS = 10_000
_AT_ONCE = -math.inf


class SkillList:
    """A row that is removed stays removed, so a missing folder keeps its row for a grace period."""

    def __init__(
        self,
        store: SkillStore,
        runtime_name: str,
        listable: Callable[[], Sequence[Skill]],
        clock: Clock,
        *,
        grace_seconds: float,
        in_lite_pod: bool,
    ) -> None:
        self._store = store
        self._listable = listable
        self._now = clock.now
        self._grace_seconds = grace_seconds
        self._names = SkillNames(store, runtime_name, in_lite_pod=in_lite_pod)
        self._file = StateFile(list_path(store), store.owner, durable=False)
        self._lock = threading.Lock()  # Guards everything below.
        rows, retired = self._file.load(_parse) or ([], [])
        self._rows = {row.id: self._names.located(row) for row in rows}
        self._retired = dict.fromkeys(retired)
        """The keys of rows that were removed, oldest first. No inventory can revive one."""
        self._missing_since: dict[str, float] = {}
        self._skills: Sequence[Skill] | None = None
        self._unsaved = False

    @property
    def rows(self) -> dict[str, SkillRow]:
        """By `SkillRow.id`."""
        with self._lock:
            return dict(self._rows)

    def update(self) -> None:
        """Follow the store's last scan."""
        with self._lock:
            if self._listable() != self._skills:
                self._rebuild()

    def next_removal(self) -> float:
        """When the first grace period ends, by the agent's clock."""
        with self._lock:
            return min(self._missing_since.values(), default=math.inf) + self._grace_seconds

    def drop_expired(self) -> None:
        """Call it just before a full inventory."""
        with self._lock:
            limit = self._now() - self._grace_seconds
            for row_id in [row for row, since in self._missing_since.items() if since <= limit]:
                self._drop(row_id)

    def skip_grace(self, path: Path, *, detached: bool = False) -> None:
        """A command has changed this folder, so what is missing from it will not come back.

        If the user `detached` it, the server has removed that folder's row itself.
        """
        with self._lock:
            self._rebuild()
            for row_id in list(self._missing_since):
                if detached and self._rows[row_id].path == str(path):
                    self._drop(row_id)
                elif is_within(self._rows[row_id].path, str(path)):
                    self._missing_since[row_id] = _AT_ONCE

    def restart_grace(self) -> None:
        """An import has taken folders away for as long as it lasted, and has replaced our file."""
        with self._lock:
            for row_id, since in self._missing_since.items():
                self._missing_since[row_id] = since if since == _AT_ONCE else self._now()
            self._unsaved = True

    def missing_skills(self) -> list[Skill]:
        with self._lock:
            return [skill for row in self._missing_since if (skill := self._rows[row].skill)]

    def skill_listed_as(self, name: str) -> Skill | None:
        with self._lock:
            for row in self._rows.values():
                is_respelled = "\\" in name and row.install_path.endswith(f"/{name}")
                if is_respelled or name == row.identifier or name in row.keys:
                    return row.skill
            return None

    def upload_name(self, skill: Skill) -> str:
        """A stable name, so that the server does not gain a skill with every edit."""
        with self._lock:
            self._rebuild()
            row = self._own_row(skill)
            if row is None:
                return upload_name(SkillRow.of(skill, skill.key))
            self._rows[row.id], self._unsaved = replace(row, upload_name=upload_name(row)), True
            return upload_name(row)

    def rename_namesake(self, skill: Skill, *, adopt_duplicate: bool) -> None:
        """The library has this name, so every report under it would make one more duplicate."""
        with self._lock:
            old = self._own_row(skill)
            if old is None or old.source == INJECTED:
                return
            if old.upload_name in ("", old.identifier.removeprefix(NO_PATH)):
                return
            name = old.upload_name if adopt_duplicate else unused_name(skill)
            row = self._names.listed_as(old, name)
            if old.id in self._missing_since:
                self._missing_since[row.id] = self._missing_since[old.id]
            self._drop(old.id)
            self._rows[row.id] = row

    def save(self) -> None:
        with self._lock:
            if self._unsaved:
                rows = [{f: getattr(row, f) for f in _STORED_FIELDS} for row in self._rows.values()]
                self._file.save_eventually({"rows": rows, "retired_keys": list(self._retired)})
                self._unsaved = False

    def _rebuild(self) -> None:
        skills = self._listable()
        if {skill.path for skill in skills} != {skill.path for skill in self._skills or ()}:
            self._names.read_bundled_names()
        self._names.locations.follow(skills)
        # Where a folder has had two rows, the newer one wins.
        listed = {(row.path, row.source == INJECTED): row for row in self._rows.values()}

        def row_before(skill: Skill) -> SkillRow | None:
            return listed.get((str(skill.path), skill.source == LIBRARY))

        present: dict[str, SkillRow] = {}
        keys: set[str] = set()
        folder_names: set[str] = set()
        taken = keys, self._retired, self._store.library_keys
        # Of two skills with one key, the one that is listed already keeps it. Else the shallower.
        for skill in sorted(skills, key=lambda s: (not row_before(s), len(s.path.parts))):
            if skill.content_md5:
                before, is_twin = row_before(skill), skill.path.name in folder_names
                row = self._names.row_for(skill, before, taken, is_twin=is_twin)
                present.setdefault(row.id, row)
                if row.source != INJECTED:
                    keys |= row.keys
                    folder_names.add(skill.path.name)
                elif before and row.skill_id and not before.skill_id:
                    del self._rows[before.id]  # It is the same row, whose id we have now learnt.
        now, names = self._now(), {(row.path, row.identifier) for row in present.values()}

        def gets_grace(row: SkillRow) -> bool:
            if self._names.locations.holds_skills(row.path) and self._names.located(row) != row:
                return False  # A detach of this row would delete the skills that are there now.
            # A name with no ASCII letter or digit is filed under its hash, so an edit moves it.
            return (row.path, row.identifier) not in names or row.source == INJECTED

        self._missing_since = {
            row_id: self._missing_since.get(row_id, now) if gets_grace(row) else _AT_ONCE
            for row_id, row in self._rows.items()
            if row_id not in present
        }
        self._rows = {row_id: self._rows[row_id] for row_id in self._missing_since} | present
        self._skills, self._unsaved = skills, True

    def _own_row(self, skill: Skill) -> SkillRow | None:
        return next((row for row in reversed(self._rows.values()) if row.skill == skill), None)

    def _drop(self, row_id: str) -> None:
        self._missing_since.pop(row_id, None)
        row = self._rows.pop(row_id)
        if row.source != INJECTED:
            # An edit moves a name with no ASCII letter to another row only on July's server.
            has_moved = not skill_key(row.identifier) and any(
                other.identifier == row.identifier for other in self._rows.values()
            )
            self._retired |= dict.fromkeys([row.key] if has_moved else sorted(row.keys))
        for key in list(islice(self._retired, max(0, len(self._retired) - _KEPT_RETIRED_KEYS))):
            del self._retired[key]
        self._unsaved = True


def list_path(store: SkillStore) -> Path:
    return store.state_dir / "inventory.json"


def _parse(data: Any) -> tuple[list[SkillRow], list[str]]:
    rows: list[Any] = [{name: str(row[name]) for name in _STORED_FIELDS} for row in data["rows"]]
    return [SkillRow(**row) for row in rows], [str(key) for key in data["retired_keys"]]
