"""Keeps the platform's list of skills equal to what is on disk."""

import logging
import threading
import time
from collections.abc import Callable, Collection, Sequence
from datetime import UTC, datetime
from itertools import islice
from typing import Any, Literal

from clawmanager_client import models
from clawmanager_client._errors import ClawManagerError
from clawmanager_client.agent._disk_use import pause_after
from clawmanager_client.agent._link import Link
from clawmanager_client.agent._loop import Loop
from clawmanager_client.agent._skill_record import record_of
from clawmanager_client.agent._troubles import Troubles
from clawmanager_client.agent._watcher import Watcher
from clawmanager_client.skills._model import LIBRARY, Skill
from clawmanager_client.skills._store import SkillStore

log = logging.getLogger("clawmanager")

FULL_REPORT_SECONDS = 6 * 3600
LARGE_SHELF_BYTES = 25 << 20  # Half of what an import accepts.

_Identity = tuple[str, str, str]


def identity(skill: Skill) -> _Identity:
    """What the server tells skills apart by. Only a full report can take one of these away."""
    library_id = skill.origin.skill_id if skill.origin and skill.source == LIBRARY else ""
    return skill.identifier, skill.key, library_id


class Inventory:
    def __init__(
        self,
        store: SkillStore,
        link: Link,
        troubles: Troubles,
        stop: threading.Event,
        *,
        runtime_name: str,
        poll_seconds: float,
        is_steady: Callable[[], bool],
        on_change: Callable[[bool], None],
    ) -> None:
        """`on_change` is told whether this is the first scan."""
        self._store = store
        self._link = link
        self._runtime_name = runtime_name
        self._poll_seconds = poll_seconds
        self._is_steady = is_steady
        self._on_change = on_change
        self._sending = threading.Lock()
        self._noting = threading.Lock()
        self._changed: set[str] | None = None
        self._seen: tuple[Skill, ...] | None = None
        self._sent: dict[_Identity, Skill] | None = None
        self._full_in_session: models.Session | None = None
        self._full_due = 0.0
        self._scanned_at, self._scan_cost = time.monotonic(), 0.0
        self._scan_time: datetime | None = None
        self._events_missed = False
        self._send_error = ""
        self.watcher = Watcher(store, self.note_change, stop)
        self.loop = Loop("skill inventory", self._step, troubles, stop)
        self.loops = [self.loop]
        if not poll_seconds:
            self.loops.append(Loop("skill watcher", self.watcher.watch, troubles, stop))

    def note_change(self, paths: set[str] | None) -> None:
        with self._noting:
            self._changed = (
                None if paths is None or self._changed is None else self._changed | paths
            )
            self._events_missed &= not paths
        self.loop.wake()

    def sync(
        self,
        trigger: str,
        *,
        changed: Collection[str] | None = (),
        full: bool = False,
        timeout: float = 60,
    ) -> int:
        """Scan, send what the server lacks, and return the number of skills."""
        with self._sending:
            skills = self._scan(changed)
            self._send(skills, trigger, full, timeout)
            return len(skills)

    def resend(self, skill: Skill, timeout: float) -> None:
        """An upload has rewritten the server's record of this skill."""
        with self._sending:
            if self._sent is not None and self._sent.get(identity(skill)) == skill:
                self._post([skill], "incremental", "upload", timeout)
            else:
                self._send(self._scan([str(skill.path)]), "upload", True, timeout)

    def summary(self) -> dict[str, int]:
        if self._seen is None:
            return {}
        return {"skill_count": len(self._seen), "active_skill_count": len(self._seen)}

    def health(self) -> dict[str, Any]:
        if self._scan_time is None:
            return {"skills": "unknown"}
        problems, shelf_bytes = self._store.problems, self._store.shelf_bytes
        health: dict[str, Any] = {
            "skills": "error" if self._send_error else "warning" if problems else "ok",
            "skills_error": self._send_error,
            "skill_problems": dict(islice(problems.items(), 20)) or "",
            "last_skill_scan_at": f"{self._scan_time:%Y-%m-%dT%H:%M:%SZ}",
            "skill_backups": "ok",
        }
        if shelf_bytes > LARGE_SHELF_BYTES:
            health["skill_backups"] = "warning"
            health["skill_backups_detail"] = (
                f"{self._store.state_dir / 'shelf'} holds {shelf_bytes >> 20} MiB, and an import "
                "takes at most 50 MiB; delete what you no longer need"
            )
        return health

    def _step(self) -> float:
        if not self._is_steady():
            return 0.5
        with self._sending:
            with self._noting:
                changed, self._changed = self._changed, set()
            before = self._seen
            safety = changed == set() and time.monotonic() >= self._next_scan()
            try:
                if changed != set() or safety or before is None:
                    self._scan(None if safety else changed)
            except BaseException:
                self.note_change(None)
                raise
            self._events_missed |= safety and self._seen != before
            trigger = "startup" if self._full_in_session is None else "change"
            self._send(self._seen or (), trigger, time.monotonic() >= self._full_due, 60)
        self._store.save_cache()
        return max(0, min(self._next_scan(), self._full_due) - time.monotonic())

    def _next_scan(self) -> float:
        if self._poll_seconds:
            return self._scanned_at + self._poll_seconds
        if self._events_missed or not self.watcher.works:
            return self._scanned_at + max(5, self._scan_cost * 50)
        return self._scanned_at + pause_after(self._scan_cost, least=60)

    def _scan(self, changed: Collection[str] | None) -> tuple[Skill, ...]:
        began = time.thread_time()
        problems = self._store.problems
        skills = self._store.scan(changed)
        if changed is None:
            self._scanned_at, self._scan_cost = time.monotonic(), time.thread_time() - began
        self._scan_time = datetime.now(UTC)
        before, self._seen = self._seen, skills
        if skills != before or problems != self._store.problems:
            self._on_change(before is None)
        return skills

    def _send(self, skills: Sequence[Skill], trigger: str, full: bool, timeout: float) -> None:
        present = {identity(skill): skill for skill in skills}
        sent = self._sent
        # A new session may mean a server that has lost its state.
        unknown = sent is None or self._link.session is not self._full_in_session
        if full or unknown or not present.keys() >= (sent or {}).keys():
            self._post(skills, "full", trigger, timeout)
            self._full_in_session = self._link.session
            self._full_due = time.monotonic() + FULL_REPORT_SECONDS
            log.info("reported %d skill%s (%s)", len(skills), "s" * (len(skills) != 1), trigger)
        elif news := [skill for skill in skills if (sent or {}).get(identity(skill)) != skill]:
            self._post(news, "incremental", trigger, timeout)
            log.info("reported a change to %s", ", ".join(skill.identifier for skill in news[:5]))
        self._sent = present

    def _post(
        self,
        skills: Sequence[Skill],
        mode: Literal["full", "incremental"],
        trigger: str,
        timeout: float,
    ) -> None:
        records = [record_of(skill, self._runtime_name) for skill in skills if skill.content_md5]
        try:
            with self._link.calling() as client:
                client.report_inventory(records, mode=mode, trigger=trigger, timeout=timeout)
        except ClawManagerError as error:
            self._sent, self._send_error = None, str(error)  # It may or may not have arrived.
            self.loop.wake()
            raise
        self._send_error = ""
