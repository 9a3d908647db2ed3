"""One writer at a time for each tenant, across copies of the service.

A skill is several objects, and two writers at once would leave a mix of both.
"""

import json
import random
import secrets
import time
from collections.abc import Iterator
from contextlib import contextmanager, suppress

from clawmanager_client._base.deadline import Deadline
from clawmanager_client.skills._sources.bucket import BucketError, NoSuchObject, ObjectStore

WORK_SECONDS = 120
_WAIT_SECONDS = 30
# A holder that died is passed over after this. The margin is for its last request, and its clock.
_LEASE_SECONDS = WORK_SECONDS + 120


@contextmanager
def tenant_lock(bucket: ObjectStore, tenant_id: str) -> Iterator[Deadline]:
    """Yields the time that the holder has."""
    key, patience = f".locks/{tenant_id}.json", Deadline(_WAIT_SECONDS)
    while not _take(bucket, key, patience):
        patience.sleep(random.uniform(0.02, 0.2), "waiting for another change to this tenant")
    lease = Deadline(_LEASE_SECONDS)
    try:
        yield Deadline(WORK_SECONDS)
    finally:
        if lease.remaining():  # Otherwise it may be another's by now.
            with suppress(BucketError):
                bucket.delete(key)


def _take(bucket: ObjectStore, key: str, deadline: Deadline) -> bool:
    if held := bucket.objects(key, deadline).get(""):
        try:
            if json.loads(b"".join(bucket.read(key)))["until"] > time.time():
                return False
        except NoSuchObject:
            return False
    lease = {"format": 1, "until": time.time() + _LEASE_SECONDS, "holder": secrets.token_hex(8)}
    return bucket.write_if_unchanged(key, json.dumps(lease).encode(), held)
