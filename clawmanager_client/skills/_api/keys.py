"""Tenants' keys. `.keys/<tenant>/<SHA-256 of the key>` exists for as long as a key is valid."""

import hashlib
import json
import re
import secrets

from clawmanager_client._base.clock import utc_text
from clawmanager_client._base.deadline import Deadline
from clawmanager_client.models import skills_api as wire
from clawmanager_client.skills._sources.bucket import BucketError, ObjectStore
from clawmanager_client.skills._sources.tenant import TENANT_ID

# A key names its tenant, so that one lookup checks it. It is too random to need a slow hash.
_KEY = re.compile(rf"hk_(?=.{{1,320}}$)({TENANT_ID.pattern})_[0-9a-f]{{64}}", re.ASCII)
_ID_LENGTH = 16


class Keys:
    def __init__(self, bucket: ObjectStore) -> None:
        self._bucket = bucket

    def tenant_of(self, key: str, deadline: Deadline) -> str | None:
        found = _KEY.fullmatch(key)
        is_valid = found and "" in self._bucket.objects(_prefix(found[1]) + _hash(key), deadline)
        return found[1] if found and is_valid else None

    def issue(self, tenant_id: str) -> wire.NewKey:
        key = f"hk_{tenant_id}_{secrets.token_hex(32)}"
        record = {"format": 1, "created_at": utc_text()}
        place = _prefix(tenant_id) + _hash(key)
        if not self._bucket.write_if_unchanged(place, json.dumps(record).encode(), None):
            raise BucketError("the key could not be stored")
        fields = {"id": _hash(key)[:_ID_LENGTH], "tenant": tenant_id, "api_key": key}
        return wire.NewKey.model_validate({**fields, "created_at": record["created_at"]})

    def of(self, tenant_id: str, deadline: Deadline) -> list[wire.Key]:
        keys = []
        for name in self._bucket.objects(_prefix(tenant_id), deadline):
            record = json.loads(b"".join(self._bucket.read(_prefix(tenant_id) + name)))
            keys.append(wire.Key(id=name[:_ID_LENGTH], created_at=record["created_at"]))
        return sorted(keys, key=lambda key: key.created_at)

    def revoke(self, tenant_id: str, key_id: str, deadline: Deadline) -> bool:
        """False if there is no such key."""
        names = self._bucket.objects(_prefix(tenant_id), deadline)
        chosen = [name for name in names if name[:_ID_LENGTH] == key_id]
        for name in chosen:
            self._bucket.delete(_prefix(tenant_id) + name)
        return bool(chosen)


def _prefix(tenant_id: str) -> str:
    return f".keys/{tenant_id}/"  # No tenant's id starts with a dot, so no tenant can reach it.


def _hash(key: str) -> str:
    return hashlib.sha256(key.encode()).hexdigest()
