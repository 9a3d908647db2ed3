"""What root does to a tenant's folders. It follows no link, since the tenant can plant one."""

import os
import shutil
import socket
import stat
import tempfile
from collections.abc import Iterable, Iterator
from contextlib import ExitStack, contextmanager, suppress
from pathlib import Path

from clawmanager_client._base.state_file import stamp_of
from clawmanager_client.pod._tenant import Tenant

_MOST_LEVELS = 64
_REMEDY = (
    "Its settings are in the folder home. It is tried again as soon as you change them, and\n"
    "otherwise within five minutes. If it does not come back, restart it."
)


def make_workspace(root: Path, tenant: Tenant, runtime_type: str) -> None:
    """Make it, and give the tenant whatever the server has put there as someone else."""
    with _made_folder(root, Path(tenant.workspace)) as folder:
        os.fchown(folder, tenant.uid, tenant.gid)
        os.fchmod(folder, 0o700 if tenant.shares_group else 0o750)
        with suppress(FileExistsError):  # Made now, or the server could still make it as root.
            os.mkdir("home", 0o700, dir_fd=folder)
        _hand_over(folder, (), tenant, ("home", f".{runtime_type}"))


def _hand_over(
    folder: int, path: tuple[str, ...], tenant: Tenant, runtime_folder: tuple[str, ...]
) -> None:
    """The server writes all over the runtime's folder. The tenant's other folders are skipped."""
    for name in os.listdir(folder):
        inner = (*path, name)
        with suppress(OSError):  # It may have gone. The tenant's start names what it cannot use.
            seen = os.stat(name, dir_fd=folder, follow_symlinks=False)
            is_folder = stat.S_ISDIR(seen.st_mode)
            is_searched = is_folder and inner[:2] == runtime_folder[: len(inner)]
            is_foreign = seen.st_uid != tenant.uid and (is_folder or stat.S_ISREG(seen.st_mode))
            if not (is_searched or is_foreign):
                continue
            opened = os.open(name, os.O_RDONLY | os.O_NOFOLLOW | os.O_NONBLOCK, dir_fd=folder)
            try:
                _give(opened, tenant)
                if is_folder and len(inner) < _MOST_LEVELS:
                    _hand_over(opened, inner, tenant, runtime_folder)
            finally:
                os.close(opened)


def _give(descriptor: int, tenant: Tenant) -> None:
    status = os.fstat(descriptor)
    # A file with a second name may be a hard link to one outside the workspace.
    if status.st_uid != tenant.uid and (stat.S_ISDIR(status.st_mode) or status.st_nlink == 1):
        os.fchown(descriptor, tenant.uid, tenant.gid)


def make_team_folder(root: Path, tenant: Tenant) -> None:
    """The server makes it late, if at all."""
    if tenant.team_folder:
        with _made_folder(root, Path(tenant.team_folder)) as folder:
            if os.fstat(folder).st_uid == os.geteuid():  # What another has made stays as it is.
                os.fchown(folder, -1, tenant.gid)
                os.fchmod(folder, 0o2770)


@contextmanager
def _made_folder(root: Path, path: Path) -> Iterator[int]:
    root.mkdir(mode=0o755, parents=True, exist_ok=True)
    folder = os.open(root, os.O_RDONLY | os.O_DIRECTORY)
    try:
        for depth, name in enumerate(path.relative_to(root).parts):
            if depth:
                os.fchmod(folder, 0o711)  # Tenants pass through, and cannot list each other.
            with suppress(FileExistsError):
                os.mkdir(name, 0o700, dir_fd=folder)
            parent = folder
            folder = os.open(name, os.O_RDONLY | os.O_DIRECTORY | os.O_NOFOLLOW, dir_fd=parent)
            os.close(parent)
        yield folder
    finally:
        os.close(folder)


def explain_failure(tenant: Tenant, runtime_type: str, cause: str | None) -> None:
    text = cause and f"This instance cannot start.\n\n{cause}\n\n{_REMEDY}\n"
    _leave_note(tenant, runtime_type, "WHY-IT-IS-NOT-RUNNING.txt", text)


def explain_limit(tenant: Tenant, runtime_type: str, event: str) -> None:
    text = f"{event[0].upper()}{event[1:]}.\n\nNo file was deleted. You may delete this one.\n"
    _leave_note(tenant, runtime_type, "WHY-A-PROGRAM-WAS-ENDED.txt", text)


def _leave_note(tenant: Tenant, runtime_type: str, name: str, text: str | None) -> None:
    """ClawManager's page shows no cause, but it shows files. Its versions begin in two folders."""
    for below in ((), ("home", f".{runtime_type}")):
        with suppress(OSError), opened_folder(tenant, *below) as folder:
            with suppress(FileNotFoundError):
                os.unlink(name, dir_fd=folder)
            if text:
                made = os.open(name, os.O_WRONLY | os.O_CREAT | os.O_EXCL, 0o640, dir_fd=folder)
                with open(made, "w", encoding="utf-8", errors="replace") as file:
                    os.fchown(made, tenant.uid, tenant.gid)
                    file.write(text)


@contextmanager
def opened_folder(tenant: Tenant, *below: str) -> Iterator[int]:
    """The workspace, or a folder in it."""
    flags = os.O_RDONLY | os.O_DIRECTORY | os.O_NOFOLLOW
    with ExitStack() as stack:
        stack.callback(os.close, folder := os.open(tenant.workspace, flags))
        for name in below:
            stack.callback(os.close, folder := os.open(name, flags, dir_fd=folder))
        yield folder


def stamps_of(paths: Iterable[Path]) -> list[object]:
    return [stamp_of(path) for path in paths]


def make_temp_folder(tenant: Tenant) -> socket.socket:
    """Programs use fixed names in /tmp, which the first tenant to make them would own.

    Returns the socket over which the tenant reaches the pod. It lies beside, safe from a clean-up.
    """
    tenant.temp_folder = folder = tempfile.mkdtemp(prefix=f"{tenant.gateway_id}-")
    listener = socket.socket(socket.AF_UNIX)
    try:
        listener.bind(tenant.pod_socket)
        os.mkdir(tenant.tmpdir)
        for path in (tenant.pod_socket, tenant.tmpdir):
            os.chmod(path, 0o700)
            os.chown(path, tenant.uid, tenant.gid)
        os.chmod(folder, 0o711)
    except OSError:
        listener.close()
        raise
    return listener


def remove_temp_folder(tenant: Tenant) -> None:
    """Not `remove_tree`: that changes modes by path, which is unsafe for root here."""
    if tenant.temp_folder:
        with suppress(RecursionError):
            shutil.rmtree(tenant.temp_folder, ignore_errors=True)
        tenant.temp_folder = None
