"""Which commit a build of this checkout must name."""

import subprocess

from tests.support import ROOT


def local_version():
    return "+g" + subprocess.check_output(["git", "-C", ROOT, "rev-parse", "HEAD"], text=True)[:7]
