"""Connection pools, and a total deadline for blocking calls.

httpx times each read by itself, so a reply that drips never times out. Here every socket
operation is cut to what is left of the calling thread's deadline.
"""

import functools
import socket
import ssl
import threading
import time
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from contextvars import ContextVar
from pathlib import Path
from typing import Any

import httpcore
import httpx

from clawmanager_client._base.errors import SettingsError

# Idle connections never expire, so that an idle agent opens no new ones.
_POOL = httpx.Limits(max_connections=16, max_keepalive_connections=4, keepalive_expiry=None)
_WRITE_SIZE = 16 * 1024
_deadline: ContextVar[float] = ContextVar("deadline")


@contextmanager
def deadline_at(moment: float) -> Iterator[None]:
    """Bound the calls of a `blocking_transport` by a `time.monotonic()` moment."""
    token = _deadline.set(moment)
    try:
        yield
    finally:
        _deadline.reset(token)


def blocking_transport(url: str, proxy: str | None, ca_file: Path | None) -> httpx.HTTPTransport:
    transport = httpx.HTTPTransport(**_options(url, proxy, ca_file))
    # httpcore takes a backend, but httpx has no argument that passes one on.
    transport._pool._network_backend = _DeadlineBackend()
    return transport


def async_transport(url: str, proxy: str | None, ca_file: Path | None) -> httpx.AsyncHTTPTransport:
    return httpx.AsyncHTTPTransport(**_options(url, proxy, ca_file))


@functools.cache
def unused_tls_context() -> ssl.SSLContext:
    """For plain HTTP. It trusts nobody: loading root certificates would cost time and memory."""
    return ssl.SSLContext(ssl.PROTOCOL_TLS_CLIENT)


def _options(url: str, proxy: str | None, ca_file: Path | None) -> dict[str, Any]:
    tls_proxy = proxy is not None and proxy.lower().startswith("https:")
    if not (tls_proxy or url.lower().startswith("https:")):
        context = unused_tls_context()
    elif ca_file is not None:
        try:
            context = ssl.create_default_context(cafile=ca_file)
        except OSError as error:
            raise SettingsError(f"SSL_CERT_FILE holds no usable certificate: {error}") from None
    else:
        context = httpx.create_ssl_context(trust_env=False)
        context.load_default_certs()
    via = httpx.Proxy(proxy, ssl_context=context if tls_proxy else None) if proxy else None
    return {"verify": context, "proxy": via, "limits": _POOL, "trust_env": False}


def _time_left(timeout: float | None, expired: type[Exception]) -> float:
    left = _deadline.get() - time.monotonic()
    if left <= 0:
        raise expired("timed out")
    return left if timeout is None else min(left, timeout)


class _DeadlineStream(httpcore.NetworkStream):
    def __init__(self, stream: httpcore.NetworkStream) -> None:
        self._stream = stream

    def read(self, max_bytes: int, timeout: float | None = None) -> bytes:
        return self._stream.read(max_bytes, _time_left(timeout, httpcore.ReadTimeout))

    def write(self, buffer: bytes, timeout: float | None = None) -> None:
        for start in range(0, len(buffer), _WRITE_SIZE):
            piece = buffer[start : start + _WRITE_SIZE]
            self._stream.write(piece, _time_left(timeout, httpcore.WriteTimeout))

    def start_tls(
        self,
        ssl_context: ssl.SSLContext,
        server_hostname: str | None = None,
        timeout: float | None = None,
    ) -> httpcore.NetworkStream:
        timeout = _time_left(timeout, httpcore.ConnectTimeout)
        return _DeadlineStream(self._stream.start_tls(ssl_context, server_hostname, timeout))

    def close(self) -> None:
        self._stream.close()

    def get_extra_info(self, info: str) -> Any:
        return self._stream.get_extra_info(info)


class _DeadlineBackend(httpcore.SyncBackend):
    def connect_tcp(
        self,
        host: str,
        port: int,
        timeout: float | None = None,
        local_address: str | None = None,
        socket_options: Iterable[Any] | None = None,
    ) -> httpcore.NetworkStream:
        addresses = resolve(host, _time_left(timeout, httpcore.ConnectTimeout))
        while True:
            share = _time_left(timeout, httpcore.ConnectTimeout) / len(addresses)
            try:
                stream = super().connect_tcp(
                    addresses.pop(0), port, share, local_address, socket_options
                )
            except (httpcore.ConnectError, httpcore.ConnectTimeout):
                if not addresses:
                    raise
            else:
                return _DeadlineStream(stream)


def resolve(host: str, timeout: float) -> list[str]:
    """Look a name up on another thread, since `getaddrinfo` takes no timeout."""
    addresses: list[str] = []
    failures: list[Exception] = []

    def look_up() -> None:
        try:
            found = socket.getaddrinfo(host, None, type=socket.SOCK_STREAM)
            addresses.extend([str(address[4][0]) for address in found])
        except (OSError, UnicodeError) as error:
            failures.append(error)

    thread = threading.Thread(target=look_up, name="resolve", daemon=True)
    thread.start()
    thread.join(timeout)
    if not addresses:
        raise httpcore.ConnectError(
            f"cannot resolve {host}: {failures[0] if failures else 'no answer in time'}"
        )
    return addresses
