"""Merges three ways: what is injected now, what we wrote last, and what the file holds."""

import hashlib
import json
from collections.abc import Callable, Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path
from typing import Any, Protocol

from clawmanager_client._base.state_file import StateFile
from clawmanager_client._base.text import MASK, is_secret_name, mask_secrets, shorten
from clawmanager_client.toolkit._user_file import FileError, Key, as_key

_Entries = dict[str, dict[str, Any]]
_ENTRY_FIELDS = {"digest", "owner", "displaced"}
_UNDER_WAY = " (being written)"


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
    text: str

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
    is_guess: bool = False
    """Whether a value that the user has there already is the better one, and stays."""


class ManagedKeys:
    """Keeps injected values in files that the user edits too.

    If the user edits or deletes a value, it is left alone until ClawManager sends a different one.
    A value that is no longer injected is removed, and the user's value that it replaced comes
    back. If the user had the very same value, it counts as ours, unless it is `public` and its
    owner replaced another of theirs. Every other key is untouched.

    Make one in each `Runtime.apply`, from `self.state_dir` and the bootstrap. With `dry_run` it
    writes nothing. `keep(kind, key)` can name more resources whose values must stay for now.
    """

    changes: list[str]
    """What has changed so far, in words that hold no secret. Put it in `Applied.changes`."""
    overridden: list[str]
    """The values that the user has edited or deleted, in words. Put it in `Applied.warnings`."""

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
        self.changes, self.overridden = [], []

    def apply(
        self, file: _Document, wanted: Mapping[Any, Any], *, private: bool = False
    ) -> list[Key]:
        """Merge `wanted` into a file of this toolkit, save it, and return the changed keys.

        `wanted` has every value that this file should get, by key. Call this once for each file,
        even if it should get none. Files are told apart by their names. Raises `FileError`.
        """
        return self.apply_together((file, wanted), private=[file] if private else [])[0]

    def apply_together(
        self, *wanted: tuple[_Document, Mapping[Key, Any]], private: Sequence[_Document] = ()
    ) -> list[list[Key]]:
        """Like `apply`, for files that must change together or not at all. They are saved in order.

        If the process is killed on the way, the next run finishes the work and loses nothing.
        """
        plans = [self._plan(file, values) for file, values in wanted]
        if not self._dry_run:
            # The intent is recorded first, since only it holds the values that are displaced.
            self._store({p.name + _UNDER_WAY: p.entries for p in plans if p.edits})
            _save_all(plans, private)
        for plan in plans:
            self._records.pop(plan.name + _UNDER_WAY, None)
            self.changes += plan.changes
            self.overridden += plan.overridden
        self._store({plan.name: plan.entries for plan in plans})
        return [plan.edits for plan in plans]

    def adopt(self, file: _Document, owners: Mapping[Key, tuple[str, str | None]]) -> None:
        """Treat these keys as ours, because an earlier agent wrote them. Call it before `apply`.

        It has no effect on a file that has been applied to before.
        """
        entries = {
            json.dumps(as_key(key)): {
                "digest": _digest(value),
                "owner": list(owner),
                "displaced": None,
            }
            for key, owner in owners.items()
            if (value := file.get(key)) is not None
        }
        self._records.setdefault(file.path.name, entries)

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
        self._store({name: entries})

    def _store(self, records: Mapping[str, _Entries]) -> None:
        self._records.update(records)
        if not self._dry_run and self._records != self._stored:
            self._file.save(self._records)
            self._stored = dict(self._records)

    def _plan(self, file: _Document, wanted: Mapping[Key, Any]) -> "_Plan":
        name = file.path.name
        known = _by_key(self.recall(name))
        for key, entry in _by_key(self.recall(name + _UNDER_WAY)).items():
            if entry["digest"] == _digest(file.get(key)):  # An interrupted run did write it.
                known[key] = entry
                # The next intent replaces that one, so its record must stand by itself.
                self._records[name] = {**self.recall(name), json.dumps(key): entry}
        values = {
            as_key(k): v if isinstance(v, ManagedValue) else ManagedValue(v)
            for k, v in wanted.items()
        }
        return _Plan(file, values, known, self.must_keep)


class _Plan:
    """Edits a file in memory, and works out what to remember of each key.

    That is a digest of our value, its owner, and the user's value that it displaced.
    """

    def __init__(
        self,
        file: _Document,
        wanted: Mapping[Key, ManagedValue],
        known: Mapping[Key, dict[str, Any]],
        must_keep: Callable[[str, str | None], bool],
    ) -> None:
        self.file, self.name, self.text_before = file, file.path.name, file.text
        self.entries: _Entries = {}
        self.edits: list[Key] = []
        self.changes: list[str] = []
        self.overridden: list[str] = []
        written = [key for key, entry in known.items() if entry["digest"] != _digest(None)]
        self._is_wiped = all(file.get(key) is None for key in written)
        # Removals come first, since a new key may lie inside an old one.
        for key, last in known.items():
            if key not in wanted and must_keep(*last["owner"]):
                self.entries[json.dumps(key)] = last
            elif key not in wanted and last["digest"] == _digest(file.get(key)):
                self._edit(key, ManagedValue(last["displaced"]))
        for key, want in wanted.items():
            self._merge(key, want, known.get(key))
        # Where the user's own settings will come back, so must those that equal ours: a bot's
        # token without its list of groups would be a wider bot.
        replaced = {tuple(e["owner"]) for e in self.entries.values() if e["displaced"] is not None}
        for key in wanted.keys() - known.keys() - set(self.edits):
            if wanted[key].public and wanted[key].owner in replaced and not wanted[key].is_guess:
                self.entries[json.dumps(key)]["displaced"] = wanted[key].value
        file.text  # noqa: B018  # This raises if the edits cannot be made.

    def _merge(self, key: Key, want: ManagedValue, last: dict[str, Any] | None) -> None:
        current, displaced = self.file.get(key), last and last["displaced"]
        if want.is_guess and last is None and current is not None:
            return
        injected_anew = last is None or last["digest"] != _digest(want.value)
        gone = current is None and (self._is_wiped or want.essential)
        if current != want.value and (injected_anew or gone):
            if current is not None and (last is None or last["digest"] != _digest(current)):
                displaced = json.loads(json.dumps(current, default=str))
            self._edit(key, want)
        elif current != want.value:
            done = "deleted" if current is None else "edited"
            self.overridden.append(f"{self.name}: {'.'.join(key)} was {done}, and is left so")
        entry = {"digest": _digest(want.value), "owner": list(want.owner), "displaced": displaced}
        self.entries[json.dumps(key)] = entry

    def _edit(self, key: Key, want: ManagedValue) -> None:
        if self.file.get(key) != want.value:
            self.file.put(key, want.value)
            self.edits.append(key)
            self.changes.append(f"{self.name}: {_describe(key, want.value, not want.public)}")


def _save_all(plans: Sequence[_Plan], private: Sequence[_Document]) -> None:
    for done, plan in enumerate(plans):
        try:
            plan.file.save(private=plan.file in private)
        except FileError:
            for saved in plans[:done]:
                with suppress(FileError):
                    saved.file.text = saved.text_before
                    saved.file.save()
            raise


def _by_key(entries: _Entries) -> dict[Key, dict[str, Any]]:
    return {tuple(json.loads(k)): e for k, e in entries.items() if e.keys() >= _ENTRY_FIELDS}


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
