"""Facts about the installed Hermes, read from its files. Running it would cost half a second."""

import ast
import json
import os
import re
import shutil
from collections.abc import Iterator
from contextlib import suppress
from pathlib import Path

from clawmanager_client import ClawManagerError

_HIDES_OUR_KEY = (0, 18)


def executable() -> str | None:
    return shutil.which(os.environ.get("HERMES_BIN", "").strip() or "hermes")


def require_executable() -> str:
    found = executable()
    if found is None:
        raise ClawManagerError("Hermes is not installed: `hermes` is not on PATH or in HERMES_BIN")
    return found


def site_packages() -> Path | None:
    metadata = _metadata()
    return metadata.parent if metadata else None


def code_folder() -> Path | None:
    """Hermes's modules are among its packages, or in the checkout that holds its venv.

    Its newer installer makes no venv there, and writes a wrapper that names the checkout.
    """
    packages = site_packages()
    named = re.findall(rb"""sys\.path\.insert\(0, ['"\\]+(/[^\n'"\\]+)""", _script_start())
    checkouts = [*([packages.parents[3]] if packages else []), *map(Path, map(os.fsdecode, named))]
    return next((folder for folder in checkouts if (folder / "hermes_cli").is_dir()), packages)


def version() -> str | None:
    """Since 0.22 the package is always 0.0.0, and a stamp beside the code has the release."""
    if folder := os.environ.get("HERMES_INSTALL_ROOT") or code_folder():
        with suppress(OSError, ValueError, LookupError, TypeError):
            stamp = json.loads(Path(folder, "install-stamp.json").read_bytes())
            if found := re.match(r"v?(\d+\.\d+\S*)", stamp["baseVersion"]):
                return found[1]
    name = (_metadata() or Path()).name.removeprefix("hermes_agent-").removesuffix(".dist-info")
    return None if name in ("", "0.0.0") else name


def python() -> Path | None:
    """The interpreter of Hermes's own environment."""
    metadata = _metadata()
    return metadata and next(metadata.parents[3].glob("bin/python"), None)


def why_too_old() -> str | None:
    found = version() or ""
    numbers = tuple(map(int, re.findall(r"\d+", found)[:2]))
    if numbers and numbers < _HIDES_OUR_KEY:
        return (
            f"Hermes {found} shows the LLM key to the model's terminal; "
            "install 0.18.0 or later, which hides it"
        )
    return None


def stock_soul() -> str:
    """The `SOUL.md` that Hermes writes into a new home."""
    folder = code_folder()
    with suppress(OSError, SyntaxError, ValueError):
        source = (folder / "hermes_cli/default_soul.py").read_bytes() if folder else b""
        for statement in ast.parse(source).body:
            match statement:
                case ast.Assign(targets=[ast.Name(id="DEFAULT_SOUL_MD")], value=value):
                    return str(ast.literal_eval(value))
    return ""


def _metadata() -> Path | None:
    pattern = "lib/python3*/*-packages/hermes_agent-*.dist-info"
    return next((found for prefix in _prefixes() for found in prefix.glob(pattern)), None)


def _prefixes() -> Iterator[Path]:
    """The environment that holds the script, or that its `#!` line or a wrapper's `exec` names."""
    if script := executable():
        yield Path(script).resolve().parent.parent
        for prefix in re.findall(rb"""(/[^\n"'=]*?)/bin/(?:hermes|python)""", _script_start()):
            yield Path(os.fsdecode(prefix))


def _script_start() -> bytes:
    with suppress(OSError), open(executable() or "", "rb") as file:
        return file.read(4096)
    return b""
