"""The platform's skills: the library, what each instance has, and the packages behind both."""

import itertools
import re
import time
from collections import defaultdict
from dataclasses import dataclass, field
from pathlib import Path

from mock_server.commands import Command, Commands
from mock_server.common import Clock, Dialect, Json, Refusal, check_width, rfc3339
from mock_server.instances import Instance
from mock_server.packages import Package

DISCOVERED, INJECTED = "discovered_in_instance", "injected_by_clawmanager"
_KEPT = 50_000  # Of skills, and of versions. The real server has no such bound.


@dataclass
class Skill:
    id: int
    key: str
    name: str
    source_type: str
    created_at: str
    versions: dict[str, int] = field(default_factory=dict)
    """Version ids by content hash."""
    current_md5: str = ""


@dataclass
class Attachment:
    source_type: str
    install_path: str | None = None
    observed_hash: str | None = None
    status: str = "active"
    removed_by_user: bool = False


class Library:
    def __init__(self, clock: Clock, commands: Commands, dialect: Dialect) -> None:
        self._clock = clock
        self._commands = commands
        self._later = dialect == "later"
        self._skill_ids, self._version_ids = itertools.count(1), itertools.count(1)
        self._by_key: dict[str, Skill] = {}
        self._versions: dict[int, tuple[Skill, str]] = {}
        self._attached: dict[int, dict[int, Attachment]] = defaultdict(dict)
        self.skills: dict[int, Skill] = {}
        self.packages: dict[str, Package] = {}
        self.scanner_enabled = True
        self.collects = True

    def add(self, package: Package) -> Skill:
        """A user's upload."""
        key = skill_key(package.top) or package.content_md5[:16]
        skill = self._by_key.get(key) or self._create(key, package.top, "uploaded")
        skill.source_type = "uploaded"
        self._store(package)
        self._make_current(skill, package.content_md5)
        return skill

    def install_payload(self, skill: Skill) -> Json:
        return {
            "skill_id": f"skill_{skill.id}",
            "skill_version": f"ver_{skill.versions[skill.current_md5]}",
            "target_name": skill.key,
            "content_md5": skill.current_md5 if len(skill.current_md5) == 32 else "",
        }

    def attach(self, instance: Instance, skill_id: int) -> Command:
        skill = self._known(skill_id)
        self._attached[instance.id][skill.id] = Attachment(INJECTED)
        key = self._command_key("install-skill", instance, skill)
        return self._commands.enqueue(instance, "install_skill", self.install_payload(skill), key)

    def detach(self, instance: Instance, skill_id: int) -> Command:
        skill = self._known(skill_id)
        attachment = self._attached[instance.id].get(skill.id)
        if attachment is None:
            raise Refusal(404, f"skill {skill_id} is not attached to instance {instance.id}")
        attachment.status, attachment.removed_by_user = "removed", True
        name = (attachment.install_path or "").rstrip("/").rpartition("/")[2]
        payload: Json = {"target_name": name or f"skill-{skill.id}"}
        if self._later:
            payload["skill_id"] = skill.id
        key = self._command_key("remove-skill", instance, skill)
        return self._commands.enqueue(instance, "uninstall_skill", payload, key)

    def take_inventory(self, instance: Instance, body: Json) -> None:
        attached = self._attached[instance.id]
        listed = set()
        for record in body["skills"]:
            if md5 := record.get("content_md5", "").strip():
                listed.add(self._take_record(instance, record, md5))
        mode = body.get("mode", "").strip().lower()
        if mode == "full" or (not self._later and mode != "incremental"):
            for skill_id in attached.keys() - listed:
                attached[skill_id].status = "removed"
        if self._later:
            for command in reversed(self._commands.of(instance)):
                if command.command_type == "sync_skill_inventory" and not command.is_finished:
                    self._commands.finish(command, {"status": "succeeded"})
                    break

    def take_upload(self, instance: Instance, form: dict[str, str], package: Package) -> Json:
        md5, expected = package.content_md5, form.get("content_md5", "").strip()
        if expected and expected.lower() != md5:
            package.file.unlink()
            if self._later:
                raise Refusal(400, "skill_package_md5_mismatch")
            raise Refusal(500, f"skill package md5 mismatch: expected {expected} got {md5}")
        self._store(package)
        if not self.scanner_enabled:
            disabled = "skill scanner failed: skill scanner is disabled"
            raise Refusal(500, "skill package scan failed" if self._later else disabled)
        name = form.get("identifier", "").strip()
        key = skill_key(name) or skill_key(package.top) or md5[:16]
        skill = self._by_id(form.get("skill_id", "")) or self._by_key.get(key)
        skill = skill or self._create(key, name or package.top, "discovered")
        self._make_current(skill, md5)
        self._observe(instance, skill, form.get("source", "").strip() or DISCOVERED, None, md5)
        return self._describe(skill)

    def download(self, version: str) -> tuple[Path, str]:
        number = _leading_number(version.strip().removeprefix("ver_"))
        if number is None:
            raise Refusal(500, "invalid skill version")
        if number not in self._versions:
            raise Refusal(500, "skill version not found")
        skill, md5 = self._versions[number]
        if md5 not in self.packages:
            raise Refusal(500, "failed to read object: the key is empty")
        return self.packages[md5].file, f"{skill.key}.zip"

    def view(self, instance: Instance) -> list[Json]:
        rows = [
            {
                "skill_id": skill_id,
                "skill_key": self.skills[skill_id].key,
                "status": attachment.status,
                "source_type": attachment.source_type,
                "install_path": attachment.install_path,
                "observed_hash": attachment.observed_hash,
                "package_stored": attachment.observed_hash in self.packages,
            }
            for skill_id, attachment in self._attached[instance.id].items()
            if attachment.status == "active" or not self._later
        ]
        return sorted(rows, key=lambda row: str(row["skill_key"]))

    def _take_record(self, instance: Instance, record: Json, md5: str) -> int:
        for column, width in (("content_md5", 128), ("source", 40), ("install_path", 1024)):
            check_width(column, record.get(column, ""), width)
        name = record.get("identifier", "")
        source = record.get("source", "").strip() or DISCOVERED
        key = skill_key(name) or md5[:16]
        skill = self._by_id(record.get("skill_id", "")) if source == INJECTED else None
        namesake = self._by_key.get(key)
        if not skill and namesake:
            matches = self._later or source != DISCOVERED or namesake.source_type == "discovered"
            skill = namesake if matches else None
        if md5 not in self.packages and self.collects:
            echoed = {field: record.get(field, "") for field in ("skill_id", "skill_version")}
            payload = {**echoed, "identifier": name, "content_md5": md5, "source": source}
            collect_key = f"collect-skill-package-{instance.id}-{md5}"
            self._commands.enqueue(instance, "collect_skill_package", payload, collect_key, 600)
        if not skill:
            for suffix in (md5[:8], int(self._clock.now())):
                key = f"{key}-{suffix}" if key in self._by_key else key
            skill = self._create(key, name.strip() or key, "discovered")
        if skill.source_type != "uploaded":
            self._make_current(skill, md5)
        self._observe(instance, skill, source, record.get("install_path", "").strip() or None, md5)
        return skill.id

    def _observe(
        self, instance: Instance, skill: Skill, source: str, path: str | None, md5: str
    ) -> None:
        known = self._attached[instance.id].get(skill.id)
        if not (self._later and known and known.removed_by_user):
            self._attached[instance.id][skill.id] = Attachment(source, path, md5)

    def _create(self, key: str, name: str, source_type: str) -> Skill:
        check_width("skill_key", key, 120)
        check_width("name", name, 255)
        if key in self._by_key:
            raise Refusal(500, f"Error 1062 (23000): Duplicate entry '{key}'")
        if len(self.skills) >= _KEPT:
            raise Refusal(500, "the mock holds as many skills as it will; reset it")
        skill = Skill(next(self._skill_ids), key, name, source_type, rfc3339(self._clock.now()))
        self.skills[skill.id] = self._by_key[key] = skill
        return skill

    def _make_current(self, skill: Skill, md5: str) -> None:
        if md5 not in skill.versions:
            if len(self._versions) >= _KEPT:
                raise Refusal(500, "the mock holds as many versions as it will; reset it")
            skill.versions[md5] = next(self._version_ids)
            self._versions[skill.versions[md5]] = skill, md5
        skill.current_md5 = md5

    def _store(self, package: Package) -> None:
        """Packages are shared by hash, so the first one stands, hidden files and all."""
        if self.packages.setdefault(package.content_md5, package) is not package:
            package.file.unlink()

    def _by_id(self, text: str) -> Skill | None:
        return self.skills.get(_leading_number(text.strip().removeprefix("skill_")) or 0)

    def _known(self, skill_id: int) -> Skill:
        if skill_id not in self.skills:
            raise Refusal(404, f"there is no skill {skill_id}")
        return self.skills[skill_id]

    def _command_key(self, verb: str, instance: Instance, skill: Skill) -> str:
        return f"{verb}-{instance.id}-{skill.id}" + (f"-{time.time_ns()}" if self._later else "")

    def _describe(self, skill: Skill) -> Json:
        now, md5 = rfc3339(self._clock.now()), skill.current_md5
        holders = (attached.get(skill.id) for attached in self._attached.values())
        return {
            "id": skill.id,
            "external_skill_id": f"skill_{skill.id}",
            "user_id": 1,
            "skill_key": skill.key,
            "name": skill.name,
            "status": "active",
            "source_type": skill.source_type,
            "risk_level": "none",
            "scan_status": "completed",
            "last_scanned_at": now,
            "current_version_id": skill.versions[md5],
            "current_version_no": list(skill.versions).index(md5) + 1,
            "content_hash": md5,
            "content_md5": md5,
            "archive_hash": self.packages[md5].archive_hash,
            "instance_count": sum(1 for held in holders if held and held.status == "active"),
            "created_at": skill.created_at,
            "updated_at": now,
            **({"visibility": "private"} if self._later else {}),
        }


def skill_key(identifier: str) -> str:
    letters = ("-" if char in " _." else char for char in identifier.strip().lower())
    kept = "".join(char for char in letters if char == "-" or (char.isascii() and char.isalnum()))
    return "-".join(part for part in kept.split("-") if part)


def _leading_number(text: str) -> int | None:
    digits = re.match(r"[0-9]{1,18}", text)
    return int(digits[0]) or None if digits else None
