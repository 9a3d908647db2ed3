"""`session.json`, which lets a restart resume, and `state.json`, which operators' tools read."""

import os
import time
from collections.abc import Mapping
from pathlib import Path
from typing import Any

from clawmanager_client import models
from clawmanager_client._state_file import StateFile
from clawmanager_client.agent._process import ProcessId
from clawmanager_client.agent._troubles import Troubles

_ONLINE_SECONDS = 45


class Record:
    """A state file that mirrors a value in memory, and can tell when someone else wrote it."""

    def __init__(self, file: StateFile, troubles: Troubles) -> None:
        self.file = file
        self._troubles = troubles
        self._written: Any = None
        self._stamp: tuple[int, int] | None = None

    def keep(self, data: Any) -> None:
        if data != self._written or self._current_stamp() != self._stamp:
            with self._troubles.writing(self.file.path.name):
                self.file.save(data)
                self._written, self._stamp = data, self._current_stamp()

    def touch(self, moment: float) -> None:
        if self._stamp and self._current_stamp() == self._stamp:
            with self._troubles.writing(self.file.path.name):
                os.utime(self.file.path, (moment, moment))
                self._stamp = self._current_stamp()

    def was_overwritten(self) -> bool:
        return self._stamp is not None and self._current_stamp() not in (None, self._stamp)

    def forget(self) -> None:
        self._written = self._stamp = None

    def _current_stamp(self) -> tuple[int, int] | None:
        try:
            status = os.stat(self.file.path)
        except OSError:
            return None
        return status.st_ino, status.st_mtime_ns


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
        status.update(running=running, online=online, since=_iso(since))
        return {**status, "last_contact": contact and _iso(contact)}

    file = status_file(state_dir)
    return file.load(parse) or {"running": False, "online": False, "last_contact": None}


def _iso(moment: float) -> str:
    return time.strftime("%Y-%m-%dT%H:%M:%SZ", time.gmtime(moment))


def load_session(file: StateFile, agent_id: str) -> models.Session | None:
    def parse(data: Any) -> models.Session | None:
        session = models.Session.model_validate(data)
        token = session.session_token.get_secret_value()
        usable = token.isascii() and token.isprintable() and token.strip() == token != ""
        return session if usable and data["agent_id"] == agent_id else None

    session = file.load(parse)
    return None if file.copied else session


def dump_session(session: models.Session, agent_id: str) -> dict[str, Any]:
    token = session.session_token.get_secret_value()  # A plain dump would store asterisks.
    return {**session.model_dump(mode="json"), "session_token": token, "agent_id": agent_id}
