"""Carries out exchanges over a connection pool, blocking or under asyncio."""

import functools
import time
from abc import ABC, abstractmethod
from collections.abc import Awaitable, Callable, Coroutine, Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any, Concatenate, ParamSpec, Protocol, Self, TypeVar, cast

import httpx
import pydantic

from clawmanager_client._base.errors import RejectedError, describe_invalid
from clawmanager_client._wire.call import Call, Exchange
from clawmanager_client._wire.transport import BlockingTransport, async_transport, deadline_at

P = ParamSpec("P")
T = TypeVar("T")


class Sender(ABC):
    @abstractmethod
    def _open(
        self, base_url: str, proxy: str | None, ca_file: Path | None, given: Any = None
    ) -> None:
        """`given` is a transport that takes the place of the network."""


class BlockingSender(Sender):
    """The base of every blocking client."""

    def close(self) -> None:
        """Close its connections. Leaving a `with` block does this too."""
        self._transport.close()

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *exc_info: object) -> None:
        self.close()

    def _open(
        self, base_url: str, proxy: str | None, ca_file: Path | None, given: Any = None
    ) -> None:
        self._transport: httpx.BaseTransport = given or BlockingTransport(base_url, proxy, ca_file)

    def _send(self, exchange: Exchange[T], deadline: float) -> T:
        # With no httpx.Client around the transport: no cookies, no redirects, and half the CPU.
        with exchange.own_errors(), deadline_at(deadline):
            response = self._transport.handle_request(exchange.request)
            try:
                exchange.begin(response)
                for chunk in cast(httpx.SyncByteStream, response.stream):
                    exchange.feed(chunk)
            finally:
                response.close()
        return exchange.result()


class AsyncSender(Sender):
    """The base of every asyncio client."""

    async def aclose(self) -> None:
        """Close its connections. Leaving an `async with` block does this too."""
        await self._transport.aclose()

    async def __aenter__(self) -> Self:
        return self

    async def __aexit__(self, *exc_info: object) -> None:
        await self.aclose()

    def _open(
        self, base_url: str, proxy: str | None, ca_file: Path | None, given: Any = None
    ) -> None:
        self._transport: httpx.AsyncBaseTransport = given or async_transport(
            base_url, proxy, ca_file
        )

    async def _send(self, exchange: Exchange[T], deadline: float) -> T:
        import asyncio  # Blocking agents never load it.

        with exchange.own_errors():
            async with asyncio.timeout(deadline - time.monotonic()):
                response = await self._transport.handle_async_request(exchange.request)
                try:
                    exchange.begin(response)
                    async for chunk in cast(httpx.AsyncByteStream, response.stream):
                        exchange.feed(chunk)
                finally:
                    await response.aclose()
        return exchange.result()


class _Blocking(Protocol):
    def _perform(self, call: Call[T]) -> T: ...


class _Awaiting(Protocol):
    def _perform(self, call: Call[T]) -> Awaitable[T]: ...


def blocking(
    operation: Callable[Concatenate[Any, P], Call[T]],
) -> Callable[Concatenate[_Blocking, P], T]:
    """Make a client's method from the function that describes its call."""

    @functools.wraps(operation)
    def method(client: _Blocking, /, *args: P.args, **kwargs: P.kwargs) -> T:
        with valid_arguments():
            call = operation(client, *args, **kwargs)
        return client._perform(call)

    return method


def awaiting(
    operation: Callable[Concatenate[Any, P], Call[T]],
) -> Callable[Concatenate[_Awaiting, P], Coroutine[Any, Any, T]]:
    """Like `blocking`, for an asyncio client."""

    @functools.wraps(operation)
    async def method(client: _Awaiting, /, *args: P.args, **kwargs: P.kwargs) -> T:
        with valid_arguments():
            call = operation(client, *args, **kwargs)
        return await client._perform(call)

    return method


@contextmanager
def valid_arguments() -> Iterator[None]:
    try:
        yield
    except pydantic.ValidationError as error:
        reason = f"the {error.title} does not fit the contract: {describe_invalid(error)}"
        raise RejectedError(reason) from None
