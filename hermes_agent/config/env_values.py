"""Which values of `.env` both of Hermes's parsers read alike."""

import re
from pathlib import Path

from clawmanager_client.toolkit import EnvFile, FileError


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
