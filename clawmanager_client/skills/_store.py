"""The one way in which skill folders are listed and changed."""

import logging
import os
import threading
from collections.abc import Collection, Iterator
from contextlib import ExitStack, contextmanager, suppress
from dataclasses import dataclass, replace
from pathlib import Path

from clawmanager_client._storage import locked, remove_tree
from clawmanager_client.skills._discovery import identifiers, is_within
from clawmanager_client.skills._files import (
    Listing,
    fingerprint,
    is_litter,
    portable_files,
    tree_sha256,
    visible_files,
)
from clawmanager_client.skills._index import Index
from clawmanager_client.skills._ledger import Ledger
from clawmanager_client.skills._manifest import read_manifest
from clawmanager_client.skills._model import (
    LIBRARY,
    NameClash,
    Origin,
    Provenance,
    Skill,
    SkillError,
    SkillLayout,
    describe_os_error,
    skill_key,
)
from clawmanager_client.skills._shelf import Reason, Shelf, Shelved, copy
from clawmanager_client.skills._swap import Workspace, same_mount

log = logging.getLogger("clawmanager")


@dataclass(frozen=True)
class Installed:
    path: Path
    content_md5: str
    backup: Path | None = None


class SkillStore:
    """Safe across threads and processes. A change that raises has left everything as it was."""

    def __init__(
        self,
        layout: SkillLayout,
        state_dir: Path,
        instance_id: int | None,
        grace_seconds: float = 0,
    ) -> None:
        """A folder that we installed may be away for `grace_seconds`, and is then still ours."""
        self.layout = layout
        self.state_dir = state_dir
        self.owner = None if instance_id is None else {"instance_id": instance_id}
        self.shelf = Shelf(state_dir / "shelf", instance_id)
        self.skills: tuple[Skill, ...] = ()
        """The result of the last scan. Reading it never waits."""
        self.problems: dict[str, str] = {}
        self.shelf_bytes = self.shelf.size_bytes()
        self.read_only = False
        """Set it to scan without writing anything, not even a lock file."""
        self._ledger = Ledger(state_dir / "skills.json", self.owner, grace_seconds)
        self._index = Index(layout, state_dir / "cache" / "skills.json")
        self._lock = threading.RLock()
        self._held = False

    @property
    def links(self) -> set[str]:
        return self._index.links

    def scan(self, changed: Collection[str] | None = None) -> tuple[Skill, ...]:
        """List the skills. Given `changed` paths, trust the last scan for the content of others."""
        with self.exclusive():
            self._index.refresh(self._ledger.present(), changed)
            self._ledger.reconcile(self._index.readings)
            if not self.read_only:
                with suppress(OSError):  # Memory has it, and the next scan tries again.
                    self._ledger.save(unless_imported=True)
            names = identifiers(sorted(self._index.readings), self.layout)
            before = {os.fspath(skill.path): skill.path for skill in self.skills}
            self.skills = tuple(
                self._describe(before.get(path) or Path(path), name) for path, name in names.items()
            )
            problems = {s.identifier: s.manifest.problem for s in self.skills if s.manifest.problem}
            for path, reason in self._index.unreadable.items():
                problems[names.get(path, path)] = f"cannot be read: {reason}"
            self.problems = problems
            return self.skills

    def save_cache(self) -> None:
        with self._lock:
            self._index.save()

    def at(self, path: Path) -> Skill | None:
        """The skill in that folder, as it is now."""
        return next((skill for skill in self.scan([str(path)]) if skill.path == path), None)

    def is_pristine(self, path: Path) -> bool:
        """Whether the folder holds just what we put there, hidden files included."""
        record = self._record(path)
        with suppress(OSError):
            return record is not None and tree_sha256(path) == record.tree_sha256
        return False

    def has_installed(self, source: str) -> bool:
        with self.exclusive():
            return any(record.origin.source == source for record in self._ledger.records.values())

    def is_switched_off(self, path: Path) -> bool:
        """Whether the skill that was there is disabled or quarantined, and so must stay away."""
        items = self.shelf.items()
        return any(item.original_path == path and item.reason != "backup" for item in items)

    def note_upload(self, skill: Skill, skill_id: str) -> None:
        with self._lock:
            self._ledger.note_upload(skill.key, skill_id)

    @property
    def library_keys(self) -> Collection[str]:
        return self._ledger.library_keys

    def files_of(self, skill: Skill) -> Listing:
        """The files behind `skill.content_md5`."""
        record = self._record(skill.path)
        if record is None or skill.edited or record.origin.source != LIBRARY:
            return portable_files(skill.path)
        files = visible_files(skill.path).items()
        return {name: file for name, file in files if not is_litter(name) or name in record.litter}

    def target_for(self, name: str) -> Path:
        """Where a skill called `name` is installed. The name may come from outside."""
        if not name.strip() or name.startswith(".") or name in self.layout.skip:
            raise SkillError(f"{name!r} is empty, hidden, or a folder that the runtime skips")
        if "/" in name or "\\" in name or not name.isprintable():
            raise SkillError(f"{name!r} holds a separator or a control character")
        if len(name.encode()) > 255:
            raise SkillError("the name is over the limit of 255 bytes")
        return self.layout.roots[0] / name

    def checked_path(self, text: str) -> Path:
        """A whole path from outside, if a skill of the runtime's could be there."""
        path = Path(text)
        if not path.is_absolute():
            raise SkillError(f"{path} is not an absolute path")
        for part in path.relative_to(self._root_of(path)).parts:
            self.target_for(part)
        return path

    @contextmanager
    def workspace(self, target: Path | None = None) -> Iterator[Workspace]:
        """A private folder from which a rename reaches `target`, gone afterwards."""
        area = self.state_dir / "staging"
        try:
            if target is not None and not same_mount(area, target.parent):
                area = self._root_of(target) / self.layout.scratch
            workspace = Workspace.create(area)
            try:
                yield workspace
            finally:
                workspace.close()
        except OSError as error:
            raise SkillError(describe_os_error(error)) from None

    def install(
        self, workspace: Workspace, target: Path, origin: Origin, expected_md5: str = ""
    ) -> Installed:
        """Put `workspace.new` at `target`. What the user had there is kept as a backup."""
        record = _provenance(workspace.new, origin, expected_md5)
        with self.exclusive():
            self.scan([str(target)])
            self.refuse_harm(workspace.new, target)
            backup = self._swap(workspace, target, record, "backup")
        return Installed(target, record.package_md5, backup)

    def reassign(self, path: Path, origin: Origin) -> None:
        """Note that the same content now stands for another version."""
        with self.exclusive():
            record = self._record(path)
            if record and record.origin != origin:
                self._ledger.put(path, replace(record, origin=origin))
                self.scan(())

    def remove(self, path: Path, reason: Reason = "backup") -> Path | None:
        """Take a skill out of its root, and return where it is kept, if it is."""
        with self.workspace(path) as workspace, self.exclusive():
            return self._swap(workspace, path, None, reason)

    def restore(self, item: Shelved) -> Installed:
        """Bring a shelved skill back to where it was."""
        target = item.original_path
        if ".." in target.parts or not any(root in target.parents for root in self.layout.roots):
            target = self.target_for(target.name)
        with self.workspace(target) as workspace, self.exclusive():
            self.scan([str(target)])
            copy(item.content, workspace.new)  # The shelf keeps its copy until the swap is done.
            self.refuse_harm(workspace.new, target)
            backup = self._swap(workspace, target, item.provenance, "backup")
            remove_tree(item.folder)
        return Installed(target, "", backup)

    def after_import(self) -> None:
        with self.exclusive():
            self._ledger.doubt_all()
            self.shelf_bytes = self.shelf.size_bytes()

    @contextmanager
    def exclusive(self) -> Iterator[None]:
        with self._lock, ExitStack() as stack:
            if self.read_only:
                self._ledger.reload()
            elif not self._held:
                try:
                    stack.enter_context(locked(self.state_dir / "skills.lock", create=True))
                except TimeoutError as error:
                    raise SkillError(str(error)) from None
                except OSError:
                    pass  # On a read-only disk nobody can write, and we can still list.
                self._held = True
                stack.callback(setattr, self, "_held", False)
                self._ledger.reload()
                self._recover()
            yield

    def _recover(self) -> None:
        areas = [self.state_dir / "staging", *(r / self.layout.scratch for r in self.layout.roots)]
        folders: list[Path] = []
        for area in areas:
            with suppress(OSError):
                folders += area.iterdir()
        settled = []
        for folder in folders:
            with suppress(OSError):
                if workspace := Workspace.claim(folder):
                    settled.append(self._settle(workspace))
                    workspace.close()
        if settled and all(settled):
            with suppress(OSError):
                self.shelf.drop_unused()

    def _settle(self, workspace: Workspace) -> bool:
        try:
            workspace.settle(self._ledger, self.state_dir / "shelf")
        except OSError as error:
            log.debug("%s is not settled yet: %s", workspace.folder, error)
            return False
        return True

    def _swap(
        self, workspace: Workspace, target: Path, record: Provenance | None, reason: Reason
    ) -> Path | None:
        root = self._root_of(target)
        for link in (parent for parent in target.parents if root in parent.parents):
            if link.is_symlink():
                raise SkillError(f"it lies behind the link {link}, whose target we never change")
        before, kept = self._record(target), None
        if os.path.lexists(target):
            name = next((s.name for s in self.skills if s.path == target), target.name)
            kept = self.shelf.reserve(target, name, reason, before).content
        ours = before.tree_sha256 if before else ""
        try:
            workspace.swap(target, record, kept, ours if reason == "backup" else None)
        finally:
            if self._settle(workspace) and kept and not os.path.lexists(kept):
                remove_tree(kept.parent)
                kept = None
        if kept:
            self.shelf_bytes = self.shelf.size_bytes()
        self.scan([str(target)])
        return kept

    def refuse_harm(self, staged: Path, target: Path) -> None:
        """Raise if putting `staged` at `target` would cost the user another skill."""
        others = [skill for skill in self.skills if not is_within(str(skill.path), str(target))]
        inside = [skill for skill in self.skills if target in skill.path.parents]
        if inside and not any(skill.path == target for skill in self.skills):
            raise NameClash(f"{target} is a category, and holds the skill {inside[0].path}")
        if self.layout.claimed_names is None:
            return
        name = read_manifest(staged).name or target.name
        claimed = {name, target.name, *self.layout.claimed_names(staged)}
        for other in others:
            if other.manifest.file == "SKILL.md" and (
                other.name in claimed or other.path.name == name
            ):
                shared = other.name if other.name in claimed else name
                raise NameClash(
                    f"the skill at {other.path} also answers to {shared!r}, and the runtime loads "
                    "neither of two skills with one name; rename or remove one of them"
                )

    def _record(self, path: Path) -> Provenance | None:
        record = self._ledger.records.get(os.fspath(path))
        return record if record and not record.absent else None

    def _describe(self, path: Path, identifier: str) -> Skill:
        reading, record = self._index.readings[os.fspath(path)], self._record(path)
        edited = record is not None and record.portable_md5 != reading.content_md5
        as_packaged = record is not None and not edited and record.origin.source == LIBRARY
        md5 = record.package_md5 if record and as_packaged else reading.content_md5
        return Skill(
            path=path,
            identifier=identifier,
            content_md5=md5,
            size_bytes=reading.size_bytes,
            file_count=reading.file_count,
            manifest=reading.manifest,
            origin=record.origin if record else None,
            edited=edited,
            platform_id=self._ledger.platform_ids.get(skill_key(identifier) or md5[:16], ""),
        )

    def _root_of(self, path: Path) -> Path:
        for root in self.layout.roots:
            if root in path.parents and ".." not in path.parts:
                return root
        raise SkillError(f"{path} is not inside a skills root")


def _provenance(staged: Path, origin: Origin, expected_md5: str) -> Provenance:
    visible, portable = visible_files(staged), portable_files(staged)
    package_md5 = fingerprint(visible)
    portable_md5 = package_md5 if visible.keys() == portable.keys() else fingerprint(portable)
    expected_md5 = expected_md5.lower()
    # Later servers leave some litter out of the hash.
    if expected_md5 and expected_md5 not in (package_md5, portable_md5):
        raise SkillError(f"content_md5 mismatch: the package has {package_md5}, not {expected_md5}")
    package_md5 = expected_md5 or package_md5
    litter = [] if package_md5 == portable_md5 else [name for name in visible if is_litter(name)]
    return Provenance(origin, package_md5, portable_md5, tree_sha256(staged), litter)
