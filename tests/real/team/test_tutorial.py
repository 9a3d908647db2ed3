"""The tutorial's files, saved in order, pass the tutorial's own tests."""

import os
import re
import shutil
import subprocess
from pathlib import Path

import pygments

from tests.support import ROOT
from tests.support.shared_python import link_tree, open_folder

FILES = re.findall(
    r"```python title=(\S+)\n(.*?)```", (ROOT / "docs/tutorial.md").read_text(), re.DOTALL
)


def test_each_step(tenant_python):
    python, env = tenant_python
    tests = [name for name, _ in FILES if name.startswith("test_")]
    with open_folder() as folder:
        link_tree(Path(pygments.__file__).parent, folder / "pygments")
        link_tree(ROOT / "mock_server", folder / "mock_server")
        link_tree(ROOT / "openapi", folder / "openapi")
        shutil.copy(ROOT / "pytest_clawmanager.py", folder)
        for name, code in FILES:
            (folder / name).write_text(code)
            if name in tests:  # The earlier ones must still pass.
                command = [python, "-m", "pytest", "-q", "-p", "pytest_clawmanager"]
                subprocess.run(
                    command,
                    cwd=folder,
                    env={**os.environ, **env, "PYTEST_DISABLE_PLUGIN_AUTOLOAD": "1"},
                    check=True,
                )
    assert len(tests) == 3
