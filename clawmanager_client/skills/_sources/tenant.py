"""A tenant's prefix in MinIO or S3: `<tenant>/<skill>/...`, `_soul/SOUL.md`, `.manifest.json`."""

import re
import tempfile
from collections import defaultdict
from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import replace
from pathlib import Path
from typing import Self

from clawmanager_client._base.clock import utc_text
from clawmanager_client._base.deadline import Deadline
from clawmanager_client._base.variables import Variables
from clawmanager_client.skills._files import portable_files, tree_sha256
from clawmanager_client.skills._model import TENANT, NameClash, SkillError
from clawmanager_client.skills._sources import tenant_manifest
from clawmanager_client.skills._sources.base import Catalogue, Offer, Source
from clawmanager_client.skills._sources.bucket import Bucket, Object, ObjectStore
from clawmanager_client.skills._sources.reader import by_status, catalogue_of
from clawmanager_client.skills._sources.tenant_manifest import Damaged, Entries, TenantManifest
from clawmanager_client.skills._sources.tree import read_folder

SOUL = "_soul/SOUL.md"
TENANT_ID = re.compile(r"\w[\w.-]*", re.ASCII)
Objects = dict[str, Object]
_LISTING_SECONDS = 1800


class NotFound(SkillError):
    pass


class BucketTenant(Source):
    name = TENANT

    def __init__(self, bucket: ObjectStore, tenant_id: str) -> None:
        self.bucket, self.id = bucket, tenant_id
        self.prefix = f"{tenant_id}/"  # Without the slash, `acme` would see `acme-2`.
        self.manifest = TenantManifest(bucket, self.prefix)

    @classmethod
    def from_env(cls, env: Variables) -> Self:
        tenant_id = env.text(variable := "CLAWMANAGER_SKILLS_TENANT_ID")
        if tenant_id and not TENANT_ID.fullmatch(tenant_id):
            env.problems.append(f"{variable} may hold only letters, digits and ._-")
        return cls(Bucket(env), tenant_id)

    def catalogue(self, scratch: Path, deadline: Deadline) -> Catalogue:
        objects, catalogue = self.objects(deadline), Catalogue([])
        entries: Entries | None = None
        try:
            entries = self.entries(objects)
        except Damaged:
            warning = f"{tenant_manifest.NAME} is damaged, so every skill counts as community"
            catalogue.warnings.append(warning)
        places = places_of(skills := by_skill(objects))
        for folder, files in skills.items():
            if places[name := folder.rpartition("/")[2]] != folder:
                catalogue.warnings.append(f"{folder} is left out: {places[name]} has that name")
                continue
            origin = str((entries or {}).get(name, {}).get("source"))
            # The manifest can lower a skill's trust. It cannot raise it: tenants write to it.
            trust = "community" if entries is None or "://" in origin else "trusted"
            offer = self._offer(folder, files, trust)
            # With the manifest damaged, any may be a built-in one, so none displaces the bundle's.
            is_built_in = entries is None or origin == "builtin"
            catalogue.offers.append(replace(offer, is_built_in=is_built_in))
        if SOUL in objects:
            catalogue.soul = self._offer("_soul", {"SOUL.md": objects[SOUL]}, "trusted")
        return catalogue

    def objects(self, deadline: Deadline) -> Objects:
        return self.bucket.objects(self.prefix, deadline)

    def exists(self) -> bool:
        objects = self.objects(Deadline(_LISTING_SECONDS))
        return tenant_manifest.NAME in objects or SOUL in objects or bool(by_skill(objects))

    def entries(self, objects: Objects) -> Entries:
        return self.manifest.entries(objects.get(tenant_manifest.NAME))

    def publish(
        self, folder: Path, name: str, deadline: Deadline, *, keep_others: bool = False
    ) -> tuple[int, Sequence[str]]:
        """Upload the visible files. Returns their number, and what was left out.

        The other files of a skill of that name are deleted, unless `keep_others` is set.
        """
        if not (folder / "SKILL.md").is_file():
            raise SkillError(f"{folder} has no SKILL.md")
        offers = catalogue_of(read_folder(folder), "trusted", version=by_status).offers
        for refusal in filter(None, (offer.refusal for offer in offers)):
            raise SkillError(f"{folder}: {refusal}")
        (offer,) = offers
        objects = self.objects(deadline)
        self.entries(objects)  # Nothing is uploaded beside a damaged manifest.
        skills = by_skill(objects)
        place = places_of(skills).get(name, name)
        if any(other.startswith(f"{place}/") for other in skills):
            raise NameClash(f"{name} is a folder that holds other skills")
        before = {} if keep_others else skills.get(place) or by_top_folder(objects)[name]
        with tempfile.TemporaryDirectory() as scratch:
            offer.write_to(copy := Path(scratch, "skill"), deadline.check)
            count = self.upload(copy, place, before, deadline)
            sha256 = "" if keep_others else tree_sha256(copy)

        def note(entries: Entries) -> None:
            mark = {"replaces_builtin": True} if _is_built_in(entries.get(name, {})) else {}
            entry = {"hash": sha256, "source": "user", "user_modified": True}
            entries[name] = {**entry, **mark, "installed_at": utc_text()}

        self.manifest.edit(note, deadline)
        return count, offer.left_out

    def upload(self, folder: Path, name: str, before: Objects, deadline: Deadline) -> int:
        """Replace the files that the skill had `before`. `.env` and the like stay here."""
        files = portable_files(folder)
        # MinIO cannot hold a file and a folder of one name.
        folders, stale = {f for path in files for f in _above(path)}, before.keys() - files.keys()
        in_the_way = {p for p in stale if p in folders or any(f in files for f in _above(p))}
        self.delete(name, in_the_way, deadline)
        # SKILL.md goes last, so that a new skill is not seen until it is whole.
        for path in sorted(files, key=lambda path: path == "SKILL.md"):
            deadline.check()
            self.bucket.upload(f"{self.prefix}{name}/{path}", Path(files[path].path))
        self.delete(name, stale - in_the_way, deadline)
        return len(files)

    def unpublish(self, name: str, deadline: Deadline) -> int:
        objects = self.objects(deadline)
        self.entries(objects)
        skills = by_skill(objects)
        folders = [name] if name in skills else [f for f in skills if f.rpartition("/")[2] == name]
        if len(folders) != 1:
            raise SkillError(f"the tenant has {len(folders) or 'no'} skills called {name!r}")
        self.delete(folders[0], skills[folders[0]], deadline)

        def forget(entries: Entries) -> None:
            entry = entries.pop(key := name.rpartition("/")[2], {})
            if _is_built_in(entry):  # Otherwise the next tenant sync would add it.
                entries[key] = {**entry, "source": "builtin", "user_modified": True}

        self.manifest.edit(forget, deadline)
        return len(skills[folders[0]])

    def delete(self, folder: str, paths: Iterable[str], deadline: Deadline) -> None:
        for path in sorted(paths, key=lambda path: path != "SKILL.md"):
            deadline.check()
            self.bucket.delete(f"{self.prefix}{folder}/{path}")

    def _offer(self, folder: str, files: Objects, trust: str) -> Offer:
        return Offer(
            folder.rpartition("/")[2],
            trust,
            {path: file.etag for path, file in files.items()},
            sum(file.size for file in files.values()),
            lambda path: self.bucket.read(f"{self.prefix}{folder}/{path}"),
        )


def tenants_in(bucket: ObjectStore) -> list[BucketTenant]:
    """The bucket may hold other folders too."""
    tenants = (BucketTenant(bucket, name) for name in bucket.folders() if TENANT_ID.fullmatch(name))
    return [tenant for tenant in tenants if tenant.exists()]


def places_of(skills: Iterable[str]) -> dict[str, str]:
    """Each skill's folder, by name. Of two with one name, the one nearer the top counts."""
    places: dict[str, str] = {}
    for folder in sorted(skills, key=lambda folder: folder.count("/")):
        places.setdefault(folder.rpartition("/")[2], folder)
    return places


def by_top_folder(objects: Objects) -> defaultdict[str, Objects]:
    folders: defaultdict[str, Objects] = defaultdict(dict)
    for key, file in objects.items():
        folder, _, path = key.partition("/")
        folders[folder][path] = file
    return folders


def by_skill(objects: Objects) -> dict[str, Objects]:
    """Group the objects under the outermost folders that have a `SKILL.md`."""
    folders = {key.removesuffix("/SKILL.md") for key in objects if key.endswith("/SKILL.md")}
    skills: dict[str, Objects] = {}
    for key, facts in sorted(objects.items()):
        if folder := next((folder for folder in _above(key) if folder in folders), None):
            skills.setdefault(folder, {})[key[len(folder) + 1 :]] = facts
    return skills


def _above(key: str) -> Iterator[str]:
    """Its folders, the outermost first."""
    return (key[: slash.start()] for slash in re.finditer("/", key))


def _is_built_in(entry: Mapping[str, object]) -> bool:
    return entry.get("source") == "builtin" or bool(entry.get("replaces_builtin"))
