"""ClawManager's user API, as far as the fleet command reads it. Any thread may call."""

import threading
import time
from collections.abc import Callable
from pathlib import Path
from typing import Any, TypeVar

from clawmanager_client._base.backoff import Backoff
from clawmanager_client._base.errors import (
    AuthenticationError,
    RejectedError,
    SettingsError,
    UnavailableError,
)
from clawmanager_client._wire.call import Call, Exchange
from clawmanager_client._wire.sender import BlockingSender
from clawmanager_client.models import user as wire

T = TypeVar("T")
_PAGE_SIZE = 200
_SECONDS = 20
_TRIES = 3
_MOST_LISTINGS = 3


class UserApi(BlockingSender):
    def __init__(
        self, url: str, login: wire.Login, proxy: str | None = None, ca_file: Path | None = None
    ) -> None:
        self.sees_all = True
        """False once the server has said that this user is no admin."""
        self._url = f"{url}/api/v1"
        self._login = login
        self._logging_in = threading.Lock()  # Guards the next two.
        self._token = ""
        self._refusal: SettingsError | None = None
        self._not_before = 0.0
        self._open(url, proxy, ca_file)

    def instances(self) -> list[wire.Instance]:
        """A deletion between two pages would hide an instance, so then the listing starts anew."""
        for _ in range(_MOST_LISTINGS):
            found, totals = self._list_once()
            if len(totals) == 1 and len(found) >= min(totals):
                return found
        if len(found) < min(totals):
            raise UnavailableError(f"the server lists only {len(found)} of {min(totals)} instances")
        return found

    def instance(self, number: int) -> wire.Instance:
        parse = wire.InstanceResponse.model_validate
        return self._get(f"/instances/{number}", parse).data.instance

    def details(self, number: int) -> wire.RuntimeDetails:
        parse = wire.RuntimeDetailsResponse.model_validate
        return self._get(f"/instances/{number}/runtime", parse).data

    def _list_once(self) -> tuple[list[wire.Instance], set[int]]:
        found: dict[int, wire.Instance] = {}
        totals, number = set[int](), 1
        while True:
            page, before = self._page(number), len(found)
            # The server's other fields would be most of our memory.
            for instance in page.instances or ():
                (instance.model_extra or {}).clear()
                found[instance.id] = instance
            totals.add(page.total)
            if len(found) >= page.total or len(found) == before:
                return list(found.values()), totals
            number += 1

    def _page(self, number: int) -> wire.InstancePage:
        path = f"{'/admin' if self.sees_all else ''}/instances?page={number}&limit={_PAGE_SIZE}"
        try:
            return self._get(path, wire.InstancePageResponse.model_validate).data
        except RejectedError as error:
            if error.status != 403 or not self.sees_all:
                raise
            self.sees_all = False
            return self._page(number)

    def _get(self, path: str, parse: Callable[[Any], T]) -> T:
        call, token = Call("GET", path, parse, _SECONDS), self._token_other_than("")
        try:
            return self._perform(call, token)
        except AuthenticationError:
            return self._perform(call, self._token_other_than(token))

    def _token_other_than(self, expired: str) -> str:
        """All threads share one login. A refused one is never tried again, as that may lock it."""
        with self._logging_in:
            if self._token == expired and not self._refusal:
                parse = wire.LoginResponse.model_validate
                try:
                    reply = self._perform(Call("POST", "/auth/login", parse, _SECONDS, self._login))
                    self._token = reply.data.access_token.get_secret_value()
                except (AuthenticationError, RejectedError) as error:
                    who, password = self._login.username, self._login.password
                    hint = (
                        ""
                        if password == password.strip()
                        else "; the password has spaces around it"
                    )
                    self._refusal = SettingsError(f"the login of {who} was refused: {error}{hint}")
            if self._refusal:
                raise self._refusal
            return self._token

    def _perform(self, call: Call[T], token: str = "") -> T:
        backoff, auth = Backoff(cap=5), {"Authorization": f"Bearer {token}"} if token else {}
        secrets = tuple(filter(None, (token, self._login.password)))

        def attempt() -> T:
            time.sleep(max(0, self._not_before - time.monotonic()))
            exchange = Exchange(call, self._url, auth, secrets)
            return self._send(exchange, time.monotonic() + call.timeout)

        def wait(error: Exception, seconds: float) -> None:
            if not isinstance(error, UnavailableError) or backoff.failures >= _TRIES:
                raise error
            # Every thread waits, since it is the server that is in trouble.
            self._not_before = max(self._not_before, time.monotonic() + seconds)

        return backoff.retry(attempt, wait)
