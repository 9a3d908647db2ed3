"""Mends a Lite home after ClawManager has reset its modes, as it does at each attach and detach."""

import os
import stat
from contextlib import suppress
from pathlib import Path

from clawmanager_client._base.storage import fresh_status, walk_status

_RESET_FILE, _RESET_FOLDER = 0o640, 0o750
_PRIVATE = 0o700
_MENDING = 0o710  # The state directory's mode, until a pass has found nothing left to mend.
_PROGRAM_STARTS = (b"#!", b"\x7fELF")


def needs_restoring(home: Path, state_dir: Path) -> bool:
    """The server begins with the home. Hermes makes that private at each start, so look at both."""
    return _mode(home) == _RESET_FOLDER or _mode(state_dir) in (_RESET_FOLDER, _MENDING)


def restore_modes(home: Path, state_dir: Path, *, reset_is_over: bool = False) -> None:
    """The old modes are lost, so all that was reset becomes private, and programs executable.

    The server may still be at work, unless its command has arrived. Then the next call goes on.
    """
    if not (reset_is_over or needs_restoring(home, state_dir) or _mode(state_dir) is None):
        return
    for folder, mode in ((state_dir, _MENDING), (home, _PRIVATE)):
        with suppress(OSError):  # First, so that a reset during the walk leaves its mark.
            folder.chmod(mode)
    is_done = True
    for path, status in walk_status(home):
        with suppress(OSError):
            mode = stat.S_IMODE(status.st_mode)
            if stat.S_ISREG(status.st_mode) and mode == _RESET_FILE:
                os.chmod(path, _PRIVATE if _is_program(path) else 0o600)
                is_done = reset_is_over
            elif stat.S_ISDIR(status.st_mode) and mode == _RESET_FOLDER and path != str(state_dir):
                os.chmod(path, _PRIVATE)
                is_done = reset_is_over
    if is_done and _mode(state_dir) == _MENDING:
        with suppress(OSError):
            state_dir.chmod(_PRIVATE)


def _mode(path: Path) -> int | None:
    status = fresh_status(path)
    return stat.S_IMODE(status.st_mode) if status else None


def _is_program(path: str) -> bool:
    with open(os.open(path, os.O_RDONLY | os.O_NONBLOCK), "rb", buffering=0) as file:
        return (file.read(4) or b"").startswith(_PROGRAM_STARTS)
