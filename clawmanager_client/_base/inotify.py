"""Watches trees of folders through Linux's inotify.

The libraries for this wake on a timer, or start `ldconfig` to find libc. This one sleeps.
"""

import ctypes
import errno
import os
import struct
from collections.abc import Callable, Iterable, Iterator
from contextlib import suppress
from pathlib import Path

from clawmanager_client._base.libc import libc

_MODIFY, _ATTRIB, _CLOSE_WRITE = 0x2, 0x4, 0x8  # Only the last tells of a write through mmap.
_MOVED_FROM, _MOVED_TO, _CREATE, _DELETE, _MOVE_SELF = 0x40, 0x80, 0x100, 0x200, 0x800
_OVERFLOW, _IGNORED, _ISDIR = 0x4000, 0x8000, 0x40000000
_ONLYDIR, _DONT_FOLLOW = 0x1000000, 0x2000000
_MASK = (
    (_MODIFY | _ATTRIB | _CLOSE_WRITE)
    | (_MOVED_FROM | _MOVED_TO | _CREATE | _DELETE | _MOVE_SELF)
    | (_ONLYDIR | _DONT_FOLLOW)
)
_LOCAL_FILE_SYSTEMS = {"btrfs", "ext3", "ext4", "f2fs", "overlay", "tmpfs", "xfs", "zfs"}
_EVENT = struct.Struct("iIII")
_OUT_OF_REACH = (errno.ENOENT, errno.ENOTDIR, errno.EACCES, errno.ELOOP, errno.ENAMETOOLONG)


class EventsLost(Exception):
    """Anything may have changed, and the watch must be made anew."""


class TreeWatch:
    """Raises `OSError` when the system has no more watches to give."""

    def __init__(self, skip: Callable[[str], bool]) -> None:
        """Folders whose name passes `skip` are not entered, and nor are links."""
        self._libc = libc()
        if not hasattr(self._libc, "inotify_init1"):
            raise OSError(errno.ENOSYS, "this system has no inotify")
        self._descriptor = _checked(self._libc.inotify_init1(os.O_NONBLOCK | os.O_CLOEXEC))
        self._skip = skip
        self._tops: set[str] = set()
        self._folders: dict[int, str] = {}

    def fileno(self) -> int:
        """It is readable when there are events."""
        return self._descriptor

    def close(self) -> None:
        os.close(self._descriptor)

    def add(self, top: str) -> None:
        self._tops.add(top)
        self._enter(top)

    def changes(self) -> set[str]:
        """The paths that changed since the last call. A folder stands for all that is in it."""
        changed, arrived, left = set(), set(), set()
        for path, mask in self._events():
            changed.add(path)
            if mask & _ISDIR and mask & _MOVED_FROM:
                left.add(path)
            elif mask & _ISDIR and mask & (_CREATE | _MOVED_TO | _ATTRIB):
                arrived.add(path)  # After a chmod, it may be open to us for the first time.
        if left:
            self._leave(tuple(f"{path}/" for path in left))
        for path in arrived:
            if not self._skip(os.path.basename(path)):
                self._enter(path)
        return changed

    def _events(self) -> Iterator[tuple[str, int]]:
        try:  # One read, so that a busy writer cannot keep us here.
            data, offset = os.read(self._descriptor, 1 << 18), 0
        except BlockingIOError:
            return
        while offset < len(data):
            watch, mask, _, length = _EVENT.unpack_from(data, offset)
            offset += _EVENT.size + length
            name = os.fsdecode(data[offset - length : offset].rstrip(b"\0"))
            folder = self._folders.get(watch)
            if mask & _OVERFLOW or (mask & (_IGNORED | _MOVE_SELF) and folder in self._tops):
                raise EventsLost
            if mask & _IGNORED:
                self._folders.pop(watch, None)
            elif folder is not None and not mask & _MOVE_SELF:
                yield os.path.join(folder, name) if name else folder, mask

    def _enter(self, top: str) -> None:
        """Each folder is watched before it is listed, so that no new one slips between."""
        pending = [top]
        while pending:
            folder = pending.pop()
            try:
                watch = self._libc.inotify_add_watch(self._descriptor, os.fsencode(folder), _MASK)
                self._folders[_checked(watch)] = folder
            except OSError as error:
                if error.errno == errno.ENOENT and folder in self._tops:
                    raise EventsLost from None
                if error.errno in _OUT_OF_REACH:
                    continue
                raise
            with suppress(OSError), os.scandir(folder) as entries:
                pending += (
                    entry.path
                    for entry in entries
                    if entry.is_dir(follow_symlinks=False) and not self._skip(entry.name)
                )

    def _leave(self, prefixes: tuple[str, ...]) -> None:
        """A watch follows its folder to wherever that is moved, under the old name."""
        if any(f"{top}/".startswith(prefixes) for top in self._tops):
            raise EventsLost
        for watch, folder in list(self._folders.items()):
            if f"{folder}/".startswith(prefixes):
                self._libc.inotify_rm_watch(self._descriptor, watch)
                del self._folders[watch]


def are_local(folders: Iterable[str], mounts: Path = Path("/proc/self/mountinfo")) -> bool:
    """Whether these real paths, and all under them, are on disks that only this machine writes."""
    try:
        lines = [line.split() for line in os.fsdecode(mounts.read_bytes()).splitlines()]
    except OSError:
        return False
    kinds = {
        fields[4].replace("\\040", " ").rstrip("/") + "/": fields[fields.index("-") + 1]
        for fields in lines
    }
    for folder in (f"{folder}/" for folder in folders):
        holder = max(filter(folder.startswith, kinds), key=len, default="")
        inside = [point for point in kinds if point.startswith(folder)]
        if any(kinds.get(point) not in _LOCAL_FILE_SYSTEMS for point in (holder, *inside)):
            return False
    return True


def _checked(result: int) -> int:
    if result >= 0:
        return result
    code = ctypes.get_errno()
    # Its own words, "No space left on device", would send an operator to the disk.
    reason = "fs.inotify.max_user_watches is used up" if code == errno.ENOSPC else os.strerror(code)
    raise OSError(code, reason)
