"""What any runtime must do to run in a Lite pod."""

import subprocess
import sys

import pytest

from mock_server.launch import clean_environment

OWN_SKILLS_FOLDER = """
from clawmanager_client import cli
from clawmanager_client.agent import Runtime, SkillLayout, Status

class Mine(Runtime):
    name = "mine"
    def status(self): return Status("ready")
    def skill_layout(self): return SkillLayout([self.home / "plugins", self.home / "skills"])

cli.main(Mine())
"""


def test_a_layout_that_attached_skills_would_not_reach_is_refused(clawmanager, tmp_path):
    env = clawmanager.env(tmp_path) | {"CLAWMANAGER_POD_SOCKET": str(tmp_path / "pod.sock")}
    done = subprocess.run(
        [sys.executable, "-c", OWN_SKILLS_FOLDER],
        env=clean_environment() | env,
        capture_output=True,
        text=True,
        timeout=30,
    )
    assert done.returncode == 2
    assert "dir>/skills, so that must be the first root of the runtime's" in done.stderr
    assert not clawmanager.requests()


@pytest.mark.parametrize(("preloaded", "is_fork"), [("mine", True), ("json", False)])
def test_only_a_module_of_a_preloaded_package_runs_without_an_exec(tmp_path, preloaded, is_fork):
    (tmp_path / "mine").mkdir()
    (tmp_path / "mine/__init__.py").touch()
    (tmp_path / "mine/main.py").write_text("import sys; print(hasattr(sys, 'is_fork'))")
    script = f"""
import sys, {preloaded}
from clawmanager_client.pod._forked import PYTHON_MODULE, run_in_fork
sys.is_fork = True
sys.exit(run_in_fork([*PYTHON_MODULE, "mine.main"]))
"""
    env = clean_environment() | {"PYTHONPATH": str(tmp_path)}
    assert subprocess.check_output([sys.executable, "-c", script], env=env) == b"%r\n" % is_fork
