"""Hides folders from this process and its children with Landlock, which needs no privilege."""

import ctypes
import os
import stat
import struct
from collections.abc import Collection, Iterator
from contextlib import suppress
from pathlib import Path

from clawmanager_client._base.libc import SET_NO_NEW_PRIVS, libc, prctl

_CREATE_RULESET, _ADD_RULE, _RESTRICT_SELF = 444, 445, 446  # The same on amd64 and arm64.
_ASK_VERSION = _PATH_BENEATH = 1
_TRUNCATE = 1 << 14
_FILE_RIGHTS = 0b111 | _TRUNCATE  # Execute, write and read. The others apply only to folders.

LEAST_VERSION = 2
"""Linux 5.19. With version 1, no file could be moved to another folder."""
VERSION_WITH_TRUNCATE = 3


def version() -> int:
    """0 if the kernel lacks Landlock, has it switched off, or a seccomp filter forbids it."""
    with suppress(OSError):
        return _call(_CREATE_RULESET, 0, 0, _ASK_VERSION)
    return 0


def hide(hidden: Collection[Path], but: Collection[Path]) -> None:
    """Deny all access below `hidden`, except below `but`. The paths must hold no link.

    Landlock can only allow, so each neighbour of a hidden folder and of its parents is allowed.
    Those parents can then be passed through, but not listed or added to.
    """
    rights = (_TRUNCATE << (version() >= VERSION_WITH_TRUNCATE)) - 1
    ruleset = _call(_CREATE_RULESET, struct.pack("=Q", rights), 8, 0)
    try:
        for path in (*_neighbours(hidden), *but):
            with suppress(OSError):  # It has gone, or is a kind of file that takes no rule.
                _allow(ruleset, path, rights)
        prctl(SET_NO_NEW_PRIVS, 1)
        _call(_RESTRICT_SELF, ruleset, 0)
    finally:
        os.close(ruleset)


def _neighbours(hidden: Collection[Path]) -> Iterator[Path]:
    parents = {parent for path in hidden for parent in path.parents}
    for parent in parents:
        if not any(parent.is_relative_to(path) for path in hidden):
            yield from set(parent.iterdir()) - parents - set(hidden)


def _allow(ruleset: int, path: Path, rights: int) -> None:
    opened = os.open(path, os.O_PATH | os.O_NOFOLLOW)
    try:
        if not stat.S_ISDIR(os.fstat(opened).st_mode):
            rights &= _FILE_RIGHTS
        if os.readlink(f"/proc/self/fd/{opened}") == str(path):  # No link has led elsewhere.
            _call(_ADD_RULE, ruleset, _PATH_BENEATH, struct.pack("=Qi", rights, opened), 0)
    finally:
        os.close(opened)


def _call(*arguments: int | bytes) -> int:
    result = libc().syscall(*(a if isinstance(a, bytes) else ctypes.c_long(a) for a in arguments))
    if result < 0:
        raise OSError(ctypes.get_errno(), os.strerror(ctypes.get_errno()))
    return int(result)
