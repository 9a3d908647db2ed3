"""Merges three ways: what is injected now, what we wrote last, and what the file holds."""

import hashlib
import json
from collections.abc import Callable, Mapping
from dataclasses import dataclass
from typing import Any, Protocol

Key = tuple[str, ...]
Memory = dict[str, dict[str, Any]]
"""By key: a digest of what we wrote, for whom, and the user's value that it displaced."""


@dataclass(frozen=True)
class Wanted:
    value: Any
    """None means that the key must be absent."""
    owner: tuple[str, str | None]
    """The kind and the key of the resource that asks for it."""
    essential: bool = False
    """Whether it comes back after the user deletes it."""


class Document(Protocol):
    def get(self, key: Key) -> Any: ...
    def put(self, key: Key, value: Any) -> None: ...


def digest(value: Any) -> str:
    return hashlib.sha256(json.dumps(value, default=str).encode()).hexdigest()[:32]


def merge(
    document: Document,
    wanted: Mapping[Key, Wanted],
    memory: Memory,
    is_in_doubt: Callable[[str, str | None], bool],
) -> tuple[Memory, list[tuple[Key, Any]]]:
    """Edit `document`. Returns what to remember, and the keys that changed with their values.

    A value that the user has changed since stays until the injected one changes. One that is no
    longer injected gives way to what it displaced, unless its owner `is_in_doubt`.
    """
    known = {tuple(json.loads(key)): entry for key, entry in memory.items()}
    written = [key for key, entry in known.items() if entry["digest"] != digest(None)]
    wiped = all(document.get(key) is None for key in written)
    remembered, edits = {}, []
    for key, want in wanted.items():
        last, current = known.get(key), document.get(key)
        displaced = last and last["displaced"]
        injected_anew = last is None or last["digest"] != digest(want.value)
        gone = current is None and (wiped or want.essential)
        if current != want.value and (injected_anew or gone):
            if current is not None and (last is None or last["digest"] != digest(current)):
                displaced = json.loads(json.dumps(current, default=str))
            edits.append((key, want.value))
        remembered[key] = {
            "digest": digest(want.value),
            "owner": list(want.owner),
            "displaced": displaced,
        }
    for key, last in known.items():
        if key in wanted:
            continue
        current = document.get(key)
        if is_in_doubt(*last["owner"]):
            remembered[key] = last
        elif last["digest"] == digest(current) and current != last["displaced"]:
            edits.append((key, last["displaced"]))
    for key, value in edits:
        document.put(key, value)
    return {json.dumps(key): entry for key, entry in remembered.items()}, edits
