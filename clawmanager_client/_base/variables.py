"""Reads environment variables as people type them, and collects every problem."""

import math
import os
from collections.abc import Mapping
from pathlib import Path

from clawmanager_client._base.errors import settings_error

_TRUE = {"true", "1", "yes", "on"}
_FALSE = {"false", "0", "no", "off"}


class Variables:
    """Typed environment variables, read as people type them: spaces and quotes are ignored.

    A bad value does not raise. It is added to `problems`, and `check` then names all of them at
    once. No message quotes a value, since a token may have been pasted into the wrong variable.
    """

    def __init__(self, environ: Mapping[str, str] | None = None) -> None:
        self.environ = os.environ if environ is None else environ
        self.problems: list[str] = []

    def check(self) -> None:
        """Raise a `SettingsError` if there are `problems`."""
        if self.problems:
            raise settings_error(self.problems)

    def text(self, *names: str, default: str | None = None) -> str:
        """The first of `names` that is not blank. It is required unless it has a default."""
        for name in names:
            value = self.environ.get(name, "").strip()
            if len(value) > 1 and value[0] == value[-1] and value[0] in "'\"":
                value = value[1:-1].strip()  # `docker run --env-file` keeps the quotes.
            if value:
                return value
        if default is None:
            self.problems.append(f"{names[0]} is not set")
        return default or ""

    def token(self, *names: str) -> str:
        """A required value of visible ASCII, which can go into a header."""
        value = self.text(*names)
        if not all("!" <= char <= "~" for char in value):
            self.problems.append(f"{names[0]} holds a space or a character that no token has")
        return value

    def flag(self, name: str, *, default: bool = False) -> bool:
        """`true`, `1`, `yes` or `on`, or their opposites, in any letter case."""
        value = self.text(name, default="").lower()
        if value and value not in _TRUE | _FALSE:
            self.problems.append(f"{name} must be true or false")
        return value in _TRUE if value else default

    def integer(
        self, *names: str, default: int | None = None, low: int = 1, high: int = 2**63 - 1
    ) -> int:
        """A whole number from `low` to `high`. It is required unless it has a default."""
        value = self.text(*names, default=None if default is None else "")
        if value.isascii() and value.isdigit() and len(value) < 20 and low <= int(value) <= high:
            return int(value)
        if value:
            bounds = f"from {low} to {high}" if high < 2**63 - 1 else f"of at least {low}"
            self.problems.append(f"{names[0]} must be a whole number {bounds}")
        return default or 0

    def seconds(self, name: str, *, default: float) -> float:
        """A duration: seconds, or a number with `ms`, `s`, `m` or `h`."""
        value = self.text(name, default=str(default)).lower()
        units = (("ms", 0.001), ("s", 1), ("m", 60), ("h", 3600), ("", 1))
        suffix, scale = next(unit for unit in units if value.endswith(unit[0]))
        try:
            seconds = float(value.removesuffix(suffix)) * scale
        except ValueError:
            seconds = math.nan
        if 0 < seconds < 1e8 or seconds == default:
            return seconds
        self.problems.append(f"{name} must be a duration above zero, such as 30, 30s or 5m")
        return default

    def choice(self, name: str, *choices: str) -> str:
        """One of `choices`, in any letter case. The first is the default."""
        value = self.text(name, default=choices[0]).lower()
        if value in choices:
            return value
        allowed = f"one of {', '.join(choices)}" if choices[1:] else choices[0]
        self.problems.append(f"{name} must be {allowed}")
        return choices[0]

    def path(self, name: str, *, default: str | None = None) -> Path:
        """An absolute path, with `~` expanded."""
        return _absolute(self.text(name, default=default))

    def paths(self, name: str) -> list[Path]:
        """Any number of such paths, with `:` between them."""
        entries = (entry.strip(" \t'\"") for entry in self.text(name, default="").split(":"))
        return [_absolute(entry) for entry in entries if entry]

    def address(self, name: str, *, default: str) -> tuple[str, int]:
        """A host and a port to listen on, as in `127.0.0.1:9464`. With no host, all addresses."""
        host, _, digits = self.text(name, default=default).rpartition(":")
        if digits.isascii() and digits.isdigit() and len(digits) < 6 and 0 < int(digits) < 65536:
            return host.strip("[]") or "0.0.0.0", int(digits)
        self.problems.append(f"{name} must look like 0.0.0.0:{default.rpartition(':')[2]}")
        return "", 1

    def url(self, name: str, *, default: str | None = None) -> str:
        """An HTTP or HTTPS address with no login or query, and without its last slash."""
        value = self.text(name, default=default)
        if value and not is_http_url(value):
            self.problems.append(
                f"{name} must look like http://host:9001, with no login, query or fragment"
            )
        return value.rstrip("/")


def _absolute(path: str) -> Path:
    return Path(os.path.abspath(os.path.expanduser(path)))


def is_http_url(value: str, *, login: bool = False) -> bool:
    import httpx  # Only now, so that a command line is parsed without it.

    try:
        url = httpx.URL(value)
        url.host.encode("idna")
    except (httpx.InvalidURL, UnicodeError):
        return False
    return (
        url.scheme in ("http", "https")
        and bool(url.host)
        and (url.port is None or 0 < url.port < 65536)
        and (login or not url.userinfo)
        and not any(char in "?#" or char.isspace() for char in value)
    )
