"""Bounds what parsing JSON may cost. `[],` is 3 bytes as text, and 150 once it is parsed."""

import re
from itertools import islice
from typing import Any

MOST_VALUES = 200_000
_MOST_LEVELS = 100
# A string is skipped whole, even one that is never closed.
_STRING_OR_SEPARATOR = re.compile(rb'"(?:[^"\\]++|\\.)*+"?|[\[{,]', re.DOTALL)


def has_too_many_values(text: bytes | bytearray) -> bool:
    """For JSON in UTF-8. Keys and strings count twice."""
    if sum(map(text.count, (b"[", b"{", b","))) <= MOST_VALUES:
        return False
    return any(islice(_STRING_OR_SEPARATOR.finditer(text), MOST_VALUES, None))


def too_deep(value: Any) -> bool:
    level = [value]
    for _ in range(_MOST_LEVELS):
        level = [
            child
            for item in level
            if isinstance(item, dict | list)
            for child in (item.values() if isinstance(item, dict) else item)
            if isinstance(child, dict | list)
        ]
        if not level:
            return False
    return True
