"""Facts about the installed Hermes, read from its files. Running it would cost half a second."""

import ast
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
    """Hermes's modules are among its packages, or in the checkout that holds its venv."""
    packages = site_packages()
    checkout = packages and packages.parents[3]
    return checkout if checkout and (checkout / "hermes_cli").is_dir() else packages


def version() -> str | None:
    metadata = _metadata()
    return (
        metadata.name.removeprefix("hermes_agent-").removesuffix(".dist-info") if metadata else None
    )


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
        with suppress(OSError), open(script, "rb") as file:
            for prefix in re.findall(rb"""(/[^\n"'=]*?)/bin/(?:hermes|python)""", file.read(4096)):
                yield Path(os.fsdecode(prefix))
