"""Mends a Lite home after ClawManager has reset its modes, as it does at each attach and detach."""

import os
import stat
from contextlib import suppress
from pathlib import Path

from clawmanager_client._base.storage import walk_status

_RESET_FILE, _RESET_FOLDER = 0o640, 0o750
_PRIVATE = 0o700
_MENDING = 0o710  # The state directory's mode, until a pass has found nothing left to mend.
_PROGRAM_STARTS = (b"#!", b"\x7fELF")


def was_reset(home: Path, state_dir: Path) -> bool:
    """The server begins with the home. Hermes makes that private at each start, so look at both."""
    return _RESET_FOLDER in (_mode(home), _mode(state_dir))


def restore_modes(home: Path, state_dir: Path, *, reset_is_over: bool = False) -> None:
    """The old modes are lost, so all that was reset becomes private, and programs executable.

    The server may still be at work, unless its command has arrived. Then the next call goes on.
    """
    if not (reset_is_over or was_reset(home, state_dir) or _mode(state_dir) in (_MENDING, None)):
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
    try:
        return stat.S_IMODE(path.stat().st_mode)
    except OSError:
        return None


def _is_program(path: str) -> bool:
    with open(os.open(path, os.O_RDONLY | os.O_NONBLOCK), "rb", buffering=0) as file:
        return (file.read(4) or b"").startswith(_PROGRAM_STARTS)
