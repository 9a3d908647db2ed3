"""`sources.json`: what each source gave us, and which hubs were added by hand.

The store's ledger changes together with each folder, and this file only afterwards. So the work
that is under way is noted here first, and `catch_up` learns from the ledger how far it got.
"""

import hashlib
from contextlib import suppress
from dataclasses import asdict, dataclass, field
from typing import Any

from clawmanager_client._base.clock import utc_text
from clawmanager_client._base.state_file import StateFile
from clawmanager_client.skills._store.store import SkillStore


@dataclass
class Synced:
    source: str
    hash: str
    """The SHA-256 of what was installed."""
    files: dict[str, str]
    """The source's version of each file."""
    installed_at: str = field(default_factory=utc_text)
    user_modified: bool = False


@dataclass
class Added:
    trust: str
    names: list[str]


@dataclass
class Adding:
    address: str
    source: str
    trust: str
    names: list[str]


class SourceManifest:
    def __init__(self, store: SkillStore) -> None:
        self._store = store
        self._file = StateFile(store.state_dir / "sources.json", store.owner)
        self.skills: dict[str, Synced] = {}
        self.soul: Synced | None = None
        self.added: dict[str, Added] = {}
        """By the hub's address."""
        self.blocked: dict[str, list[str]] = {}
        """By skill: a digest of the version that the scan blocked, and why."""
        self.installing: list[str] = []
        self.withdrawing: list[str] = []
        self.adding: Adding | None = None
        self.next_soul: Synced | None = None
        self._file.load(self._take)

    def catch_up(self) -> None:
        """Take over what has been done of the work that was under way."""
        root, installing = self._store.layout.roots[0], set(self.installing)
        records = {p.name: r for p, r in self._store.records().items() if p.parent == root}
        for name, record in records.items():
            entry, source = self.skills.get(name), record.origin.source
            is_news = not entry or (entry.source, entry.hash) != (source, record.tree_sha256)
            if is_news and record.is_synced and (not record.absent or name in installing):
                self.skills[name] = Synced(source, record.tree_sha256, {})
        for name in set(self.withdrawing) - records.keys():
            self.skills.pop(name, None)
        if adding := self.adding:
            entries = ((name, self.skills.get(name)) for name in adding.names)
            names = {name for name, entry in entries if entry and entry.source == adding.source}
            self.unfollow(names)
            if names:
                before = self.added.get(adding.address, Added(adding.trust, [])).names
                self.added[adding.address] = Added(adding.trust, sorted({*before, *names}))
        if self.next_soul and (persona := self._store.layout.persona):
            with suppress(OSError):
                if hashlib.sha256(persona.path.read_bytes()).hexdigest() == self.next_soul.hash:
                    self.soul = self.next_soul
        self.installing, self.withdrawing, self.adding, self.next_soul = [], [], None, None

    def unfollow(self, names: set[str]) -> None:
        """A hub is forgotten with the last of its skills."""
        for address, added in list(self.added.items()):
            added.names = [name for name in added.names if name not in names]
            if not added.names:
                del self.added[address]

    def save(self) -> None:
        self._file.save(
            {
                "skills": {name: vars(entry) for name, entry in self.skills.items()},
                "soul": self.soul and asdict(self.soul),
                "added": {address: asdict(added) for address, added in self.added.items()},
                "blocked": self.blocked,
                "under_way": {
                    "installing": self.installing,
                    "withdrawing": self.withdrawing,
                    "adding": self.adding and asdict(self.adding),
                    "soul": self.next_soul and asdict(self.next_soul),
                },
                "synced_at": utc_text(),
            }
        )

    def _take(self, data: Any) -> None:
        self.skills, self.soul, self.added, self.blocked = (
            {name: Synced(**entry) for name, entry in data["skills"].items()},
            Synced(**data["soul"]) if data["soul"] else None,
            {address: Added(**added) for address, added in data["added"].items()},
            dict(data["blocked"]),
        )
        if work := data.get("under_way"):
            self.installing, self.withdrawing = list(work["installing"]), list(work["withdrawing"])
            self.adding = Adding(**work["adding"]) if work["adding"] else None
            self.next_soul = Synced(**work["soul"]) if work["soul"] else None
