"""`session.json`, which lets a restart resume, and `state.json`, which operators' tools read."""

import json
import os
import threading
import time
from collections.abc import Mapping
from contextlib import suppress
from pathlib import Path
from typing import Any

from clawmanager_client import models
from clawmanager_client._base.clock import utc_text
from clawmanager_client._base.state_file import StateFile, read_only_state, stamp_of
from clawmanager_client._version import __version__
from clawmanager_client.toolkit._process import ProcessId

_ONLINE_SECONDS = 45


class MirroredFile:
    """A state file that follows a value in memory, and can tell when someone else wrote it."""

    def __init__(self, file: StateFile) -> None:
        self.file = file
        self._lock = threading.Lock()  # Guards the file, and what we know of it below.
        self._written: Any = None
        self._stamp: tuple[int, int] | None = None

    def save(self, data: Any, *, modified_at: float | None = None) -> None:
        with self._lock:
            is_current = data == self._written and stamp_of(self.file.path) == self._stamp
            if not is_current:
                self.file.save_eventually(data)
                self._written = data
            if modified_at:
                with suppress(OSError):
                    os.utime(self.file.path, (modified_at, modified_at))
            if modified_at or not is_current:
                self._stamp = stamp_of(self.file.path)

    def was_overwritten(self) -> bool:
        """A new time alone, as from `touch` or a backup program, does not count."""
        with self._lock, read_only_state():
            if self._stamp is None or stamp_of(self.file.path) in (None, self._stamp):
                return False
            return self.file.load(json.dumps) != json.dumps(self._written) or self.file.is_copy

    def forget(self) -> None:
        with self._lock:
            self._written = self._stamp = None


def session_file(state_dir: Path, owner: Mapping[str, Any]) -> StateFile:
    return StateFile(state_dir / "session.json", owner)


def status_file(state_dir: Path, owner: Mapping[str, Any] | None = None) -> StateFile:
    """Its modification time is that of the last contact with the server."""
    return StateFile(state_dir / "state.json", owner, durable=False)


def read_status(state_dir: Path) -> dict[str, Any]:
    """What the agent last wrote down, with `running` and `online` verified."""

    def parse(data: Any) -> dict[str, Any]:
        status = dict(data)
        contact = file.path.stat().st_mtime if status.pop("ever_connected") else None
        running = not status.pop("stopped") and ProcessId(**status["process"]).is_alive()
        online = running and status["online"] and time.time() - (contact or 0) <= _ONLINE_SECONDS
        since = status["since"] if online == status["online"] else contact or status["since"]
        status.update(running=running, online=online, since=utc_text(since))
        return {**status, "last_contact": contact and utc_text(contact)}

    file = status_file(state_dir)
    return file.load(parse) or {"running": False, "online": False, "last_contact": None}


def load_session(file: StateFile, agent_id: str) -> models.Session | None:
    def parse(data: Any) -> models.Session | None:
        session = models.Session.model_validate(data)
        token = session.session_token.get_secret_value()
        usable = token.isascii() and token.isprintable() and token.strip() == token != ""
        # Only a registration tells the server our version, so an upgrade needs a new one.
        is_ours = (data["agent_id"], data.get("agent_version")) == (agent_id, __version__)
        return session if usable and is_ours else None

    session = file.load(parse)
    return None if file.is_copy else session


def dump_session(session: models.Session, agent_id: str) -> dict[str, Any]:
    token = session.session_token.get_secret_value()  # A plain dump would store asterisks.
    own = {"session_token": token, "agent_id": agent_id, "agent_version": __version__}
    return {**session.model_dump(mode="json"), **own}
