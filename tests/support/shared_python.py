"""A Python that other uids can run, since a checkout or an interpreter may be in a private home."""

import os
import shutil
import sys
import tempfile
from contextlib import contextmanager
from pathlib import Path
from subprocess import check_output

from tests.support import ROOT

_WHERE = """
import sys, sysconfig
print(sys.base_prefix, sysconfig.get_path("stdlib"), sysconfig.get_path("purelib"), sep="\\n")
"""


def _link_or_copy(source, target):
    try:
        os.link(os.path.realpath(source), target)
    except OSError:
        shutil.copy2(source, target)


def link_tree(source, target, *left_out):
    ignore = shutil.ignore_patterns(*left_out)
    shutil.copytree(source, target, ignore=ignore, copy_function=_link_or_copy, dirs_exist_ok=True)


@contextmanager
def open_folder():
    with tempfile.TemporaryDirectory(prefix="clawmanager-test-") as name:
        os.chmod(name, 0o755)
        yield Path(name)


def shared_node(folder):
    """Returns a folder for PATH, with a copy of the conda-forge Node that is on ours."""
    prefix = Path(shutil.which("node")).parents[1]
    link_tree(prefix / "lib", folder / "lib", "node_modules")
    (folder / "bin").mkdir()
    _link_or_copy(prefix / "bin/node", folder / "bin/node")
    return folder / "bin"


def shared_python(folder, venv=None):
    """Returns the interpreter, and the variables that it needs. By default it is ours."""
    python = (venv or Path(sys.prefix)) / "bin/python"
    base, stdlib, packages = map(Path, check_output([python, "-c", _WHERE], text=True).splitlines())
    lib = folder / "lib" / stdlib.name
    site = lib / "site-packages"
    link_tree(stdlib, lib, "site-packages", "test", "config-*")
    (folder / "bin").mkdir()
    _link_or_copy(python, folder / "bin/python")
    # A Python from conda brings its own OpenSSL and more.
    for library in filter(Path.is_file, (base / "lib").glob("*.so*")):
        _link_or_copy(library, folder / "lib" / library.name)
    large = ("mypy", "playwright", "hypothesis", "schemathesis", "rich", "pygments", "*.pth")
    link_tree(packages, site, *(() if venv else large))
    for package in () if venv else ("clawmanager_client", "hermes_agent"):
        link_tree(ROOT / package, site / package)
    if not (dist := lib / "dist-packages").exists():  # Debian's Python looks there.
        dist.symlink_to(site)
    return folder / "bin/python", {"LD_LIBRARY_PATH": str(folder / "lib")}
