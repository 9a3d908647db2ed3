"""Applies the configuration without being asked: at start, after an import, and after a failure."""

import logging
import threading

from clawmanager_client.agent._config.control import Control
from clawmanager_client.agent._core.events import Event
from clawmanager_client.agent._core.loop import Loop
from clawmanager_client.agent._core.shared import Shared
from clawmanager_client.agent._home.imports import ImportDetector
from clawmanager_client.agent._home.state_directory import StateDirectory

log = logging.getLogger("clawmanager")

_UNPACK_SECONDS, _APPLY_SECONDS, _RETRY_SECONDS = 300, 300, 60


class Configurator:
    def __init__(
        self, control: Control, directory: StateDirectory, imports: ImportDetector, shared: Shared
    ) -> None:
        self._control = control
        self._directory = directory
        self._imports = imports
        self._shared = shared
        self.has_run = threading.Event()
        self.loop = Loop("configuration", self._step, shared)

    @property
    def is_ready(self) -> bool:
        """Whether the home is configured, so that skills may be reported and changed."""
        return self.has_run.is_set() and not self._imports.is_importing

    def _step(self) -> float | None:
        at_start, imported = not self.has_run.is_set(), self._imports.is_importing
        if at_start:
            self._directory.delete_leftovers()
        if imported:
            self._imports.wait_until_unpacked(self._shared.deadline(_UNPACK_SECONDS))
            self._shared.events.emit(Event.IMPORTED)
            log.info("the home was replaced; this instance's state is back in place")
        deadline = self._shared.deadline(_APPLY_SECONDS)
        self._control.apply(deadline, after_import=imported)
        self.has_run.set()
        if imported:
            self._imports.finish()
            self._shared.events.emit(Event.IMPORT_APPLIED)
        self._control.start_or_restart_if_needed(deadline, at_start=at_start)
        return _RETRY_SECONDS if self._control.has_problems else None
