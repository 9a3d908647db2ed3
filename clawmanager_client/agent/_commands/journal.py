"""Commands between their arrival and the acceptance of their result, one file each."""

import logging
import threading
from collections.abc import Mapping
from contextlib import suppress
from dataclasses import dataclass, field
from datetime import datetime
from pathlib import Path
from typing import Any, Literal

from clawmanager_client import models
from clawmanager_client._base.state_file import StateFile, delete_others

log = logging.getLogger("clawmanager")


@dataclass(frozen=True)
class CommandResult:
    status: Literal["succeeded", "failed"]
    result: dict[str, Any] | None
    error: str | None
    finished_at: str


@dataclass(eq=False)
class JournalEntry:
    command: models.Command
    sequence: int
    attempts: int = 0
    """How often it was begun. More than 0 at start-up means that it was interrupted."""
    notes: dict[str, Any] = field(default_factory=dict)
    """What a handler decided before it acted, so that a second attempt decides the same."""
    outcome: CommandResult | None = None

    # These are not stored.
    is_copy: bool = False
    work_done: bool = False
    """The handler has made its change, or failed to, and has only reports left to send."""
    start_accepted: bool = False
    failed_starts: int = 0
    refusals: int = 0

    def __str__(self) -> str:
        return f"command {self.command.id} ({self.command.command_type})"


class CommandJournal:
    def __init__(self, folder: Path, owner: Mapping[str, Any]) -> None:
        self._folder = folder
        self._owner = owner
        self._lock = threading.Lock()  # Guards the entries and their files.
        self._entries: dict[int, JournalEntry] = {}
        self._sequence = 0

    def __len__(self) -> int:
        return len(self._entries)

    def open(self) -> list[JournalEntry]:
        """The commands that an earlier run left, oldest first."""
        for path in self._folder.glob("*.json"):
            file = StateFile(path, self._owner)
            if entry := file.load(_parse):
                entry.is_copy = file.is_copy
                self._entries[entry.command.id] = entry
                self._sequence = max(self._sequence, entry.sequence)
        self._delete_unknown_files()
        return sorted(self._entries.values(), key=lambda entry: entry.sequence)

    def add(self, command: models.Command) -> JournalEntry | None:
        """None if we hold that very command already."""
        with self._lock:
            known = self._entries.get(command.id)
            if known and known.command == command:
                return None
            if known:  # Its result must not be taken for the new command's.
                log.warning("%s is dropped: the server has lost it, and reused its id", known)
            self._sequence += 1
            entry = self._entries[command.id] = JournalEntry(command, self._sequence)
            self._write(entry)
            return entry

    def to_do(self) -> list[JournalEntry]:
        return [e for e in list(self._entries.values()) if not (e.outcome or e.work_done)]

    def holds(self, entry: JournalEntry) -> bool:
        return self._entries.get(entry.command.id) is entry

    def save(self, entry: JournalEntry) -> None:
        with self._lock:
            if self.holds(entry):
                self._write(entry)

    def remove(self, entry: JournalEntry) -> None:
        with self._lock:
            if self.holds(entry):
                del self._entries[entry.command.id]
                with suppress(OSError):
                    self._file(entry).delete()

    def save_all(self) -> None:
        """After an import, which has replaced the files."""
        with self._lock:
            self._delete_unknown_files()
            for entry in self._entries.values():
                self._write(entry)

    def _delete_unknown_files(self) -> None:
        delete_others(self._folder.glob("*.json"), set(map(str, self._entries)))

    def _file(self, entry: JournalEntry) -> StateFile:
        return StateFile(self._folder / f"{entry.command.id}.json", self._owner)

    def _write(self, entry: JournalEntry) -> None:
        self._file(entry).save_eventually(
            {
                "command": entry.command.model_dump(mode="json"),
                "sequence": entry.sequence,
                "attempts": entry.attempts,
                "notes": entry.notes,
                "outcome": entry.outcome and vars(entry.outcome),
            }
        )


def _parse(data: Any) -> JournalEntry:
    outcome = CommandResult(**data["outcome"]) if data["outcome"] else None
    if outcome:
        datetime.fromisoformat(outcome.finished_at)
    command = models.Command.model_validate(data["command"])
    return JournalEntry(
        command, int(data["sequence"]), int(data["attempts"]), dict(data["notes"]), outcome
    )
