"""The persistent directory: holding a folder open, and keeping a second agent out."""

import os
from contextlib import suppress
from pathlib import Path

from clawmanager_client._base.errors import ClawManagerError
from clawmanager_client._base.libc import become_user
from clawmanager_client._base.storage import make_folder, try_lock


class AlreadyRunning(ClawManagerError):
    pass


class HeldFolder:
    """An open folder. While we hold it, no new folder can take its inode."""

    def __init__(self, path: Path) -> None:
        self.path = path
        self._descriptor: int | None = None
        self._identity: tuple[int, int] | None = None

    def hold(self) -> int:
        """Take hold of the folder that has the name now, making it if need be."""
        make_folder(self.path)
        descriptor = os.open(self.path, os.O_RDONLY | os.O_DIRECTORY)
        self.release()
        status = os.fstat(descriptor)
        self._descriptor, self._identity = descriptor, (status.st_dev, status.st_ino)
        return descriptor

    def release(self) -> None:
        if self._descriptor is not None:
            os.close(self._descriptor)
            self._descriptor = self._identity = None

    @property
    def is_held(self) -> bool:
        return self._identity is not None

    def was_replaced(self) -> bool:
        if self._identity is None:
            return False
        try:
            status = os.stat(self.path)
        except OSError as error:
            return isinstance(error, FileNotFoundError)
        return (status.st_dev, status.st_ino) != self._identity


def lock_home(home: HeldFolder) -> None:
    """The lock is on the folder itself, so that it survives the folder being emptied."""
    if home.is_held and not home.was_replaced():
        return
    with suppress(OSError):  # Health will show that the folder cannot be written.
        if not try_lock(home.hold()):
            raise AlreadyRunning(f"another agent is already running in {home.path}")


def become_owner(home: Path) -> None:
    """Under `kubectl exec` we are root, and would leave files that the runtime cannot read."""
    if os.geteuid() == 0 and home.exists() and (owner := home.stat()).st_uid:
        become_user(owner.st_uid, owner.st_gid)
