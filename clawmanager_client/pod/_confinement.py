"""What a process gives up to become a tenant's. Every one that runs as a tenant goes through it."""

import os
import resource
from dataclasses import dataclass
from functools import cache
from pathlib import Path

from clawmanager_client._base import landlock
from clawmanager_client._base.libc import become_user

_POD_SECRETS = "/var/run/secrets"  # Kubernetes mounts the service account's token here.
# The pod agent goes first: after 10 s without its heartbeat, the server restarts every tenant.
TENANT_NICE = 5
_MOST_THREADS = 2048
_LEAST_FILE_BYTES = 64 << 20  # Under a tiny quota, the runtime's own database must still work.


@dataclass(frozen=True)
class Confinement:
    """It travels as JSON, and holds no secret."""

    uid: int
    gid: int
    root: str
    """Where all workspaces and Team folders are."""
    own_folders: list[str]
    """The folders under `root` that the tenant may reach."""
    disk_limit_bytes: int
    owns_uid: bool

    def enter(self) -> None:
        """This cannot be undone. Call it while the process has one thread. Raises `OSError`."""
        if landlock.version() >= landlock.LEAST_VERSION:
            root = Path(self.root).resolve()
            hidden = [path for path in (root, Path(_POD_SECRETS).resolve()) if path.exists()]
            own = [root / Path(folder).relative_to(self.root) for folder in self.own_folders]
            landlock.hide(hidden, but=own)
        if self.disk_limit_bytes:  # One `fallocate` could take the volume before anyone looks.
            _lower(resource.RLIMIT_FSIZE, max(self.disk_limit_bytes, _LEAST_FILE_BYTES))
        os.nice(TENANT_NICE)
        become_user(self.uid, self.gid)
        if self.owns_uid:
            _lower(resource.RLIMIT_NPROC, _MOST_THREADS)
        os.umask(0o027 if self.gid == self.uid else 0o007)  # A Team's members share their files.


@cache
def confinement_gap() -> str:
    """What this kernel cannot keep a tenant from. Empty if there is nothing."""
    version = landlock.version()
    if version < landlock.LEAST_VERSION:
        return (
            "tenants are not confined, so a member of one Team can open another's folder, and any "
            "tenant can read the pod's service-account token; that needs Landlock, in Linux 5.19 "
            "or later"
        )
    if version < landlock.VERSION_WITH_TRUNCATE:
        return (
            "a member of one Team can empty a file of another Team's if it knows the path; "
            "preventing that needs Linux 6.2 or later"
        )
    return ""


def _lower(limit: int, most: int) -> None:
    now = resource.getrlimit(limit)
    soft, hard = (most if n == resource.RLIM_INFINITY else min(n, most) for n in now)
    resource.setrlimit(limit, (soft, hard))
