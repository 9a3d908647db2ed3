"""When a file was created, which Python's `stat` does not tell on Linux."""

import struct

from clawmanager_client._base.libc import libc

_AT_EMPTY_PATH, _STATX_BTIME = 0x1000, 0x800
_STATX = struct.Struct("=I76xqI164x")  # Of its 256 bytes: the mask, and the birth time.


def birth_time_ns(descriptor: int) -> int | None:
    """None where the system or the file system does not say."""
    import ctypes

    statx, reply = getattr(libc(), "statx", None), ctypes.create_string_buffer(_STATX.size)
    if statx is None or statx(descriptor, b"", _AT_EMPTY_PATH, _STATX_BTIME, reply) != 0:
        return None
    mask, seconds, nanoseconds = _STATX.unpack(reply.raw)
    return seconds * 10**9 + nanoseconds if mask & _STATX_BTIME else None
