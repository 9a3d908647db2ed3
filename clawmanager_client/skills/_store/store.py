"""The one way in which skill folders are listed and changed."""

import errno
import logging
import os
import tempfile
import threading
from collections.abc import Callable, Collection, Iterator
from contextlib import ExitStack, contextmanager, suppress
from dataclasses import dataclass, replace
from pathlib import Path
from types import EllipsisType
from typing import IO

from clawmanager_client._base.clock import Clock
from clawmanager_client._base.storage import file_lock, remove_tree
from clawmanager_client.skills._archive import pack
from clawmanager_client.skills._discovery import discover, identifiers, is_within
from clawmanager_client.skills._files import (
    Listing,
    Tree,
    fingerprint,
    is_litter,
    portable_files,
    read_tree,
    tree_sha256,
    visible_files,
)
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
from clawmanager_client.skills._store.index import Index
from clawmanager_client.skills._store.ledger import Ledger
from clawmanager_client.skills._store.shelf import PARKED, Reason, Shelf, Shelved, copy, same_mount
from clawmanager_client.skills._store.swap import Workspace

log = logging.getLogger("clawmanager")


_NO_ROOM = (errno.ENOSPC, errno.EDQUOT, errno.EFBIG)


class _DiskFull(SkillError):
    pass


@dataclass(frozen=True)
class Installed:
    path: Path
    content_md5: str
    backup: Path | None = None


class SkillStore:
    """Each method is a whole transaction, safe across threads and processes.

    A change that raises has left everything as it was.
    """

    def __init__(
        self,
        layout: SkillLayout,
        state_dir: Path,
        instance_id: int | None,
        *,
        read_only: bool = False,
        grace_seconds: float = 0,
        clock: Clock | None = None,
        is_importing: Callable[[], bool] = lambda: False,
    ) -> None:
        """A `read_only` store scans without writing anything, not even a lock file.

        A folder that we installed may be away for `grace_seconds`, and is then still ours.
        """
        self.layout = layout
        self.state_dir = state_dir
        self.owner = None if instance_id is None else {"instance_id": instance_id}
        self._scratch = [root / layout.scratch for root in layout.roots]
        self.shelf = Shelf(state_dir / "shelf", instance_id, self._scratch)
        self.skills: tuple[Skill, ...] = ()
        """The result of the last scan. Reading it never waits."""
        self.problems: dict[str, str] = {}
        self.shelf_bytes = self.shelf.size_bytes()
        self._read_only = read_only
        self._is_importing = is_importing
        self._ledger = Ledger(
            state_dir / "skills.json", self.owner, grace_seconds, clock or Clock()
        )
        self._index = Index(layout, state_dir / "cache" / "skills.json")
        # Guards the ledger, the index and every change to a root. `skills.lock` extends that to
        # our other processes, such as `skills add`.
        self._lock = threading.RLock()
        self._has_file_lock = False

    @property
    def has_scanned(self) -> bool:
        return self._index.has_searched

    @property
    def links(self) -> set[str]:
        return self._index.links

    def scan(self, changed: Collection[str] | None = None) -> tuple[Skill, ...]:
        """List the skills. Given `changed` paths, trust the last scan for the content of others."""
        with self._transaction():
            self._index.refresh(self._ledger.present(), changed)
            return self._list()

    def save_cache(self) -> None:
        with self._lock:
            self._index.save()

    def at(self, path: Path) -> Skill | None:
        """The skill in that folder, as it is now. Only that folder is searched."""
        with self._transaction():
            self._index.refresh_folder(self._ledger.present(), str(path))
            return next((skill for skill in self._list() if skill.path == path), None)

    def is_pristine(self, path: Path) -> bool:
        """Whether the folder holds just what we put there, hidden files included."""
        record = self._record(path)
        with suppress(OSError):
            return record is not None and tree_sha256(path) == record.tree_sha256
        return False

    def has_installed(self, source: str) -> bool:
        with self._transaction():
            return any(record.origin.source == source for record in self._ledger.records.values())

    def is_switched_off(self, path: Path) -> bool:
        """Whether the skill that was there is disabled or quarantined, and so must stay away."""
        names = (path, Path(path.name))  # A parked skill with a long path has only its name.
        return any(i.original_path in names and i.reason != "backup" for i in self.shelf.items())

    def note_upload(self, skill: Skill, skill_id: str) -> None:
        with self._lock:
            self._ledger.note_upload(skill.key, skill_id)

    @property
    def library_keys(self) -> Collection[str]:
        return self._ledger.library_keys

    @contextmanager
    def package(self, skill: Skill, check: Callable[[], None]) -> Iterator[tuple[IO[bytes], str]]:
        """The skill as a zip in a temporary file, and the hash of what went into it."""
        with self.scratch_folder() as folder, tempfile.TemporaryFile(dir=folder) as file:
            # The top folder goes into an object's name, so it must be ASCII. The key always is.
            yield file, pack(self._files_of(skill), skill.key, file, check)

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
    def scratch_folder(self) -> Iterator[Path]:
        """An empty, private folder. It goes afterwards, or at the next start after a crash."""
        with self._workspace() as workspace:
            yield workspace.folder

    def install(
        self,
        target: Path,
        origin: Origin,
        stage: Callable[[Path], None],
        *,
        expected_md5: str = "",
        approve: Callable[[Provenance], bool] = lambda _: True,
        replacing: Skill | EllipsisType | None = ...,
        dry_run: bool = False,
    ) -> Installed | None:
        """Have `stage` create a skill's folder, verify that, and put it at `target`.

        `stage` may be slow, and may keep temporary files beside the folder. Nothing happens, and
        None is returned, unless the result passes `approve`. If `replacing` is given, `target`
        must still hold just that skill. What the user had there is kept as a backup.
        """
        with self._workspace(target) as workspace:
            stage(workspace.new)
            tree = read_tree(workspace.new)
            record = _provenance(tree, origin, expected_md5)
            if not approve(record):
                return None
            with self._transaction():
                present = next((s for s in self.scan([str(target)]) if s.path == target), None)
                if replacing is not ... and present != replacing:
                    raise NameClash("it changed while the new version was being fetched")
                self._check_name_conflicts(workspace.new, target)
                if dry_run:
                    return Installed(target, record.package_md5)
                backup = self._swap(workspace, target, record, "backup")
                with suppress(OSError):  # It only saves hashing the files again.
                    self._index.add_reading(target, portable_files(tree), record.portable_md5)
                self.at(target)
        return Installed(target, record.package_md5, backup)

    def reassign(self, path: Path, origin: Origin) -> None:
        """Note that the same content now stands for another version."""
        with self._transaction():
            record = self._record(path)
            if record and record.origin != origin:
                self._ledger.put(path, replace(record, origin=origin))
                self._list()

    def remove(self, path: Path, reason: Reason = "backup") -> Path | None:
        """Take a skill out of its root, and return where it is kept, if it is.

        This works on a full disk too.
        """
        with self._transaction():
            if self.at(path) is None:
                return None
            try:
                with self._workspace(path) as workspace:
                    return self._swap(workspace, path, None, reason)
            except _DiskFull:
                return self._remove_without_writing(path, reason)
            finally:
                self.at(path)

    def restore(self, item: Shelved) -> Installed:
        """Bring a shelved skill back to where it was."""
        target = item.original_path
        if ".." in target.parts or not any(root in target.parents for root in self.layout.roots):
            target = self.target_for(target.name)
        with self._workspace(target) as workspace, self._transaction():
            self.scan([str(target)])
            copy(item.content, workspace.new)  # The shelf keeps its copy until the swap is done.
            self._check_name_conflicts(workspace.new, target)
            record = item.provenance
            if item.content == item.folder:  # It was parked, and only the ledger knows its origin.
                known = self._ledger.records.get(str(target))
                record = known if known and known.absent else None
            backup = self._swap(
                workspace, target, record and replace(record, absent=False), "backup"
            )
            remove_tree(item.folder)
            self.at(target)
        return Installed(target, "", backup)

    def after_import(self) -> None:
        with self._transaction():
            self._ledger.mark_all_unverified()
            self.shelf_bytes = self.shelf.size_bytes()

    def _list(self) -> tuple[Skill, ...]:
        self._ledger.reconcile(self._index.readings)
        if not self._read_only:
            with suppress(OSError):  # Memory has it, and the next scan tries again.
                self._ledger.save(before_replace=self._spare_imported_ledger)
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

    def _spare_imported_ledger(self) -> None:
        if self._is_importing():
            raise FileExistsError("an import may have brought a ledger that has yet to be read")

    def _files_of(self, skill: Skill) -> Listing:
        """The files behind `skill.content_md5`."""
        record = self._record(skill.path)
        if record is None or skill.edited or record.origin.source != LIBRARY:
            return portable_files(skill.path)
        files = visible_files(skill.path).items()
        return {name: file for name, file in files if not is_litter(name) or name in record.litter}

    @contextmanager
    def _workspace(self, target: Path | None = None) -> Iterator[Workspace]:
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
            kind = _DiskFull if error.errno in _NO_ROOM else SkillError
            raise kind(describe_os_error(error)) from None

    def _remove_without_writing(self, path: Path, reason: Reason) -> Path | None:
        self._check_not_behind_link(path)
        discard = reason == "backup" and (path.is_symlink() or self.is_pristine(path))
        try:
            if discard and not same_mount(self.state_dir, path.parent):
                kept = path
            else:  # Moved first, so that a crash leaves no half of a skill in the root.
                kept = self.shelf.park(path, reason)
            if discard:
                remove_tree(kept)
                self._ledger.put(path, None)
        except OSError as error:
            raise SkillError(describe_os_error(error)) from None
        self.shelf_bytes = self.shelf.size_bytes()
        return None if discard else kept

    def _check_not_behind_link(self, target: Path) -> None:
        root = self._root_of(target)
        for link in (parent for parent in target.parents if root in parent.parents):
            if link.is_symlink():
                raise SkillError(f"it lies behind the link {link}, whose target we never change")

    @contextmanager
    def _transaction(self) -> Iterator[None]:
        with self._lock, ExitStack() as stack:
            if self._read_only:
                self._ledger.reload()
            elif not self._has_file_lock:
                try:
                    stack.enter_context(file_lock(self.state_dir / "skills.lock", create=True))
                except TimeoutError as error:
                    raise SkillError(str(error)) from None
                except OSError:
                    pass  # On a read-only disk nobody can write, and we can still list.
                self._has_file_lock = True
                stack.callback(setattr, self, "_has_file_lock", False)
                self._ledger.reload()
                self._recover()
            yield

    def _recover(self) -> None:
        folders: list[Path] = []
        for area in (self.state_dir / "staging", *self._scratch):
            with suppress(OSError):
                folders += (path for path in area.iterdir() if not path.name.startswith(PARKED))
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
        self._check_not_behind_link(target)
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
        return kept

    def _check_name_conflicts(self, staged: Path, target: Path) -> None:
        """Raise if putting `staged` at `target` would cost the user another skill."""
        others = [skill for skill in self.skills if not is_within(str(skill.path), str(target))]
        inside = [skill for skill in self.skills if target in skill.path.parents]
        if inside and not any(skill.path == target for skill in self.skills):
            raise NameClash(f"{target} is a category, and holds the skill {inside[0].path}")
        if self.layout.claimed_names is None:
            return
        name = read_manifest(staged).name or target.name
        claimed = {name, target.name, *self.layout.claimed_names(staged)}
        for nested in discover(self.layout, under=str(staged)).skills.keys() - {str(staged)}:
            claimed |= {Path(nested).name, read_manifest(Path(nested)).name}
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


def _provenance(staged: Tree, origin: Origin, expected_md5: str) -> Provenance:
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
