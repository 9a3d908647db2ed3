"""The docs' examples run, their links lead somewhere, and no variable is left out."""

import os
import re
import subprocess
import sys
from pathlib import Path

import pytest

from tests.support import ROOT, wait_for

PAGES = [ROOT / "README.md", *sorted((ROOT / "docs").glob("*.md"))]
EXAMPLES = {
    f"{page.stem}-{number}": code
    for page in PAGES
    if page.name != "api.md"  # Its blocks are signatures.
    for number, code in enumerate(re.findall(r"```python\n(.*?)```", page.read_text(), re.DOTALL))
}


@pytest.mark.parametrize("name", EXAMPLES)
def test_an_example_runs(world, tmp_path, name):
    (script := tmp_path / "test_example.py").write_text(code := EXAMPLES[name])
    if "def test_" in code:
        env = {**os.environ, "PATH": f"{Path(sys.executable).parent}:{os.environ['PATH']}"}
        command = [sys.executable, "-m", "pytest", "-q", f"--basetemp={tmp_path}/inner"]
        assert subprocess.run(command, cwd=tmp_path, env=env).returncode == 0
        return
    world.mock.enqueue("health_check")
    program = world.launch(command=[sys.executable, str(script)])
    if "(Runtime)" in code:
        world.settle()
        program.stop()
    wait_for(lambda: program.exit_code is not None)
    assert (program.exit_code, bool(world.accepted("register"))) == (0, True)


def test_links_lead_to_files():
    links = [
        (page, link)
        for page in PAGES
        for link in re.findall(r"\]\((?!http)([^)#]+)", page.read_text())
    ]
    assert links
    assert [link for page, link in links if not (page.parent / link).exists()] == []


def test_every_variable_is_in_the_table():
    sources = (
        path
        for package in ("clawmanager_client", "hermes_agent")
        for path in (ROOT / package).rglob("*.py")
    )
    pattern = r'"((?:CLAWMANAGER|HERMES|RUNTIME|MINIO|POD|OPENAI)_[A-Z_]*[A-Z])"'
    names = {name for path in sources for name in re.findall(pattern, path.read_text())}
    table = (ROOT / "docs/environment.md").read_text()
    assert len(names) > 40
    assert sorted(name for name in names if f"`{name}`" not in table) == []
