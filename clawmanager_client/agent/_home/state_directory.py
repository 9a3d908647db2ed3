"""Locks the home, and saves the session and the agent's status in the state directory."""

import os
import time
from collections.abc import Mapping
from contextlib import suppress
from typing import Any

from clawmanager_client import models
from clawmanager_client._base.storage import sweep_temporaries
from clawmanager_client._version import __version__
from clawmanager_client.agent._core.connection import Connection
from clawmanager_client.agent._home.folder import HeldFolder, lock_home
from clawmanager_client.agent._home.records import (
    MirroredFile,
    dump_session,
    load_session,
    session_file,
    status_file,
)
from clawmanager_client.agent._runtime import Runtime
from clawmanager_client.toolkit._process import ProcessId


class StateDirectory:
    def __init__(self, runtime: Runtime, agent_id: str, owner: Mapping[str, Any]) -> None:
        """Raises `AlreadyRunning` if another agent has the home."""
        self.home, self.path = runtime.home, runtime.state_dir
        self._agent_id = agent_id
        self._held_home, self._held = HeldFolder(self.home), HeldFolder(self.path)
        self._session = MirroredFile(session_file(self.path, owner))
        self._status = MirroredFile(status_file(self.path, owner))
        self._process = ProcessId.of(os.getpid())
        self._online_since = False, time.time()
        self._dumped: tuple[models.Session | None, dict[str, Any]] = None, {}
        lock_home(self._held_home)
        self._hold()

    def was_replaced(self) -> bool:
        """Whether the directory itself is another one, or has gone."""
        return self._held.was_replaced()

    def was_overwritten(self) -> bool:
        """Whether someone else has put their own session or status in it."""
        return self._session.was_overwritten() or self._status.was_overwritten()

    def stored_session(self) -> models.Session | None:
        return load_session(self._session.file, self._agent_id)

    def delete_leftovers(self) -> None:
        for folder in (self.home, self.path, *self.path.glob("*/")):
            sweep_temporaries(folder)

    def renew_lock(self) -> None:
        """The home itself may have been replaced. Raises `AlreadyRunning`."""
        lock_home(self._held_home)
        if not self._held.is_held:
            self._hold()

    def reopen(self) -> None:
        """After an import: hold the new directory, and write both files anew at the next `save`."""
        self._hold()
        self._session.forget()
        self._status.forget()

    def save(self, connection: Connection, details: Mapping[str, Any], *, stopped: bool) -> None:
        if session := connection.session:
            if session is not self._dumped[0]:
                self._dumped = session, dump_session(session, self._agent_id)
            self._session.save(self._dumped[1])
        online = bool(connection.last_contact and not details["last_error"] and not stopped)
        if online != self._online_since[0]:
            self._online_since = online, time.time()
        status = {
            "agent_id": self._agent_id,
            "agent_version": __version__,
            "process": self._process and self._process._asdict(),
            "stopped": stopped,
            "online": online,
            "since": self._online_since[1],
            "ever_connected": connection.last_contact is not None,
            **details,
        }
        self._status.save(status, modified_at=connection.last_contact)

    def release(self) -> None:
        self._held_home.release()
        self._held.release()

    def _hold(self) -> None:
        with suppress(OSError):  # Its files cannot be saved either, and health shows that.
            self._held.release()
            self._held.hold()
