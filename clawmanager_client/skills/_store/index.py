"""Knows each skill folder's fingerprint and manifest, and reads only those that changed."""

import hashlib
import os
import time
from collections.abc import Collection, Container
from contextlib import suppress
from dataclasses import asdict, dataclass, fields, replace
from pathlib import Path
from typing import Any

from clawmanager_client._base.state_file import StateFile
from clawmanager_client.skills._discovery import discover, is_within, lineage
from clawmanager_client.skills._files import Listing, fingerprint, portable_files
from clawmanager_client.skills._manifest import read_manifest
from clawmanager_client.skills._model import SkillLayout, SkillManifest, describe_os_error

_CLOCK_TICK = 0.012  # File times advance in steps of up to 10 ms.


@dataclass(frozen=True, slots=True)
class Reading:
    signature: str
    content_md5: str
    size_bytes: int
    file_count: int
    manifest: SkillManifest
    runtime_problem: str | None = None
    """None until a process that knows the runtime has looked. A Lite pod's survey does not."""

    @property
    def problem(self) -> str:
        return self.manifest.problem or self.runtime_problem or ""


class FolderIndex:
    def __init__(self, layout: SkillLayout, cache: Path) -> None:
        self._layout = layout
        self._cache = StateFile(cache, durable=False)
        self._unsaved = False
        self.has_searched = False
        self._verified: dict[str, str] = {}
        self.readings: dict[str, Reading] = self._cache.load(_parse_cache) or {}
        self.unreadable: dict[str, str] = {}
        self.links: set[str] = set()

    def refresh(self, installed: Container[str], changed: Collection[str] | None) -> None:
        """Find the skills again, and look inside the new ones and those at a `changed` path.

        With None for `changed`, look inside all.
        """
        found, self.has_searched = discover(self._layout, installed), True
        touched = None if changed is None else _Touched(changed)
        unreadable = {path: describe_os_error(error) for path, error in found.unreadable.items()}
        readings = {}
        for path, real in found.skills.items():
            known = self.readings.get(path)
            verified = self._verified.get(path) == real  # A link may lead elsewhere by now.
            if known and touched and verified and not touched.covers(path, real):
                readings[path] = known
                continue
            try:
                readings[path] = self._judged(path, self._read(path, known))
            except OSError as error:
                if os.path.isdir(path):
                    unreadable[path] = describe_os_error(error)
        self._verified = {path: found.skills[path] for path in readings}
        # Leaving out a skill that cannot be read just now would remove it from the platform.
        for folder in unreadable:
            for path, known in self.readings.items():
                if path == folder or (folder in found.unreadable and is_within(path, folder)):
                    readings.setdefault(path, known)
            if folder in found.skills:  # With no hash it is not reported, but commands find it.
                readings.setdefault(folder, Reading("", "", 0, 0, SkillManifest()))
        self._unsaved |= readings != self.readings
        self.readings, self.unreadable, self.links = readings, unreadable, found.links

    def _read(self, path: str, known: Reading | None) -> Reading:
        files = portable_files(Path(path))
        if known and known.signature == _signature(files):
            return known
        # A second write within the same tick would leave the signature as it is, so let it pass.
        newest = max((file.status.st_ctime for file in files.values()), default=0)
        if abs(time.time() - newest) < _CLOCK_TICK:
            time.sleep(_CLOCK_TICK)
        size, md5 = sum(file.status.st_size for file in files.values()), fingerprint(files)
        return Reading(_signature(files), md5, size, len(files), read_manifest(Path(path)))

    def _judged(self, path: str, reading: Reading) -> Reading:
        if reading.runtime_problem is not None or self._layout.find_problem is None:
            return reading
        problem = "" if reading.manifest.problem else self._layout.find_problem(Path(path))
        return replace(reading, runtime_problem=problem)

    def save(self) -> None:
        if self._unsaved:
            self._unsaved = False
            with suppress(OSError):  # It is only a cache.
                self._cache.save({path: asdict(known) for path, known in self.readings.items()})


class _Touched:
    def __init__(self, changed: Collection[str]) -> None:
        self._changed = set(changed)
        self._above = {folder for path in changed for folder in lineage(path)}

    def covers(self, path: str, real: str) -> bool:
        return any(
            folder in self._above or not self._changed.isdisjoint(lineage(folder))
            for folder in {path, real}
        )


def _signature(files: Listing) -> str:
    # The change time catches an edit that puts the size and the modification time back.
    facts = [
        (name, (file.status.st_size, file.status.st_mtime_ns, file.status.st_ctime_ns))
        for name, file in files.items()
    ]
    return hashlib.md5(ascii(facts).encode(), usedforsecurity=False).hexdigest()


def _parse_cache(data: Any) -> dict[str, Reading]:
    def reading(stored: dict[str, Any]) -> Reading:
        known = {f.name: stored[f.name] for f in fields(Reading) if f.name in stored}
        return Reading(**{**known, "manifest": SkillManifest(**known["manifest"])})

    return {path: reading(stored) for path, stored in data.items()}
