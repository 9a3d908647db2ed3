"""The commands that install, upload and take away skills."""

import logging
import os
import re
from collections.abc import Callable, Iterator, Mapping
from contextlib import contextmanager, suppress
from dataclasses import dataclass, replace
from functools import partial
from pathlib import Path
from typing import IO, Any

import pydantic

from clawmanager_client import models
from clawmanager_client._base.errors import ClawManagerError
from clawmanager_client.agent._commands.job import Handler, Job
from clawmanager_client.agent._commands.journal import CommandJournal
from clawmanager_client.agent._config.control import Control
from clawmanager_client.agent._core.connection import Connection
from clawmanager_client.agent._core.shared import Shared
from clawmanager_client.agent._home.modes import restore_modes
from clawmanager_client.agent._skills.download import download, stage_package
from clawmanager_client.agent._skills.inventory import Inventory
from clawmanager_client.agent._skills.request import SkillRequest
from clawmanager_client.agent._skills.row import DISCOVERED, SkillRow
from clawmanager_client.skills._files import left_out_of_upload
from clawmanager_client.skills._model import LIBRARY, Origin, Skill, SkillError
from clawmanager_client.skills._store.shelf import Reason
from clawmanager_client.skills._store.store import Installed, SkillStore

log = logging.getLogger("clawmanager")

_Result = dict[str, Any]
_RISK_ACTIONS: dict[str, Reason] = {
    "disable": "disabled",
    "quarantine": "quarantined",
    "remove": "backup",
    "uninstall": "backup",
}
_FOLLOW_UP_SECONDS = 10


@dataclass
class SkillCommands:
    _store: SkillStore
    _inventory: Inventory
    _connection: Connection
    _journal: CommandJournal
    _control: Control
    _shared: Shared

    def handlers(self) -> dict[str, Handler]:
        changes: dict[str, Callable[[Job], _Result]] = {
            "install_skill": self._install,
            "update_skill": self._install,
            "uninstall_skill": partial(self._take_away, reason="backup"),
            "remove_skill": partial(self._take_away, reason="backup"),
            "disable_skill": partial(self._take_away, reason="disabled"),
            "quarantine_skill": partial(self._take_away, reason="quarantined"),
            "handle_skill_risk": self._handle_risk,
        }
        return {
            **{
                name: Handler("skills", partial(self._change, run), subjects=self._subjects)
                for name, run in changes.items()
            },
            "collect_skill_package": Handler("uploads", self._collect, subjects=self._subjects),
            "sync_skill_inventory": Handler("skills", self._sync),
            "refresh_skill_inventory": Handler("skills", self._sync),
        }

    def _subjects(self, payload: Mapping[str, Any]) -> frozenset[str]:
        with suppress(pydantic.ValidationError):  # The command itself will say what is wrong.
            request = SkillRequest.of(models.SkillPayload.model_validate(payload))
            return request.subjects(self._store.skills)
        return frozenset()

    def _request(self, job: Job) -> SkillRequest:
        """For a skill that is on disk, which the server may know by another name than we do."""
        request = SkillRequest.of(job.payload(models.SkillPayload))
        if request.name and not request.matches(self._store.skills):
            listed = self._inventory.list.skill_listed_as(request.name)
            return replace(request, name=listed.identifier) if listed else request
        return request

    def _change(self, run: Callable[[Job], _Result], job: Job) -> _Result:
        if self._shared.options.in_lite_pod:
            restore_modes(self._shared.options.home, self._store.state_dir, reset_is_over=True)
        try:
            return run(job)
        except Exception:
            # The platform changed its list when it sent the command, and reads no result.
            self._report(job, full=True)
            raise

    def _sync(self, job: Job) -> _Result:
        sync = partial(self._inventory.sync, job.type, scan=True, full=True)
        count = job.retry(lambda timeout: sync(timeout=min(timeout, 60)))
        return {"mode": "full", "skill_count": count}

    def _report(
        self, job: Job, *, full: bool = False, again: Callable[[SkillRow], bool] = lambda _: False
    ) -> _Result:
        """The work is done either way. The inventory's own loop repeats a report that fails."""
        job.mark_work_done()
        try:
            self._inventory.sync(job.type, full=full, again=again, timeout=_FOLLOW_UP_SECONDS)
        except ClawManagerError:
            return {"inventory_reported": False}
        return {"inventory_reported": True}

    def _install(self, job: Job) -> _Result:
        request = SkillRequest.of(job.payload(models.SkillPayload))
        origin = Origin(LIBRARY, request.skill_id, request.version)
        with _failing_as(f"{request} was not installed", "; nothing was changed"):
            if not request.version:
                raise SkillError("the payload has no skill_version")
            if not request.name and not request.path:
                raise SkillError("the payload has no target_name or target_path")
            target = self._install_target(request)
            known = self._store.at(target)
            if (
                known
                and _is_installed(known, request)
                and not self._store.lacks_hidden_files(target)
            ):
                self._store.reassign(target, origin)
                status, installed = "unchanged", Installed(target, known.content_md5)
            else:
                status, installed = "installed", self._fetch(job, request, target, origin)
        if job.notes.get("swapping"):  # Perhaps by an attempt that was then interrupted.
            status = "installed"
        self._inventory.list.skip_grace(target)
        return {
            "status": status,
            "install_path": installed.path,
            "skill_id": request.skill_id,
            "skill_version": request.version,
            "content_md5": installed.content_md5,
            **self._kept(job, "backup_path", target, installed.backup),
            # An attach erases the row's path and hash, even if we had the skill already.
            **self._report(job, again=lambda row: row.path == str(target)),
        }

    def _install_target(self, request: SkillRequest) -> Path:
        if request.path:
            return self._store.checked_path(request.path)
        known = self._store.skills if self._store.has_scanned else self._store.scan(())
        library = [skill for skill in known if skill.source == LIBRARY]
        by_id = SkillRequest(skill_id=request.skill_id).matches(library)
        target = self._store.target_for(request.name)
        # The library may have renamed it. A second copy would clash with the first.
        return by_id[0].path if by_id and not os.path.lexists(target) else target

    def _fetch(self, job: Job, request: SkillRequest, target: Path, origin: Origin) -> Installed:
        def fetch(package: IO[bytes]) -> None:
            job.retry(partial(download, self._connection, request.version, package))

        def stage(folder: Path) -> None:
            stage_package(folder, fetch, request.content_md5, job.deadline.check)
            job.remember(swapping=True, shelf=self._shelf_ids(job, target))

        return self._store.install(target, origin, stage, expected_md5=request.content_md5)

    def _take_away(self, job: Job, reason: Reason) -> _Result:
        request = self._request(job)
        done = "removed" if reason == "backup" else reason
        # Servers that send the id have removed the detached row, and keep it removed.
        detached = bool(request.skill_id) and job.idempotency_key.startswith("remove-skill-")
        with _failing_as(f"{request} was not {done}"):
            if "path" not in job.notes:
                skill = self._skill_to_take(request, detached=detached)
                if skill is None or not os.path.lexists(skill.path):
                    path = skill.path if skill else None
                    return {
                        "status": "absent",
                        **self._report_removal(job, request, path, detached),
                    }
                # After a crash, the same name could mean another skill.
                job.remember(path=str(skill.path), shelf=self._shelf_ids(job, skill.path))
            path = Path(job.notes["path"])
            kept = self._store.remove(path, reason)
        return {
            "status": done,
            "install_path": path,
            **self._kept(job, "backup_path" if reason == "backup" else "kept_at", path, kept),
            **self._report_removal(job, request, path, detached),
        }

    def _skill_to_take(self, request: SkillRequest, *, detached: bool) -> Skill | None:
        """A just-deleted skill counts too, so that we don't remove another with that name."""
        if request.path:
            self._store.checked_path(request.path)
        elif not request.name and not request.skill_id:
            raise SkillError("the payload has no target_name, skill_id or target_path")
        elif request.name and re.search(r"(^|/)\s*\.{0,2}\s*$|(^|/)\.\./", request.name):
            raise SkillError("that is not the name of a skill")
        present = self._store.scan(())
        self._inventory.list.update()
        skills = {skill.path: skill for skill in (*self._inventory.list.missing_skills(), *present)}
        skill = request.the_one(list(skills.values()))
        if skill is None and detached:
            # The server files a skill from another user's library under a new id of the owner's.
            library = (skill for skill in present if skill.source == LIBRARY)
            return next((skill for skill in library if skill.path.name == request.name), None)
        return skill

    def _report_removal(
        self, job: Job, request: SkillRequest, path: Path | None, detached: bool
    ) -> _Result:
        def is_namesake(row: SkillRow) -> bool:
            return row.key == request.name.lower() and row.path != str(path)

        rows = self._inventory.list.rows
        if path is not None:
            own = rows.get(f"#skill_{request.skill_id}")
            if detached and not (own and own.path == str(path) and path.name == request.name):
                self._inventory.clean_up(soon=False)  # That folder may have had a second row.
            self._inventory.list.skip_grace(path, detached=detached)
        if any(map(is_namesake, rows.values())):
            # The finish would remove that row too, unless it has been reported since the detach.
            sync = partial(self._inventory.sync, job.type, again=is_namesake)
            with suppress(ClawManagerError):
                job.retry(lambda timeout: sync(timeout=min(timeout, 60)))
        return self._report(job)

    def _shelf_ids(self, job: Job, path: Path) -> list[str]:
        """What the shelf held of `path` before this command first touched it."""
        items = self._store.shelf.items()
        return list(job.notes.get("shelf", [i.id for i in items if i.original_path == path]))

    def _kept(self, job: Job, field: str, path: Path, kept: Path | None) -> _Result:
        if kept is None and "shelf" in job.notes:
            items = (item for item in self._store.shelf.items() if item.original_path == path)
            kept = next((item.content for item in items if item.id not in job.notes["shelf"]), None)
        return {field: kept} if kept else {}

    def _handle_risk(self, job: Job) -> _Result:
        action = SkillRequest.of(job.payload(models.SkillPayload)).action
        if action in ("stop_instance", "shutdown"):
            return {**self._control.stop(job), "risk_action": action}
        if action not in _RISK_ACTIONS:
            choices = ", ".join([*_RISK_ACTIONS, "stop_instance", "shutdown"])
            raise SkillError(f"unsupported skill risk action {action!r}; use one of {choices}")
        return {**self._take_away(job, _RISK_ACTIONS[action]), "risk_action": action}

    def _collect(self, job: Job) -> _Result:
        request = self._request(job)
        with _failing_as(f"{request} was not uploaded"):
            try:
                return self._pack_and_upload(job, request, self._skill_to_collect(request))
            except SkillError:
                self._inventory.rescan()
                self._report(job)  # The new content gets a collect command of its own.
                raise

    def _skill_to_collect(self, request: SkillRequest) -> Skill:
        def with_hash() -> list[Skill]:
            return [s for s in self._store.skills if s.content_md5 == request.content_md5 != ""]

        if not (request.content_md5 or request.name or request.path or request.skill_id):
            raise SkillError("the payload has no content_md5 or identifier")
        if not with_hash():
            self._store.scan()
        if candidates := request.matches(with_hash()) or with_hash():
            return min(candidates, key=lambda skill: skill.edited)
        skill = request.the_one(self._store.skills)
        if skill is None:
            raise SkillError("no skill with that name or hash is on disk any more")
        return skill

    def _pack_and_upload(self, job: Job, request: SkillRequest, skill: Skill) -> _Result:
        with self._store.package(skill, job.deadline.check) as (package, packed_md5):
            if packed_md5 != (request.content_md5 or skill.content_md5):
                self._store.at(skill.path)
                raise SkillError(
                    f"it has changed since it was reported: content_md5 is now {packed_md5}, "
                    f"not {request.content_md5 or skill.content_md5}"
                )
            size, left_out = package.tell(), self._left_out(skill)
            try:
                uploaded = self._upload_safely(job, skill, package)
            finally:  # Even an upload that failed may have made a row, or erased the stored path.
                job.mark_work_done()
                more = any(
                    entry.command.command_type == job.type for entry in self._journal.to_do()
                )
                self._inventory.clean_up(soon=not more)
                reported = self._report(job, again=lambda row: row.path == str(skill.path))
        return {
            "status": "uploaded",
            "identifier": skill.identifier,
            "install_path": skill.path,
            "content_md5": packed_md5,
            "archive_bytes": size,
            "skill_id": uploaded.external_skill_id,
            "risk_level": uploaded.risk_level,
            **({"left_out": left_out} if left_out else {}),
            **reported,
        }

    @staticmethod
    def _left_out(skill: Skill) -> list[str]:
        if left_out := left_out_of_upload(skill.path)[:20]:
            log.warning("the upload of %s leaves out: %s", skill.identifier, "; ".join(left_out))
        return left_out

    def _upload_safely(self, job: Job, skill: Skill, package: IO[bytes]) -> models.UploadedSkill:
        """With no id, and under a name that cannot be a library skill's."""
        skill_list = self._inventory.list
        name = skill_list.upload_name(skill)
        record = models.SkillRecord(
            identifier=name, content_md5=skill.content_md5, source=DISCOVERED
        )
        full_reports_before = self._inventory.full_reports
        uploaded = job.retry(partial(self._upload, package, record))
        if uploaded.name != name.strip():  # An inventory made this record, under the plain name.
            self._inventory.rename_namesake(skill, full_reports_before)
        if skill_list.skill_listed_as(uploaded.skill_key):
            self._store.note_upload(skill, uploaded.external_skill_id)
        return uploaded

    def _upload(
        self, package: IO[bytes], record: models.SkillRecord, timeout: float
    ) -> models.UploadedSkill:
        with self._connection.calling(quick=False) as client:
            return client.upload_skill(package, record, timeout=timeout)


def _is_installed(skill: Skill, request: SkillRequest) -> bool:
    if skill.origin is None or skill.source != LIBRARY or skill.edited:
        return False
    if request.content_md5:
        return skill.content_md5 == request.content_md5
    return skill.origin.skill_version == request.version


@contextmanager
def _failing_as(what: str, reassurance: str = "") -> Iterator[None]:
    try:
        yield
    except ClawManagerError as error:
        raise SkillError(f"{what}: {error}{reassurance}") from None
