"""What the fleet command prints for a person."""

import shutil
import sys
import time
from collections import Counter, defaultdict
from collections.abc import Iterator, Mapping, Sequence
from typing import Any

from clawmanager_client._base.terminal import print_table
from clawmanager_client._base.text import one_line, shorten
from clawmanager_client.fleet._options import STATUSES
from clawmanager_client.fleet._survey import FleetRow
from clawmanager_client.models.user import RuntimeDetails

_BAR_WIDTH = 30
_LISTED_IDS = 10


class ProgressBar:
    """Only on a terminal, and gone at the end."""

    def __init__(self) -> None:
        self._drawn_at = 0.0

    def __call__(self, done: int, total: int) -> None:
        if sys.stderr.isatty() and time.monotonic() - self._drawn_at > 0.1:
            self._drawn_at, filled = time.monotonic(), _BAR_WIDTH * done // total
            bar = f"[{'#' * filled:<{_BAR_WIDTH}}] {done} of {total}"
            print(f"\r{bar}", end="", file=sys.stderr, flush=True)

    def clear(self) -> None:
        if self._drawn_at:
            print("\r\033[K", end="", file=sys.stderr, flush=True)


def print_rows(rows: Sequence[FleetRow]) -> None:
    table = [["ID", "NAME", "MODE", "AGENT", "RUNTIME", "STATUS", "FIRST PROBLEM"]]
    for row in rows:
        texts = (row.name, row.mode, row.agent_version, row.runtime_version)
        cells = (shorten(one_line(text), 32) or "-" for text in texts)
        table.append([str(row.id), *cells, row.status, _first_problem(row)])
    if sys.stdout.isatty():  # A line that wraps would hide the columns. `show` has the whole.
        taken = sum(max(map(len, column)) + 2 for column in list(zip(*table, strict=True))[:-1])
        room = max(shutil.get_terminal_size().columns - taken, 60)
        table = [[*line[:-1], shorten(line[-1], room)] for line in table]
    if rows:
        print_table(table)


def summary(shown: Sequence[FleetRow], total: int) -> str:
    counts = Counter(row.status for row in shown)
    states = ", ".join(f"{counts[status]} {status}" for status in STATUSES if counts[status])
    head = f"{total}" if len(shown) == total else f"{len(shown)} of {total}"
    return f"{head} instance{'' if total == 1 else 's'}{states and ': '}{states}"


def groups_of(rows: Sequence[FleetRow], by: str) -> list[dict[str, Any]]:
    """Worst first, and then the largest. An instance is in the group of each of its problems."""
    members = defaultdict[tuple[str, ...], dict[int, FleetRow]](dict)
    for row in rows:
        problems = [(one["code"], one["severity"]) for one in row.problems]
        for key in problems if by == "problem" else [(row.agent_version, row.runtime_version)]:
            members[key][row.id] = row
    names = ("code", "severity") if by == "problem" else ("agent_version", "runtime_version")
    sick = {row.id for row in rows if row.problems}
    ranked = sorted(members, key=lambda key: (key[1] != "error", -len(members[key]), key))
    return [
        {
            **dict(zip(names, key, strict=True)),
            "count": len(members[key]),
            **({} if by == "problem" else {"with_problems": len(sick & members[key].keys())}),
            "instances": list(members[key]),
        }
        for key in ranked
    ]


def print_groups(groups: Sequence[Mapping[str, Any]]) -> None:
    def cells(group: Mapping[str, Any]) -> Iterator[object]:
        *facts, ids = group.values()
        yield from ("-" if fact == "" else fact for fact in facts)
        more = f" and {len(ids) - _LISTED_IDS} more" if ids[_LISTED_IDS:] else ""
        yield ", ".join(map(str, ids[:_LISTED_IDS])) + more

    if groups:
        heading = [name.replace("_", " ").upper() for name in groups[0]]
        print_table([heading, *(list(cells(group)) for group in groups)])


def print_instance(row: FleetRow, details: RuntimeDetails) -> None:
    agent, runtime = details.agent, details.runtime
    facts = [
        ("Instance", f"{row.id}, {row.name}, of user {row.user_id}"),
        ("Kind", f"{row.type}, {row.mode}"),
        ("Status", row.status),
        ("Agent", f"{row.agent_version}, {agent.status}" if agent else "none"),
    ]
    if agent and runtime:
        version, reported_at = row.runtime_version or "no version", agent.last_reported_at
        facts.append(("Runtime", f"{version}, {runtime.openclaw_status}"))
        facts.append(("Last report", reported_at.isoformat() if reported_at else "none"))
    print_table(facts)
    for one in row.problems:
        cause = f"{one['subject']}: {one['cause']} [{one['code']}]"
        print()
        print_table([(one["severity"], cause), ("", f"-> {one['remedy']}")])
    if runtime and runtime.health:
        print("\nHealth, as last reported")
        health = {k: v for k, v in runtime.health.items() if k not in ("status", "problems")}
        print_table(_flattened(health, ""), "  ")


def _flattened(value: Any, path: str) -> Iterator[tuple[str, str]]:
    if isinstance(value, Mapping):
        for name, inner in value.items():
            yield from _flattened(inner, f"{path}.{name}" if path else name)
    elif value not in ("", None, []):
        yield path, "; ".join(map(str, value)) if isinstance(value, list) else str(value)


def _first_problem(row: FleetRow) -> str:
    if not row.problems:
        return ""
    first, more = row.problems[0], len(row.problems) - 1
    return one_line(f"{f'(+{more}) ' if more else ''}{first['subject']}: {first['cause']}")
