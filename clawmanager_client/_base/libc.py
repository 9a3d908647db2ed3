"""System calls that Python does not offer, or only in pieces."""

import os
import struct
from functools import cache
from typing import Any


@cache
def libc() -> Any:
    import ctypes  # Few commands need it.

    return ctypes.CDLL(None, use_errno=True)


SET_PDEATHSIG, GET_DUMPABLE, SET_DUMPABLE, SET_NAME, SET_NO_NEW_PRIVS = 1, 3, 4, 15, 38
_AT_EMPTY_PATH, _STATX_BTIME = 0x1000, 0x800
_STATX = struct.Struct("=I76xqI164x")  # Of its 256 bytes: the mask, and the birth time.


def prctl(option: int, value: int | bytes = 0) -> int:
    """It does nothing on a system other than Linux."""
    return int(getattr(libc(), "prctl", lambda *_: 0)(option, value, None, None, None))


def birth_time_ns(descriptor: int) -> int | None:
    """When the file was created. None where the system or the file system does not say."""
    import ctypes

    statx, reply = getattr(libc(), "statx", None), ctypes.create_string_buffer(_STATX.size)
    if statx is None or statx(descriptor, b"", _AT_EMPTY_PATH, _STATX_BTIME, reply) != 0:
        return None
    mask, seconds, nanoseconds = _STATX.unpack(reply.raw)
    return seconds * 10**9 + nanoseconds if mask & _STATX_BTIME else None


def become_user(uid: int, gid: int) -> None:
    """Give up root and every other group. The uid is set last, as only root may set groups."""
    if os.geteuid() == 0:
        os.setgroups([])
    os.setgid(gid)
    os.setuid(uid)
