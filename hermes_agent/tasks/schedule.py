"""The instants at which OpenClaw would run a recurring task, in seconds since 1970."""

import hashlib
import math
import re
import zoneinfo
from datetime import UTC, datetime, timedelta, timezone, tzinfo
from functools import lru_cache

from clawmanager_client.models.bootstrap import TaskSchedule
from hermes_agent.config.fields import Unusable
from hermes_agent.tasks.cron import LAST_YEAR, Cron

END_OF_TIME = datetime(LAST_YEAR + 1, 1, 1, tzinfo=UTC).timestamp()
_HOURLY_STAGGER_MS = 300_000
_TICK_MS = 60_000  # Hermes looks for due jobs this often.


class Every:
    def __init__(self, given: TaskSchedule) -> None:
        if not 1 <= (given.every_ms or 0) < END_OF_TIME * 1000:
            raise Unusable("its everyMs is not a positive number")
        if not 0 <= (given.anchor_ms or 0) < END_OF_TIME * 1000:
            raise Unusable("its anchorMs is not a time in milliseconds since 1970")
        asked = int(given.every_ms or 0)
        self._period_ms = period = max(asked, _TICK_MS)
        self._anchor_ms = None if given.anchor_ms is None else int(given.anchor_ms)
        self.notes = ["Hermes runs a job at most once a minute"] if asked < period else []
        self.display = (
            f"every {period // 60_000}m" if period % 60_000 == 0 else f"every {period / 1000}s"
        )

    def next_run(self, after: float, planned: float | None, _: tzinfo | None) -> float | None:
        """With no anchor of its own, it keeps the rhythm of a run that was `planned` earlier."""
        anchor, after_ms = self._anchor_ms, round(after * 1000)
        if anchor is None:
            anchor = after_ms if planned is None else round(planned * 1000)
        periods = max(0, (after_ms - anchor) // self._period_ms + 1)
        moment = (anchor + periods * self._period_ms) / 1000
        return moment if moment < END_OF_TIME else None

    def take_over(self, old: datetime, _now: float, _zone: tzinfo | None) -> float | None:
        return old.timestamp()


class Calendar:
    def __init__(self, given: TaskSchedule, job_id: str) -> None:
        expression = " ".join((given.expr or "").split())
        self._cron = Cron(expression)
        name = (given.tz or "").strip()
        self._zone = zone_named(name) if name else None
        if name and self._zone is None:
            raise Unusable("its tz is no time zone; name one such as Asia/Shanghai")
        if self._unstaggered(0, UTC) is None:
            raise Unusable("its cron expression names a day that never comes")
        stagger = given.stagger_ms
        if stagger is None or not math.isfinite(stagger):
            is_hourly = re.fullmatch(r"(0 )?0 ([\d*?/-]+,)*[*?][\d*?/,-]*( \S+){3}", expression)
            stagger = _HOURLY_STAGGER_MS if is_hourly else 0
        share = int.from_bytes(hashlib.sha256(job_id.encode(errors="replace")).digest()[:4])
        self._delay_ms = share % max(1, int(stagger))
        self.display = f"{expression} ({name})" if name else expression
        note = "as in OpenClaw, its ? makes it run every day; write * instead"
        self.notes = [note] if self._cron.ignores_days else []

    def next_run(self, after: float, _: float | None, zone: tzinfo | None) -> float | None:
        """`zone` counts if the task names none. None is the system's."""
        moment = self._unstaggered((round(after * 1000) - self._delay_ms) / 1000, zone)
        return None if moment is None else moment + self._delay_ms / 1000

    def take_over(self, old: datetime, now: float, zone: tzinfo | None) -> float | None:
        """When to do the run that Hermes, in its own zone, had planned for `old`."""
        planned = old.timestamp()
        if self._unstaggered(min(now, planned - 1), zone) == planned:
            return planned + self._delay_ms / 1000
        moved = old.replace(tzinfo=self._zone or zone).timestamp()
        if self._unstaggered(moved - 1, zone) == moved:  # The same run, even if that has passed.
            return moved + self._delay_ms / 1000
        return planned if planned <= now else self.next_run(now, None, zone)

    def _unstaggered(self, after: float, zone: tzinfo | None) -> float | None:
        zone = self._zone or zone
        for wall in self._cron.times_from(datetime.fromtimestamp(after, zone).replace(tzinfo=None)):
            moment = wall.replace(tzinfo=zone, fold=0).timestamp()  # Of two, the first.
            is_real = datetime.fromtimestamp(moment, zone).replace(tzinfo=None) == wall
            if is_real and moment > after:
                return moment
        return None


Schedule = Every | Calendar


def recurring(given: TaskSchedule, job_id: str) -> Schedule:
    return Calendar(given, job_id) if given.kind == "cron" else Every(given)


@lru_cache(maxsize=64)
def zone_named(name: str) -> tzinfo | None:
    """As in JavaScript, letter case does not count, and an offset such as `+08:00` will do."""
    if found := re.fullmatch(r"([+-])([01]\d|2[0-3])(?::?([0-5]\d))?", name, re.ASCII):
        offset = timedelta(hours=int(found[2]), minutes=int(found[3] or 0))
        return timezone(offset if found[1] == "+" else -offset)
    try:
        return zoneinfo.ZoneInfo(name)
    except (LookupError, OSError, ValueError):
        keys = (key for key in zoneinfo.available_timezones() if key.lower() == name.lower())
        return next(map(zoneinfo.ZoneInfo, keys), None)
