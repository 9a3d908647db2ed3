"""Syncs skill sources at start and on an interval. With none set up, their code is not loaded."""

import logging
from typing import TYPE_CHECKING, Any

from clawmanager_client._base.variables import Variables
from clawmanager_client.agent._config.configurator import Configurator
from clawmanager_client.agent._core.events import Event
from clawmanager_client.agent._core.loop import Backoff, Loop
from clawmanager_client.agent._core.shared import Shared
from clawmanager_client.skills._store.store import SkillStore

if TYPE_CHECKING:
    from clawmanager_client.skills._sources.sync import SyncEvent

log = logging.getLogger("clawmanager")

SYNC_SECONDS = 1800
_CHANGES = ("installed", "updated", "removed")
_PROBLEMS = ("skipped", "blocked", "error")


class SourceSync:
    def __init__(self, store: SkillStore, configurator: Configurator, shared: Shared) -> None:
        self._store = store
        self._configurator = configurator
        self._shared = shared
        self._backoff = Backoff()
        self._logged: set[str] = set()
        self._health: dict[str, Any] = {}
        self.loop = Loop("skill sources", self._step, shared)

    def health(self) -> dict[str, Any]:
        return self._health

    def _step(self) -> float:
        env = Variables(self._shared.options.environ)
        interval = env.seconds("CLAWMANAGER_SKILLS_SYNC_SECONDS", default=900)
        configured = any(name.startswith("CLAWMANAGER_SKILLS_") for name in env.environ)
        if not configured and not (self._store.state_dir / "sources.json").exists():
            return interval
        if not self._configurator.is_ready:
            return 0.25
        from clawmanager_client.skills._sources.configured import configured_sources
        from clawmanager_client.skills._sources.sync import Sync, SyncEvent

        sources = configured_sources(env)
        events = [SyncEvent("error", "settings", detail=problem) for problem in env.problems]
        events += Sync(self._store, self._shared.deadline(SYNC_SECONDS), env=env).run(sources)
        self._log(events)
        health = {"skill_sources": _describe([source.name for source in sources], events)}
        if health != self._health or any(event.outcome in _CHANGES for event in events):
            self._health = health
            self._shared.events.emit(Event.CONFIG_CHANGED)
        if not any(event.outcome == "error" for event in events):
            self._backoff.failures = 0
            return interval
        self._backoff.cap = interval
        return min(interval, 10 * self._backoff.after())

    def _log(self, events: "list[SyncEvent]") -> None:
        problems = set()
        for event in events:
            line = f"source {event.source}: {event.outcome} {event.skill}".rstrip()
            if event.outcome in _CHANGES:
                log.info("%s%s", line, "".join(f"; warning: {w}" for w in event.warnings[:5]))
            elif event.outcome in _PROBLEMS:
                problems.add(line)
                if line not in self._logged:
                    log.warning("%s: %s", line, event.detail)
        self._logged = problems


def _describe(names: list[str], events: "list[SyncEvent]") -> dict[str, Any]:
    described = {}
    for name in dict.fromkeys([*names, *(event.source for event in events)]):
        bad = [event for event in events if event.source == name and event.outcome in _PROBLEMS]
        failed = any(event.outcome == "error" for event in bad)
        described[name] = {
            "status": "error" if failed else "warning" if bad else "ok",
            "problems": [f"{e.skill} {e.outcome}: {e.detail}".lstrip() for e in bad[:20]],
        }
    return described
