"""The bucket in MinIO or S3 that holds every tenant. Its errors name a cause, and no key."""

import io
import re
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from datetime import timedelta
from functools import cached_property
from pathlib import Path
from typing import TYPE_CHECKING, Any, NamedTuple, Protocol
from urllib.parse import unquote

from clawmanager_client._base.deadline import Deadline
from clawmanager_client._base.extras import missing_extra
from clawmanager_client._base.text import mask_secrets
from clawmanager_client._base.variables import Variables, is_http_url
from clawmanager_client._wire.proxy import route_to
from clawmanager_client.skills._files import CHUNK
from clawmanager_client.skills._model import SkillError

if TYPE_CHECKING:
    from minio import Minio
    from minio.error import S3Error
    from urllib3 import PoolManager


class Object(NamedTuple):
    etag: str
    size: int


class BucketError(SkillError):
    pass


class NoSuchObject(BucketError):
    pass


class ObjectStore(Protocol):
    """A `Bucket`, or what stands in for one."""

    name: str

    def create_if_missing(self) -> None: ...
    def folders(self) -> list[str]: ...
    def objects(self, prefix: str, deadline: Deadline) -> dict[str, Object]: ...
    def read(self, key: str) -> Iterator[bytes]: ...
    def upload(self, key: str, file: Path) -> None: ...
    def delete(self, key: str) -> None: ...
    def write_if_unchanged(self, key: str, data: bytes, known: Object | None) -> bool: ...


class Bucket:
    def __init__(self, env: Variables) -> None:
        endpoint = env.text("MINIO_ENDPOINT").rstrip("/")
        scheme = "https" if env.flag("MINIO_USE_SSL") else "http"
        self._url = endpoint if "://" in endpoint else f"{scheme}://{endpoint}"
        if endpoint and (not is_http_url(self._url) or self._url.count("/") > 2):
            env.problems.append("MINIO_ENDPOINT must look like host:9000")
        self._keys = env.text("MINIO_ACCESS_KEY"), env.text("MINIO_SECRET_KEY")
        self.name = env.text("MINIO_BUCKET", default="hermes-skills")
        self._region = env.text("MINIO_REGION", default="") or None
        self._proxy, self._ca_file = route_to(self._url, env)

    def create_if_missing(self) -> None:
        with self._own_errors():
            from minio.error import S3Error

            try:  # Unlike a HEAD, a listing that fails says why.
                next(self._client.list_objects(bucket_name=self.name), None)
            except S3Error as error:
                if error.code != "NoSuchBucket":
                    raise
                try:
                    self._client.make_bucket(bucket_name=self.name)
                except S3Error as refusal:  # A bucket that is yet to be made cannot be asked.
                    if refusal.code == "BucketAlreadyOwnedByYou":  # Another process came first.
                        return
                    if self._region or not (region := _region_in(refusal)):
                        raise
                    self._client.make_bucket(bucket_name=self.name, location=region)

    def folders(self) -> list[str]:
        with self._own_errors():
            items = self._client.list_objects(bucket_name=self.name)
            names = (item.object_name or "" for item in items)
            return [name.removesuffix("/") for name in names if name.endswith("/")]

    def objects(self, prefix: str, deadline: Deadline) -> dict[str, Object]:
        """By key, without the prefix."""
        objects = {}
        with self._own_errors():  # The client follows the pages.
            for item in self._client.list_objects(
                bucket_name=self.name, prefix=prefix, recursive=True
            ):
                deadline.check()
                key = item.object_name or ""
                if key.startswith(prefix) and not key.endswith("/"):
                    objects[key.removeprefix(prefix)] = Object(item.etag or "", item.size or 0)
        return objects

    def read(self, key: str) -> Iterator[bytes]:
        with self._own_errors():
            response = self._client.get_object(bucket_name=self.name, object_name=key)
            try:
                yield from response.stream(CHUNK)
            finally:
                response.close()
                response.release_conn()

    def upload(self, key: str, file: Path) -> None:
        with self._own_errors():
            self._client.fput_object(bucket_name=self.name, object_name=key, file_path=str(file))

    def delete(self, key: str) -> None:
        with self._own_errors():
            self._client.remove_object(bucket_name=self.name, object_name=key)

    def write_if_unchanged(self, key: str, data: bytes, known: Object | None) -> bool:
        """False if another writer came first. A store with no conditional writes just writes."""
        condition = {"If-Match": f'"{known.etag}"'} if known else {"If-None-Match": "*"}
        with self._own_errors():
            status = self._put(key, data, condition)
            if status == 501:
                self._client.put_object(
                    bucket_name=self.name, object_name=key, data=io.BytesIO(data), length=len(data)
                )
            return status in (200, 501)

    def _put(self, key: str, data: bytes, condition: Mapping[str, str]) -> int:
        """The client cannot send a condition, so it only signs."""
        from minio.error import S3Error

        url = self._client.presigned_put_object(
            bucket_name=self.name, object_name=key, expires=timedelta(minutes=15)
        )
        kind = "application/json" if key.endswith(".json") else "text/markdown"
        # urllib3 logs the URL of a request that it repeats, and this one holds the access key.
        response = self._pool.request(
            "PUT", url, body=data, headers={**condition, "Content-Type": kind}, retries=False
        )
        # With If-Match, 404 means that another writer has deleted it.
        if response.status not in (200, 409, 412, 501, 404 if "If-Match" in condition else None):
            raise S3Error.fromxml(response)
        return response.status

    @cached_property
    def _pool(self) -> "PoolManager":
        import urllib3

        options: dict[str, Any] = {
            "timeout": urllib3.Timeout(connect=10, read=30),
            "retries": urllib3.Retry(2, backoff_factor=0.2, status_forcelist=(500, 502, 503, 504)),
            "ca_certs": self._ca_file,
            "maxsize": 16,  # The Skills API has that many threads.
        }
        if not self._proxy:
            return urllib3.PoolManager(**options)
        login = urllib3.util.parse_url(self._proxy).auth
        headers = urllib3.make_headers(proxy_basic_auth=login and unquote(login))
        return urllib3.ProxyManager(self._proxy, proxy_headers=headers, **options)

    @cached_property
    def _client(self) -> "Minio":
        from minio import Minio

        scheme, _, host = self._url.partition("://")
        # Version 7.2.19 takes every argument by name only.
        return Minio(
            endpoint=host,
            access_key=self._keys[0],
            secret_key=self._keys[1],
            secure=scheme == "https",
            region=self._region,
            http_client=self._pool,
        )

    @contextmanager
    def _own_errors(self) -> Iterator[None]:
        if message := missing_extra("s3"):
            raise SkillError(message)
        from minio.error import MinioException, S3Error
        from urllib3.exceptions import HTTPError, MaxRetryError

        try:
            yield
        except S3Error as error:
            reason = self._wrong_region(error) or f"{error.code}: {error.message}"
            kind = NoSuchObject if error.code == "NoSuchKey" else BucketError
            raise kind(f"bucket {self.name}: {mask_secrets(reason, self._keys)}") from None
        except (MinioException, HTTPError, SyntaxError, ValueError) as error:  # Bad XML too.
            cause = error.reason if isinstance(error, MaxRetryError) else error
            reason = mask_secrets(re.sub(r"<[^<>]*>:? ?", "", str(cause)), self._keys)[:300]
            raise BucketError(f"{self._url} did not answer as it should: {reason}") from None

    def _wrong_region(self, error: "S3Error") -> str:
        if (
            error.code != "PermanentRedirect"
            and "region" not in f"{error.code}{error.message}".lower()
        ):
            return ""
        right = _region_in(error)
        wrong = f"MINIO_REGION is {self._region}" if self._region else "MINIO_REGION is not set"
        return (
            f"{wrong}, but the bucket is in {f'the region {right}' if right else 'another region'}"
        )


def _region_in(error: "S3Error") -> str:
    in_body = re.search(rb"<Region>([\w-]+)<", error.response.data or b"")
    return error.response.headers.get("x-amz-bucket-region") or (
        in_body[1].decode() if in_body else ""
    )
