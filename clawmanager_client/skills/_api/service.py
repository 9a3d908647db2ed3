"""What each route does to the bucket. Every method blocks, and is safe on any thread."""

from contextlib import suppress
from functools import lru_cache
from typing import Any

from clawmanager_client._base.deadline import Deadline
from clawmanager_client.models import skills_api as wire
from clawmanager_client.skills._api.keys import Keys
from clawmanager_client.skills._api.lock import WORK_SECONDS, tenant_lock
from clawmanager_client.skills._api.upload import MOST_BODY_BYTES, Upload
from clawmanager_client.skills._manifest import parse_manifest
from clawmanager_client.skills._model import NameClash, SkillError, SkillManifest
from clawmanager_client.skills._sources.bucket import NoSuchObject, ObjectStore
from clawmanager_client.skills._sources.installer import SyncEvent
from clawmanager_client.skills._sources.provisioning import BuiltInSkills, provision
from clawmanager_client.skills._sources.tenant import (
    TENANT_ID,
    BucketTenant,
    NotFound,
    Objects,
    by_skill,
    places_of,
)
from clawmanager_client.skills._sources.tenant_manifest import Entries


class Service:
    def __init__(self, bucket: ObjectStore, built_in: BuiltInSkills | None, soul: bytes) -> None:
        self.bucket, self.built_in = bucket, built_in
        self._soul = soul
        self._keys = Keys(bucket)
        self._manifest_at = lru_cache(maxsize=10_000)(self._read_manifest)

    def tenant_of(self, key: str) -> BucketTenant | None:
        tenant_id = self._keys.tenant_of(key, _deadline())
        return BucketTenant(self.bucket, tenant_id) if tenant_id else None

    def list_skills(self, tenant: BucketTenant) -> wire.SkillList:
        objects = tenant.objects(_deadline())
        entries, skills, found = tenant.entries(objects), by_skill(objects), []
        for name, folder in sorted(places_of(skills).items()):
            with suppress(NoSuchObject):  # It was deleted just now.
                key, etag = f"{tenant.prefix}{folder}/SKILL.md", skills[folder]["SKILL.md"].etag
                found.append(wire.Skill(**_summary(name, self._manifest_at(key, etag), entries)))
        return wire.SkillList(tenant=tenant.id, skills=found)

    def get_skill(self, tenant: BucketTenant, name: str) -> wire.SkillDetails:
        objects = tenant.objects(_deadline())
        folder, files = _find(name, objects)
        if files["SKILL.md"].size > MOST_BODY_BYTES:
            raise SkillError("its SKILL.md is over the limit of 16 MiB")
        content = b"".join(self.bucket.read(f"{tenant.prefix}{folder}/SKILL.md"))
        summary = _summary(name, parse_manifest("SKILL.md", content), tenant.entries(objects))
        text = content.decode(errors="replace")
        return wire.SkillDetails(**summary, content=text, files=sorted(files))

    def put_skill(self, tenant: BucketTenant, name: str, upload: Upload) -> wire.StoredSkill:
        with tenant_lock(self.bucket, tenant.id) as deadline:
            tenant.publish(upload.folder, name, deadline, keep_others=not upload.is_archive)
        summary = _summary(name, upload.manifest, {name: {"user_modified": True}})
        return wire.StoredSkill(**summary, warnings=upload.warnings)

    def delete_skill(self, tenant: BucketTenant, name: str) -> None:
        with tenant_lock(self.bucket, tenant.id) as deadline:
            tenant.unpublish(_find(name, tenant.objects(deadline))[0], deadline)

    def create_tenant(self, tenant_id: str) -> wire.NewKey:
        with tenant_lock(self.bucket, tenant_id) as deadline:
            if self._is_taken(tenant_id):
                raise NameClash(f"it exists; for a key, POST /v1/tenants/{tenant_id}/keys")
            provision(BucketTenant(self.bucket, tenant_id), self.built_in, self._soul, deadline)
            return self._keys.issue(tenant_id)

    def issue_key(self, tenant_id: str) -> wire.NewKey:
        return self._keys.issue(self._known(tenant_id))

    def list_keys(self, tenant_id: str) -> wire.KeyList:
        return wire.KeyList(keys=self._keys.of(self._known(tenant_id), _deadline()))

    def revoke_key(self, tenant_id: str, key_id: str) -> None:
        if not self._keys.revoke(self._known(tenant_id), key_id, _deadline()):
            raise NotFound("the tenant has no key with that id")

    def sync(self, tenant: BucketTenant) -> list[SyncEvent]:
        assert self.built_in is not None
        events = self.built_in.sync(tenant, _deadline(), dry_run=True)
        if all(event.outcome in ("kept", "unchanged") for event in events):
            return events  # Most starts change nothing, and need hold up no writer.
        with tenant_lock(self.bucket, tenant.id) as deadline:
            return self.built_in.sync(tenant, deadline, dry_run=False)

    def _known(self, tenant_id: str) -> str:
        if not (TENANT_ID.fullmatch(tenant_id) and self._is_taken(tenant_id)):
            raise NotFound("there is no such tenant")
        return tenant_id

    def _is_taken(self, tenant_id: str) -> bool:
        """Keys count too, or those of a deleted tenant would open the next one with its id."""
        objects = BucketTenant(self.bucket, tenant_id).objects(_deadline())
        return bool(objects or self._keys.of(tenant_id, _deadline()))

    def _read_manifest(self, key: str, _etag: str) -> SkillManifest:
        return parse_manifest("SKILL.md", next(self.bucket.read(key), b""))


def _deadline() -> Deadline:
    return Deadline(WORK_SECONDS)


def _find(name: str, objects: Objects) -> tuple[str, Objects]:
    """A name is only looked up in the tenant's listing, and never made into a path."""
    skills = by_skill(objects)
    if (folder := places_of(skills).get(name)) is None:
        raise NotFound("there is no such skill")
    return folder, skills[folder]


def _summary(name: str, manifest: SkillManifest, entries: Entries) -> dict[str, Any]:
    entry = entries.get(name, {"user_modified": True})  # One that was copied into the bucket.
    return {
        "name": name,
        "description": manifest.description,
        "version": manifest.version,
        "source": str(entry.get("source") or "user"),
        "user_modified": bool(entry.get("user_modified")),
    }
