"""The platform's skills, their versions, and the packages behind them."""

import itertools
import re
from dataclasses import dataclass, field
from pathlib import Path

from mock_server.common import Json, Refusal, ServerClock, present, rfc3339
from mock_server.dialects import Rules
from mock_server.packages import Package
from mock_server.state.database import check_width

_KEPT = 50_000  # Of skills, and of versions. The real server has no such bound.


@dataclass
class LibrarySkill:
    id: int
    key: str
    name: str
    source_type: str
    """`uploaded` for the library's skills, and `discovered` for the rest."""
    created_at: str
    description: str | None = None
    versions: dict[str, int] = field(default_factory=dict)
    """Version ids by content hash."""
    current_md5: str = ""
    visibility: str = "private"


class Library:
    def __init__(self, clock: ServerClock, rules: Rules) -> None:
        self._clock = clock
        self._rules = rules
        self._skill_ids, self._version_ids = itertools.count(1), itertools.count(1)
        self._versions: dict[int, tuple[LibrarySkill, str]] = {}
        self._scanned: set[str] = set()
        self.by_key: dict[str, LibrarySkill] = {}
        self.skills: dict[int, LibrarySkill] = {}
        self.packages: dict[str, Package] = {}
        self.scanner_enabled = True

    def uploaded(self) -> list[LibrarySkill]:
        return [skill for skill in self.skills.values() if skill.source_type == "uploaded"]

    def key_of(self, name: str) -> str:
        return skill_key(name, any_script=self._rules.identifier_is_path)

    def store_scanned(self, package: Package) -> None:
        self._store(package)
        self._scanned.add(package.content_md5)

    def add(self, package: Package, filename: str = "skill.zip") -> LibrarySkill:
        """A user's import."""
        key = self.key_of(package.top)
        if not key and self._rules.has_real_storage:
            package.file.unlink()
            raise Refusal(500, f'skill directory name "{package.top}" is invalid')
        key = key or package.content_md5[:16]
        if not (skill := self.by_key.get(key)):
            skill = self.create(key, package.top, "uploaded")
            if not self._rules.has_skill_hub:
                skill.description = f"Imported from {filename}"
        if not self._rules.discovered_skills_hold_keys:
            skill.source_type = "uploaded"
        self.store_scanned(package)
        self.make_current(skill, package.content_md5)
        return skill

    def take_upload(self, form: dict[str, str], package: Package) -> LibrarySkill:
        """An agent's upload. It becomes the current version of whichever skill it names."""
        md5 = package.content_md5
        try:
            self._check_upload(form.get("content_md5", "").strip(), package)
        except Refusal:
            package.file.unlink()
            raise
        self._store(package)
        self._scan(md5)
        name = form.get("identifier", "").strip()
        key = self.key_of(name) or self.key_of(package.top) or md5[:16]
        skill = self.by_external_id(form.get("skill_id", "")) or self.by_key.get(key)
        skill = skill or self.create(key, name or package.top, "discovered")
        self.make_current(skill, md5)
        return skill

    def download(self, version: str) -> tuple[Path, str]:
        number = _leading_number(version.strip().removeprefix("ver_"))
        if number is None:
            raise Refusal(500, "invalid skill version")
        if number not in self._versions:
            raise Refusal(500, "skill version not found")
        skill, md5 = self._versions[number]
        if md5 not in self.packages:
            raise Refusal(500, "failed to read object: The specified key does not exist.")
        package = self.packages[md5]
        name = self.key_of(package.top) if self._rules.has_newer_replies else skill.key
        return package.file, f"{name}.zip"

    def create(self, key: str, name: str, source_type: str) -> LibrarySkill:
        check_width("create skill", "skill_key", key, 120)
        check_width("create skill", "name", name, 255)
        if key in self.by_key:
            if self._rules.discovered_skills_hold_keys:
                return self.by_key[key]
            raise Refusal(500, f"Error 1062 (23000): Duplicate entry '{key}'")
        if len(self.skills) >= _KEPT:
            raise Refusal(500, "the mock holds as many skills as it will; reset it")
        skill = LibrarySkill(
            next(self._skill_ids), key, name, source_type, rfc3339(self._clock.now())
        )
        self.skills[skill.id] = self.by_key[key] = skill
        return skill

    def add_version(self, skill: LibrarySkill, md5: str) -> None:
        if md5 not in skill.versions:
            if len(self._versions) >= _KEPT:
                raise Refusal(500, "the mock holds as many versions as it will; reset it")
            skill.versions[md5] = next(self._version_ids)
            self._versions[skill.versions[md5]] = skill, md5

    def make_current(self, skill: LibrarySkill, md5: str) -> None:
        self.add_version(skill, md5)
        skill.current_md5 = md5

    def by_external_id(self, text: str) -> LibrarySkill | None:
        return self.skills.get(_leading_number(text.strip().removeprefix("skill_")) or 0)

    def known(self, skill_id: int) -> LibrarySkill:
        if skill_id not in self.skills:
            raise Refusal(404, f"there is no skill {skill_id}")
        return self.skills[skill_id]

    def install_payload(self, skill: LibrarySkill, md5: str = "") -> Json:
        """Of its current version, or of the one with that hash."""
        md5 = md5 or skill.current_md5
        return {
            "skill_id": f"skill_{skill.id}",
            "skill_version": f"ver_{skill.versions[md5]}",
            "target_name": skill.key,
            "content_md5": md5 if len(md5) == 32 else "",
        }

    def describe(self, skill: LibrarySkill, instance_count: int) -> Json:
        now, md5 = rfc3339(self._clock.now()), skill.current_md5
        scanned = md5 in self._scanned
        return present(
            {
                "id": skill.id,
                "external_skill_id": f"skill_{skill.id}",
                "user_id": 1,
                "skill_key": skill.key,
                "name": skill.name,
                "description": skill.description,
                "status": "active",
                "source_type": skill.source_type,
                "risk_level": "none" if scanned else "unknown",
                "scan_status": "completed" if scanned else "pending",
                "last_scanned_at": now if scanned else None,
                "current_version_id": skill.versions[md5],
                "current_version_no": list(skill.versions).index(md5) + 1,
                "content_hash": md5,
                "content_md5": md5,
                "archive_hash": self.packages[md5].archive_hash if md5 in self.packages else md5,
                "instance_count": instance_count,
                "created_at": skill.created_at,
                "updated_at": now,
                "visibility": skill.visibility if self._rules.has_skill_hub else None,
                "publishable": False if self._rules.has_skill_hub else None,
            }
        )

    def _check_upload(self, expected_md5: str, package: Package) -> None:
        md5 = package.content_md5
        if expected_md5 and expected_md5.lower() != md5:
            if self._rules.has_newer_replies:
                raise Refusal(400, "skill_package_md5_mismatch")
            raise Refusal(500, f"skill package md5 mismatch: expected {expected_md5} got {md5}")
        # The top folder's key is a segment of the object's name, and MinIO refuses an empty one.
        is_new = md5 not in self.packages
        if self._rules.has_real_storage and is_new and not self.key_of(package.top):
            reason = "Object name contains unsupported characters."
            raise Refusal(500, f"failed to upload object: {reason}")

    def _store(self, package: Package) -> None:
        """Packages are shared by hash, so the first one stands, hidden files and all."""
        if self.packages.setdefault(package.content_md5, package) is not package:
            package.file.unlink()

    def _scan(self, md5: str) -> None:
        if not self.scanner_enabled and md5 not in self._scanned:
            if self._rules.has_newer_replies:
                raise Refusal(500, "skill package scan failed")
            raise Refusal(500, "skill scanner failed: skill scanner is disabled")
        self._scanned.add(md5)


def skill_key(identifier: str, *, any_script: bool = False) -> str:
    letters = ("-" if char in " _." else char for char in identifier.strip().lower())
    kept = "".join(c for c in letters if c == "-" or (c.isalnum() and (any_script or c.isascii())))
    key = "-".join(part for part in kept.split("-") if part)
    return key[:120].strip("-") if any_script else key


def _leading_number(text: str) -> int | None:
    digits = re.match(r"[0-9]{1,18}", text)
    return int(digits[0]) or None if digits else None
