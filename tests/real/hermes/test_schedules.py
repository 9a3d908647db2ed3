"""OpenClaw's parser, against our mapping and the real Hermes's scheduler."""

import json
import os
import random
import subprocess
import sysconfig
from collections import Counter
from datetime import UTC, datetime
from pathlib import Path

import pytest

from tests.support.real_hermes import venv

pytestmark = pytest.mark.timeout(600)

HERE = Path(__file__).parent
ZONES = [
    *("Asia/Shanghai", "UTC", "America/New_York", "Europe/London", "Europe/Berlin", "Asia/Kolkata"),
    # Their clocks move by half an hour, or at midnight, or are 45 minutes off.
    *("Australia/Lord_Howe", "America/Santiago", "America/Havana", "Pacific/Chatham"),
]
MONTHS = ["jan", "FEB", "Mar", "apr", "may", "jun", "jul", "aug", "SEP", "oct", "nov", "dec"]
WEEKDAYS = ["SUN", "mon", "Tue", "wed", "thu", "FRI", "sat", "sun"]
ODD = ["@daily", "@Weekly", "@monthly", "@yearly", "@reboot", "0 9 30 2 *", "0 9 * *", "daily"]
ODD += ["5/15 9 1 1 *", "*/90 9 1 1 *", "0 9 * * 5-1", "0 9 L-3 * *", "0 9 1-5W * *", "0 24 * * *"]
ODD += ["0 9 * * 1#6", "0 9 * * +", "*/20 0 9 1 1 *", "0 0 9 1 * * */2", "0 9 0 * *", "0 9 * * L"]


def field(dice, low, high, names=(), *, most=3):
    def spell(number):
        return names[number - low] if names and dice.random() < 0.3 else str(number)

    def item():
        first = dice.randint(low, high)
        last = min(high, first + dice.randrange(most))
        step = dice.randint((high - low) // most + 1, high - low)
        forms = [spell(first)] * 3 + [f"{spell(first)}-{spell(last)}", f"*/{step}"]
        return dice.choice([*forms, f"{first}-{high}/{step}"])

    return ",".join(item() for _ in range(dice.choice([1, 1, 1, 2])))


def expression(dice):
    if dice.random() < 0.03:
        return dice.choice(ODD)
    number, weekday = dice.randint(1, 31), dice.randrange(8)
    day = dice.choice(["*", "*", field(dice, 1, 31), "L", "LW", f"{number}W", f"{number},L"])
    nth = f"{WEEKDAYS[weekday]}#{dice.choice('12345L')}"
    week = dice.choice(["*", "*", field(dice, 0, 7, WEEKDAYS), f"{weekday}L", nth, "1-5#2,6L"])
    week = dice.choice([week] * 8 + [f"+{week}"])
    month = dice.choice(["*", "*", "?", field(dice, 1, 12, MONTHS)])
    hour = dice.choice([field(dice, 0, 23, most=2), str(dice.randrange(4))])
    minute = dice.choice(["0", "30", field(dice, 0, 59, most=2)])
    if dice.random() < 0.05:  # All through the nights on which the clocks change.
        day, month, week = "*", dice.choice(["3", "4", "9", "10", "11"]), "0"
        minute, hour = dice.choice([("*/15", "0-4,23"), ("0", "*"), ("?", "2")])
    elif dice.random() < 0.03:
        day, week, month = *dice.choice([("?", week), (day, "?")]), "10"
    second, year = str(dice.randrange(60)), dice.choice(["*", "2027", "2026-2030/2", "2025,2027"])
    fields = [minute, hour, day, month, week]
    return " ".join(dice.choice([fields, fields, [second, *fields], [second, *fields, year]]))


def request(seed, count):
    dice, cases = random.Random(seed), []
    for number in range(1, count + 1):
        stagger = dice.choice([0, 0, 0, 30_000, 300_000])
        schedule = {"kind": "cron", "expr": expression(dice), "staggerMs": stagger}
        schedule |= {"tz": dice.choice(ZONES)} if dice.random() < 0.9 else {}
        case = {"number": number, "id": f"cm-st-{number}", "hermesZone": dice.choice(ZONES)}
        cases.append({**case, "schedule": schedule})
    start, end = (datetime(year, 1, 1, tzinfo=UTC).timestamp() * 1000 for year in (2027, 2028))
    return {"start": start, "end": end, "cases": cases}


def answer(command, asked, **env):
    done = subprocess.run(
        command, input=json.dumps(asked), capture_output=True, text=True, env=os.environ | env
    )
    assert done.returncode == 0, done.stderr
    return json.loads(done.stdout)


def runs_by_hermes(asked, home):
    # Hermes's own packages come first.
    folders = [str(HERE.parents[2]), sysconfig.get_path("purelib")]
    script = str(HERE / "runs_by_hermes.py")
    code = f"import runpy, sys; sys.path += {folders}; runpy.run_path({script!r}, None, '__main__')"
    return answer([venv() / "bin/python", "-c", code], asked, HERMES_HOME=str(home))


@pytest.mark.parametrize("seed", range(2))
def test_every_run_of_a_year_is_where_openclaw_has_it(tmp_path, seed):
    asked = request(seed, 1100)
    theirs = answer(["node", HERE / "runs_by_croner.cjs"], asked)
    ours, tally, differences = runs_by_hermes(asked, tmp_path), Counter(), []
    for case, expected, found in zip(asked["cases"], theirs, ours, strict=True):
        if isinstance(found, str):
            is_excused = not expected or "more than once in a minute" in found
            tally["refused"] += 1
            differences += [] if is_excused else [(case, found)]
        elif found == expected:
            tally.update(agreed=1, runs=len(found))
        else:
            odd = sorted(set(found) ^ set(expected or ()))[:3]
            differences.append((case, [str(datetime.fromtimestamp(t / 1000, UTC)) for t in odd]))
    print(dict(tally))
    assert not differences, "\n".join(map(str, differences))
    assert tally["agreed"] >= 1000
