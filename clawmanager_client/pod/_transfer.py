"""Exports and imports a tenant's home, in place of the scripts that ClawManager runs in the pod.

Those use `<workspace>/.hermes`, which is not the home. And they run `tar` as root among the
tenant's links, where an archive could write anywhere. Here all the work is done as the tenant.
"""

import gzip
import os
import re
import sqlite3
import subprocess
import sys
import tarfile
import tempfile
from collections.abc import Iterator
from contextlib import ExitStack, closing, suppress
from functools import partial
from pathlib import Path
from typing import IO

from clawmanager_client._base.errors import ClawManagerError
from clawmanager_client._base.storage import file_lock, remove_tree
from clawmanager_client.pod._imports import IMPORTED, UNPACKING
from clawmanager_client.pod._local import LocalPod

_SCRIPT = re.compile(
    r'base_dir="(?P<workspace>/[^"]*/instance-(?P<id>[0-9]+))(/home)?"; '
    r'target_dir="\$base_dir/(?P<folder>[^"/]+)";.* tar (?P<action>[cx])zf - ',
    re.DOTALL,
)
_NOTHING_TO_EXPORT = 42  # The server answers 404 for this exit code.
_FOR_TOOLS = {"PATH": os.defpath}
_DATABASE_START = b"SQLite format 3\0"


def transfer(script: str, runtime_type: str, pod: LocalPod) -> int:
    """Do what the server's `script` means. Returns the exit code."""
    if (asked := _SCRIPT.search(script)) is None:
        raise ClawManagerError("this is no import or export that the pod knows; nothing was done")
    tenant = pod.tenant(int(asked["id"]))
    home = Path(tenant.environment["CLAWMANAGER_AGENT_PERSISTENT_DIR"])
    if Path(asked["workspace"], "home", asked["folder"]) != home:
        raise ClawManagerError(f"instance {asked['id']} is a {runtime_type} with the home {home}")
    if asked["action"] == "c":
        with tempfile.TemporaryDirectory() as ours:  # What is in there counts against no quota.
            os.chmod(ours, 0o711)
            (scratch := Path(ours, "scratch")).mkdir(0o700)
            os.chown(scratch, tenant.confinement.uid, tenant.confinement.gid)
            return tenant.run(partial(_export, home, scratch / "snapshot"))
    try:
        with file_lock(pod.data_dir / f"import-{asked['id']}.lock", timeout=0, create=True):
            try:
                code = tenant.run(partial(_unpack, home), reads_input=True)
            except ClawManagerError:  # It was killed, perhaps for the quota.
                tenant.run(partial(_remove_unpacked, home))
                raise
            if code == 0 and not pod.take_import(int(asked["id"])):
                raise ClawManagerError(
                    "it is unpacked, but becomes the home only at the next start"
                )
            return code
    except TimeoutError:
        raise ClawManagerError("another import into this instance is under way") from None


def _unpack(home: Path) -> int:
    unpacking, imported = (home.with_name(home.name + end) for end in (UNPACKING, IMPORTED))
    remove_tree(unpacking)
    unpacking.mkdir(0o700)
    try:
        os.umask(0o077)
        command = ["tar", "xzf", "-", "--no-same-owner", "--no-same-permissions"]
        if subprocess.run(command, cwd=unpacking, env=_FOR_TOOLS, check=False).returncode:
            raise ClawManagerError("the archive could not be unpacked; the home is unchanged")
        new = unpacking / home.name
        if new.is_symlink() or not new.is_dir():
            raise ClawManagerError(f"the archive has no folder {home.name}; the home is unchanged")
        new.chmod(0o700)
        with suppress(FileNotFoundError):  # An earlier import, which never became the home.
            imported.rename(unpacking / IMPORTED)
        subprocess.run(["sync", "-f", new], env=_FOR_TOOLS, check=True)
        new.rename(imported)
    finally:
        remove_tree(unpacking)
    return 0


def _remove_unpacked(home: Path) -> int:
    remove_tree(home.with_name(home.name + UNPACKING))
    return 0


def _export(home: Path, snapshot: Path) -> int:
    if not home.is_dir():
        return _NOTHING_TO_EXPORT
    real, in_snapshot = home.resolve(), set[str]()
    with (
        gzip.GzipFile("", "wb", 6, sys.stdout.buffer) as packed,
        tarfile.open(fileobj=packed, mode="w|") as archive,
    ):
        for path in _walk(real):
            name = str(home.name / path.relative_to(real))
            with suppress(FileNotFoundError):  # The runtime goes on working.
                if path.is_symlink() or path.is_dir():
                    archive.addfile(archive.gettarinfo(path, name))
                elif name in in_snapshot or not path.is_file():
                    continue
                elif _add_file(archive, path, name, snapshot):
                    in_snapshot |= {name + end for end in ("-wal", "-shm", "-journal")}
    return 0


def _walk(path: Path) -> Iterator[Path]:
    """A folder that cannot be read is an error, since the backup would lack it."""
    yield path
    with suppress(FileNotFoundError):
        if path.is_dir() and not path.is_symlink():
            for inner in sorted(path.iterdir()):
                yield from _walk(inner)


def _add_file(archive: tarfile.TarFile, path: Path, name: str, snapshot: Path) -> bool:
    """Returns whether it went in as the snapshot of a database."""
    with ExitStack() as stack:
        file = stack.enter_context(path.open("rb"))
        entry = archive.gettarinfo(arcname=name, fileobj=file)
        stack.callback(snapshot.unlink, missing_ok=True)
        is_database = entry.isfile() and file.read(len(_DATABASE_START)) == _DATABASE_START
        if has_snapshot := is_database and _take_snapshot(path, snapshot):
            file, entry.size = stack.enter_context(snapshot.open("rb")), snapshot.stat().st_size
        file.seek(0)
        archive.addfile(entry, _Padded(file))
    return has_snapshot


class _Padded:
    """A log may be cut short while we read it, and the archive has its size already."""

    def __init__(self, file: IO[bytes]) -> None:
        self._file = file

    def read(self, size: int = 0, /) -> bytes:
        return self._file.read(size).ljust(size, b"\0")


def _take_snapshot(path: Path, snapshot: Path) -> bool:
    """A plain copy of a database that is in use could be torn. False if it is locked or damaged."""
    with closing(sqlite3.connect(f"{path.as_uri()}?mode=ro", timeout=5, uri=True)) as database:
        try:
            database.execute("BEGIN")
            database.execute("SELECT count(*) FROM sqlite_master").fetchall()
        except sqlite3.Error:
            return False
        try:
            with closing(sqlite3.connect(snapshot)) as copy:
                database.backup(copy)
        except sqlite3.Error as error:
            raise ClawManagerError(f"{path} cannot be copied: {error}") from None
    return True
