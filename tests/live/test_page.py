"""ClawManager's own instance page, in Chromium. `LIVE_SERVER_PAGE` is its built `dist` folder."""

import os
import re
import sys

import pytest

pytestmark = pytest.mark.skipif(
    not (os.environ.get("LIVE_SERVER_PAGE") and os.environ.get("LIVE_SERVER_BINARY")),
    reason="it needs LIVE_SERVER_BINARY and LIVE_SERVER_PAGE",
)


def test_cpu_memory_and_disk_move(platform, user, create, tab, tmp_path):
    skill = user.import_skill(user.name("weather"))
    page = create(skills=[skill])
    tab.goto(f"{user.url}{page.path}")

    def figures():
        """CPU in percent, and the memory and the disk in use, in MB."""
        text = tab.inner_text("body")
        cpu = re.search(r"^CPU\s+([\d.]+)%", text, re.MULTILINE)
        sizes = re.findall(r"([\d.]+) ([KMG])i?B / [\d.]+ Gi?B", text)
        used = [float(number) * 1024 ** ("KMG".index(unit) - 1) for number, unit in sizes]
        return (float(cpu[1]), *used) if cpu and len(used) == 2 else None

    def quiet():
        return (now := figures()) and now[0] < 30 and now

    def busy():
        now = figures()
        return now and now[0] > 40 and now[1] > before[1] + 250 and now[2] > before[2] + 400 and now

    try:
        before = page.wait(quiet, "the page to show a quiet instance")
        tab.screenshot(path=tmp_path / "quiet.png")
        script = "import os; os.chdir(os.environ['HERMES_HOME']); held = b'x' * (500 << 20)\n"
        script += "open('big', 'wb').write(held)\nwhile True: pass"
        platform.container(page).spawn([sys.executable, "-c", script], "work")
        print(before, page.wait(busy, "all three figures to rise", 300))
    finally:
        tab.screenshot(path=tmp_path / "last.png")
        print(f"Screenshots are in {tmp_path}")
