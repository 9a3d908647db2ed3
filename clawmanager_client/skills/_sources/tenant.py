"""A tenant's prefix in MinIO or S3: `<tenant>/<skill>/...`, `_soul/SOUL.md`, `.manifest.json`."""

import io
import json
import re
from collections.abc import Iterator
from contextlib import contextmanager
from datetime import UTC, datetime
from functools import cached_property
from pathlib import Path
from typing import TYPE_CHECKING, Any
from urllib.parse import unquote

from clawmanager_client._base.deadline import Deadline
from clawmanager_client._base.extras import missing_extra
from clawmanager_client._base.text import mask_secrets
from clawmanager_client._base.variables import Variables, is_http_url
from clawmanager_client._wire.proxy import proxy_for
from clawmanager_client._wire.settings import ca_file_for
from clawmanager_client.skills._files import CHUNK, portable_files, tree_sha256
from clawmanager_client.skills._model import SkillError
from clawmanager_client.skills._sources.base import Catalogue, Offer, Source

if TYPE_CHECKING:
    from minio import Minio

_MANIFEST = ".manifest.json"
_MANIFEST_BYTES = 8 << 20
_Objects = dict[str, tuple[str, int]]  # By key below the prefix: the ETag and the size.


class Tenant(Source):
    name = "tenant"

    def __init__(self, env: Variables) -> None:
        tenant = env.text("CLAWMANAGER_SKILLS_TENANT_ID")
        if tenant and not re.fullmatch(r"\w[\w.-]*", tenant, re.ASCII):
            env.problems.append(
                "CLAWMANAGER_SKILLS_TENANT_ID may hold only letters, digits and ._-"
            )
        self._prefix = f"{tenant}/"  # Without the slash, `acme` would see `acme-2`.
        endpoint = env.text("MINIO_ENDPOINT").rstrip("/")
        scheme = "https" if env.flag("MINIO_USE_SSL") else "http"
        self._url = endpoint if "://" in endpoint else f"{scheme}://{endpoint}"
        if endpoint and (not is_http_url(self._url) or self._url.count("/") > 2):
            env.problems.append("MINIO_ENDPOINT must look like host:9000")
        self._keys = env.text("MINIO_ACCESS_KEY"), env.text("MINIO_SECRET_KEY")
        self._bucket = env.text("MINIO_BUCKET", default="hermes-skills")
        self._region = env.text("MINIO_REGION", default="") or None
        self._proxy, self._ca_file = proxy_for(self._url, env), ca_file_for(self._url, env)

    def catalogue(self, scratch: Path, deadline: Deadline) -> Catalogue:
        objects = self._list("", deadline)
        catalogue = Catalogue([])
        origins: dict[str, Any] | None = None
        try:
            origins = _origins(self._manifest(objects))
        except ValueError:
            catalogue.warnings.append(f"{_MANIFEST} is damaged, so every skill counts as community")
        for folder, files in _by_skill(objects).items():
            name = folder.rpartition("/")[2]
            # The manifest can lower a skill's trust. It cannot raise it: tenants write to it.
            from_a_hub = origins is None or "://" in str(origins.get(name, ""))
            catalogue.offers.append(
                self._offer(folder, files, "community" if from_a_hub else "trusted")
            )
        if "_soul/SOUL.md" in objects:
            catalogue.soul = self._offer("_soul", {"SOUL.md": objects["_soul/SOUL.md"]}, "trusted")
        return catalogue

    def publish(self, folder: Path, name: str, deadline: Deadline) -> int:
        """Upload the visible files, and return their number. `.env` and the like stay here."""
        files = portable_files(folder)
        if "SKILL.md" not in files:
            raise SkillError(f"{folder} has no SKILL.md")
        manifest = self._manifest_to_edit(deadline)
        before = self._list(f"{name}/", deadline)
        with self._own_errors():
            # SKILL.md goes last, so that a new skill is not seen until it is whole.
            for path in sorted(files, key=lambda path: path == "SKILL.md"):
                deadline.check()
                self._client.fput_object(
                    self._bucket, f"{self._prefix}{name}/{path}", files[path].path
                )
        self._delete([key for key in before if key.removeprefix(f"{name}/") not in files])
        self._write_manifest(manifest, name, tree_sha256(folder))
        return len(files)

    def unpublish(self, name: str, deadline: Deadline) -> int:
        manifest = self._manifest_to_edit(deadline)
        skills = _by_skill(self._list("", deadline))
        folders = [name] if name in skills else [f for f in skills if f.rpartition("/")[2] == name]
        if len(folders) != 1:
            raise SkillError(f"the tenant has {len(folders) or 'no'} skills called {name!r}")
        paths = sorted(skills[folders[0]], key=lambda path: path != "SKILL.md")
        self._delete([f"{folders[0]}/{path}" for path in paths])
        self._write_manifest(manifest, name.rpartition("/")[2], None)
        return len(paths)

    def _offer(self, folder: str, files: _Objects, trust: str) -> Offer:
        versions = {path: etag for path, (etag, _) in files.items()}
        size = sum(size for _, size in files.values())
        name = folder.rpartition("/")[2]
        return Offer(name, trust, versions, size, lambda path: self._read(f"{folder}/{path}"))

    def _list(self, below: str, deadline: Deadline) -> _Objects:
        objects = {}
        with self._own_errors():  # The client follows the pages.
            for item in self._client.list_objects(
                self._bucket, self._prefix + below, recursive=True
            ):
                deadline.check()
                key = item.object_name or ""
                if key.startswith(self._prefix) and not key.endswith("/"):
                    objects[key.removeprefix(self._prefix)] = item.etag or "", item.size or 0
        return objects

    def _read(self, key: str) -> Iterator[bytes]:
        with self._own_errors():
            response = self._client.get_object(self._bucket, self._prefix + key)
            try:
                yield from response.stream(CHUNK)
            finally:
                response.close()
                response.release_conn()

    def _delete(self, keys: list[str]) -> None:
        with self._own_errors():
            for key in keys:
                self._client.remove_object(self._bucket, self._prefix + key)

    def _manifest(self, objects: _Objects) -> Any:
        if _MANIFEST not in objects:
            return {"version": 1, "skills": {}}
        if objects[_MANIFEST][1] > _MANIFEST_BYTES:
            raise ValueError("too large")
        try:
            return json.loads(b"".join(self._read(_MANIFEST)))
        except RecursionError:
            raise ValueError("too deep") from None

    def _manifest_to_edit(self, deadline: Deadline) -> Any:
        try:
            manifest = self._manifest(self._list(_MANIFEST, deadline))
            _origins(manifest)
        except ValueError:
            raise SkillError(
                f"the tenant's {_MANIFEST} is damaged; mend or delete it first"
            ) from None
        return manifest

    def _write_manifest(self, manifest: Any, name: str, sha256: str | None) -> None:
        """In the shape that it has. With no hash, the skill's entry is removed."""
        now = f"{datetime.now(UTC):%Y-%m-%dT%H:%M:%SZ}"
        entry = {"hash": sha256, "source": "user", "user_modified": True}
        if isinstance(manifest, list):
            manifest = [item for item in manifest if item.get("name") != name]
            manifest += [{"name": name, **entry, "installed": now}] if sha256 else []
        else:
            skills = {
                key: item for key, item in (manifest.get("skills") or {}).items() if key != name
            }
            skills.update({name: {**entry, "installed_at": now}} if sha256 else {})
            manifest.update(skills=skills, synced_at=now)
        data = json.dumps(manifest, indent=2).encode()
        with self._own_errors():
            self._client.put_object(
                self._bucket,
                self._prefix + _MANIFEST,
                io.BytesIO(data),
                len(data),
                "application/json",
            )

    @cached_property
    def _client(self) -> "Minio":
        import urllib3
        from minio import Minio

        options: dict[str, Any] = {
            "timeout": urllib3.Timeout(connect=10, read=30),
            "retries": urllib3.Retry(2, backoff_factor=0.2, status_forcelist=(500, 502, 503, 504)),
            "ca_certs": self._ca_file,
        }
        if self._proxy:
            login = urllib3.util.parse_url(self._proxy).auth
            headers = urllib3.make_headers(proxy_basic_auth=login and unquote(login))
            pool: urllib3.PoolManager = urllib3.ProxyManager(
                self._proxy, proxy_headers=headers, **options
            )
        else:
            pool = urllib3.PoolManager(**options)
        scheme, _, host = self._url.partition("://")
        secure = scheme == "https"
        return Minio(host, *self._keys, secure=secure, region=self._region, http_client=pool)

    @contextmanager
    def _own_errors(self) -> Iterator[None]:
        if message := missing_extra("s3"):
            raise SkillError(message)
        from minio.error import MinioException, S3Error
        from urllib3.exceptions import HTTPError, MaxRetryError

        try:
            yield
        except S3Error as error:
            reason = f"{error.code}: {error.message}"
            raise SkillError(f"bucket {self._bucket}: {mask_secrets(reason, self._keys)}") from None
        except (MinioException, HTTPError, SyntaxError, ValueError) as error:  # Bad XML too.
            cause = error.reason if isinstance(error, MaxRetryError) else error
            reason = mask_secrets(re.sub(r"<[^<>]*>:? ?", "", str(cause)), self._keys)[:300]
            raise SkillError(f"{self._url} did not answer as it should: {reason}") from None


def _by_skill(objects: _Objects) -> dict[str, _Objects]:
    """Group the objects under the outermost folders that have a `SKILL.md`."""
    folders = {key.removesuffix("/SKILL.md") for key in objects if key.endswith("/SKILL.md")}
    skills: dict[str, _Objects] = {}
    for key, facts in sorted(objects.items()):
        above = (key[: slash.start()] for slash in re.finditer("/", key))
        if folder := next((folder for folder in above if folder in folders), None):
            skills.setdefault(folder, {})[key[len(folder) + 1 :]] = facts
    return skills


def _origins(manifest: Any) -> dict[str, Any]:
    """Each skill's source, from either shape of manifest."""
    try:
        if isinstance(manifest, list):
            return {item["name"]: item.get("source") for item in manifest}
        return {name: item.get("source") for name, item in (manifest.get("skills") or {}).items()}
    except (AttributeError, LookupError, TypeError):
        raise ValueError("neither shape") from None
