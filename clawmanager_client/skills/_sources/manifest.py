"""`sources.json`: what each source gave us, and which hubs were added by hand."""

from dataclasses import asdict, dataclass, field
from datetime import UTC, datetime
from typing import Any

from clawmanager_client._base.state_file import StateFile
from clawmanager_client.skills._store.store import SkillStore


def now() -> str:
    return f"{datetime.now(UTC):%Y-%m-%dT%H:%M:%SZ}"


@dataclass
class Entry:
    source: str
    hash: str
    """The SHA-256 of what was installed."""
    files: dict[str, str]
    """The source's version of each file."""
    installed_at: str = field(default_factory=now)
    user_modified: bool = False


@dataclass
class Added:
    trust: str
    names: list[str]


class SourceManifest:
    def __init__(self, store: SkillStore) -> None:
        self._file = StateFile(store.state_dir / "sources.json", store.owner)
        self.skills: dict[str, Entry] = {}
        self.soul: Entry | None = None
        self.added: dict[str, Added] = {}
        """By the hub's address."""
        self.blocked: dict[str, list[str]] = {}
        """By skill: a digest of the version that the scan blocked, and why."""
        self._file.load(self._take)

    def save(self) -> None:
        self._file.save(
            {
                "skills": {name: asdict(entry) for name, entry in self.skills.items()},
                "soul": self.soul and asdict(self.soul),
                "added": {address: asdict(added) for address, added in self.added.items()},
                "blocked": self.blocked,
                "synced_at": now(),
            }
        )

    def _take(self, data: Any) -> None:
        self.skills, self.soul, self.added, self.blocked = (
            {name: Entry(**entry) for name, entry in data["skills"].items()},
            Entry(**data["soul"]) if data["soul"] else None,
            {address: Added(**added) for address, added in data["added"].items()},
            dict(data["blocked"]),
        )
