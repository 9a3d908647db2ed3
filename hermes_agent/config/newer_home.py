"""Keeps a Hermes from opening a home that a newer one has written, which it could damage."""

import re
import subprocess
import sys
from contextlib import suppress
from pathlib import Path

from clawmanager_client.cli import Context
from hermes_agent.config.values import read_setting
from hermes_agent.process import installation

REMEDY = "Run it on an image with that newer Hermes, or restore a backup from before."
# In a process of its own, so that the agent does not keep SQLite in its memory.
_READ_SCHEMA = """
import sqlite3, sys
database = sqlite3.connect(sys.argv[1], uri=True)
print(*database.execute("SELECT max(version) FROM schema_version").fetchone())
"""


def check_home(context: Context) -> int:
    if why := why_too_new(context.runtime.home):
        context.warn(f"{why}. {REMEDY}")
    return 78 if why else 0


def why_too_new(home: Path) -> str | None:
    """Its `config.yaml` and its database each carry the number of their format."""
    config = ("hermes_cli/config_defaults.py", "hermes_cli/config.py"), rb'"_config_version": (\d+)'
    database = ("hermes_state_common.py", "hermes_state.py"), rb"\nSCHEMA_VERSION = (\d+)"
    for name, read, where in (
        ("config.yaml", _config_format, config),
        ("state.db", _database_format, database),
    ):
        known = _known_format(*where) if (home / name).exists() else None
        if known and (found := read(home / name)) > known:
            return (
                f"a newer Hermes has written this home: {name} has the format {found}, and "
                f"Hermes {installation.version() or 'here'} knows only {known}"
            )
    return None


def _known_format(files: tuple[str, ...], pattern: bytes) -> int | None:
    if folder := installation.code_folder():
        for file in files:
            with suppress(OSError):
                if found := re.search(pattern, (folder / file).read_bytes()):
                    return int(found[1])
    return None


def _config_format(path: Path) -> int:
    with suppress(TypeError, ValueError):
        return int(read_setting(path, "_config_version"))
    return 0


def _database_format(path: Path) -> int:
    # Even a reader would leave a -wal and a -shm file behind, unless it is told that none is due.
    mode = "mode=ro" if path.with_name(f"{path.name}-wal").exists() else "immutable=1"
    command = [sys.executable, "-I", "-S", "-c", _READ_SCHEMA, f"{path.as_uri()}?{mode}"]
    with suppress(OSError, ValueError, subprocess.SubprocessError):
        return int(subprocess.check_output(command, stderr=subprocess.DEVNULL, timeout=20))
    return 0
