"""What the Skill Hub's buttons do to an instance's skills, since August 2026."""

import time

from mock_server.common import Json, Refusal
from mock_server.state.commands import CommandRecord
from mock_server.state.instance_skills import DISCOVERED, INJECTED, SERVER_SCAN, InstanceSkill
from mock_server.state.instances import InstanceRecord
from mock_server.state.library import LibrarySkill
from mock_server.state.platform import State


class SkillHub:
    def __init__(self, state: State, instance: InstanceRecord) -> None:
        if not state.rules.has_skill_hub:
            raise Refusal(404, "this dialect has no Skill Hub")
        self._instance = instance
        self._library = state.library
        self._commands = state.commands
        self._skills = state.instance_skills

    def sync(self) -> CommandRecord:
        """In Lite the server also lists the folders itself, under names of its own."""
        payload = {"trigger": "manual", "mode": "full"}
        command = self._commands.enqueue(self._instance, "sync_skill_inventory", payload)
        if home := self._skills.readable_home(self._instance):
            records = [
                {
                    "identifier": path,
                    "install_path": f"home/{home.path.name}/skills/{path}",
                    "content_md5": self._skills.read_from_home(self._instance, path) or "",
                    "source": DISCOVERED,
                }
                for path in home.find_skills()
            ]
            report = {"mode": "incremental", "trigger": SERVER_SCAN, "skills": records}
            self._skills.take_inventory(self._instance, report)
        return command

    def restore(self, skill_id: int) -> Json:
        skill, row = self._listed(skill_id)
        if not (md5 := row.installed_hash) or md5 not in self._library.packages:
            raise Refusal(404, "skill version not found")
        if home := self._skills.readable_home(self._instance):
            home.write_skill(skill.key, self._library.packages[md5])
        row.observed_hash = md5
        key = f"restore-skill-{self._instance.id}-{skill.id}-{time.time_ns()}"
        payload = self._library.install_payload(skill, md5)
        self._commands.enqueue(self._instance, "install_skill", payload, key)
        return self._skills.describe(skill)

    def save_back(self, skill_id: int) -> Json:
        skill, row = self._listed(skill_id)
        self._library.make_current(skill, md5 := self._package_of(skill, row))
        skill.source_type, skill.visibility = "uploaded", "private"
        row.source_type, row.observed_hash, row.installed_hash = INJECTED, md5, md5
        return self._skills.describe(skill)

    def import_to_library(self, skill_id: int) -> Json:
        skill, row = self._listed(skill_id)
        if skill.source_type != "uploaded":
            self._library.make_current(skill, self._package_of(skill, row))
            skill.source_type = "uploaded"
        return self._skills.describe(skill)

    def publish(self, skill_id: int) -> Json:
        skill, _ = self._listed(skill_id)
        if skill.source_type != "uploaded":
            raise Refusal(400, "skill_not_in_library")
        skill.visibility = "public"
        return self._skills.describe(skill)

    def _listed(self, skill_id: int) -> tuple[LibrarySkill, InstanceSkill]:
        row = self._skills.row(self._instance, skill_id)
        if row.detached:
            raise Refusal(404, "skill not found on instance")
        return self._library.known(skill_id), row

    def _package_of(self, skill: LibrarySkill, row: InstanceSkill) -> str:
        folder = self._skills.folder_of(skill, row)
        md5 = self._skills.read_from_home(self._instance, folder) or row.observed_hash or ""
        if md5 in self._library.packages:
            return md5
        if not self._skills.readable_home(self._instance):
            payload = {"skill_id": f"skill_{skill.id}", "identifier": skill.key, "content_md5": md5}
            self._commands.enqueue(self._instance, "collect_skill_package", payload)
        raise Refusal(409, "skill_package_pending")
