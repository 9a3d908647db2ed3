"""Reads values from Hermes's files, and says which ones Hermes would misread in `.env`."""

import re
from contextlib import suppress
from pathlib import Path
from typing import Any

from clawmanager_client.toolkit import CachedFile, EnvFile, FileError, YamlFile


def why_unfit(name: str, value: str) -> str | None:
    """Why Hermes would read this value back as something else, if it would."""
    if not value.isprintable():
        return "a control character or a line end"
    if "${" in value:
        return "'${', which Hermes would expand"
    if value.endswith("\\"):
        return "a backslash at its end"
    if re.search(r"[A-Z]_[A-Z0-9_]{1,64}=(?!=*$)|_(KEY|TOKEN|SECRET)=", value):
        return "something that looks like another variable"
    if name.endswith(("KEY", "TOKEN", "SECRET")) and not value.isascii():
        return "a character outside ASCII, which Hermes would drop"
    return None


def read_variables(path: Path) -> dict[str, str]:
    """Those that have a value. There are none if the file cannot be read."""
    try:
        env = EnvFile(path)
    except FileError:
        return {}
    return {name: value for name in env.names() if (value := env.get(name))}


def read_setting(path: Path, *key: str) -> Any:
    """A value of a YAML file, or with no key all of it. None if the file cannot be read."""
    with suppress(FileError):
        return YamlFile(path).get(key)
    return None


def read_json(path: Path) -> dict[str, Any]:
    """Empty if the file holds no JSON object."""
    return CachedFile[dict[str, Any]](path).get()
