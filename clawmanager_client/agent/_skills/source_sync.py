"""Syncs skill sources at start and on an interval. With none set up, their code is not loaded."""

import logging
from typing import TYPE_CHECKING, Any

from clawmanager_client._base.backoff import Backoff
from clawmanager_client._base.state_file import stamp_of
from clawmanager_client._base.variables import Variables
from clawmanager_client.agent._config.configurator import Configurator
from clawmanager_client.agent._core.events import Event
from clawmanager_client.agent._core.loop import Loop
from clawmanager_client.agent._core.shared import Shared
from clawmanager_client.skills._store.store import SkillStore

if TYPE_CHECKING:
    from clawmanager_client.skills._sources.installer import SyncEvent

log = logging.getLogger("clawmanager")

SYNC_SECONDS = 1800
_LOOK_SECONDS = 5
_CHANGES = ("installed", "updated", "removed")
_PROBLEMS = ("skipped", "blocked", "error")


class SourceSync:
    def __init__(self, store: SkillStore, configurator: Configurator, shared: Shared) -> None:
        self._store = store
        self._configurator = configurator
        self._shared = shared
        self._backoff = Backoff()
        self._due = 0.0
        self._seen: object = None
        self._logged: set[str] = set()
        self._health: dict[str, Any] = {}
        self.loop = Loop("skill sources", self._step, shared)

    def health(self) -> dict[str, Any]:
        return self._health

    def sync_now(self) -> None:
        self._seen = None
        self.loop.wake()

    def _step(self) -> float:
        """While health shows a problem, a change that may have cured it brings the sync forward."""
        now = self._shared.clock.now
        if now() >= self._due or self._surroundings() != self._seen:
            self._due = 0
            pause = self._sync()
            self._due, self._seen = now() + pause, self._surroundings()
        sources = self._health.get("skill_sources", {}).values()
        pause = max(0, self._due - now())
        return min(pause, _LOOK_SECONDS) if any(s["problems"] for s in sources) else pause

    def _surroundings(self) -> object:
        """Every `skills` command that concerns a source rewrites that file."""
        paths = hash(tuple(skill.path for skill in self._store.skills))
        return stamp_of(self._store.state_dir / "sources.json"), paths

    def _sync(self) -> float:
        env = Variables(self._shared.options.environ)
        interval = env.seconds("CLAWMANAGER_SKILLS_SYNC_SECONDS", default=900)
        configured = any(name.startswith("CLAWMANAGER_SKILLS_") for name in env.environ)
        if not configured and not (self._store.state_dir / "sources.json").exists():
            self._health = {}
            return interval
        if not self._configurator.is_ready:
            return 0.25
        from clawmanager_client.skills._sources.configured import configured_sources
        from clawmanager_client.skills._sources.installer import SyncEvent
        from clawmanager_client.skills._sources.sync import Sync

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
