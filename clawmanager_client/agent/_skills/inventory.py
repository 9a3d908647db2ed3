"""Keeps the platform's list of skills equal to what is on disk.

A full inventory removes for good every row that it leaves out, even one that the user attached a
moment ago. So it is sent only when something has to go, and only after the server's queue has been
emptied, so that it can list the skills that are yet to be installed.
"""

import logging
import math
import threading
import time
from collections.abc import Callable, Collection, Sequence
from contextlib import suppress
from itertools import islice
from typing import Any, Literal

from clawmanager_client import models
from clawmanager_client._base.clock import utc_text
from clawmanager_client._base.errors import ClawManagerError
from clawmanager_client.agent._commands.journal import CommandJournal, JournalEntry
from clawmanager_client.agent._commands.poller import Poller
from clawmanager_client.agent._config.configurator import Configurator
from clawmanager_client.agent._core.connection import Connection
from clawmanager_client.agent._core.events import Event
from clawmanager_client.agent._core.loop import Loop
from clawmanager_client.agent._core.shared import Shared
from clawmanager_client.agent._reporting.disk_use import pause_after
from clawmanager_client.agent._skills.arrivals import Arrivals, row_to_install
from clawmanager_client.agent._skills.bundled import BundledSkills
from clawmanager_client.agent._skills.row import DISCOVERED, SkillRow
from clawmanager_client.agent._skills.skill_list import SkillList
from clawmanager_client.agent._skills.throttle import ReportThrottle
from clawmanager_client.agent._skills.watcher import Watcher
from clawmanager_client.skills._model import Skill
from clawmanager_client.skills._store.store import SkillStore

log = logging.getLogger("clawmanager")

FULL_REPORT_SECONDS = 6 * 3600
LARGE_SHELF_BYTES = 25 << 20


class Inventory:
    def __init__(
        self,
        runtime_name: str,
        store: SkillStore,
        connection: Connection,
        poller: Poller,
        journal: CommandJournal,
        configurator: Configurator,
        shared: Shared,
    ) -> None:
        self._runtime_name = runtime_name
        self._store = store
        self._connection = connection
        self._poller = poller
        in_lite_pod = shared.options.in_lite_pod
        self.arrivals = Arrivals(store, journal.to_do, in_lite_pod=in_lite_pod)
        self._configurator = configurator
        self._events = shared.events
        self._now = shared.clock.now
        self._poll_seconds = shared.options.skill_poll_seconds
        self._grace_seconds = shared.options.skill_grace_seconds
        self._sending = threading.Lock()  # Held from a scan until its report has been sent.
        self._noting = threading.Lock()  # Guards `_changed`, so that the watcher never waits long.
        self._changed: set[str] | None = None
        self._seen: tuple[Skill, ...] | None = None
        self._throttle = ReportThrottle(self._now)
        self._has_news = False
        """Whether the last scan found a change that is not being held back."""
        self._seen_problems: dict[str, str] = {}
        self._sent: dict[str, SkillRow] = {}
        self._full_in_session: models.Session | None = None
        self._full_due = 0.0
        self._cleaned_at, self._needs_cleaning = -math.inf, False
        self._scanned_at, self._scan_cost = self._now(), 0.0
        self._scan_time: str | None = None
        self._events_missed = False
        self._send_error = ""
        self.full_reports = 0
        """Counts the full reports sent. One that failed counts, as the server may have it."""
        self.list = SkillList(
            store,
            runtime_name,
            self.arrivals.listable,
            shared.clock,
            grace_seconds=self._grace_seconds,
            in_lite_pod=in_lite_pod,
        )
        self.arrivals.remember(self.list.rows.values())
        self._bundled = BundledSkills(store, self.list, self.arrivals, in_lite_pod=in_lite_pod)
        self.watcher = Watcher(store, self.note_change, shared.stop)
        self.loop = Loop("skill inventory", self._step, shared)
        self.loops = [self.loop]
        if not self._poll_seconds:
            self.loops.append(Loop("skill watcher", self.watcher.watch, shared))

    def note_change(self, paths: set[str] | None) -> None:
        with self._noting:
            self._changed = (
                None if paths is None or self._changed is None else self._changed | paths
            )
            self._events_missed &= not paths
        self.loop.wake()

    def rescan(self) -> None:
        self.note_change(None)

    def sync(
        self,
        trigger: str,
        *,
        scan: bool = False,
        full: bool = False,
        again: Callable[[SkillRow], bool] = lambda _: False,
        timeout: float = 60,
    ) -> int:
        """Send what the server lacks and the rows wanted `again`, and count the skills.

        Without `scan`, this trusts the store, which knows of every change that it made itself.
        """
        with self._sending:
            self._full_due = 0 if full else self._full_due
            self._sent = {row_id: row for row_id, row in self._sent.items() if not again(row)}
            try:
                if self._store.has_scanned:
                    self._bundled.reconcile()
                skills = self._scan(None) if scan else self._follow_store()
                self._send(trigger, timeout)
            finally:
                self.loop.wake()  # It repeats what failed, and waits out any grace period.
            return len(skills)

    def clean_up(self, *, soon: bool) -> None:
        """The server may have a row too many, as after an upload. A full report removes it."""
        with self._sending:
            self._schedule_cleaning(soon=soon)

    def rename_namesake(self, skill: Skill, full_reports_before: int) -> None:
        """An upload has landed on the duplicate that the server made of a library skill.

        The skill takes over that row, unless a full report during the upload may have removed it.
        """
        with self._sending:
            has_row = self.full_reports == full_reports_before
            self.list.rename_namesake(skill, adopt_duplicate=has_row)

    def summary(self) -> dict[str, int]:
        if self._seen is None:
            return {}
        return {"skill_count": len(self._seen), "active_skill_count": len(self._seen)}

    def health(self) -> dict[str, Any]:
        if self._scan_time is None:
            return {"skills": "unknown"}
        problems, shelf_bytes = self._store.problems, self._store.shelf.size_bytes
        health: dict[str, Any] = {
            "skills": "error" if self._send_error else "warning" if problems else "ok",
            "skills_error": self._send_error,
            "skill_problems": dict(islice(problems.items(), 20)) or "",
            "last_skill_scan_at": self._scan_time,
            "skill_backups": "ok",
        }
        if shelf_bytes > LARGE_SHELF_BYTES:
            health["skill_backups"] = "warning"
            health["skill_backups_detail"] = (
                f"{self._store.state_dir / 'shelf'} holds {shelf_bytes >> 20} MiB, which goes "
                "into every export; delete what you no longer need"
            )
        return health

    def _step(self) -> float:
        if not self._configurator.is_ready:
            return 0.5
        with self._sending:
            with self._noting:
                changed, self._changed = self._changed, set()
            paths = self._throttle.paths_to_read(changed or set())
            changed = None if changed is None else paths
            safety = changed == set() and self._now() >= self._next_scan()
            try:
                if changed != set() or safety or self._seen is None:
                    self._scan(None if safety else changed)
                else:
                    self._update_list()  # An install that held a folder back may have failed.
                if self._bundled.reconcile():
                    self._follow_store()
            except BaseException:
                self.note_change(None)
                raise
            self._events_missed |= safety and self._has_news
            self._send("startup" if self._full_in_session is None else "change", 60)
        self._store.save_cache()
        due = min(self._next_scan(), self._next_full(), self._throttle.next_release())
        return max(0, due - self._now())

    def _next_scan(self) -> float:
        if self._poll_seconds:
            return self._scanned_at + self._poll_seconds
        if self._events_missed or not self.watcher.works:
            return self._scanned_at + max(5, self._scan_cost * 50)
        least = 900 if self.watcher.is_local else 60
        return self._scanned_at + pause_after(self._scan_cost, least=least)

    def _schedule_cleaning(self, *, soon: bool) -> None:
        """Batch clean-ups into one full report for each grace period."""
        since = self._cleaned_at if soon else self._now()
        self._full_due = min(self._full_due, since + self._grace_seconds)
        self._needs_cleaning = True

    def _next_full(self) -> float:
        return min(self._full_due, self.list.next_removal())

    def _is_full_due(self) -> bool:
        # A new session may mean a server that has lost its state.
        new_session = self._connection.session is not self._full_in_session
        return new_session or self._now() >= self._next_full()

    def _scan(self, changed: Collection[str] | None) -> tuple[Skill, ...]:
        began = time.thread_time()
        self._store.scan(changed)
        if changed is None:
            self._scanned_at, self._scan_cost = self._now(), time.thread_time() - began
            if self._store.shelf.size_bytes > LARGE_SHELF_BYTES:  # The user may have cleared it.
                self._store.shelf.measure()
        return self._follow_store()

    def _follow_store(self) -> tuple[Skill, ...]:
        skills = self._store.skills if self._store.has_scanned else self._store.scan()
        self._scan_time = utc_text()
        self._update_list()
        before, self._seen = self._seen, skills
        problems, self._seen_problems = self._seen_problems, self._store.problems
        self._has_news = before is None or (skills != before and self._is_news(before, skills))
        if self._has_news or problems != self._seen_problems:
            self._events.emit(Event.SKILLS_FOUND if before is None else Event.SKILLS_CHANGED)
        return skills

    def _update_list(self) -> None:
        self.list.update()
        if self.arrivals.unclaimed():
            self._events.emit(Event.ARRIVAL_HELD)

    def _is_news(self, before: Sequence[Skill], skills: Sequence[Skill]) -> bool:
        old, is_news = {skill.path: skill for skill in before}, len(before) != len(skills)
        for skill in skills:
            if (was := old.get(skill.path)) != skill:
                if was is None or (skill.origin and not skill.edited):  # It was just installed.
                    self._throttle.forget(str(skill.path))
                elif was.content_md5 != skill.content_md5:
                    self._throttle.note_change(str(skill.path))
                is_news |= not self._throttle.is_held(str(skill.path))
        return is_news

    def _send(self, trigger: str, timeout: float) -> None:
        if not self._is_full_due():
            self._send_changes(trigger, timeout)
            return
        try:
            to_do = self._poller.take_all(timeout)
        except ClawManagerError as error:
            self._send_changes(trigger, timeout)  # Removals have to wait, but nothing else does.
            self._send_error = f"a full inventory waits for the queue of commands: {error}"
            raise
        self._send_all(to_do, trigger, timeout)

    def _send_all(self, to_do: Sequence[JournalEntry], trigger: str, timeout: float) -> None:
        self._scan(())  # Meanwhile an install may have ended, or a folder may have come back.
        self._full_due = 0  # A full report stays due until the server accepts one.
        self.list.drop_expired()
        self.loop.wake()  # A bundled skill may come back now.
        rows = self.list.rows
        expected = {row.id: row for row in map(row_to_install, to_do) if row}
        self._post(list((expected | rows).values()), "full", trigger, timeout)
        self._sent, self._full_in_session = rows, self._connection.session
        self._full_due = self._now() + FULL_REPORT_SECONDS
        if self._needs_cleaning:
            self._cleaned_at, self._needs_cleaning = self._now(), False
        log.info("reported %d skill%s (%s)", len(rows), "" if len(rows) == 1 else "s", trigger)
        with suppress(ClawManagerError):
            for entry in set(self._poller.take_all(timeout)).difference(to_do):
                if (row := row_to_install(entry)) and row.id not in rows:
                    log.warning(
                        "%s was attached while a full inventory was under way; if the platform "
                        "does not list it, attach it again",
                        row.identifier,
                    )

    def _send_changes(self, trigger: str, timeout: float) -> None:
        rows = self.list.rows
        held = (i for i in rows.keys() & self._sent.keys() if self._throttle.is_held(rows[i].path))
        rows |= {row_id: self._sent[row_id] for row_id in held}
        if news := [row for row_id, row in rows.items() if self._sent.get(row_id) != row]:
            # Until an upload has shown that the library lacks a name, a report may duplicate it.
            if any(
                r.source == DISCOVERED and r.id in self._sent and not r.upload_name for r in news
            ):
                self._schedule_cleaning(soon=False)
            self._post(news, "incremental", trigger, timeout)
            level = logging.INFO if trigger == "change" else logging.DEBUG  # A command logs itself.
            log.log(level, "reported a change to %s", ", ".join(row.identifier for row in news[:5]))
        self._sent, self._send_error = rows, ""
        self.list.save()

    def _post(
        self,
        rows: Sequence[SkillRow],
        mode: Literal["full", "incremental"],
        trigger: str,
        timeout: float,
    ) -> None:
        self.list.save()
        for row in rows:  # If the call fails, we cannot tell what the server has.
            self._sent.pop(row.id, None)
        records = [row.record(self._runtime_name) for row in rows]
        try:
            with self._connection.calling() as client:
                client.report_inventory(records, mode=mode, trigger=trigger, timeout=timeout)
        except ClawManagerError as error:
            self._send_error = str(error)
            raise
        finally:
            self.full_reports += mode == "full"
        self._send_error = ""
