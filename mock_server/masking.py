"""Prepares JSON from outside for the page: secrets are masked, and bad fields are marked."""

import json
import math
import re
from collections import UserString
from collections.abc import Iterator, Mapping, Sequence
from typing import Any

from clawmanager_client._base.text import MASK, is_secret_name, mask_secrets
from mock_server.common import Json
from mock_server.contract import Breach

NOT_JSON = object()
_DEEPEST = 30
_PAIR = re.compile(r"""([\w-]{1,64})["']?\s{0,8}[:=]\s{0,8}["']?([^"'\s,&}]+)""")


def parse(raw: bytes, number: type | None = None) -> Any:
    try:  # As `parse_constant`, `int` refuses NaN and Infinity.
        return json.loads(raw, parse_constant=int, parse_int=number, parse_float=number)
    except (ValueError, RecursionError):
        return NOT_JSON


def readable(body: Any) -> Any:
    if not isinstance(body, bytes):
        return body
    return body.decode(errors="replace") if (value := parse(body)) is NOT_JSON else value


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


def listing(body: Any, secrets: Sequence[str], broken: Sequence[Breach] = ()) -> list[Json]:
    """A body as indented lines. A line has a `reason` if its field breaks the contract."""

    def lines(value: Any, path: list[str | int], label: str, comma: str) -> Iterator[Json]:
        reason = "; ".join(breach.message for breach in broken if breach.path == path)
        line = {"depth": len(path), "reason": masked(reason, secrets)}
        if not (value and isinstance(value, list | dict)):
            text = value if isinstance(value, UserString) else json.dumps(value, ensure_ascii=False)
            yield {**line, "text": f"{label}{text}{comma}"}
            return
        is_list = isinstance(value, list)
        yield {**line, "text": label + ("[" if is_list else "{")}
        for i, key in enumerate(range(len(value)) if is_list else value, 1):
            name = "" if is_list else f"{json.dumps(key, ensure_ascii=False)}: "
            yield from lines(value[key], [*path, key], name, "," if i < len(value) else "")
        yield {"depth": len(path), "text": ("]" if is_list else "}") + comma}

    # A UserString keeps a number as it was written: to the server, 12.0 is no integer.
    value = parse(body, number=UserString) if isinstance(body, bytes) else body
    if value is NOT_JSON or not isinstance(body, bytes | dict):
        return [{"depth": 0, "text": masked(readable(body) or "None.", secrets)}]
    return list(lines(masked(value, secrets), [], "", ""))


def masked_header(name: str, value: str) -> str:
    """The scheme and the kind of token stay, since those are what agents get wrong."""
    kind = re.match(r"(\w{1,10} +(?=\S))?(agt_sess_|agt_boot_)?", value)
    return f"{kind[0] if kind else ''}{MASK}" if is_secret_name(name) else value
