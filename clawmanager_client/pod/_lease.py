"""Lets one copy of a tenant run, among all the pods that share the workspaces.

Each copy has a claim: a file in `<root>/.leases/instance-<id>/`, which it keeps changing. It makes
its claim first and looks at the others then, so of two copies at least one sees the other. The
lower one ends itself. The higher one waits for that, or until the other claim has not changed for
the length of a lease, by its own clock. NFS needs no lock for this, only that a file or folder is
fresh when it is opened.
"""

import asyncio
import os
import re
import time
from collections.abc import Callable
from contextlib import suppress
from typing import NamedTuple, Self

from clawmanager_client.pod._settings import PodSettings
from clawmanager_client.pod._tenant import Tenant

_RELEASED = ".released"
# As shares of a lease's length. The watchdog's turn comes after these.
RENEWED_EVERY, _GIVEN_UP_AFTER = 1 / 15, 1 / 2


class Superseded(Exception):
    """The tenant is no longer this pod's."""


class LeaseLost(Exception):
    """Another copy may start at any moment."""


class Claim(NamedTuple):
    """Claims compare as tuples, and the highest may run the tenant."""

    generation: int
    sequence: int
    pod: str
    is_released: bool = False
    """A released claim stays on disk, so that a frozen copy learns that it was replaced."""

    @classmethod
    def parse(cls, name: str) -> Self | None:
        found = re.fullmatch(rf"([0-9]+)-([0-9]+)-([0-9a-f]+)({re.escape(_RELEASED)})?", name)
        return cls(int(found[1]), int(found[2]), found[3], bool(found[4])) if found else None

    @property
    def name(self) -> str:
        return (
            f"{self.generation}-{self.sequence}-{self.pod}{_RELEASED if self.is_released else ''}"
        )


class Lease:
    def __init__(self, settings: PodSettings, tenant: Tenant) -> None:
        self._folder = settings.workspace_root / ".leases" / f"instance-{tenant.instance_id}"
        self._seconds = settings.lease_seconds
        self._own = Claim(tenant.generation, 0, settings.pod_key)
        self._earlier: set[Claim] = set()
        """The claims that existed before ours."""
        self._renewed_at = 0.0
        self._call: asyncio.Future[dict[Claim, bytes]] | None = None

    async def acquire(self) -> None:
        """Raises `Superseded` or `OSError`."""
        first_seen: dict[Claim, tuple[bytes, float]] = {}
        if self._call:  # It may hang in a file server that is away.
            await asyncio.wait([self._call])
        while True:
            others = await self._in_thread(self._claim)
            now, must_wait = time.monotonic(), False
            for claim, content in others.items():
                seen, since = first_seen.setdefault(claim, (content, now))
                if claim > self._own and (content != seen or claim not in self._earlier):
                    raise Superseded(f"generation {claim.generation} has its workspace")
                if content != seen:
                    first_seen[claim] = content, (since := now)
                # This pod's earlier copies have ended, even those of an agent that crashed.
                is_over = claim.is_released or claim.pod == self._own.pod
                must_wait |= not is_over and now - since < self._seconds
            if not must_wait:
                await asyncio.to_thread(self._remove, list(others))
                return
            await asyncio.sleep(min(0.5, self._seconds * RENEWED_EVERY))

    async def hold(self, *, is_ending: bool = False) -> None:
        """Renew it until that fails. Raises `LeaseLost`, or `Superseded` unless it `is_ending`."""
        limit = self._seconds * _GIVEN_UP_AFTER
        while (left := self._renewed_at + limit - time.monotonic()) > 0:
            try:
                async with asyncio.timeout(left):
                    others = await self._in_thread(self._renew)
            except FileNotFoundError:
                raise LeaseLost("its claim was removed") from None
            except OSError:  # A timeout too.
                pass
            else:
                if not is_ending and (highest := max([self._own, *others])) != self._own:
                    raise Superseded(f"generation {highest.generation} has its workspace")
            await asyncio.sleep(self._seconds * RENEWED_EVERY)
        raise LeaseLost(f"its claim was not renewed for {limit:g} s")

    async def release(self) -> None:
        released = self._folder / self._own._replace(is_released=True).name
        with suppress(OSError):  # If this fails, the lease expires by itself.
            async with asyncio.timeout(5):
                if self._call:
                    await asyncio.wait([self._call])
                await asyncio.to_thread((self._folder / self._own.name).rename, released)

    async def _in_thread(self, work: Callable[[], dict[Claim, bytes]]) -> dict[Claim, bytes]:
        """One call at a time, so that a file server that hangs costs one thread."""
        if self._call is None or self._call.done():
            self._call = asyncio.ensure_future(asyncio.to_thread(work))
            self._call.add_done_callback(lambda call: call.cancelled() or call.exception())
        return await asyncio.shield(self._call)

    def _claim(self) -> dict[Claim, bytes]:
        self._folder.parent.parent.mkdir(mode=0o755, parents=True, exist_ok=True)
        for folder in (self._folder.parent, self._folder):
            folder.mkdir(mode=0o700, exist_ok=True)
        if not self._own.sequence:
            self._earlier = set(self._others())
            sequence = 1 + max((claim.sequence for claim in self._earlier), default=0)
            self._own = self._own._replace(sequence=sequence)
        (self._folder / self._own.name).touch(mode=0o600)
        others = self._renew()
        for claim in others:
            with suppress(FileNotFoundError):  # It has just been released.
                others[claim] = (self._folder / claim.name).read_bytes()
        return others

    def _renew(self) -> dict[Claim, bytes]:
        began = time.monotonic()
        with (self._folder / self._own.name).open("r+b") as file:
            file.write(os.urandom(8).hex().encode())
        others = dict.fromkeys(self._others(), b"")
        self._renewed_at = began
        return others

    def _others(self) -> list[Claim]:
        claims = filter(None, map(Claim.parse, os.listdir(self._folder)))
        return [claim for claim in claims if claim != self._own]

    def _remove(self, claims: list[Claim]) -> None:
        for claim in claims:
            (self._folder / claim.name).unlink(missing_ok=True)
        self._earlier = set()
