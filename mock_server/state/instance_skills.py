"""Each instance's list of skills: the rows, and what adds, removes and revives one."""

import time
from collections import defaultdict
from dataclasses import dataclass
from pathlib import Path

from mock_server.common import Json, Refusal
from mock_server.dialects import Rules
from mock_server.go_json import parse_time
from mock_server.packages import Package, package_of_folder
from mock_server.state.commands import CommandRecord, Commands
from mock_server.state.database import Timestamps, check_width
from mock_server.state.instances import InstanceRecord
from mock_server.state.library import Library, LibrarySkill
from mock_server.state.lite_home import LiteHome, relative_path
from mock_server.state.pods import Pods

DISCOVERED, INJECTED = "discovered_in_instance", "injected_by_clawmanager"
SERVER_SCAN = "runtime_workspace_scan"
_REPLAYED_COMMANDS = 500


@dataclass
class InstanceSkill:
    source_type: str
    updated_at: float
    install_path: str | None = None
    observed_hash: str | None = None
    status: str = "active"
    detached: bool = False
    workspace_dir: str | None = None
    installed_hash: str | None = None
    """Of the library's version that it is compared with."""

    def remove(self, moment: float) -> None:
        self.status, self.updated_at = "removed", moment


@dataclass
class InstanceSkills:
    _library: Library
    _commands: Commands
    _pods: Pods
    _timestamps: Timestamps
    _rules: Rules
    _store: Path

    def __post_init__(self) -> None:
        self._rows: dict[int, dict[int, InstanceSkill]] = defaultdict(dict)
        """By instance id, and then by skill id."""
        self.collects = True

    def row(self, instance: InstanceRecord, skill_id: int) -> InstanceSkill:
        row = self._rows[instance.id].get(skill_id)
        if row is None:
            raise Refusal(404, f"skill {skill_id} is not attached to instance {instance.id}")
        return row

    def attach(self, instance: InstanceRecord, skill_id: int) -> CommandRecord | None:
        skill = self._library.known(skill_id)
        if self._rules.discovered_skills_hold_keys and skill.source_type != "uploaded":
            raise Refusal(404, f"skill {skill_id} was discovered, and is not in the library")
        if lite := self._lite_home(instance):
            lite.write_skill(skill.key, self._library.packages[skill.current_md5])
        row = InstanceSkill(INJECTED, self._timestamps.now(), installed_hash=skill.current_md5)
        self._rows[instance.id][skill.id] = row
        if self.readable_home(instance):
            return None
        payload = self._library.install_payload(skill)
        key = self._command_key("install-skill", instance, skill)
        return self._commands.enqueue(instance, "install_skill", payload, key)

    def detach(self, instance: InstanceRecord, skill_id: int) -> CommandRecord | None:
        skill, row = self._library.known(skill_id), self.row(instance, skill_id)
        name = (row.install_path or "").rpartition("/")[2]
        if lite := self._lite_home(instance):
            lite.delete_skill(self.folder_of(skill, row))
        row.remove(self._timestamps.now())
        row.detached = True
        if self.readable_home(instance):
            return None
        payload: Json = {"target_name": name or f"skill-{skill.id}"}
        if self._rules.repeats_skill_commands:
            payload["skill_id"] = skill.id
        key = self._command_key("remove-skill", instance, skill)
        return self._commands.enqueue(instance, "uninstall_skill", payload, key)

    def folder_of(self, skill: LibrarySkill, row: InstanceSkill) -> str:
        """Where below `skills/` the server takes a Lite instance's skill to be."""
        name = (row.install_path or "").rpartition("/")[2].strip()
        name = skill.key if not name or name.startswith("skill-") else name
        if self._rules.identifier_is_path:
            return row.workspace_dir or relative_path(name)
        return self._library.key_of(name)

    def readable_home(self, instance: InstanceRecord) -> LiteHome | None:
        """Since August, the server does all its work on a Lite instance's skills by itself."""
        return self._lite_home(instance) if self._rules.identifier_is_path else None

    def read_from_home(self, instance: InstanceRecord, path: str) -> str | None:
        """Store the package of the skill at that path, and return its hash."""
        home = self.readable_home(instance)
        if not (files := home and path and home.read_skill(path)):
            return None
        package = package_of_folder(path, files, self._store)
        self._library.store_scanned(package)
        return package.content_md5

    def take_inventory(self, instance: InstanceRecord, body: Json) -> None:
        rows = self._rows[instance.id]
        at = self._timestamps.given(
            body.get("reported_at"), "create instance skill", "last_seen_at"
        )
        listed = set()
        for record in body["skills"]:
            if md5 := record.get("content_md5", "").strip():
                listed.add(self._take_record(instance, record, md5, at))
        mode = body.get("mode", "").strip().lower()
        if mode == "full" or (mode != "incremental" and not self._rules.only_full_removes):
            for skill_id in rows.keys() - listed:
                rows[skill_id].remove(at)
        if self._rules.inventory_finishes_sync and body.get("trigger") != SERVER_SCAN:
            for command in reversed(self._commands.of(instance)):
                if command.command_type == "sync_skill_inventory" and not command.is_finished:
                    self._commands.finish(command, {"status": "succeeded"})
                    break

    def take_upload(self, instance: InstanceRecord, form: dict[str, str], package: Package) -> Json:
        skill = self._library.take_upload(form, package)
        rows, source = self._rows[instance.id], form.get("source", "").strip() or DISCOVERED
        source = self._kept_source(rows.get(skill.id), source)
        rows[skill.id] = InstanceSkill(source, self._timestamps.now(), None, package.content_md5)
        return self.describe(skill)

    def apply_uninstall(self, command: CommandRecord) -> None:
        """One that succeeded removes the rows of its id and its name, unless they are newer."""
        succeeded = command.command_type == "uninstall_skill" and command.status == "succeeded"
        if not (self._rules.uninstall_removes_rows and succeeded and command.finished_at):
            return
        payload, finished_at = command.payload or {}, parse_time(command.finished_at)
        number, name = payload.get("skill_id"), payload.get("target_name")
        namesake = self._library.by_key.get(name.strip().lower()) if type(name) is str else None
        for skill_id in (number if type(number) is int else 0, namesake.id if namesake else 0):
            row = self._rows[command.instance_id].get(skill_id)
            if row and row.updated_at <= finished_at:
                row.remove(finished_at)
                row.detached = True

    def view(self, instance: InstanceRecord) -> list[Json]:
        if self._rules.uninstall_removes_rows:  # The real server does this at every listing.
            for command in reversed(self._commands.of(instance)[-_REPLAYED_COMMANDS:]):
                self.apply_uninstall(command)
        rows = [
            {
                "skill_id": skill_id,
                "skill_key": self._library.skills[skill_id].key,
                "status": row.status,
                "source_type": row.source_type,
                "install_path": row.install_path,
                "workspace_dir": row.workspace_dir,
                "observed_hash": row.observed_hash,
                "content_diverged": row.installed_hash
                not in (None, row.observed_hash or row.installed_hash),
                "package_stored": row.observed_hash in self._library.packages,
            }
            for skill_id, row in self._rows[instance.id].items()
            if row.status == "active" or not self._rules.hides_removed_rows
        ]
        return sorted(rows, key=lambda row: str(row["skill_key"]))

    def describe(self, skill: LibrarySkill) -> Json:
        rows = (rows.get(skill.id) for rows in self._rows.values())
        count = sum(1 for row in rows if row and row.status == "active")
        return self._library.describe(skill, count)

    def _lite_home(self, instance: InstanceRecord) -> LiteHome | None:
        binding = self._pods.bindings.get(instance.id)
        if self._rules.writes_lite_skills and binding and binding.home and binding.home.exists():
            return LiteHome(binding.home, *binding.ids)
        return None

    def _take_record(self, instance: InstanceRecord, record: Json, md5: str, at: float) -> int:
        """Each step stands even if a later one is refused: the real server has no transaction."""
        library, name = self._library, record.get("identifier", "")
        source = record.get("source", "").strip() or DISCOVERED
        path = relative_path(name) if self._rules.identifier_is_path else ""
        md5 = self.read_from_home(instance, path) or md5
        key = library.key_of(path.rpartition("/")[2]) or library.key_of(name) or md5[:16]
        skill = self._match(record.get("skill_id", ""), key, source)
        check_width("create skill blob", "content_hash", md5, 128)
        if md5 not in library.packages and self.collects and not self.readable_home(instance):
            echoed = {field: record.get(field, "") for field in ("skill_id", "skill_version")}
            payload = {**echoed, "identifier": name, "content_md5": md5, "source": source}
            collect_key = f"collect-skill-package-{instance.id}-{md5}"
            self._commands.enqueue(instance, "collect_skill_package", payload, collect_key, 600)
        if not skill:
            for suffix in (md5[:8], int(self._timestamps.now())):
                key = f"{key}-{suffix}" if key in library.by_key else key
            skill = library.create(key, name.strip() or key, "discovered")
        rows, install_path = self._rows[instance.id], record.get("install_path", "").strip()
        known = rows.get(skill.id)
        source = self._kept_source(known, source)
        if skill.source_type != "uploaded":
            library.make_current(skill, md5)
        elif source != INJECTED:
            library.add_version(skill, md5)
        removed_for_good = self._rules.removal_is_final and known and known.status == "removed"
        if not (removed_for_good or self._is_detached_for_good(known)):
            check_width("create instance skill", "source_type", source, 40)
            check_width("create instance skill", "install_path", install_path, 1024)
            check_width("create instance skill", "workspace_dir", path, 120)
            row = rows[skill.id] = InstanceSkill(source, at, install_path or None, md5)
            row.workspace_dir = path or None
            row.installed_hash = md5 if md5 in skill.versions or not known else known.installed_hash
        return skill.id

    def _match(self, external_id: str, key: str, source: str) -> LibrarySkill | None:
        if source == INJECTED and (skill := self._library.by_external_id(external_id)):
            return skill
        skill = self._library.by_key.get(key)
        skips_library = source == DISCOVERED and not self._rules.matches_library_by_key
        return None if skill and skill.source_type == "uploaded" and skips_library else skill

    def _kept_source(self, row: InstanceSkill | None, source: str) -> str:
        was_injected = row is not None and row.source_type == INJECTED
        return INJECTED if was_injected and self._rules.matches_library_by_key else source

    def _is_detached_for_good(self, row: InstanceSkill | None) -> bool:
        return self._rules.detach_is_final and row is not None and row.detached

    def _command_key(self, verb: str, instance: InstanceRecord, skill: LibrarySkill) -> str:
        suffix = f"-{time.time_ns()}" if self._rules.repeats_skill_commands else ""
        return f"{verb}-{instance.id}-{skill.id}{suffix}"
