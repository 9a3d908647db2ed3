"""What the fleet command costs. `./dev load` prints the figures."""

import re
import subprocess
import sys
import time

import pytest

from tests.support.fleet import fleet_env, report

WITH_PEAK = """
import atexit, sys
from clawmanager_client.fleet import main
atexit.register(lambda: print(open("/proc/self/status").read(), file=sys.stderr))
main()
"""


@pytest.mark.timeout(900)
def test_time_and_memory_grow_no_faster_than_the_fleet(clawmanager):
    health = {"status": "ok", "problems": [], **{f"field_{n}": "x" * 30 for n in range(50)}}
    for route in ("login", "listAllInstances", "getRuntime"):
        clawmanager.fault("delay", route=route, seconds=0.05)
    figures, made = [], 1
    for count in (500, 5000):
        for number in range(1000 + made, 1000 + count):
            report(clawmanager, number, health)
        made, began = count, time.monotonic()
        done = subprocess.run(
            [sys.executable, "-c", WITH_PEAK], env=fleet_env(clawmanager.url), capture_output=True
        )
        seconds, lines = time.monotonic() - began, len(done.stdout.splitlines())
        megabytes = int(re.search(rb"VmHWM:\s*(\d+)", done.stderr)[1]) / 1000
        print(f"FIGURES {count} instances: {seconds:.1f} s, and at most {megabytes:.0f} MB")
        assert lines == count + 1
        figures.append((seconds, megabytes))
    assert figures[0][0] < 10
    assert all(large <= 10 * small for small, large in zip(*figures, strict=True))
