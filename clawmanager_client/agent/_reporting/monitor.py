"""Asks the runtime how it is doing, and keeps its last answers."""

import logging
import os
import select
import threading
from collections.abc import Mapping
from contextlib import suppress
from dataclasses import replace
from typing import Any

from clawmanager_client._base.recent import RecentEvents
from clawmanager_client._base.text import scrub
from clawmanager_client.agent._core.events import Event
from clawmanager_client.agent._core.guarded_call import GuardedCall
from clawmanager_client.agent._core.shared import Shared
from clawmanager_client.agent._runtime import Runtime
from clawmanager_client.toolkit._process import SUSPENDED, Status, is_suspended

log = logging.getLogger("clawmanager")


class RuntimeMonitor:
    def __init__(self, runtime: Runtime, shared: Shared) -> None:
        self._runtime = runtime
        self._shared = shared
        self._refreshing = threading.Lock()  # Keeps an older status from replacing a newer one.
        self._status = GuardedCall("runtime status", self._ask_status, shared.faults)
        self._details = GuardedCall("runtime health", self._ask_details, shared.faults)
        self._skills = GuardedCall("runtime skills_changed", runtime.skills_changed, shared.faults)
        self.status = Status("unknown")
        self.crashes = RecentEvents()
        self.summary: Mapping[str, Any] = {}
        self.llm_provider: str | None = None

    @property
    def is_stuck(self) -> bool:
        return self._status.is_stuck

    @property
    def wire_state(self) -> str:
        """The protocol has no word for a program with no daemon."""
        return "running" if self.status.state == "ready" else self.status.state

    def refresh(self) -> Status:
        with self._refreshing:
            answer = self._status.call()
            why = "its status() does not return" if self.is_stuck else ""
            status = answer or Status("unknown", detail=why)
            before, self.status = self.status, status
        if status.pid and status.pid != before.pid:
            threading.Thread(target=self._await_end, args=[status.pid], daemon=True).start()
        if (status.state, status.pid) != (before.state, before.pid):
            if status.state == "error":
                self.crashes.note()
            why = f"pid {status.pid}: {status.detail}".strip(": ") if status.pid else status.detail
            log.info("%s is %s%s", self._runtime.name, status.state, why and f" ({why})")
            self._shared.events.emit(Event.RUNTIME_CHANGED)
        return status

    def health(self) -> Mapping[str, Any]:
        """What the runtime adds to a state report. This refreshes `summary` and `llm_provider`."""
        health, summary = self._details.call() or ({}, self.summary)
        if summary != self.summary:
            self.summary = summary
            self._shared.events.emit(Event.RUNTIME_CHANGED)
        return health

    def tell_skills_changed(self) -> None:
        self._skills.call()

    def close(self) -> None:
        for worker in (self._status, self._details, self._skills):
            worker.close()

    def _ask_status(self) -> Status:
        status: object = self._runtime.status()
        if not isinstance(status, Status):
            raise TypeError(f"status() must return a Status, not a {type(status).__name__}")
        if status.state == "running" and status.pid and is_suspended(status.pid):
            status = replace(status, state="error", detail=SUSPENDED)
        return status

    def _await_end(self, pid: int) -> None:
        with suppress(OSError, AttributeError):  # Without pidfd, the next report notices.
            with open(os.pidfd_open(pid), "rb", buffering=0) as process:
                (waiting := select.poll()).register(process, select.POLLIN)
                waiting.poll()
            self._shared.events.emit(Event.RUNTIME_CHANGED)

    def _ask_details(self) -> tuple[Mapping[str, Any], Mapping[str, Any]]:
        summary = self.summary
        with self._shared.faults.guard("runtime summary"):
            summary = scrub(self._runtime.summary())
        with self._shared.faults.guard("runtime llm_provider"):
            self.llm_provider = self._runtime.llm_provider()
        with self._shared.faults.guard("runtime health"):
            return dict(self._runtime.health()), summary
        return {}, summary
