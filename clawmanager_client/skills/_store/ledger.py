"""Remembers which skills we installed, and for whom. The server cannot tell us again."""

import os
from collections.abc import Callable, Mapping
from dataclasses import asdict, replace
from pathlib import Path
from typing import Any

from clawmanager_client._base.clock import Clock
from clawmanager_client._base.state_file import StateFile, stamp_of
from clawmanager_client.skills._model import LIBRARY, Origin, Provenance, skill_key
from clawmanager_client.skills._store.index import Reading


def parse_provenance(data: Any) -> Provenance | None:
    return Provenance(**{**data, "origin": Origin(**data["origin"])}) if data else None


class Ledger:
    def __init__(
        self, path: Path, owner: Mapping[str, Any] | None, grace_seconds: float, clock: Clock
    ) -> None:
        self._clock = clock
        self._file = StateFile(path, owner)
        # This file has no owner. It only keeps local skills away from these names, so a copy from
        # another instance does no harm.
        self._keys_file = StateFile(path.with_name("library-keys.json"))
        self._stamp: tuple[int, int] | None = None
        self._opened = False
        self._unsaved = False
        self._grace_seconds = grace_seconds
        self._ours_until: dict[str, float] = {}
        """Until then, a folder that reappears counts as our installed skill, edited by the user."""
        self.records: dict[str, Provenance] = {}
        self.library_keys: set[str] = set()
        """The key of every library skill that was ever installed here."""
        self.platform_ids: dict[str, str] = {}
        """By key: the id under which the platform filed a skill that we uploaded."""

    def reload(self) -> None:
        """Read what another of our processes wrote. A copy from elsewhere is ignored."""
        stamp = stamp_of(self._file.path)
        if stamp != self._stamp:
            stored = self._file.load(_parse)
            if stored and not (self._opened and self._file.is_copy):
                self.records = stored[0]
                self.platform_ids |= stored[1]
            else:
                self._unsaved = self._opened
            self.library_keys |= self._keys_file.load(lambda data: set(map(str, data))) or set()
        self._stamp, self._opened = stamp, True

    def record_of(self, path: Path) -> Provenance | None:
        """None too if the user has deleted what we put there."""
        record = self.records.get(os.fspath(path))
        return record if record and not record.absent else None

    def present(self) -> set[str]:
        return {path for path, record in self.records.items() if not record.absent}

    def put(self, path: Path, record: Provenance | None) -> None:
        if record is None:
            self.records.pop(str(path), None)
            self._ours_until.pop(str(path), None)
        else:
            self.records[str(path)] = record
            if record.origin.source == LIBRARY:
                self.library_keys.add(skill_key(path.name))
        self._unsaved = True

    def note_upload(self, key: str, skill_id: str) -> None:
        self.platform_ids[key] = skill_id
        self._unsaved = True

    def mark_all_unverified(self) -> None:
        """After an import, a folder is ours only if its content or our own export says so."""
        self._ours_until.clear()
        self.records = {path: replace(record, absent=True) for path, record in self.records.items()}
        if (stored := self._file.load(_parse)) and self._file.is_copy:
            self.records |= stored[0]
        self._unsaved = True

    def reconcile(self, readings: Mapping[str, Reading]) -> None:
        for path, record in list(self.records.items()):
            reading = readings.get(path)
            if reading is None and not record.absent and not os.path.lexists(path):
                self.put(Path(path), replace(record, absent=True))
                self._ours_until[path] = self._clock.now() + self._grace_seconds
            elif reading and record.absent:
                in_time = self._clock.now() < self._ours_until.pop(path, 0)
                if in_time or reading.content_md5 == record.portable_md5:
                    self.put(Path(path), replace(record, absent=False))

    def save(self, before_replace: Callable[[], None] | None = None) -> None:
        if self._unsaved:
            records = {path: asdict(record) for path, record in self.records.items()}
            if self.library_keys and self._keys_file.load(list) != sorted(self.library_keys):
                self._keys_file.save(sorted(self.library_keys))
            data = {"skills": records, "platform_ids": self.platform_ids}
            self._file.save(data, before_replace=before_replace)
            self._stamp, self._unsaved = stamp_of(self._file.path), False


def _parse(data: Any) -> tuple[dict[str, Provenance], dict[str, str]]:
    records = {path: parse_provenance(record) for path, record in data["skills"].items()}
    return {path: record for path, record in records.items() if record}, dict(data["platform_ids"])
