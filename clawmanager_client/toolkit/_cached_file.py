"""Reading a runtime's files often, at the cost of one `stat` while they stay the same."""

import json
import os
from collections.abc import Callable
from pathlib import Path
from typing import Any, Generic, TypeVar

T = TypeVar("T")


class CachedFile(Generic[T]):
    """What `read` makes of a file, made anew only when the file changes.

    By default it reads a JSON object of up to 256 KiB, and anything else as an empty one.
    """

    def __init__(self, path: Path, read: Callable[[Path], T] | None = None) -> None:
        self._path = path
        self._name = os.fspath(path)
        self._read: Callable[[Path], Any] = read or _read_object
        self._known: tuple[object, T] | None = None

    def get(self) -> T:
        """While the file stays the same, this costs one `stat` and returns the same object."""
        try:
            status = os.stat(self._name)
            stamp: object = status.st_ino, status.st_ctime_ns, status.st_size
        except OSError:
            stamp = None
        known = self._known
        if known is None or known[0] != stamp:
            known = self._known = stamp, self._read(self._path)
        return known[1]


def _read_object(path: Path) -> dict[str, Any]:
    try:
        with open(os.open(path, os.O_RDONLY | os.O_NONBLOCK), "rb") as file:
            value = json.loads(file.read(1 << 18) or b"")
    except (OSError, ValueError, RecursionError):
        return {}
    return value if isinstance(value, dict) else {}
