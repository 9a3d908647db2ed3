"""Sets tenants up, and keeps their copies of the built-in skills up to date."""

import hashlib
import json
from collections.abc import Mapping
from pathlib import Path
from typing import Any

from clawmanager_client._base.clock import utc_text
from clawmanager_client._base.deadline import Deadline
from clawmanager_client.skills._files import tree_sha256
from clawmanager_client.skills._model import SkillError
from clawmanager_client.skills._sources.installer import SyncEvent
from clawmanager_client.skills._sources.reader import by_status, catalogue_of
from clawmanager_client.skills._sources.tenant import (
    SOUL,
    BucketTenant,
    Objects,
    by_skill,
    by_top_folder,
)
from clawmanager_client.skills._sources.tenant_manifest import Entries
from clawmanager_client.skills._sources.tree import read_folder

# An entry has this while its skill is written or removed, so that a sync that was cut short
# is not taken for the tenant's edit.
_UNFINISHED = {"hash": "", "source": "builtin", "user_modified": False}


def policy_for(tenant: BucketTenant) -> dict[str, Any]:
    """Confines a key to the tenant's prefix."""
    bucket = f"arn:aws:s3:::{tenant.bucket.name}"
    objects = ["s3:GetObject", "s3:PutObject", "s3:DeleteObject", "s3:AbortMultipartUpload"]
    statements: list[dict[str, Any]] = [
        {"Action": ["s3:GetBucketLocation"], "Resource": [bucket]},
        {
            "Action": ["s3:ListBucket"],
            "Resource": [bucket],
            "Condition": {"StringLike": {"s3:prefix": [f"{tenant.prefix}*"]}},
        },
        {"Action": objects, "Resource": [f"{bucket}/{tenant.prefix}*"]},
    ]
    return {"Version": "2012-10-17", "Statement": [{"Effect": "Allow", **s} for s in statements]}


class BuiltInSkills:
    def __init__(self, folder: Path, scratch: Path, deadline: Deadline) -> None:
        """They are copied to `scratch`, so that every tenant gets the same."""
        catalogue = catalogue_of(read_folder(folder), "builtin", version=by_status)
        if not catalogue.offers:
            raise SkillError(f"{folder} holds no SKILL.md")
        self._scratch = scratch
        self._hashes: dict[str, str] = {}
        self.warnings = catalogue.warnings
        for offer in catalogue.offers:
            if offer.refusal:
                raise SkillError(f"{folder}: {offer.name}: {offer.refusal}")
            offer.write_to(scratch / offer.name, deadline.check)
            self._hashes[offer.name] = tree_sha256(scratch / offer.name)
            self.warnings += [f"{offer.name}: {text}" for text in offer.left_out]

    def sync(self, tenant: BucketTenant, deadline: Deadline, *, dry_run: bool) -> list[SyncEvent]:
        objects = tenant.objects(deadline)
        plan = self._plan(tenant, tenant.entries(objects), objects)

        def claim(entries: Entries) -> None:
            plan.update(self._plan(tenant, entries, objects))  # A publisher may have come first.
            entries.update({name: dict(_UNFINISHED) for name in _changes(plan)})

        if _changes(plan) and not dry_run:
            tenant.manifest.edit(claim, deadline)
            folders = by_top_folder(objects)
            for name in _changes(plan):
                if name in self._hashes:
                    tenant.upload(self._scratch / name, name, folders[name], deadline)
                else:
                    tenant.delete(name, folders[name], deadline)
            written = tenant.objects(deadline)
            tenant.manifest.edit(lambda e: self._finish(e, _changes(plan), written), deadline)
        return list(plan.values())

    def _plan(
        self, tenant: BucketTenant, entries: Entries, objects: Objects
    ) -> dict[str, SyncEvent]:
        ours = [name for name, entry in entries.items() if entry.get("source") == "builtin"]
        nested = {folder.rpartition("/")[2] for folder in by_skill(objects) if "/" in folder}
        plan, folders = {}, by_top_folder(objects)
        for name in sorted({*self._hashes, *ours}):
            outcome, detail = self._judge(name, entries.get(name), folders[name])
            if outcome == "installed" and name in nested:
                outcome, detail = "kept", "the tenant has its own"
            plan[name] = SyncEvent(outcome, tenant.id, name, detail)
        return plan

    def _judge(self, name: str, entry: Mapping[str, Any] | None, files: Objects) -> tuple[str, str]:
        if entry is None and not files:
            return "installed", ""
        if entry is None or entry.get("source") != "builtin":
            return "kept", "the tenant has its own"
        if entry.get("hash") and not files:
            return "kept", "the tenant deleted it"
        if entry.get("user_modified") or entry.get("etags", _etags(files)) != _etags(files):
            return "kept", "the tenant modified it"
        if name not in self._hashes:
            return "removed", ""
        if entry.get("hash") == self._hashes[name]:
            return "unchanged", ""
        return "updated" if "SKILL.md" in files else "installed", ""

    def _finish(self, entries: Entries, names: list[str], objects: Objects) -> None:
        folders = by_top_folder(objects)
        for name in names:
            if not entries.get(name, {}).items() >= _UNFINISHED.items():
                continue
            if name not in self._hashes:
                del entries[name]
                continue
            # The ETags tell of an edit that was made in the bucket, as with `mc cp`.
            etags = _etags(folders[name])
            entries[name].update(hash=self._hashes[name], etags=etags, installed_at=utc_text())


def provision(
    tenant: BucketTenant, skills: BuiltInSkills | None, soul: bytes, deadline: Deadline
) -> list[SyncEvent]:
    """The last event is that of `SOUL.md`, which is written only if it is missing."""
    events = skills.sync(tenant, deadline, dry_run=False) if skills else []
    has_soul = SOUL in tenant.objects(deadline)
    is_new = not has_soul and tenant.bucket.write_if_unchanged(tenant.prefix + SOUL, soul, None)
    return [*events, SyncEvent("installed" if is_new else "kept", tenant.id, "SOUL.md")]


def _changes(plan: Mapping[str, SyncEvent]) -> list[str]:
    return [name for name, event in plan.items() if event.outcome not in ("kept", "unchanged")]


def _etags(files: Objects) -> str:
    etags = sorted((path, file.etag) for path, file in files.items())
    return hashlib.sha256(json.dumps(etags).encode()).hexdigest()
