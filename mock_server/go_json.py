"""Decodes a request as the real server's Go does: strict in types, loose in everything else."""

import json
import math
import re
from datetime import datetime
from typing import Any, NoReturn

from mock_server.common import Json, Refusal

_TIME = re.compile(r"\d{4}-\d\d-\d\dT\d\d:\d\d:\d\d([.,]\d+)?(Z|[+-]\d\d:\d\d)", re.ASCII)
_TYPES: dict[str, type | tuple[type, ...]] = {
    "string": str,
    "integer": int,
    "number": (int, float),
    "boolean": bool,
    "array": list,
    "object": dict,
}
_ZERO_VALUES: Json = {"string": "", "integer": 0, "object": {}}


def decode(raw: bytes, schema: Json) -> Json:
    text = raw.decode(errors="replace").lstrip(" \t\r\n")
    if not text:
        raise Refusal(400, "EOF")
    try:  # Go reads one value, and never looks at what follows it.
        value, _ = json.JSONDecoder(parse_constant=_not_json).raw_decode(text)
        body: Json = _bind({} if value is None else value, schema, "request")
    except (json.JSONDecodeError, RecursionError):
        raise Refusal(400, "unexpected EOF") from None
    except (OverflowError, ValueError) as error:
        raise Refusal(400, str(error)) from None
    for name in schema.get("required", []):
        if body.get(name) in (None, "", 0):
            go_name = "".join("ID" if part == "id" else part.title() for part in name.split("_"))
            raise Refusal(400, f"{go_name} is required")
    return body


def parse_time(text: str) -> float:
    if not _TIME.fullmatch(text):
        raise ValueError(f"parsing time {text!r}: not RFC 3339")
    if text.startswith("0000"):  # Go has a year 0, and Python does not.
        return -math.inf
    return datetime.fromisoformat(text).timestamp()


def _not_json(constant: str) -> NoReturn:
    raise ValueError(f"invalid character {constant[0]!r} looking for beginning of value")


def _bind(value: Any, schema: Json, name: str) -> Any:
    kind = schema.get("type")
    if kind is None:
        return _as_given(value)
    wrong = not isinstance(value, _TYPES[kind]) or (isinstance(value, bool) and kind != "boolean")
    if wrong or (kind == "integer" and not -(2**63) <= value < 2**63):
        raise ValueError(f"json: cannot unmarshal that value into {name} of type {kind}")
    if schema.get("format") == "date-time":
        parse_time(value)
    if kind == "array":
        zero = _ZERO_VALUES[schema["items"]["type"]]
        return [zero if item is None else _bind(item, schema["items"], name) for item in value]
    if kind == "object" and "properties" in schema and not schema.get("x-stored-as-given"):
        fields = ((key.lower(), inner) for key, inner in value.items() if inner is not None)
        known = schema["properties"]
        return {key: _bind(inner, known[key], key) for key, inner in fields if key in known}
    return value if kind == "integer" else _as_given(value)


def _as_given(value: Any) -> Any:
    """Free-form numbers pass through a 64-bit float, and broken characters are replaced."""
    if isinstance(value, dict):
        return {_as_given(key): _as_given(inner) for key, inner in value.items()}
    if isinstance(value, list):
        return [_as_given(item) for item in value]
    if isinstance(value, str):
        return value if value.isascii() else re.sub("[\ud800-\udfff]", "\ufffd", value)
    if isinstance(value, bool) or value is None:
        return value
    number = float(value)
    if math.isinf(number):
        raise ValueError("json: cannot unmarshal a number that large")
    return int(number) if number.is_integer() and abs(number) < 1e21 else number
