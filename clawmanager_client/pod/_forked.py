"""Runs a command in a fork. A `python -m` command shares the modules that are imported already."""

import errno
import importlib.util
import os
import runpy
import shutil
import signal
import sys
from collections.abc import Sequence
from contextlib import suppress
from importlib.machinery import SourceFileLoader
from types import CodeType, ModuleType

_PYTHON = (sys.executable, "-P", "-m")
_mains: dict[str, CodeType | None] = {}


def check_program(command: Sequence[str]) -> None:
    """Raises the `OSError` that an exec most likely would, while it can still be reported."""
    if not (_shares_imports(command) or shutil.which(command[0])):
        raise OSError(errno.EACCES if os.path.exists(command[0]) else errno.ENOENT, command[0])


def _shares_imports(command: Sequence[str]) -> bool:
    return bool(_mains) and tuple(command[: len(_PYTHON)]) == _PYTHON


def preload_main(package: str) -> None:
    """Otherwise each fork would run the import system, and so write to its pages."""
    _mains[package] = None
    with suppress(ImportError):
        spec = importlib.util.find_spec(f"{package}.__main__")
        if spec and isinstance(spec.loader, SourceFileLoader):
            _mains[package] = spec.loader.get_code(spec.name)


def close_files(*, keep: int) -> None:
    """All but the standard streams and `keep`, as an exec would."""
    os.closerange(3, keep)
    os.closerange(keep + 1, os.sysconf("SC_OPEN_MAX"))


def run_in_fork(command: Sequence[str]) -> int:
    """Returns the exit code. Leave by `os._exit`, since the callers above are the parent's."""
    sys.argv = list(command[len(_PYTHON) :])
    code: object = None
    try:
        if not _shares_imports(command):
            for number in (signal.SIGPIPE, signal.SIGXFSZ):  # Python ignores these.
                signal.signal(number, signal.SIG_DFL)
            os.execvp(command[0], list(command))
        elif main := _mains.get(package := sys.argv[0]):
            module = sys.modules["__main__"] = ModuleType("__main__")
            module.__package__ = package
            module.__file__ = sys.argv[0] = main.co_filename
            exec(main, vars(module))
        else:
            runpy.run_module(package, run_name="__main__", alter_sys=True)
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
