"""The one way in which skill folders are listed and changed."""

import os
import tempfile
import threading
from collections.abc import Callable, Collection, Iterator, Sequence
from contextlib import ExitStack, contextmanager, suppress
from dataclasses import dataclass, replace
from pathlib import Path
from types import EllipsisType
from typing import IO

from clawmanager_client._base.clock import Clock
from clawmanager_client._base.errors import ClawManagerError
from clawmanager_client._base.storage import file_lock, remove_tree
from clawmanager_client.skills._archive import pack
from clawmanager_client.skills._discovery import identifiers
from clawmanager_client.skills._files import (
    Listing,
    is_litter,
    portable_files,
    read_tree,
    visible_files,
)
from clawmanager_client.skills._manifest import read_manifest
from clawmanager_client.skills._model import (
    AHEAD_OF_BUNDLED,
    LIBRARY,
    NameClash,
    Origin,
    Provenance,
    Skill,
    SkillError,
    SkillLayout,
    skill_key,
)
from clawmanager_client.skills._store.index import FolderIndex
from clawmanager_client.skills._store.ledger import Ledger
from clawmanager_client.skills._store.mover import (
    DiskFull,
    Mover,
    backup_of,
    own_error,
    root_of,
    scratch_areas,
)
from clawmanager_client.skills._store.names import Names
from clawmanager_client.skills._store.shelf import Reason, Shelf, Shelved, copy, move
from clawmanager_client.skills._store.staged import Staged, read_staged
from clawmanager_client.skills._store.swap import Workspace


@dataclass(frozen=True)
class Installed:
    path: Path
    content_md5: str
    backup: Path | None = None


@dataclass(frozen=True)
class Install:
    target: Path
    origin: Origin
    stage: Callable[[Path], None]
    """Creates the skill's folder. It may be slow, and may keep temporary files beside it."""
    expected_md5: str = ""
    approve: Callable[[Provenance], bool] = lambda _: True
    """Nothing happens unless what was staged passes."""
    replacing: Skill | EllipsisType | None = ...
    """If it is given, `target` must still hold just that skill."""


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
        self.shelf = Shelf(state_dir / "shelf", instance_id, scratch_areas(layout))
        self.skills: tuple[Skill, ...] = ()
        """The result of the last scan. Reading it never waits."""
        self.has_scanned = False
        """Until then `skills` is empty, whatever is on disk."""
        self.problems: dict[str, str] = {}
        self._read_only = read_only
        self._is_importing = is_importing
        self._ledger = Ledger(
            state_dir / "skills.json", self.owner, grace_seconds, clock or Clock()
        )
        self._index = FolderIndex(layout, state_dir / "cache" / "skills.json")
        self._mover = Mover(layout, state_dir, self.shelf, self._ledger, self._index)
        # Guards the ledger, the index and every change to a root. `skills.lock` extends that to
        # our other processes, such as `skills add`.
        self._lock = threading.RLock()
        self._has_file_lock = False
        self._other_names: list[tuple[str, Path]] | None = None

    @property
    def links(self) -> set[str]:
        return self._index.links

    def scan(self, changed: Collection[str] | None = None) -> tuple[Skill, ...]:
        """List the skills. Given `changed` paths, trust the last scan for the content of others."""
        with self._transaction():
            self._index.refresh(self._ledger.present(), changed)
            if changed is None:
                self._other_names = None
            return self._list()

    def records(self) -> dict[Path, Provenance]:
        """What we installed, whether it is still there or the user has deleted it."""
        with self._transaction():
            return {Path(path): record for path, record in self._ledger.records.items()}

    def save_cache(self) -> None:
        with self._lock:
            self._index.save()

    def at(self, path: Path) -> Skill | None:
        """The skill in that folder, as it is now."""
        return next((skill for skill in self.scan([str(path)]) if skill.path == path), None)

    def is_pristine(self, path: Path) -> bool:
        """Whether the folder holds just what we put there, hidden files included."""
        return self._mover.is_pristine(path)

    def lacks_hidden_files(self, path: Path) -> bool:
        """For an unedited skill: whether a Lite pod's server has written it anew, without them."""
        with suppress(OSError):
            tree = read_tree(path)
            return len(tree) == len(visible_files(tree)) and not self.is_pristine(path)
        return False

    def has_installed(self, source: str) -> bool:
        with self._transaction():
            return any(record.origin.source == source for record in self._ledger.records.values())

    def switched_off(self) -> Callable[[Path], bool]:
        """Tells whether the skill at a path is disabled or quarantined, and so must stay away."""
        paths = {item.original_path for item in self.shelf.items() if item.reason != "backup"}
        # A parked skill with a long path has only its name.
        return lambda path: path in paths or Path(path.name) in paths

    def note_upload(self, skill: Skill, skill_id: str) -> None:
        with self._lock:
            self._ledger.note_upload(skill.key, skill_id)

    @property
    def library_keys(self) -> Collection[str]:
        return self._ledger.library_keys

    @contextmanager
    def package(self, skill: Skill, check: Callable[[], None]) -> Iterator[tuple[IO[bytes], str]]:
        """The skill as a zip in a temporary file, and the hash of what went into it."""
        files = self._files_of(skill)
        if skill.manifest.file and skill.manifest.file not in files:
            raise SkillError(f"its {skill.manifest.file} is a link, which a package cannot hold")
        with self.scratch_folder() as folder, tempfile.TemporaryFile(dir=folder) as file:
            # The top folder goes into an object's name, so it must be ASCII. The key always is.
            yield file, pack(files, skill.key, file, check)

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
        for part in path.relative_to(root_of(self.layout, path)).parts:
            self.target_for(part)
        return path

    @contextmanager
    def scratch_folder(self) -> Iterator[Path]:
        """An empty, private folder. It goes afterwards, or at the next start after a crash."""
        with self._mover.workspace() as workspace:
            yield workspace.folder

    def install(
        self, target: Path, origin: Origin, stage: Callable[[Path], None], *, expected_md5: str = ""
    ) -> Installed:
        """Stage a skill, verify it, and put it at `target`. What the user had there is kept."""
        result = self.install_all([Install(target, origin, stage, expected_md5)])[target]
        if isinstance(result, ClawManagerError):
            raise result
        return result

    def install_all(
        self, installs: Sequence[Install], *, dry_run: bool = False
    ) -> dict[Path, Installed | ClawManagerError]:
        """Install into one root, scanning and saving only once. Each succeeds or fails by itself.

        An install that was not approved has no result.
        """
        results: dict[Path, Installed | ClawManagerError] = {}
        if not installs:
            return results
        with self._mover.workspace(installs[0].target) as workspace:
            ready: list[tuple[Install, Staged]] = []
            for slot, install in enumerate(installs):
                folder = workspace.staged(str(slot))
                try:
                    install.stage(folder)
                    staged = read_staged(folder, str(slot), install.origin, install.expected_md5)
                    if install.approve(staged.record):
                        ready.append((install, staged))
                        continue
                except (ClawManagerError, OSError) as error:
                    results[install.target] = own_error(error)
                remove_tree(folder)
            if ready:
                with self._transaction():
                    results |= self._put_in_place(workspace, ready, dry_run)
        return results

    def reassign(self, path: Path, origin: Origin) -> None:
        """Note that the same content now stands for another version."""
        with self._transaction():
            record = self._ledger.record_of(path)
            if record and record.origin != origin:
                self._ledger.put(path, replace(record, origin=origin))
                self._list()

    def adopt(self, skill: Skill) -> None:
        """The server has written this library skill itself, and has told us no id or version."""
        with self._transaction():
            known = self._ledger.records.get(str(skill.path))
            is_known = known is not None and known.origin.source == LIBRARY
            origin = Origin(LIBRARY, known.origin.skill_id if known and is_known else "")
            # With no digest it never counts as pristine, so a wrong guess can lose nothing.
            md5 = self._index.readings[str(skill.path)].content_md5
            self._ledger.put(skill.path, Provenance(origin, md5, md5, tree_sha256=""))
            self._list()

    def remove(self, path: Path, reason: Reason = "backup") -> Path | None:
        """Take a skill out of its root, and return where it is kept, if it is.

        This works on a full disk too.
        """
        with self._transaction():
            if self.at(path) is None:
                return None
            try:
                # A source must not bring back what the user has removed.
                record = self._ledger.record_of(path)
                trace = replace(record, absent=True) if record and record.is_synced else None
                with self._mover.workspace(path) as workspace:
                    return self._mover.swap_one(workspace, path, trace, reason)
            except DiskFull:
                return self._mover.remove_without_writing(path, reason)
            finally:
                self.at(path)

    def withdraw(self, paths: Sequence[Path], source: str) -> dict[Path, ClawManagerError | None]:
        """Remove those of `paths` that still hold just what `source` gave us."""
        with self._transaction():
            records = {path: self._ledger.record_of(path) for path in paths}
            ours = [path for path, r in records.items() if r and r.origin.source == source]
            results: dict[Path, ClawManagerError | None] = dict.fromkeys(
                filter(self.is_pristine, ours)
            )
            if not results:
                return results
            try:
                with self._mover.workspace(paths[0]) as workspace:
                    swaps = [
                        self._mover.plan(path, None, "backup", slot=str(slot))
                        for slot, path in enumerate(results)
                    ]
                    results |= self._mover.swap(workspace, swaps)
            except DiskFull:
                for path in filter(os.path.lexists, results):
                    self._mover.remove_without_writing(path, "backup")
            finally:
                self.scan(())
            return results

    def restore(self, item: Shelved) -> Installed:
        """Bring a shelved skill back to where it was."""
        target = item.original_path
        if ".." in target.parts or not any(root in target.parents for root in self.layout.roots):
            target = self.target_for(target.name)
        with self._mover.workspace(target) as workspace, self._transaction():
            self.scan([str(target)])
            staged = workspace.staged()
            copy(item.content, staged)  # The shelf keeps its copy until the swap is done.
            self._names(fresh=True).claim(target, staged, read_manifest(staged))
            record = item.provenance
            if item.content == item.folder:  # It was parked, and only the ledger knows its origin.
                known = self._ledger.records.get(str(target))
                record = known if known and known.absent else None
            backup = self._mover.swap_one(
                workspace, target, record and replace(record, absent=False), "backup"
            )
            remove_tree(item.folder)
            self.at(target)
        return Installed(target, "", backup)

    def shelve_copy(self, folder: Path, path: Path, reason: Reason) -> None:
        """Keep a copy of `folder`, as if it had been taken from `path`."""
        with self._mover.workspace() as workspace, self._transaction():
            copy(folder, workspace.staged())
            move(workspace.staged(), self.shelf.reserve(path, path.name, reason, None).content)

    def after_import(self) -> None:
        with self._transaction():
            self._ledger.mark_all_unverified()
            self.shelf.measure()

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
        self.has_scanned = self._index.has_searched
        may_be_stale = self._other_names is not None
        ambiguous = self._names().ambiguous()
        if ambiguous and may_be_stale:  # The cause may have gone.
            ambiguous = self._names(fresh=True).ambiguous()
        problems = {
            name: problem
            for path, name in names.items()
            if (problem := self._index.readings[path].problem or ambiguous.get(path))
        }
        for path, reason in self._index.unreadable.items():
            problems[names.get(path, path)] = f"cannot be read: {reason}"
        self.problems = problems
        return self.skills

    def _spare_imported_ledger(self) -> None:
        if self._is_importing():
            raise FileExistsError("an import may have brought a ledger that has yet to be read")

    def _files_of(self, skill: Skill) -> Listing:
        """The files behind `skill.content_md5`."""
        record = self._ledger.record_of(skill.path)
        if record is None or skill.edited or record.origin.source != LIBRARY:
            return portable_files(skill.path)
        files = visible_files(skill.path).items()
        return {name: file for name, file in files if not is_litter(name) or name in record.litter}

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
                self._mover.recover()
            yield

    def _put_in_place(
        self, workspace: Workspace, ready: Sequence[tuple[Install, Staged]], dry_run: bool
    ) -> dict[Path, Installed | ClawManagerError]:
        results: dict[Path, Installed | ClawManagerError] = {}
        targets = [str(install.target) for install, _ in ready]
        present = {skill.path: skill for skill in self.scan(targets)}
        bundled = self._bundled_namesakes(ready)
        names, swaps = self._names(fresh=True, yielding=bundled), []
        for install, staged in ready:
            target, skill = install.target, present.get(install.target)
            try:
                if install.replacing is not ... and skill != install.replacing:
                    raise NameClash("it changed while the new version was being fetched")
                names.claim(target, staged.folder, staged.manifest)
                if not dry_run:
                    twin = staged.sha256_if_twin(skill) if skill else ""
                    # A twin is what a Lite pod's server has written ahead of its command.
                    is_bundled = skill and skill.is_one_of(bundled) and not twin
                    reason: Reason = "displaced" if is_bundled else "backup"
                    swap = self._mover.plan(target, staged.record, reason, twin, staged.slot)
                    swaps.append(swap)
                results[target] = Installed(target, staged.record.package_md5)
            except (ClawManagerError, OSError) as error:
                results[target] = own_error(error)
        if swaps:
            results |= self._mover.swap(workspace, swaps)
            for swap in swaps:
                if isinstance(done := results[Path(swap.target)], Installed):
                    results[done.path] = replace(done, backup=backup_of(swap))
            self._other_names = None
            self.scan(targets)
        return results

    def _bundled_namesakes(self, ready: Sequence[tuple[Install, Staged]]) -> set[str]:
        """A bundled skill makes way for the library's and the tenant's, and for no other."""
        ahead = [pair for pair in ready if pair[0].origin.source in AHEAD_OF_BUNDLED]
        names = {name for one, staged in ahead for name in (one.target.name, staged.manifest.name)}
        can_clash = self.layout.other_names is not None
        return names.intersection(self.layout.bundled_names()) if names and can_clash else set()

    def _names(self, *, fresh: bool = False, yielding: Collection[str] = ()) -> Names:
        """Listing `other_names` walks the disk, so its result is cached unless `fresh`."""
        if fresh or self._other_names is None:
            self._other_names = list(find(None)) if (find := self.layout.other_names) else []
        return Names(self.layout, self.skills, self._other_names, yielding)

    def _describe(self, path: Path, identifier: str) -> Skill:
        reading, record = self._index.readings[os.fspath(path)], self._ledger.record_of(path)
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
