"""Syncs skill sources at start and on an interval. With none set up, their code is not loaded."""

import logging
import os
import threading
from collections.abc import Callable
from typing import TYPE_CHECKING, Any

from clawmanager_client._deadline import Deadline
from clawmanager_client._environ import EnvReader
from clawmanager_client.agent._loop import Backoff, Loop
from clawmanager_client.agent._troubles import Troubles
from clawmanager_client.skills._store import SkillStore

if TYPE_CHECKING:
    from clawmanager_client.skills._sources.sync import Event

log = logging.getLogger("clawmanager")

SYNC_SECONDS = 1800
_CHANGES = ("installed", "updated", "removed")
_PROBLEMS = ("skipped", "blocked", "error")


class SourceSync:
    def __init__(
        self,
        store: SkillStore,
        troubles: Troubles,
        stop: threading.Event,
        is_steady: Callable[[], bool],
        on_synced: Callable[[], None],
    ) -> None:
        self._store = store
        self._stop = stop
        self._is_steady = is_steady
        self._on_synced = on_synced
        self._backoff = Backoff()
        self._said: set[str] = set()
        self.health: dict[str, Any] = {}
        self.loop = Loop("skill sources", self._step, troubles, stop)

    def _step(self) -> float:
        env = EnvReader()
        interval = env.seconds("CLAWMANAGER_SKILLS_SYNC_SECONDS", default=900)
        configured = any(name.startswith("CLAWMANAGER_SKILLS_") for name in os.environ)
        if not configured and not (self._store.state_dir / "sources.json").exists():
            return interval
        if not self._is_steady():
            return 0.25
        from clawmanager_client.skills._sources.configured import configured_sources
        from clawmanager_client.skills._sources.sync import Event, Sync

        sources = configured_sources(env)
        events = [Event("error", "settings", detail=problem) for problem in env.problems]
        events += Sync(self._store, Deadline(SYNC_SECONDS, stop=self._stop)).run(sources)
        self._log(events)
        health = {"skill_sources": _describe([source.name for source in sources], events)}
        if health != self.health or any(event.outcome in _CHANGES for event in events):
            self.health = health
            self._on_synced()
        if not any(event.outcome == "error" for event in events):
            self._backoff.failures = 0
            return interval
        self._backoff.cap = interval
        return min(interval, 10 * self._backoff.after())

    def _log(self, events: "list[Event]") -> None:
        problems = set()
        for event in events:
            line = f"source {event.source}: {event.outcome} {event.skill}".rstrip()
            if event.outcome in _CHANGES:
                log.info("%s%s", line, "".join(f"; warning: {w}" for w in event.warnings[:5]))
            elif event.outcome in _PROBLEMS:
                problems.add(line)
                if line not in self._said:
                    log.warning("%s: %s", line, event.detail)
        self._said = problems


def _describe(names: list[str], events: "list[Event]") -> dict[str, Any]:
    described = {}
    for name in dict.fromkeys([*names, *(event.source for event in events)]):
        bad = [event for event in events if event.source == name and event.outcome in _PROBLEMS]
        failed = any(event.outcome == "error" for event in bad)
        described[name] = {
            "status": "error" if failed else "warning" if bad else "ok",
            "problems": [f"{e.skill} {e.outcome}: {e.detail}".lstrip() for e in bad[:20]],
        }
    return described
