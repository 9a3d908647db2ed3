"""Gives each build the time and the id of its commit as its version. Hatchling runs this.

There are no tags to count from, and a shallow clone could not count.
"""

import os
import subprocess
import tempfile
import warnings
from datetime import UTC, datetime
from pathlib import Path
from typing import Any

from hatchling.builders.hooks.plugin.interface import BuildHookInterface

_ROOT = Path(__file__).parents[1]
_ARCHIVED = "$Format:%ct %H$"  # `git archive` fills it in.


def version() -> str:
    if given := os.environ.get("CLAWMANAGER_BUILD_VERSION"):
        return given
    commit = _git("log", "-1", "--no-show-signature", "--format=%ct %H") or _ARCHIVED
    if commit.startswith("$"):
        return "0+unknown"
    seconds, digest = commit.split()
    at = datetime.fromtimestamp(int(seconds), UTC)
    # Deleted files do not count, since an image's build context leaves many out.
    is_changed = _git("diff", "--name-only", "--diff-filter=d", "HEAD")
    local = f"g{digest[:7]}.dirty" if is_changed else f"g{digest[:7]}"
    return f"{at.year}.{at.month}.{at.day}.{int(f'{at:%H%M%S}')}+{local}"


def _git(*arguments: str) -> str:
    if not (_ROOT / ".git").exists():  # A repository further up would be another project's.
        return ""
    command = ["git", "-C", str(_ROOT), *arguments]
    try:
        return subprocess.check_output(command, text=True).strip()
    except (OSError, subprocess.CalledProcessError):
        warnings.warn("git cannot tell the version; set CLAWMANAGER_BUILD_VERSION", stacklevel=1)
        return ""


class VersionFile(BuildHookInterface):  # type: ignore[misc]
    """Puts the version into the wheel, and leaves the checkout as it is."""

    def initialize(self, variant: str, build_data: dict[str, Any]) -> None:
        self._folder = tempfile.TemporaryDirectory()
        if variant != "editable":
            file = Path(self._folder.name, "_version.py")
            file.write_text(f'__version__ = "{self.metadata.version}"\n')
            build_data["force_include"][str(file)] = "clawmanager_client/_version.py"

    def finalize(self, *_: object) -> None:
        self._folder.cleanup()
