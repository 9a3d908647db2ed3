"""A channel's fields, under any spelling, with a note of which ones were used."""

import json
from collections.abc import Mapping
from typing import Any


class Unusable(Exception):
    """The resource cannot be mapped. The message says why, and holds none of its values."""


class Fields:
    def __init__(self, values: Mapping[str, Any]) -> None:
        given = {name: value for name, value in values.items() if value not in (None, "")}
        self._values = {_plain(name): value for name, value in given.items()}
        self._unused = {_plain(name): name for name in given}

    def peek(self, name: str) -> Any:
        return self._values.get(_plain(name))

    def take(self, names: str) -> Any:
        """The first of these fields that is set. `bot_token` counts as `botToken`."""
        for name in map(_plain, names.split()):
            if name in self._values:
                self._unused.pop(name, None)
                return self._values[name]
        return None

    def values(self) -> list[Any]:
        return list(self._values.values())

    def unused(self) -> list[str]:
        return [name for plain, name in self._unused.items() if self._values[plain] not in ([], {})]


def as_text(value: Any) -> str:
    """As a variable of Hermes spells it."""
    if isinstance(value, list):
        return ",".join(filter(None, map(as_text, value)))
    if isinstance(value, bool):
        return json.dumps(value)
    return str(value).strip() if isinstance(value, str | int) else ""


def _plain(name: str) -> str:
    return name.lower().replace("_", "").replace("-", "")
