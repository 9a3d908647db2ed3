"""Runs a command in a fork. `python -m` with a package that is imported already needs no exec."""

import errno
import os
import runpy
import shutil
import signal
import sys
from collections.abc import Sequence

PYTHON_MODULE = (sys.executable, "-P", "-m")


def check_program(command: Sequence[str]) -> None:
    """Raises the `OSError` that an exec most likely would, while it can still be reported."""
    if not (_shares_imports(command) or shutil.which(command[0])):
        raise OSError(errno.EACCES if os.path.exists(command[0]) else errno.ENOENT, command[0])


def _shares_imports(command: Sequence[str]) -> bool:
    return tuple(command[:3]) == PYTHON_MODULE and command[3].partition(".")[0] in sys.modules


def close_files(*, keep: int) -> None:
    """All but the standard streams and `keep`, as an exec would."""
    os.closerange(3, keep)
    os.closerange(keep + 1, os.sysconf("SC_OPEN_MAX"))


def run_in_fork(command: Sequence[str]) -> int:
    """Returns the exit code. Leave by `os._exit`, since the callers above are the parent's."""
    sys.argv = list(command[len(PYTHON_MODULE) :])
    code: object = None
    try:
        if not _shares_imports(command):
            for number in (signal.SIGPIPE, signal.SIGXFSZ):  # Python ignores these.
                signal.signal(number, signal.SIG_DFL)
            os.execvp(command[0], list(command))
        runpy.run_module(sys.argv[0], run_name="__main__", alter_sys=True)
    except SystemExit as ended:
        code = ended.code
    except BaseException as error:
        sys.excepthook(type(error), error, error.__traceback__)
        code = 1
    if not isinstance(code, int | None):
        print(code, file=sys.stderr)
        code = 1
    sys.stdout.flush()
    return code or 0
