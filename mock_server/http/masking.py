"""Takes tokens and other secrets out of what the page shows."""

import math
import re
from collections.abc import Iterator, Mapping, Sequence
from typing import Any

from clawmanager_client._base.text import MASK, is_secret_name, mask_secrets

_DEEPEST = 30
_PAIR = re.compile(r"""([\w-]{1,64})["']?\s{0,8}[:=]\s{0,8}["']?([^"'\s,&}]+)""")


def secrets_in(value: Any, *, is_secret: bool = False, depth: int = 0) -> Iterator[str]:
    """Every text under a name such as `botToken`, even in a body that is not JSON."""
    if isinstance(value, str):
        if is_secret:
            yield from (value, *value.split()[-1:])
        elif depth == 0:
            yield from (text for name, text in _PAIR.findall(value) if is_secret_name(name))
    elif depth <= _DEEPEST and isinstance(value, list):
        for item in value:
            yield from secrets_in(item, is_secret=is_secret, depth=depth + 1)
    elif depth <= _DEEPEST and isinstance(value, Mapping):
        for name, item in value.items():
            is_inside = is_secret or is_secret_name(name)
            yield from secrets_in(item, is_secret=is_inside, depth=depth + 1)


def masked(value: Any, secrets: Sequence[str], depth: int = 0) -> Any:
    if isinstance(value, str):
        return MASK if value and value in secrets else mask_secrets(value, secrets)
    if isinstance(value, list | dict) and depth > _DEEPEST:
        return "(nested too deeply)"
    if isinstance(value, list):
        return [masked(item, secrets, depth + 1) for item in value]
    if isinstance(value, dict):
        return {name: masked(item, secrets, depth + 1) for name, item in value.items()}
    return str(value) if isinstance(value, float) and not math.isfinite(value) else value


def masked_header(name: str, value: str) -> str:
    """The scheme and the kind of token stay, since those are what agents get wrong."""
    kind = re.match(r"(\w{1,10} +(?=\S))?(agt_sess_|agt_boot_)?", value)
    return f"{kind[0] if kind else ''}{MASK}" if is_secret_name(name) else value
