"""A cron expression, with the meaning that OpenClaw's parser, `croner` 10, gives it.

`cronsim` parses the fields. It joins the two kinds of day as Debian's cron does, and lacks `W` and
the year, so the days are chosen here.
"""

import calendar
import re
from collections.abc import Iterator
from datetime import date, datetime, time
from itertools import islice, product

from cronsim.cronsim import RANGES, CronSim, CronSimError, Field

from hermes_agent.config.fields import Unusable

LAST_YEAR = 2399
_YEARS_TRIED = 50  # Any date meets any weekday within 40.
_ANY_WEEK, _LAST_WEEK = "", "L"
_NICKNAMES = {
    "@YEARLY": "0 0 1 1 *",
    "@ANNUALLY": "0 0 1 1 *",
    "@MONTHLY": "0 0 1 * *",
    "@WEEKLY": "0 0 * * 0",
    "@DAILY": "0 0 * * *",
    "@MIDNIGHT": "0 0 * * *",
    "@HOURLY": "0 * * * *",
}


class Cron:
    """It deals in wall-clock times, with no zone."""

    def __init__(self, expression: str) -> None:
        fields = _NICKNAMES.get(expression.upper(), expression.upper()).split()
        if not 5 <= len(fields) <= 7:
            raise _invalid("it needs five, six or seven fields")
        second, minute, hour, day, month, weekday, year = [
            *(["0"] if len(fields) == 5 else []),
            *fields,
            *(["*"] if len(fields) < 7 else []),
        ]
        # To croner, `?` matches every day, but unlike `*` it counts as a choice of days.
        self._needs_both = "*" in (day, weekday) or weekday.startswith("+")
        self.ignores_days = not self._needs_both and [day, weekday].count("?") == 1
        seconds = _numbers(Field.SECOND, second)
        if len(seconds) > 1:
            raise Unusable("its cron expression comes more than once in a minute; Hermes cannot")
        clock = product(_numbers(Field.HOUR, hour), _numbers(Field.MINUTE, minute), seconds)
        self._times = [time(*parts) for parts in clock]
        self._months = _numbers(Field.MONTH, month)
        self._years = _years(year)
        nearest = {item for item in day.split(",") if re.fullmatch(r"\d+W", item)}
        self._nearest_to = {n for item in nearest for n in _numbers(Field.DAY, item[:-1])}
        self._days = {n for item in {*day.split(",")} - nearest for n in _numbers(Field.DAY, item)}
        if "LW" in day and day != "LW":
            raise _invalid("LW must stand alone")
        self._weekdays = set(_weekdays(weekday.removeprefix("+")))

    def times_from(self, start: datetime) -> Iterator[datetime]:
        years = (year for year in self._years if year >= start.year)
        for year, month in product(islice(years, _YEARS_TRIED), self._months):
            if (year, month) >= (start.year, start.month):
                for day in self._days_of(year, month):
                    if day >= start.date():
                        moments = (datetime.combine(day, clock) for clock in self._times)
                        yield from (moment for moment in moments if moment >= start)

    def _days_of(self, year: int, month: int) -> Iterator[date]:
        last = calendar.monthrange(year, month)[1]
        chosen = {last if day == CronSim.LAST else day for day in self._days}
        targets = self._nearest_to | ({last} if CronSim.LAST_WEEKDAY in self._days else set())
        chosen |= {_nearest_weekday(date(year, month, n), last) for n in targets if n <= last}
        for number in range(1, last + 1):
            day = date(year, month, number)
            weeks = [
                _ANY_WEEK,
                str((number + 6) // 7),
                *([_LAST_WEEK] if number + 7 > last else []),
            ]
            fits_week = any((day.isoweekday() % 7, week) in self._weekdays for week in weeks)
            if (all if self._needs_both else any)((number in chosen, fits_week)):
                yield day


def _numbers(field: Field, text: str) -> list[int]:
    name = field.msg().removeprefix("Bad ")
    text = text.replace("?", "*")
    for span, _, step in (item.partition("/") for item in text.split(",") if "/" in item):
        if span != "*" and "-" not in span:
            raise _invalid(f"a step in its {name} needs * or a range before it, as in 5-59/15")
        if not re.fullmatch(r"\d{1,2}", step) or int(step) > len(RANGES[field]) - (
            field == Field.DOW
        ):
            raise _invalid(f"a step in its {name} is no number, or is longer than the whole range")
    try:
        return sorted(item for item in field.parse(text) if isinstance(item, int))
    except (CronSimError, ValueError):
        raise _invalid(f"see its {name}") from None


def _weekdays(text: str) -> Iterator[tuple[int, str]]:
    """Each weekday, from 0 for Sunday, and the week of the month in which it counts."""
    for item in text.replace("-SUN", "-7").split(","):
        found = re.fullmatch(r"([^#L]+)(?:#([1-5L])|(L))?", item)
        if found is None:
            raise _invalid("see its day-of-week")
        week = found[2] or found[3] or _ANY_WEEK
        yield from ((day % 7, week) for day in _numbers(Field.DOW, found[1]))


def _years(text: str) -> list[int]:
    years: set[int] = set()
    for item in {*text.split(",")}:
        found = re.fullmatch(r"[*?]|([1-9]\d{3})(?:-(\d{4})(?:/([1-9]\d?))?)?", item, re.ASCII)
        if found is None or (found[2] and found[2] < found[1]):
            raise _invalid("see its year")
        first, last = int(found[1] or 1970), int(found[2] or found[1] or LAST_YEAR)
        years.update(range(first, min(last, LAST_YEAR) + 1, int(found[3] or 1)))
    return sorted(years)


def _nearest_weekday(day: date, last: int) -> int:
    """It never leaves the month."""
    if day.weekday() == calendar.SATURDAY:
        return day.day - 1 if day.day > 1 else 3
    if day.weekday() == calendar.SUNDAY:
        return day.day + 1 if day.day < last else last - 2
    return day.day


def _invalid(why: str) -> Unusable:
    return Unusable(f"its cron expression is not valid: {why}")
