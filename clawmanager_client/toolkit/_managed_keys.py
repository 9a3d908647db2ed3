"""Merges three ways: what is injected now, what we wrote last, and what the file holds."""

import hashlib
import json
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any, Protocol

from clawmanager_client._base.state_file import StateFile
from clawmanager_client._base.text import MASK, is_secret_name, mask_secrets, shorten
from clawmanager_client.toolkit._user_file import Key

_Entries = dict[str, dict[str, Any]]
_ENTRY_FIELDS = {"digest", "owner", "displaced"}


class _Bootstrap(Protocol):
    @property
    def instance_id(self) -> int | None: ...
    @property
    def after_import(self) -> bool: ...
    @property
    def problems(self) -> Sequence[str]: ...
    def is_unreadable(self, kind: str, key: str | None = None) -> bool: ...


class _Document(Protocol):
    path: Path

    def get(self, key: Key) -> Any: ...
    def put(self, key: Key, value: Any) -> None: ...
    def save(self, *, private: bool = False) -> None: ...


@dataclass(frozen=True)
class ManagedValue:
    """A value for `ManagedKeys.apply`, where a plain one does not say enough."""

    value: Any
    """None means that the key must be absent."""
    owner: tuple[str, str | None] = ("", None)
    """The resource that asks for it, such as `("channels", "slack")` or `("llm", None)`.

    The value stays while that resource cannot be read. With no owner, it stays while any cannot.
    """
    essential: bool = False
    """Whether it comes back after the user deletes it."""
    public: bool = False
    """Whether `changes` may show the value. Otherwise it is taken for a secret."""


class ManagedKeys:
    """Keeps injected values in files that the user edits too.

    If the user edits or deletes a value, it is left alone until ClawManager sends a different one.
    A value that is no longer injected is removed, and the user's value that it replaced comes
    back. If the user had the very same value, it counts as ours. Every other key is untouched.

    Make one in each `Runtime.apply`, from `self.state_dir` and the bootstrap. With `dry_run` it
    writes nothing. `keep(kind, key)` can name more resources whose values must stay for now.
    """

    changes: list[str]
    """What has changed so far, in words that hold no secret. Put it in `Applied.changes`."""

    def __init__(
        self,
        state_dir: Path,
        bootstrap: _Bootstrap,
        *,
        dry_run: bool = False,
        keep: Callable[[str, str | None], bool] = lambda kind, key: False,
    ) -> None:
        owner = {"instance_id": bootstrap.instance_id} if bootstrap.instance_id else None
        self._file = StateFile(state_dir / "bootstrap/applied-state.json", owner)
        self._bootstrap = bootstrap
        self._dry_run = dry_run
        self._keep = keep
        self._stored = self._file.load(_parse) or {}
        # A record that came with this instance's own export describes the files that came with it.
        outdated = bootstrap.after_import and not self._file.is_copy
        self._records = {} if outdated else dict(self._stored)
        self.changes = []

    def apply(
        self, file: _Document, wanted: Mapping[Key, Any], *, private: bool = False
    ) -> list[Key]:
        """Merge `wanted` into a `JsonFile` or `YamlFile`, save it, and return the changed keys.

        `wanted` has every value that this file should get, by key. Call this once for each file,
        even if it should get none. Files are told apart by their names. Raises `FileError`.
        """
        values = {
            key: value if isinstance(value, ManagedValue) else ManagedValue(value)
            for key, value in wanted.items()
        }
        name = file.path.name
        entries, edits = _merge(file, values, self.recall(name), self.must_keep)
        if not self._dry_run:
            file.save(private=private)
        for key, value in edits:
            # A value that comes back is the user's own, and may be a secret of theirs.
            secret = key not in values or not values[key].public
            self.changes.append(f"{name}: {_describe(key, value, secret)}")
        self.remember(name, entries)
        return [key for key, _ in edits]

    def must_keep(self, kind: str, key: str | None) -> bool:
        """Whether a resource may be missing only because it could not be read."""
        if not kind:
            return bool(self._bootstrap.problems)
        return self._bootstrap.is_unreadable(kind, key) or self._keep(kind, key)

    def recall(self, name: str) -> _Entries:
        """For a file that needs a merge of your own: what you gave to `remember` last time."""
        return self._records.get(name, {})

    def remember(self, name: str, entries: _Entries) -> None:
        """Store JSON objects by id, for the file of that name. An import may void them."""
        self._records[name] = entries
        if not self._dry_run and self._records != self._stored:
            self._file.save(self._records)
            self._stored = dict(self._records)


def _merge(
    file: _Document,
    wanted: Mapping[Key, ManagedValue],
    entries: _Entries,
    must_keep: Callable[[str, str | None], bool],
) -> tuple[_Entries, list[tuple[Key, Any]]]:
    """Edits `file`, and returns the edits and what to remember of each key.

    That is a digest of our value, and the user's value that it displaced.
    """
    known = {
        tuple(json.loads(key)): entry
        for key, entry in entries.items()
        if entry.keys() >= _ENTRY_FIELDS
    }
    written = [key for key, entry in known.items() if entry["digest"] != _digest(None)]
    wiped = all(file.get(key) is None for key in written)
    remembered, edits = {}, []

    def edit(key: Key, value: Any) -> None:
        file.put(key, value)
        edits.append((key, value))

    # Removals come first, since a new key may lie inside an old one.
    for key, entry in known.items():
        if key in wanted:
            continue
        current = file.get(key)
        if must_keep(*entry["owner"]):
            remembered[key] = entry
        elif entry["digest"] == _digest(current) and current != entry["displaced"]:
            edit(key, entry["displaced"])
    for key, want in wanted.items():
        last, current = known.get(key), file.get(key)
        displaced = last and last["displaced"]
        injected_anew = last is None or last["digest"] != _digest(want.value)
        gone = current is None and (wiped or want.essential)
        if current != want.value and (injected_anew or gone):
            if current is not None and (last is None or last["digest"] != _digest(current)):
                displaced = json.loads(json.dumps(current, default=str))
            edit(key, want.value)
        remembered[key] = {
            "digest": _digest(want.value),
            "owner": list(want.owner),
            "displaced": displaced,
        }
    return {json.dumps(key): entry for key, entry in remembered.items()}, edits


def _digest(value: Any) -> str:
    return hashlib.sha256(json.dumps(value, default=str).encode()).hexdigest()[:32]


def _describe(key: Key, value: Any, secret: bool) -> str:
    if key[-2:-1] == ("[]",):
        return f"{'add' if value else 'remove'} {key[-1]} in {'.'.join(key[:-2])}"
    if value is None:
        return f"remove {'.'.join(key)}"
    if isinstance(value, dict | list) and value:  # A secret may be anywhere inside.
        return f"set {'.'.join(key)}"
    hidden = secret or is_secret_name(key[-1])
    return f"set {'.'.join(key)} = {MASK if hidden else shorten(mask_secrets(str(value)), 80)}"


def _parse(data: Any) -> dict[str, _Entries]:
    return {
        name: {k: dict(entry) for k, entry in entries.items()} for name, entries in data.items()
    }
