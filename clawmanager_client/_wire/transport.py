"""Connections to one server, and a total deadline for blocking calls.

httpx times each read by itself, so a reply that drips never times out. Here every socket
operation is cut to what is left of the calling thread's deadline. Blocking calls speak HTTP through
`http.client`: with httpx's own pool and parser, an idle agent takes a third more CPU.
"""

import functools
import http.client
import io
import socket
import ssl
import threading
import time
from base64 import b64encode
from collections.abc import Callable, Iterator, Mapping
from contextlib import contextmanager, suppress
from contextvars import ContextVar
from dataclasses import dataclass
from pathlib import Path
from typing import Any, cast

import httpcore
import httpx

from clawmanager_client._base.errors import SettingsError

_MOST_IDLE = 4  # They never expire, so that an idle agent opens no new connections.
_WRITE_SIZE = 16 * 1024
_deadline: ContextVar[float] = ContextVar("deadline")


@contextmanager
def deadline_at(moment: float) -> Iterator[None]:
    """Bound the calls of a `BlockingTransport` by a `time.monotonic()` moment."""
    token = _deadline.set(moment)
    try:
        yield
    finally:
        _deadline.reset(token)


def async_transport(url: str, proxy: str | None, ca_file: Path | None) -> httpx.AsyncHTTPTransport:
    context = _tls_context(url, proxy, ca_file)
    is_tls = str(proxy).lower().startswith("https:")
    via = httpx.Proxy(proxy, ssl_context=context if is_tls else None) if proxy else None
    limits = httpx.Limits(max_keepalive_connections=_MOST_IDLE, keepalive_expiry=None)
    return httpx.AsyncHTTPTransport(verify=context, proxy=via, limits=limits, trust_env=False)


@functools.cache
def unused_tls_context() -> ssl.SSLContext:
    """For plain HTTP. It trusts nobody: loading root certificates would cost time and memory."""
    return ssl.SSLContext(ssl.PROTOCOL_TLS_CLIENT)


def _tls_context(url: str, proxy: str | None, ca_file: Path | None) -> ssl.SSLContext:
    if not any(address.lower().startswith("https:") for address in (url, proxy or "")):
        return unused_tls_context()
    if ca_file is None:
        (context := httpx.create_ssl_context(trust_env=False)).load_default_certs()
        return context
    try:
        return ssl.create_default_context(cafile=ca_file)
    except OSError as error:
        raise SettingsError(f"SSL_CERT_FILE holds no usable certificate: {error}") from None


class BlockingTransport(httpx.BaseTransport):
    """For the origin of `url`. Threads may share it."""

    def __init__(self, url: str, proxy: str | None, ca_file: Path | None) -> None:
        self._url, self._context = httpx.URL(url), _tls_context(url, proxy, ca_file)
        self._proxy = httpx.Proxy(proxy) if proxy else None
        login = self._proxy and self._proxy.raw_auth
        self._proxy_headers = (
            {"Proxy-Authorization": b"Basic " + b64encode(b":".join(login))} if login else {}
        )
        self._idle: list[httpcore.NetworkStream] = []

    def handle_request(self, request: httpx.Request) -> httpx.Response:
        url, timeouts = request.url, request.extensions["timeout"]
        target, headers = url.raw_path.decode(), {k.decode(): v for k, v in request.headers.raw}
        if self._proxy and url.scheme == "http":
            target, headers = f"http://{url.netloc.decode()}{target}", headers | self._proxy_headers
        with _as_httpx_errors():
            stream = self._take_idle() or self._connect(timeouts)
        with _as_httpx_errors(stream):
            body = request.stream if "Content-Length" in headers else None
            reply = _Socket(stream, timeouts).ask(request.method, target, body, headers)
        found = [
            (k.encode("latin-1"), v.encode("latin-1", "replace")) for k, v in reply.getheaders()
        ]
        return httpx.Response(reply.status, headers=found, stream=_Body(reply, stream, self._idle))

    def close(self) -> None:
        while stream := self._take_idle():
            stream.close()

    def _take_idle(self) -> httpcore.NetworkStream | None:
        with suppress(IndexError):
            while (stream := self._idle.pop()).get_extra_info("is_readable"):  # The server hung up.
                stream.close()
            return stream
        return None

    def _connect(self, timeouts: Mapping[str, float]) -> httpcore.NetworkStream:
        def secured(url: httpx.URL) -> httpcore.NetworkStream:
            if url.scheme != "https":
                return stream
            return stream.start_tls(self._context, url.raw_host.decode(), time_left())

        time_left = functools.partial(_time_left, timeouts["connect"], httpcore.ConnectTimeout)
        first_hop = self._proxy.url if self._proxy else self._url
        stream = _connect_tcp(first_hop, time_left)
        with _as_httpx_errors(stream):
            stream = secured(first_hop)
            if self._proxy and self._url.scheme == "https":
                target = self._url.netloc.decode() + ("" if self._url.port else ":443")
                headers = {"Host": target, **self._proxy_headers}
                reply = _Socket(stream, timeouts).ask("CONNECT", target, None, headers)
                if reply.status != 200:
                    raise httpx.ProxyError(f"the proxy answered {reply.status}")
                stream = secured(self._url)
        return stream


class _Socket(io.RawIOBase):
    """What `http.client` needs of a socket, for one request. Closing it leaves the stream open."""

    def __init__(self, stream: httpcore.NetworkStream, timeouts: Mapping[str, float]) -> None:
        self._stream, self._timeouts, self._has_ended = stream, timeouts, False

    def ask(self, method: str, target: str, body: Any, headers: Any) -> http.client.HTTPResponse:
        (connection := http.client.HTTPConnection("", 80)).sock = self
        with suppress(httpcore.WriteError):  # The server may have answered early, and hung up.
            connection.request(method, target, body, headers)
        reply = http.client.HTTPResponse(cast(socket.socket, self), method=method)
        reply.begin()
        while reply.status < 200:  # Such as 103 Early Hints. The real reply follows.
            reply.headers = cast(Any, None)
            reply.begin()
        # `http.client` passes a head that is cut short, and ignores a framing that it cannot read.
        is_misframed = "Transfer-Encoding" in reply.headers or (
            "Content-Length" in reply.headers and reply.length is None
        )
        if self._has_ended or (is_misframed and not reply.chunked):
            raise http.client.HTTPException
        return reply

    def sendall(self, data: bytes) -> None:
        for start in range(0, len(data), _WRITE_SIZE):
            seconds = _time_left(self._timeouts["write"], httpcore.WriteTimeout)
            self._stream.write(data[start : start + _WRITE_SIZE], seconds)

    def makefile(self, mode: str) -> io.BufferedReader:
        return io.BufferedReader(self)

    def readable(self) -> bool:
        return True

    def readinto(self, buffer: Any) -> int:
        seconds = _time_left(self._timeouts["read"], httpcore.ReadTimeout)
        data = self._stream.read(len(buffer), seconds)
        buffer[: len(data)], self._has_ended = data, not data
        return len(data)


@dataclass
class _Body(httpx.SyncByteStream):
    reply: http.client.HTTPResponse
    stream: httpcore.NetworkStream
    idle: list[httpcore.NetworkStream]
    is_read: bool = False

    def __iter__(self) -> Iterator[bytes]:
        with _as_httpx_errors():
            yield from iter(lambda: self.reply.read1(1 << 16), b"")
        if self.reply.length:
            raise httpx.RemoteProtocolError("it closed without a complete message body")
        self.is_read = True

    def close(self) -> None:
        if self.is_read and not self.reply.will_close and len(self.idle) < _MOST_IDLE:
            self.idle.append(self.stream)
        else:
            self.stream.close()


@contextmanager
def _as_httpx_errors(to_close: httpcore.NetworkStream | None = None) -> Iterator[None]:
    try:
        yield
    except BaseException as error:
        if to_close:
            to_close.close()
        if isinstance(error, httpcore.NetworkError | httpcore.TimeoutException):
            raise getattr(httpx, type(error).__name__)(str(error)) from None
        if isinstance(error, http.client.HTTPException | ValueError):  # Its text may quote a token.
            raise httpx.ProtocolError(f"no whole HTTP reply ({type(error).__name__})") from None
        raise


def _time_left(timeout: float, expired: type[Exception]) -> float:
    if (left := _deadline.get() - time.monotonic()) <= 0:
        raise expired("timed out")
    return min(left, timeout)


def _connect_tcp(url: httpx.URL, time_left: Callable[[], float]) -> httpcore.NetworkStream:
    port = url.port or (443 if url.scheme == "https" else 80)
    *others, last = addresses = resolve(url.raw_host.decode(), time_left())
    for address in others:
        with suppress(httpcore.ConnectError, httpcore.ConnectTimeout):
            return httpcore.SyncBackend().connect_tcp(address, port, time_left() / len(addresses))
    return httpcore.SyncBackend().connect_tcp(last, port, time_left())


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
