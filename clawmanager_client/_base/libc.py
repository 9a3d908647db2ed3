"""The system calls that Python does not offer."""

from functools import cache
from typing import Any


@cache
def libc() -> Any:
    import ctypes  # Few commands need it.

    return ctypes.CDLL(None, use_errno=True)
