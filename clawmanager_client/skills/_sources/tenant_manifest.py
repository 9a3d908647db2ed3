"""A tenant's `.manifest.json`, which several publishers may edit at once."""

import json
from collections.abc import Callable
from typing import Any

from clawmanager_client._base.backoff import Backoff
from clawmanager_client._base.clock import utc_text
from clawmanager_client._base.deadline import Deadline
from clawmanager_client.skills._model import SkillError
from clawmanager_client.skills._sources.bucket import BucketError, Object, ObjectStore

NAME = ".manifest.json"
Entries = dict[str, dict[str, Any]]
_MOST_BYTES = 8 << 20
_ATTEMPTS = 50


class Damaged(SkillError):
    pass


class TenantManifest:
    def __init__(self, bucket: ObjectStore, prefix: str) -> None:
        self._bucket = bucket
        self._key = prefix + NAME

    def entries(self, listed: Object | None) -> Entries:
        """`listed` is what a listing says of the file."""
        return self._read(listed)[1]

    def edit(self, change: Callable[[Entries], object], deadline: Deadline) -> None:
        """`change` is called again, on the new entries, if another writer came first."""
        backoff = Backoff(cap=1, first=0.05)
        for _ in range(_ATTEMPTS):
            listed = self._bucket.objects(self._key, deadline).get("")
            document, entries = self._read(listed)
            change(entries)
            if isinstance(document, list):  # It keeps the shape that it has.
                document = [_in_list_shape(name, entry) for name, entry in entries.items()]
            else:
                document.update(skills=entries, synced_at=utc_text())
            data = json.dumps(document, indent=2).encode()
            if self._bucket.write_if_unchanged(self._key, data, listed):
                return
            deadline.sleep(backoff.after())
        raise BucketError(f"others keep changing the tenant's {NAME}; try again")

    def _read(self, listed: Object | None) -> tuple[Any, Entries]:
        if listed is None:
            return {"version": 1}, {}
        try:
            if listed.size > _MOST_BYTES:
                raise ValueError
            document = json.loads(b"".join(self._bucket.read(self._key)))
            if isinstance(document, list):
                return document, {item["name"]: {**item} for item in document}
            return document, {n: {**item} for n, item in (document.get("skills") or {}).items()}
        except (ValueError, RecursionError, AttributeError, LookupError, TypeError):
            raise Damaged(f"the tenant's {NAME} is damaged; mend or delete it first") from None


def _in_list_shape(name: str, entry: dict[str, Any]) -> dict[str, Any]:
    fields = {"installed" if key == "installed_at" else key: item for key, item in entry.items()}
    return {"name": name, **fields}
