"""Facts about the installed Hermes, read from its files. Running it would cost half a second."""

import hashlib
import json
import os
import re
import shutil
from collections.abc import Iterator
from contextlib import suppress
from pathlib import Path
from typing import Any

from clawmanager_client import ClawManagerError
from clawmanager_client.toolkit import Variables
from hermes_agent.config.values import read_json


def executable() -> str | None:
    return shutil.which(Variables().text("HERMES_BIN", default="hermes"))


def require_executable() -> str:
    found = executable()
    if found is None:
        raise ClawManagerError("Hermes is not installed: `hermes` is not on PATH or in HERMES_BIN")
    return found


def site_packages() -> Path | None:
    metadata = _metadata()
    return metadata.parent if metadata else None


def code_folder() -> Path | None:
    """Hermes's modules are among its packages, or in a checkout."""
    packages = site_packages()
    checkouts = [*_checkouts_in_script(), *([packages.parents[3]] if packages else [])]
    return next((folder for folder in checkouts if (folder / "hermes_cli").is_dir()), packages)


def version() -> str | None:
    """Since 0.22 the package is always 0.0.0, and a stamp beside the code has the release."""
    if found := re.match(r"v?(\d+\.\d+\S*)", str(_stamp().get("baseVersion"))):
        return found[1]
    name = (_metadata() or Path()).name.removeprefix("hermes_agent-").removesuffix(".dist-info")
    return None if name in ("", "0.0.0") else name


def is_before(major: int, minor: int) -> bool:
    """False if the version is unknown."""
    numbers = tuple(map(int, re.findall(r"\d+", version() or "")[:2]))
    return bool(numbers) and numbers < (major, minor)


def release_commit() -> str | None:
    """The commit of the release's tag, if the stamp says that just that one is installed."""
    stamp = _stamp()
    is_release = stamp.get("baseVersion") and stamp.get("distance") == 0 and not stamp.get("dirty")
    return str(stamp["commit"]) if is_release and stamp.get("commit") else None


def python() -> Path | None:
    """The interpreter of Hermes's own environment."""
    metadata = _metadata()
    return metadata and next(metadata.parents[3].glob("bin/python"), None)


def why_too_old() -> str | None:
    if is_before(0, 18):
        return (
            f"Hermes {version()} shows the LLM key to the model's terminal; "
            "install 0.18.0 or later, which hides it"
        )
    return None


def _stamp() -> dict[str, Any]:
    folder = Variables().text("HERMES_INSTALL_ROOT", default="") or code_folder()
    return read_json(Path(folder, "install-stamp.json")) if folder else {}


def _metadata() -> Path | None:
    pattern = "lib/python3*/*-packages/hermes_agent-*.dist-info"
    return next((found for prefix in _prefixes() for found in prefix.glob(pattern)), None)


def _prefixes() -> Iterator[Path]:
    """The environment that holds the script, or that its `#!` line or a wrapper's `exec` names."""
    if script := executable():
        yield Path(script).resolve().parent.parent
        for prefix in re.findall(rb"""(/[^\n"'=]*?)/bin/(?:hermes|python)""", _script_start()):
            yield Path(os.fsdecode(prefix))
    for checkout in _checkouts_in_script():
        # The installer records the checkout's present venv in the home that holds the checkout.
        key = hashlib.sha256(bytes(checkout)).hexdigest()[:16]
        for root in (checkout.parent, Variables().path("HERMES_HOME", default="~/.hermes")):
            with suppress(OSError, ValueError, LookupError, TypeError, RuntimeError):
                facts = Path(root, "installs", key, "facts.json").read_bytes()
                yield Path(json.loads(facts)["packages"]["venv"]["environment"])


def _checkouts_in_script() -> list[Path]:
    """Hermes's newer installer writes a wrapper that names the checkout, which has no venv."""
    named = re.findall(rb"""sys\.path\.insert\(0, ['"\\]+(/[^\n'"\\]+)""", _script_start())
    return [Path(os.fsdecode(name)) for name in named]


def _script_start() -> bytes:
    with suppress(OSError), open(executable() or "", "rb") as file:
        return file.read(4096)
    return b""
