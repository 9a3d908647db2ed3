"""Moves skill folders into and out of their roots, and finishes the moves that a crash cut short.

Hold the store's lock for every call but `workspace` and `is_pristine`.
"""

import errno
import logging
import os
from collections.abc import Iterator, Sequence
from contextlib import contextmanager, suppress
from pathlib import Path

from clawmanager_client._base.errors import ClawManagerError
from clawmanager_client._base.storage import remove_tree
from clawmanager_client.skills._files import tree_sha256
from clawmanager_client.skills._model import Provenance, SkillError, SkillLayout, describe_os_error
from clawmanager_client.skills._store.index import FolderIndex
from clawmanager_client.skills._store.ledger import Ledger
from clawmanager_client.skills._store.shelf import PARKED, Reason, Shelf, same_mount
from clawmanager_client.skills._store.swap import Swap, Workspace

log = logging.getLogger("clawmanager")

_NO_ROOM = (errno.ENOSPC, errno.EDQUOT, errno.EFBIG)


class DiskFull(SkillError):
    pass


class Mover:
    def __init__(
        self, layout: SkillLayout, state_dir: Path, shelf: Shelf, ledger: Ledger, index: FolderIndex
    ) -> None:
        self._layout = layout
        self._state_dir = state_dir
        self._shelf = shelf
        self._ledger = ledger
        self._index = index

    @contextmanager
    def workspace(self, target: Path | None = None) -> Iterator[Workspace]:
        """A private folder from which a rename reaches `target`, gone afterwards."""
        area = self._state_dir / "staging"
        try:
            if target is not None and not same_mount(area, target.parent):
                area = root_of(self._layout, target) / self._layout.scratch
            workspace = Workspace.create(area)
            try:
                yield workspace
            finally:
                workspace.close()
        except OSError as error:
            raise own_error(error) from None

    def plan(
        self,
        target: Path,
        record: Provenance | None,
        reason: Reason,
        discard_if: str = "",
        slot: str = "",
    ) -> Swap:
        """The old folder gets no backup if its digest is `discard_if`, or the recorded one."""
        self._check_not_behind_link(target)
        before, keep_at = self._ledger.record_of(target), None
        if os.path.lexists(target):
            reading = self._index.readings.get(str(target))
            name = (reading and reading.manifest.name) or target.name
            keep_at = str(self._shelf.reserve(target, name, reason, before).content)
        ours = discard_if or (before.tree_sha256 if before else "")
        return Swap(str(target), record, keep_at, ours if reason == "backup" else None, slot)

    def swap(self, workspace: Workspace, swaps: Sequence[Swap]) -> dict[Path, ClawManagerError]:
        """Returns the errors of the swaps that failed, by target."""
        try:
            failures = workspace.swap(swaps)
        finally:
            if self._settle(workspace):
                for kept in (Path(swap.keep_at) for swap in swaps if swap.keep_at):
                    if not os.path.lexists(kept):
                        remove_tree(kept.parent)
        if any(map(backup_of, swaps)):
            self._shelf.measure()
        return {Path(target): own_error(error) for target, error in failures.items()}

    def swap_one(
        self, workspace: Workspace, target: Path, record: Provenance | None, reason: Reason
    ) -> Path | None:
        swap = self.plan(target, record, reason)
        for error in self.swap(workspace, [swap]).values():
            raise error
        return backup_of(swap)

    def is_pristine(self, path: Path) -> bool:
        record = self._ledger.record_of(path)
        with suppress(OSError):
            return record is not None and tree_sha256(path) == record.tree_sha256
        return False

    def remove_without_writing(self, path: Path, reason: Reason) -> Path | None:
        """For a full disk. Returns where the skill is kept, if it is."""
        self._check_not_behind_link(path)
        discard = reason == "backup" and (path.is_symlink() or self.is_pristine(path))
        try:
            if discard and not same_mount(self._state_dir, path.parent):
                kept = path
            else:  # Moved first, so that a crash leaves no half of a skill in the root.
                kept = self._shelf.park(path, reason)
            if discard:
                remove_tree(kept)
                self._ledger.put(path, None)
        except OSError as error:
            raise SkillError(describe_os_error(error)) from None
        self._shelf.measure()
        return None if discard else kept

    def recover(self) -> None:
        """Settle the workspaces whose owners have died."""
        folders: list[Path] = []
        for area in (self._state_dir / "staging", *scratch_areas(self._layout)):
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
                self._shelf.drop_unused()

    def _settle(self, workspace: Workspace) -> bool:
        try:
            workspace.settle(self._ledger, self._state_dir / "shelf")
        except OSError as error:
            log.debug("%s is not settled yet: %s", workspace.folder, error)
            return False
        return True

    def _check_not_behind_link(self, target: Path) -> None:
        root = root_of(self._layout, target)
        for link in (parent for parent in target.parents if root in parent.parents):
            if link.is_symlink():
                raise SkillError(f"it lies behind the link {link}, whose target we never change")


def root_of(layout: SkillLayout, path: Path) -> Path:
    for root in layout.roots:
        if root in path.parents and ".." not in path.parts:
            return root
    raise SkillError(f"{path} is not inside a skills root")


def scratch_areas(layout: SkillLayout) -> list[Path]:
    return [root / layout.scratch for root in layout.roots]


def backup_of(swap: Swap) -> Path | None:
    """Where the displaced folder is, or will be once the swap is settled."""
    return Path(swap.keep_at) if swap.keep_at and Path(swap.keep_at).parent.exists() else None


def own_error(error: ClawManagerError | OSError) -> ClawManagerError:
    if not isinstance(error, OSError):
        return error
    return (DiskFull if error.errno in _NO_ROOM else SkillError)(describe_os_error(error))
