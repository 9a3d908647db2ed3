"""Looks after the state folder: holds it, mirrors memory into it, and notices an import."""

import os
import time
from collections.abc import Mapping
from typing import Any

from clawmanager_client import models
from clawmanager_client._deadline import Deadline
from clawmanager_client._storage import sweep_temporaries
from clawmanager_client._version import __version__
from clawmanager_client.agent._home import HeldFolder, lock_home, wait_until_unpacked
from clawmanager_client.agent._link import Link
from clawmanager_client.agent._process import ProcessId
from clawmanager_client.agent._records import (
    Record,
    dump_session,
    load_session,
    session_file,
    status_file,
)
from clawmanager_client.agent._runtime import Runtime
from clawmanager_client.agent._troubles import Troubles

_ROUND_SECONDS = 5


class Keeper:
    def __init__(
        self, runtime: Runtime, agent_id: str, owner: Mapping[str, Any], troubles: Troubles
    ) -> None:
        """Raises `AlreadyRunning` if another agent has the home."""
        self._agent_id = agent_id
        self._troubles = troubles
        self._home, self._folder = HeldFolder(runtime.home), HeldFolder(runtime.state_dir)
        self._session = Record(session_file(runtime.state_dir, owner), troubles)
        self._status = Record(status_file(runtime.state_dir, owner), troubles)
        self._process = ProcessId.of(os.getpid())
        self._presence = False, time.time()
        self._next_round = 0.0
        self.importing = False
        lock_home(self._home)
        self._hold()

    @property
    def is_intact(self) -> bool:
        return not (self.importing or self._folder.was_replaced())

    def stored_session(self) -> models.Session | None:
        return load_session(self._session.file, self._agent_id)

    def sweep(self) -> None:
        for folder in (self._home.path, self._folder.path, *self._folder.path.glob("*/")):
            sweep_temporaries(folder)

    def note_news(self) -> None:
        self._next_round = 0

    def is_due(self) -> bool:
        return time.monotonic() >= self._next_round or not self.is_intact

    def inspect(self) -> None:
        """Sets `importing` if someone else has written the folder. Raises `AlreadyRunning`."""
        self._next_round = time.monotonic() + _ROUND_SECONDS
        lock_home(self._home)  # The home itself may have been replaced.
        if not self.is_intact or self._session.was_overwritten() or self._status.was_overwritten():
            self.importing = True
        elif not self._folder.is_held:
            self._hold()

    def take_back(self, deadline: Deadline) -> None:
        wait_until_unpacked(self._home.path, deadline)
        self._hold()
        self._session.forget()
        self._status.forget()

    def write(self, link: Link, details: Mapping[str, Any], *, stopped: bool) -> None:
        if session := link.session:
            self._session.keep(dump_session(session, self._agent_id))
        online = bool(link.last_contact and not details["last_error"] and not stopped)
        if online != self._presence[0]:
            self._presence = online, time.time()
        self._status.keep(
            {
                "agent_id": self._agent_id,
                "agent_version": __version__,
                "process": self._process and self._process._asdict(),
                "stopped": stopped,
                "online": online,
                "since": self._presence[1],
                "ever_connected": link.last_contact is not None,
                **details,
            }
        )
        if link.last_contact:
            self._status.touch(link.last_contact)

    def release(self) -> None:
        self._home.release()
        self._folder.release()

    def _hold(self) -> None:
        with self._troubles.writing("the state folder"):
            self._folder.release()
            self._folder.hold()
