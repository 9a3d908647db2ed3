"""The two clients. They differ only in how they wait.

The rules of a session are written once, as coroutines. `Client` blocks wherever they await, so its
coroutines never suspend and need no event loop.
"""

import re
import threading
import time
from abc import abstractmethod
from collections.abc import AsyncIterator, Coroutine, Iterator, Mapping, Sequence
from contextlib import asynccontextmanager, contextmanager, suppress
from typing import Any, TypeVar, cast

import httpx

from clawmanager_client import models
from clawmanager_client._base.errors import (
    AuthenticationError,
    ProtocolError,
    UnavailableError,
)
from clawmanager_client._version import __version__
from clawmanager_client._wire import operations
from clawmanager_client._wire.call import Call, Exchange
from clawmanager_client._wire.sender import (
    AsyncSender,
    BlockingSender,
    Sender,
    awaiting,
    blocking,
    valid_arguments,
)
from clawmanager_client._wire.settings import Settings

T = TypeVar("T")
_REGISTER_SECONDS = 8.0


class _BaseClient(Sender):
    session: models.Session | None
    """The present session, once there is one. Store it and pass it back to resume it."""
    _exclusive: Any
    """A lock, held for each call that rewrites the server's rows."""

    def __init__(
        self,
        settings: Settings,
        *,
        agent_id: str | None = None,
        agent_version: str = __version__,
        capabilities: Sequence[str] = (),
        host_info: Mapping[str, Any] | None = None,
        session: models.Session | None = None,
        transport: httpx.BaseTransport | httpx.AsyncBaseTransport | None = None,
    ) -> None:
        self.agent_id = agent_id or f"agent-{settings.instance_id}-main"
        self._settings = settings
        with valid_arguments():
            self.session = None if session is None else models.Session.model_validate(session)
            self._registration = models.RegisterRequest(
                instance_id=settings.instance_id,
                agent_id=self.agent_id,
                agent_version=agent_version,
                protocol_version="v1",
                capabilities=list(capabilities),
                host_info=dict(host_info or {}),
            )
        self._open(settings.base_url, settings.proxy, settings.ca_file, transport)

    def _exchange(self, call: Call[T], session: models.Session | None) -> Exchange[T]:
        bootstrap_token = self._settings.bootstrap_token
        token = session.session_token.get_secret_value() if session else bootstrap_token
        auth = {"Authorization": f"Bearer {token}"}
        return Exchange(call, self._settings.base_url, auth, (token, bootstrap_token))

    @abstractmethod
    async def _deliver(self, exchange: Exchange[T], deadline: float) -> T: ...

    @abstractmethod
    async def _acquire(self, seconds: float) -> bool: ...

    async def _in_session(self, call: Call[T]) -> T:
        deadline = time.monotonic() + call.timeout
        session = self.session or await self._renew(None, deadline)
        try:
            return await self._attempt(call, session, deadline)
        except AuthenticationError:
            return await self._attempt(call, await self._renew(session, deadline), deadline)

    async def _attempt(self, call: Call[T], session: models.Session, deadline: float) -> T:
        if not call.exclusive:
            return await self._deliver(self._exchange(call, session), deadline)
        async with self._exclusively(deadline):
            return await self._deliver(self._exchange(call, self.session or session), deadline)

    async def _renew(
        self, refused: models.Session | None, deadline: float, timeout: float = _REGISTER_SECONDS
    ) -> models.Session:
        async with self._exclusively(deadline):
            if self.session is not None and self.session is not refused:
                return self.session
            call = operations.register(self._registration, timeout)
            deadline = min(deadline, time.monotonic() + timeout)
            with self._registering():
                session = await self._deliver(self._exchange(call, None), deadline)
                if not re.fullmatch("[!-~]+", session.session_token.get_secret_value()):
                    reason = "the session token cannot be sent"
                    raise ProtocolError(reason, route=call.route, status=200)
                self.session = session
                return session

    @asynccontextmanager
    async def _exclusively(self, deadline: float) -> AsyncIterator[None]:
        if not await self._acquire(max(0, deadline - time.monotonic())):
            busy = "an earlier heartbeat, report or registration is still under way"
            (error := UnavailableError(busy)).maybe_delivered = False
            raise error
        try:
            yield
        finally:
            self._exclusive.release()

    @contextmanager
    def _registering(self) -> Iterator[None]:
        self.session = None  # Even a lost reply ends the old token.
        try:
            yield
        except UnavailableError as error:
            error.maybe_delivered = False  # The call that needed the session was not sent.
            raise


class Client(BlockingSender, _BaseClient):
    """A blocking client that threads may share.

    It registers when it has no session. After a 401 it registers once, however many callers saw
    it, and repeats the call. It retries nothing else. `timeout` bounds the whole of a call.

    A `transport`, such as `httpx.MockTransport`, takes the place of the network. The settings'
    proxy and certificates are then not used, and timeouts are the transport's business.
    """

    heartbeat = blocking(operations.heartbeat)
    report_state = blocking(operations.report_state)
    next_command = blocking(operations.next_command)
    start_command = blocking(operations.start_command)
    finish_command = blocking(operations.finish_command)
    report_inventory = blocking(operations.report_inventory)
    upload_skill = blocking(operations.upload_skill)
    download_skill = blocking(operations.download_skill)
    get_config_revision = blocking(operations.get_config_revision)

    def register(self, *, timeout: float = _REGISTER_SECONDS) -> models.Session:
        """Start a new session, which ends the instance's previous one."""
        return _run(self._renew(self.session, time.monotonic() + timeout, timeout))

    def _open(self, *arguments: Any, **options: Any) -> None:
        super()._open(*arguments, **options)
        self._exclusive = threading.Lock()

    def _perform(self, call: Call[T]) -> T:
        return _run(self._in_session(call))

    async def _deliver(self, exchange: Exchange[T], deadline: float) -> T:
        return self._send(exchange, deadline)

    async def _acquire(self, seconds: float) -> bool:
        return bool(self._exclusive.acquire(timeout=seconds))


class AsyncClient(AsyncSender, _BaseClient):
    """`Client` for asyncio. Tasks of one event loop may share it."""

    heartbeat = awaiting(operations.heartbeat)
    report_state = awaiting(operations.report_state)
    next_command = awaiting(operations.next_command)
    start_command = awaiting(operations.start_command)
    finish_command = awaiting(operations.finish_command)
    report_inventory = awaiting(operations.report_inventory)
    upload_skill = awaiting(operations.upload_skill)
    download_skill = awaiting(operations.download_skill)
    get_config_revision = awaiting(operations.get_config_revision)

    async def register(self, *, timeout: float = _REGISTER_SECONDS) -> models.Session:
        """Start a new session, which ends the instance's previous one."""
        return await self._renew(self.session, time.monotonic() + timeout, timeout)

    def _open(self, *arguments: Any, **options: Any) -> None:
        import asyncio  # Blocking agents never load it.

        super()._open(*arguments, **options)
        self._exclusive = asyncio.Lock()

    _perform, _deliver = _BaseClient._in_session, AsyncSender._send

    async def _acquire(self, seconds: float) -> bool:
        import asyncio

        with suppress(TimeoutError):
            async with asyncio.timeout(seconds):
                return bool(await self._exclusive.acquire())
        return False


def _run(coroutine: Coroutine[Any, Any, T]) -> T:
    try:
        coroutine.send(None)
    except StopIteration as done:
        return cast(T, done.value)
    raise RuntimeError("a blocking call has suspended")
