"""The versioned JSON files that hold the agent's state."""

import json
import logging
import os
import threading
from collections.abc import Callable, Collection, Iterable, Iterator, Mapping
from contextlib import contextmanager, suppress
from contextvars import ContextVar
from pathlib import Path
from typing import Any, TypeVar

from clawmanager_client._base.libc import birth_time_ns
from clawmanager_client._base.storage import replacing

T = TypeVar("T")
log = logging.getLogger("clawmanager")

FORMAT = 1


_damaged_files: ContextVar[list[Path] | None] = ContextVar("damaged_files", default=None)
_problems: dict[Path, str] = {}
"""Why a file could not be read or written, until it has been."""
_unsaved: dict[Path, tuple["StateFile", str]] = {}
_retrying = threading.RLock()  # Keeps a retry of old data from overtaking a newer save.


@contextmanager
def read_only_state() -> Iterator[list[Path]]:
    """Inside, no state file is written or renamed. Yields a list of those found damaged."""
    token = _damaged_files.set(damaged := list[Path]())
    try:
        yield damaged
    finally:
        _damaged_files.reset(token)


class StateFile:
    """JSON data in a file with a format version, mode 0600, replaced atomically.

    An import can bring in another instance's files at any moment. So a file names its `owner`, such
    as `{"instance_id": 7}`, and one with another owner reads as absent. With no owner given, any
    is accepted and kept. A file that was written here with none, as from a terminal, is every
    owner's. A file that is not `durable` is not synced to disk.
    """

    path: Path
    """Where it is. If a newer release has a file there, ours is kept beside that one."""

    is_copy: bool
    """Whether the last `load` found a copy, as after an import, and not the file we wrote."""

    def __init__(
        self, path: Path, owner: Mapping[str, Any] | None = None, *, durable: bool = True
    ) -> None:
        self.path = path
        self.is_copy = False
        self._owner = None if owner is None else dict(owner)
        self._found_owner: Any = None
        self._durable = durable
        self._is_unread = False

    def load(self, parse: Callable[[Any], T]) -> T | None:
        """What `parse` makes of the data, or None if there is none.

        If `parse` raises, the file counts as damaged, and is renamed to `<name>.damaged`. Another
        agent's file reads as absent, and so does one that cannot be read. When `save` needs its
        place, it is renamed to `<name>.foreign` or `<name>.unreadable`.
        """
        self._is_unread = False
        try:
            with self.path.open("rb") as file:
                identity = _identity(file.fileno())
                document = json.load(file)
            if self.path not in _unsaved:
                _problems.pop(self.path, None)
            if _is_foreign(document):
                return None
            if document["format"] > FORMAT:
                self._switch_to_own_file()
                return self.load(parse)
            is_copy = _is_copy(document, identity)
            written_here = document["owner"] is None and not is_copy
            if self._owner not in (None, document["owner"]) and not written_here:
                return None
            self._found_owner, self.is_copy = document["owner"], is_copy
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
            if (damaged := _damaged_files.get()) is not None:
                damaged.append(self.path)
                return None
            aside = self.path.with_name(f"{self.path.name}.damaged")
            log.warning("%s is damaged; it is set aside as %s", self.path, aside.name)
            with suppress(OSError):
                self.path.replace(aside)
            return None
        except OSError as error:
            self._is_unread = True
            self._note_problem("read", error)
            return None

    def save(self, data: Any, *, before_replace: Callable[[], None] | None = None) -> None:
        """Raises `OSError`. `before_replace` is called last of all, and may raise to cancel."""
        if _damaged_files.get() is not None:
            return
        with _retrying:
            _unsaved.pop(self.path, None)
        if self._is_unread:
            with suppress(FileNotFoundError):
                self.path.replace(self.path.with_name(f"{self.path.name}.unreadable"))
            self._is_unread = False
        while self._is_newer():
            self._switch_to_own_file()
        with (
            replacing(
                self.path, durable=self._durable, before_replace=before_replace
            ) as descriptor,
            open(descriptor, "w", closefd=False, encoding="ascii") as file,
        ):
            owner = self._owner or self._found_owner
            envelope = {"format": FORMAT, "owner": owner, **_identity(descriptor), "data": data}
            file.write(json.dumps(envelope))
        _problems.pop(self.path, None)

    def save_eventually(self, data: Any) -> None:
        """Like `save`. After a failure the running agent tries again, and its health says why."""
        try:
            self.save(data)
        except OSError as error:
            _unsaved[self.path] = self, json.dumps(data)
            self._note_problem("written", error)

    def delete(self) -> None:
        """Delete it, unless a newer release wrote it."""
        if _damaged_files.get() is None and not self._is_newer():
            with _retrying:
                _unsaved.pop(self.path, None)
                _problems.pop(self.path, None)
            self.path.unlink(missing_ok=True)

    def _note_problem(self, action: str, error: OSError) -> None:
        problem = f"cannot be {action}: {error.strerror or error}"
        if _problems.get(self.path) != problem:
            log.warning("%s %s", self.path, problem)
        _problems[self.path] = problem

    def _is_newer(self) -> bool:
        """Whether a newer release wrote it. Another agent's file is moved out of the way."""
        try:
            with self.path.open("rb") as file:
                start = file.read(16)
                if start.startswith(b'{"format": %d,' % FORMAT):
                    return False
                document = json.loads(start + file.read())
            if _is_foreign(document):
                self.path.replace(self.path.with_name(f"{self.path.name}.foreign"))
                return False
            return bool(document["format"] > FORMAT)
        except (OSError, ValueError, LookupError, TypeError, RecursionError):
            return False

    def _switch_to_own_file(self) -> None:
        """Leave a newer release's file alone, and keep ours beside it."""
        log.warning("%s is from a newer release, and is left as it is", self.path)
        self.path = self.path.with_suffix(f".format{FORMAT}.json")


def retry_saves(folder: Path) -> None:
    with _retrying:
        for path, (file, text) in list(_unsaved.items()):
            if path.is_relative_to(folder):
                file.save_eventually(json.loads(text))


def state_problems(folder: Path) -> list[str]:
    return [
        f"{path.relative_to(folder)}: {why}"
        for path, why in _problems.copy().items()
        if path.is_relative_to(folder) and (path in _unsaved or os.path.lexists(path))
    ][:5]


def stamp_of(path: Path) -> tuple[int, int] | None:
    """Changes whenever the file is written or replaced. None if there is no file."""
    try:
        status = os.stat(path)
    except OSError:
        return None
    return status.st_ino, status.st_mtime_ns


def delete_others(paths: Iterable[Path], kept_names: Collection[str]) -> None:
    """Delete the state files whose names, up to the first dot, are not among those kept."""
    for path in paths:
        if path.name.partition(".")[0] not in kept_names:
            with suppress(OSError):
                path.read_bytes()  # A file that cannot be read may hold work, so it stays.
                StateFile(path).delete()


def has_owner(path: Path) -> bool:
    file = StateFile(path)
    file.load(bool)
    return bool(file._found_owner)


def _is_foreign(document: Any) -> bool:
    return isinstance(document, dict) and document.keys().isdisjoint(("format", "data"))


def _identity(descriptor: int) -> dict[str, int | None]:
    """Tells a file from its copy. The inode is not enough, since inodes are reused."""
    return {"inode": os.fstat(descriptor).st_ino, "born_ns": birth_time_ns(descriptor)}


def _is_copy(document: Mapping[str, Any], identity: Mapping[str, int | None]) -> bool:
    then, now = document.get("born_ns"), identity["born_ns"]
    return document.get("inode") != identity["inode"] or bool(then and now and then != now)
