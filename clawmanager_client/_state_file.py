"""The versioned JSON files that hold the agent's state."""

import json
import logging
import os
from collections.abc import Callable, Mapping
from contextlib import suppress
from pathlib import Path
from typing import Any, TypeVar

from clawmanager_client._birth_time import birth_time_ns
from clawmanager_client._storage import replacing

T = TypeVar("T")
log = logging.getLogger("clawmanager")

FORMAT = 1


class StateFile:
    """Data in the envelope of `docs/state.md`, with mode 0600, replaced atomically.

    The folder can be swapped for another instance's at any moment, so a file names its `owner`,
    and one with another owner reads as absent. With no owner given, any is accepted and kept.
    """

    def __init__(
        self, path: Path, owner: Mapping[str, Any] | None = None, *, durable: bool = True
    ) -> None:
        self.path = path
        self.copied = False
        """Whether the last load found a copy (an import, a restore) and not the file we wrote."""
        self._owner = None if owner is None else dict(owner)
        self.found_owner: Any = None
        self._durable = durable

    def load(self, parse: Callable[[Any], T]) -> T | None:
        """What `parse` makes of the data. If it raises, the file is damaged and is set aside."""
        try:
            with self.path.open("rb") as file:
                identity = _identity(file.fileno())
                document = json.load(file)
            if document["format"] > FORMAT:
                self._step_aside()
                return self.load(parse)
            if self._owner is not None and document["owner"] != self._owner:
                return None
            self.found_owner = document["owner"]
            self.copied = _is_copy(document, identity)
            return parse(document["data"])
        except (FileNotFoundError, NotADirectoryError):
            return None
        except (
            IsADirectoryError,
            ValueError,
            LookupError,
            TypeError,
            AttributeError,
            RecursionError,
        ):
            aside = self.path.with_name(f"{self.path.name}.damaged")
            log.warning("%s is damaged; it is set aside as %s", self.path, aside.name)
            with suppress(OSError):
                self.path.replace(aside)
            return None
        except OSError as error:
            log.warning("cannot read %s: %s", self.path, error.strerror)
            return None

    def save(self, data: Any, *, last_look: Callable[[], None] | None = None) -> None:
        while self._is_newer():
            self._step_aside()
        with (
            replacing(self.path, durable=self._durable, last_look=last_look) as descriptor,
            open(descriptor, "w", closefd=False, encoding="ascii") as file,
        ):
            owner = self._owner or self.found_owner
            envelope = {"format": FORMAT, "owner": owner, **_identity(descriptor), "data": data}
            file.write(json.dumps(envelope))

    def delete(self) -> None:
        if not self._is_newer():
            self.path.unlink(missing_ok=True)

    def _is_newer(self) -> bool:
        try:
            with self.path.open("rb") as file:
                start = file.read(16)
                if start.startswith(b'{"format": %d,' % FORMAT):
                    return False
                return bool(json.loads(start + file.read())["format"] > FORMAT)
        except (OSError, ValueError, LookupError, TypeError, RecursionError):
            return False

    def _step_aside(self) -> None:
        """Leave a newer release's file alone, and keep ours beside it."""
        log.warning("%s is from a newer release, and is left as it is", self.path)
        self.path = self.path.with_suffix(f".format{FORMAT}.json")


def _identity(descriptor: int) -> dict[str, int | None]:
    """What a copy cannot keep. The inode is not enough: a new file often gets one just freed."""
    return {"inode": os.fstat(descriptor).st_ino, "born_ns": birth_time_ns(descriptor)}


def _is_copy(document: Mapping[str, Any], identity: Mapping[str, int | None]) -> bool:
    then, now = document.get("born_ns"), identity["born_ns"]
    return document.get("inode") != identity["inode"] or bool(then and now and then != now)
