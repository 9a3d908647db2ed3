"""Keeps what was taken out of a skills root: backups, and disabled and quarantined skills.

Each item is a folder that describes itself, so it can be restored after an import too.
Nothing here is ever deleted to make room.
"""

import errno
import os
import re
import shutil
import tempfile
from contextlib import suppress
from dataclasses import asdict, dataclass
from datetime import UTC, datetime
from pathlib import Path
from typing import Any, Literal

from clawmanager_client._state_file import StateFile
from clawmanager_client._storage import make_folder, remove_tree
from clawmanager_client.skills._files import walk
from clawmanager_client.skills._ledger import parse_provenance
from clawmanager_client.skills._model import Provenance

Reason = Literal["backup", "disabled", "quarantined"]


@dataclass(frozen=True)
class Shelved:
    folder: Path
    name: str
    original_path: Path
    reason: Reason
    shelved_at: str
    provenance: Provenance | None

    @property
    def id(self) -> str:
        return self.folder.name

    @property
    def content(self) -> Path:
        return self.folder / "content"


class Shelf:
    def __init__(self, folder: Path, instance_id: int | None) -> None:
        self._folder = folder
        self._instance_id = instance_id

    def reserve(self, path: Path, name: str, reason: Reason, record: Provenance | None) -> Shelved:
        """Do all that needs disk space now, so that only a rename is left."""
        make_folder(self._folder)
        now = datetime.now(UTC)
        prefix = f"{re.sub(r'[^A-Za-z0-9_-]', '_', path.name)[:60]}-{now:%Y%m%d-%H%M%S}-"
        folder = Path(tempfile.mkdtemp(prefix=prefix, dir=self._folder))
        try:
            StateFile(folder / "item.json").save(
                {
                    "name": name,
                    "original_path": str(path),
                    "reason": reason,
                    "shelved_at": now.isoformat(),
                    "instance_id": self._instance_id,
                    "provenance": record and asdict(record),
                }
            )
        except OSError:
            remove_tree(folder)
            raise
        return Shelved(folder, name, path, reason, now.isoformat(), record)

    def items(self) -> list[Shelved]:
        """Newest first."""
        loaded = (self._load(folder) for folder in self._folder.glob("*"))
        items = [item for item in loaded if item and os.path.lexists(item.content)]
        return sorted(items, key=lambda item: item.shelved_at, reverse=True)

    def drop_unused(self) -> None:
        """Forget reservations that were never filled. Call it only under the store's lock."""
        for folder in self._folder.glob("*"):
            if not os.path.lexists(folder / "content"):
                remove_tree(folder)

    def size_bytes(self) -> int:
        with suppress(OSError):
            return sum(file.status.st_size for _, file in walk(self._folder, hidden=True))
        return 0

    def _load(self, folder: Path) -> Shelved | None:
        def parse(data: Any) -> Shelved:
            # Another instance's library ids mean nothing here, or worse, something else.
            ours = self._instance_id is None or data["instance_id"] in (None, self._instance_id)
            record = parse_provenance(data["provenance"]) if ours else None
            path = Path(data["original_path"])
            return Shelved(folder, data["name"], path, data["reason"], data["shelved_at"], record)

        return StateFile(folder / "item.json").load(parse)


def move(source: Path, destination: Path) -> None:
    """Rename, or across mounts copy whole and only then delete. A link moves as a link."""
    try:
        os.rename(source, destination)
    except OSError as error:
        if error.errno != errno.EXDEV:
            raise
        partial = destination.with_name(f"{destination.name}.partial")
        remove_tree(partial)
        copy(source, partial)
        os.rename(partial, destination)
        remove_tree(source)


def copy(source: Path, destination: Path) -> None:
    def copy_if_regular(path: str, target: str) -> None:
        if os.path.isfile(path):  # A FIFO or a socket holds no content.
            shutil.copy2(path, target)

    if source.is_dir() and not source.is_symlink():
        shutil.copytree(source, destination, symlinks=True, copy_function=copy_if_regular)
    else:
        shutil.copy2(source, destination, follow_symlinks=False)
