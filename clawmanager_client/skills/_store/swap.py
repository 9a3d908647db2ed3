"""Replaces or removes a skill folder so that a crash at any step leaves the old or the new one.

A workspace holds `new` (the staged skill), `intent.json` (written just before the swap) and,
after it, the displaced folder. Whoever finds an abandoned workspace settles it from those.
"""

import os
import tempfile
from contextlib import suppress
from dataclasses import asdict, dataclass
from pathlib import Path
from typing import Any, Self

from clawmanager_client._base.state_file import StateFile
from clawmanager_client._base.storage import make_folder, remove_tree, try_lock
from clawmanager_client.skills._files import tree_sha256
from clawmanager_client.skills._model import Provenance
from clawmanager_client.skills._store.ledger import Ledger, parse_provenance
from clawmanager_client.skills._store.shelf import move

_AT_FDCWD, _RENAME_EXCHANGE = -100, 2


@dataclass(frozen=True)
class _Intent:
    target: str
    new_inode: int | None
    record: Provenance | None
    keep_at: str | None
    discard_if: str | None
    """A `tree_sha256`. What is displaced is not kept if it has this one, or is only a link."""


class Workspace:
    def __init__(self, folder: Path, descriptor: int) -> None:
        self.folder = folder
        self.new = folder / "new"
        self._old = folder / "old"
        self._trash = folder / "trash"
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
        """None while its owner lives."""
        try:
            descriptor = os.open(folder, os.O_RDONLY | os.O_DIRECTORY | os.O_NOFOLLOW)
        except (FileNotFoundError, NotADirectoryError):
            return None
        if try_lock(descriptor) and folder.exists():
            return cls(folder, descriptor)
        os.close(descriptor)
        return None

    def swap(
        self, target: Path, record: Provenance | None, keep_at: Path | None, discard_if: str | None
    ) -> None:
        """Put `new` at `target`, or with nothing staged remove `target`. Then call `settle`."""
        intent = _Intent(
            str(target), _inode(self.new), record, str(keep_at) if keep_at else None, discard_if
        )
        self._intent.save(asdict(intent))
        if os.path.lexists(target):
            if intent.new_inode is not None and _exchange(self.new, target):
                return
            os.rename(target, self._old)
        if intent.new_inode is not None:
            target.parent.mkdir(parents=True, exist_ok=True)
            os.rename(self.new, target)

    def settle(self, ledger: Ledger, shelf: Path) -> None:
        """Finish a swap that happened, or undo one that did not. Safe to repeat."""
        intent = self._intent.load(_parse_intent)
        if intent is None:
            if self._is_unsettled():
                raise OSError(f"the record of a change in {self.folder} cannot be read")
            return
        target = Path(intent.target)
        ours = not self._intent.is_copy  # One that came with an import is no guide to our folders.
        swapped = intent.new_inode is None or _inode(self.new) != intent.new_inode
        if ours and not swapped and os.path.lexists(self._old) and not os.path.lexists(target):
            os.rename(self._old, target)
        if ours and swapped and _inode(target) == intent.new_inode:
            ledger.put(target, intent.record)
        displaced = self.new if swapped and not os.path.lexists(self._old) else self._old
        # Judged only now that it is out of the user's reach, so that no last edit is missed.
        if (
            intent.keep_at
            and os.path.lexists(displaced)
            and not _matches(displaced, intent.discard_if)
        ):
            keep_at = shelf.joinpath(*Path(intent.keep_at).parts[-2:])
            if not os.path.lexists(keep_at):
                make_folder(keep_at.parent)
                move(displaced, keep_at)
        elif ours and swapped and intent.keep_at and os.path.lexists(displaced):
            os.rename(displaced, self._trash)  # In one step, so that no half of it is ever kept.
        remove_tree(self._trash)  # On a disk that is nearly full, this makes room for the ledger.
        ledger.save()
        self._intent.delete()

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
    import ctypes

    renameat2 = getattr(ctypes.CDLL(None), "renameat2", None)
    paths = (_AT_FDCWD, os.fsencode(one), _AT_FDCWD, os.fsencode(other))
    return renameat2 is not None and renameat2(*paths, _RENAME_EXCHANGE) == 0


def _inode(path: Path) -> int | None:
    try:
        return path.lstat().st_ino
    except FileNotFoundError:
        return None


def _parse_intent(data: Any) -> _Intent:
    return _Intent(**{**data, "record": parse_provenance(data["record"])})
