"""Makes an unpacked import the tenant's home. Each step is a rename, so a kill loses neither.

In `<workspace>/home`, an archive is unpacked in `.hermes.unpacking`, and becomes `.hermes.imported`
once it is whole. The old home waits as `.hermes.before-import-*` until the new one has started.
"""

import errno
import os
import shutil
import stat
import time
from contextlib import suppress
from pathlib import Path

from clawmanager_client.pod._folders import opened_folder
from clawmanager_client.pod._tenant import Tenant

UNPACKING, IMPORTED, _BEFORE = ".unpacking", ".imported", ".before-import-"
_MOST_TRIES = 5


def swap_in_import(tenant: Tenant, runtime_type: str) -> list[str]:
    """Swap in a waiting import, if any. Returns the old homes' names. Raises `OSError`."""
    home = f".{runtime_type}"
    with suppress(FileNotFoundError, NotADirectoryError), opened_folder(tenant, "home") as folder:
        with suppress(FileNotFoundError):
            if stat.S_ISDIR(os.lstat(home + IMPORTED, dir_fd=folder).st_mode):
                _swap(folder, home)
        return [name for name in os.listdir(folder) if name.startswith(home + _BEFORE)]
    return []


def homes_during_import(home: Path) -> list[Path]:
    with suppress(OSError):
        ends = (UNPACKING, IMPORTED, _BEFORE)
        names = (name for name in os.listdir(home.parent) if name.startswith(home.name))
        others = [name for name in names if name.removeprefix(home.name).startswith(ends)]
        paths = (home, *map(home.with_name, others))
        return [path for path in paths if not path.is_symlink()]
    return []


def remove_old_homes(tenant: Tenant, names: list[str]) -> None:
    with suppress(OSError, RecursionError), opened_folder(tenant, "home") as folder:
        for name in names:
            shutil.rmtree(name, ignore_errors=True, dir_fd=folder)
            with suppress(OSError):  # It was a link.
                os.unlink(name, dir_fd=folder)


def _swap(folder: int, home: str) -> None:
    for tries_left in reversed(range(_MOST_TRIES)):
        with suppress(FileNotFoundError):
            aside = f"{home}{_BEFORE}{time.time_ns()}"
            os.rename(home, aside, src_dir_fd=folder, dst_dir_fd=folder)
        try:
            os.rename(home + IMPORTED, home, src_dir_fd=folder, dst_dir_fd=folder)
            return
        except OSError as error:  # The instance agent or the server has made the folder again.
            if error.errno not in (errno.ENOTEMPTY, errno.EEXIST) or not tries_left:
                raise
