"""Keeps what was taken out of a skills root: backups, and disabled and quarantined skills.

Each item is a folder that describes itself, so it can be restored after an import too.
Nothing here is ever deleted to make room.
"""

import errno
import os
import re
import shutil
import tempfile
import time
from collections.abc import Sequence
from contextlib import suppress
from dataclasses import asdict, dataclass
from datetime import UTC, datetime
from glob import glob
from pathlib import Path
from typing import Any, Literal, cast, get_args
from urllib.parse import unquote

from clawmanager_client._base.state_file import StateFile
from clawmanager_client._base.storage import make_folder, remove_tree
from clawmanager_client.skills._files import walk
from clawmanager_client.skills._model import Provenance
from clawmanager_client.skills._store.ledger import parse_provenance

Reason = Literal["backup", "disabled", "quarantined", "displaced"]
"""`displaced` is a bundled skill whose name a library skill has for now."""
PARKED = "set-aside-"


@dataclass(frozen=True)
class Shelved:
    folder: Path
    name: str
    original_path: Path
    reason: Reason
    shelved_at: str
    provenance: Provenance | None
    content: Path
    """The skill's files."""

    @property
    def id(self) -> str:
        return self.folder.name


class Shelf:
    def __init__(self, folder: Path, instance_id: int | None, scratch: Sequence[Path]) -> None:
        """A skill may also be parked in one of the `scratch` folders."""
        self._parking = [folder.parent, *scratch]
        self._folder = folder
        self._instance_id = instance_id
        self.size_bytes = 0
        """As of the last `measure`."""
        self.measure()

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
        return Shelved(folder, name, path, reason, now.isoformat(), record, folder / "content")

    def take_over(self, item: Shelved) -> None:
        """Move an item here from another shelf on the same mount."""
        make_folder(self._folder)
        item.folder.rename(self._folder / item.id)
        self.measure()

    def park(self, path: Path, reason: Reason) -> Path:
        """Set a skill aside on a full disk, where no folder or file can be made.

        One rename moves it, to a name that says all that `item.json` would.
        """
        prefix = f"{PARKED}{reason}.{time.time_ns()}."
        whole = os.fspath(path).replace("%", "%25").replace("/", "%2F")
        names = (prefix + text for text in (whole, path.name.replace("%", "%25"), "skill"))
        name = next(name for name in names if len(os.fsencode(name)) <= 255)
        folder = next((f for f in self._parking if same_mount(f, path.parent)), self._parking[0])
        make_folder(folder)
        os.rename(path, folder / name)
        return folder / name

    def items(self) -> list[Shelved]:
        """Newest first."""
        loaded = [*map(self._load, self._folder.glob("*")), *map(_load_parked, self._parked())]
        items = [item for item in loaded if item and os.path.lexists(item.content)]
        return sorted(items, key=lambda item: item.shelved_at, reverse=True)

    def drop_unused(self) -> None:
        """Forget reservations that were never filled. Call it only under the store's lock."""
        for folder in self._folder.glob("*"):
            if not os.path.lexists(folder / "content"):
                remove_tree(folder)

    def measure(self) -> None:
        size = 0
        for folder in (self._folder, *self._parked()):
            with suppress(OSError):
                size += sum(file.status.st_size for _, file in walk(folder, hidden=True))
        self.size_bytes = size

    def _parked(self) -> list[Path]:
        # Unlike `Path.glob`, this passes over a folder that we may not enter.
        return [f / name for f in self._parking for name in glob(f"{PARKED}*", root_dir=f)]

    def _load(self, folder: Path) -> Shelved | None:
        def parse(data: Any) -> Shelved:
            # Another instance's library ids mean nothing here, or worse, something else.
            ours = self._instance_id is None or data["instance_id"] in (None, self._instance_id)
            record = parse_provenance(data["provenance"]) if ours else None
            path = Path(data["original_path"])
            fields = data["reason"], data["shelved_at"], record, folder / "content"
            return Shelved(folder, data["name"], path, *fields)

        return StateFile(folder / "item.json").load(parse)


def _load_parked(folder: Path) -> Shelved | None:
    found = re.fullmatch(rf"{PARKED}([a-z]+)\.(\d{{1,19}})\.(.+)", folder.name)
    if found is None or found[1] not in get_args(Reason):
        return None
    path, reason = Path(unquote(found[3])), cast(Reason, found[1])
    moment = datetime.fromtimestamp(int(found[2]) / 1e9, UTC).isoformat()
    return Shelved(folder, path.name, path, reason, moment, None, folder)


def same_mount(one: Path, other: Path) -> bool:
    """Whether a rename can cross. Device numbers would not tell two bind mounts apart."""
    one, other = (next(p for p in (path, *path.parents) if p.exists()) for path in (one, other))
    try:  # Linux compares the mounts before it looks for the file.
        os.rename(one / ".clawmanager-absent", other / ".clawmanager-absent")
    except OSError as error:
        return error.errno != errno.EXDEV
    return True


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
