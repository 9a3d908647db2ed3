"""Replaces or removes skill folders so that a crash at any step leaves each one old or new.

A workspace holds the staged skills, `intent.json` (written just before the swaps) and, after
them, the displaced folders. Whoever finds an abandoned workspace settles it from those.
"""

import os
import tempfile
from collections.abc import Sequence
from contextlib import suppress
from dataclasses import asdict, dataclass, replace
from pathlib import Path
from typing import Any, Self

from clawmanager_client._base.libc import libc
from clawmanager_client._base.state_file import StateFile
from clawmanager_client._base.storage import (
    make_folder,
    remove_tree,
    sync_folder,
    sync_tree,
    try_lock,
)
from clawmanager_client.skills._files import tree_sha256
from clawmanager_client.skills._model import Provenance
from clawmanager_client.skills._store.ledger import Ledger, parse_provenance
from clawmanager_client.skills._store.shelf import move

_AT_FDCWD, _RENAME_EXCHANGE = -100, 2


@dataclass(frozen=True)
class Swap:
    """Puts what is staged in `slot` at `target`. With nothing staged, it removes `target`."""

    target: str
    record: Provenance | None
    keep_at: str | None
    discard_if: str | None
    """A `tree_sha256`. What is displaced is not kept if it has this one, or is only a link."""
    slot: str = ""
    new_inode: int | None = None


class Workspace:
    def __init__(self, folder: Path, descriptor: int) -> None:
        self.folder = folder
        self._intent = StateFile(folder / "intent.json")
        self._descriptor = descriptor

    @classmethod
    def create(cls, area: Path) -> Self:
        make_folder(area)
        while True:  # Another process may take it for abandoned before we have locked it.
            if workspace := cls.claim(Path(tempfile.mkdtemp(dir=area))):
                return workspace

    @classmethod
    def claim(cls, folder: Path) -> Self | None:
        """Lock a workspace. None if the process that made it still runs."""
        try:
            descriptor = os.open(folder, os.O_RDONLY | os.O_DIRECTORY | os.O_NOFOLLOW)
        except (FileNotFoundError, NotADirectoryError):
            return None
        if try_lock(descriptor) and folder.exists():
            return cls(folder, descriptor)
        os.close(descriptor)
        return None

    def staged(self, slot: str = "") -> Path:
        return self.folder / f"new{slot}"

    def swap(self, swaps: Sequence[Swap]) -> dict[str, OSError]:
        """Returns those that failed, by target. Call `settle` next, even if it raises."""
        swaps = [replace(swap, new_inode=_inode(self.staged(swap.slot))) for swap in swaps]
        for swap in swaps:
            if not (staged := self.staged(swap.slot)).is_symlink():
                sync_tree(staged)
        self._intent.save([asdict(swap) for swap in swaps])
        failures = {}
        for swap in swaps:
            try:
                self._swap(swap)
            except OSError as error:
                failures[swap.target] = error
        for root in {Path(swap.target).parent for swap in swaps}:
            sync_folder(root)
        return failures

    def settle(self, ledger: Ledger, shelf: Path) -> None:
        """Finish each swap that happened, and undo each that did not. Safe to repeat."""
        swaps = self._intent.load(_parse_intent)
        if swaps is None:
            if self._is_unsettled():
                raise OSError(f"the record of a change in {self.folder} cannot be read")
            return
        failure = None
        for swap in swaps:
            try:
                self._settle(swap, ledger, shelf)
            except OSError as error:
                failure = error
        if failure:
            raise failure
        ledger.save()
        self._intent.delete()

    def _swap(self, swap: Swap) -> None:
        target, new = Path(swap.target), self.staged(swap.slot)
        if os.path.lexists(target):
            if swap.new_inode is not None and _exchange(new, target):
                return
            os.rename(target, self.folder / f"old{swap.slot}")
        if swap.new_inode is not None:
            target.parent.mkdir(parents=True, exist_ok=True)
            os.rename(new, target)

    def _settle(self, swap: Swap, ledger: Ledger, shelf: Path) -> None:
        target, new = Path(swap.target), self.staged(swap.slot)
        old, trash = self.folder / f"old{swap.slot}", self.folder / f"trash{swap.slot}"
        ours = not self._intent.is_copy  # An imported intent describes another home's folders.
        swapped = swap.new_inode is None or _inode(new) != swap.new_inode
        if ours and not swapped and os.path.lexists(old) and not os.path.lexists(target):
            os.rename(old, target)
        # The user may have deleted a new folder since, which the ledger has to know too.
        if ours and swapped and _inode(target) in (swap.new_inode, None):
            ledger.put(target, swap.record)
        displaced = new if swapped and not os.path.lexists(old) else old
        # Judged only now that it is out of the user's reach, so that no last edit is missed.
        if swap.keep_at and os.path.lexists(displaced) and not _matches(displaced, swap.discard_if):
            keep_at = shelf.joinpath(*Path(swap.keep_at).parts[-2:])
            if not os.path.lexists(keep_at):
                make_folder(keep_at.parent)
                move(displaced, keep_at)
        elif ours and swapped and swap.keep_at and os.path.lexists(displaced):
            os.rename(displaced, trash)  # In one step, so that no half of it is ever kept.
        # On a disk that is nearly full, this makes room for the ledger. NFS keeps a file that is
        # open, and a later recovery deletes it with the workspace.
        with suppress(OSError):
            remove_tree(trash)

    def close(self) -> None:
        """Delete it, unless it still has to be settled."""
        with suppress(OSError):
            if not self._is_unsettled():
                remove_tree(self.folder)
        os.close(self._descriptor)

    def _is_unsettled(self) -> bool:
        """A damaged record counts too, since the user's only copy may be in here."""
        return any(name.startswith("intent.") for name in os.listdir(self.folder))


def _matches(path: Path, sha256: str | None) -> bool:
    with suppress(OSError):
        return sha256 is not None and (path.is_symlink() or tree_sha256(path) == sha256)
    return False


def _exchange(one: Path, other: Path) -> bool:
    """Trade two names in one step. False where the system cannot, as on NFS."""
    renameat2 = getattr(libc(), "renameat2", None)
    paths = (_AT_FDCWD, os.fsencode(one), _AT_FDCWD, os.fsencode(other))
    return renameat2 is not None and renameat2(*paths, _RENAME_EXCHANGE) == 0


def _inode(path: Path) -> int | None:
    try:
        return path.lstat().st_ino
    except FileNotFoundError:
        return None


def _parse_intent(data: Any) -> list[Swap]:
    swaps = data if isinstance(data, list) else [data]  # The first release wrote only one.
    return [Swap(**{**swap, "record": parse_provenance(swap["record"])}) for swap in swaps]
