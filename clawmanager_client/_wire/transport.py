"""Connections to one server, and a total deadline for blocking calls.

httpx times each read by itself, so a reply that drips never times out. Here every socket
operation is cut to what is left of the calling thread's deadline. Blocking calls parse replies with
httptools: with httpx's own pool and parser, an idle agent takes over a third more CPU.
"""

import functools
import re
import socket
import ssl
import threading
import time
from base64 import b64encode
from collections.abc import Callable, Iterable, Iterator, Mapping
from contextlib import contextmanager, suppress
from contextvars import ContextVar
from itertools import chain
from pathlib import Path

import httpcore
import httptools
import httpx

from clawmanager_client._base.errors import SettingsError

_MOST_IDLE = 4  # They never expire, so that an idle agent opens no new connections.
_WRITE_SIZE = 16 * 1024
_READ_SIZE = 64 * 1024
_MOST_HEAD_BYTES = 256 * 1024
_LINE_END = re.compile(rb"[\r\n\0]")
_FRAMING = (b"content-length", b"transfer-encoding")  # Without either, a body ends at the close.
# Old servers and proxies bend these rules. The danger is to a proxy, which passes a message on.
_LENIENCIES = {
    f"lenient_{rule}": True
    for rule in ("headers", "chunked_length", "optional_cr_before_lf", "spaces_after_chunk_size")
}
_Headers = list[tuple[bytes, bytes]]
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
    """For the origin of `url`, and any method but HEAD. Threads may share it."""

    def __init__(self, url: str, proxy: str | None, ca_file: Path | None) -> None:
        self._url, self._context = httpx.URL(url), _tls_context(url, proxy, ca_file)
        self._proxy = httpx.Proxy(proxy) if proxy else None
        login = self._proxy and self._proxy.raw_auth
        self._proxy_headers = (
            [(b"Proxy-Authorization", b"Basic " + b64encode(b":".join(login)))] if login else []
        )
        self._idle: list[httpcore.NetworkStream] = []

    def handle_request(self, request: httpx.Request) -> httpx.Response:
        url, timeouts = request.url, request.extensions["timeout"]
        target, headers = url.raw_path, request.headers.raw
        if self._proxy and url.scheme == "http":
            target, headers = b"http://" + url.netloc + target, headers + self._proxy_headers
        with _as_httpx_errors():
            stream = self._take_idle() or self._connect(timeouts)
        with _as_httpx_errors(stream):
            assert isinstance(request.stream, httpx.SyncByteStream)
            _write(stream, _head(request.method, target, headers), request.stream, timeouts)
            reply = _Reply(stream, timeouts, self._idle)
        return httpx.Response(reply.status, headers=reply.headers, stream=reply)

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
                target = self._url.netloc + (b"" if self._url.port else b":443")
                head = _head("CONNECT", target, [(b"Host", target), *self._proxy_headers])
                _write(stream, head, (), timeouts)
                reply = _Reply(stream, timeouts, [])
                if reply.status != 200:
                    raise httpx.ProxyError(f"the proxy answered {reply.status}")
                stream = secured(self._url)
        return stream


def _head(method: str, target: bytes, headers: _Headers) -> bytes:
    lines = [b"%s %s HTTP/1.1" % (method.encode(), target), *map(b": ".join, headers)]
    if any(map(_LINE_END.search, lines)):
        raise httpx.LocalProtocolError("a header holds a line end")
    return b"\r\n".join(lines) + b"\r\n\r\n"


def _write(
    stream: httpcore.NetworkStream,
    head: bytes,
    body: Iterable[bytes],
    timeouts: Mapping[str, float],
) -> None:
    chunks = iter(body)
    with suppress(httpcore.WriteError):  # The server may have answered early, and hung up.
        for data in chain([head + next(chunks, b"")], chunks):  # A small request is one packet.
            for start in range(0, len(data), _WRITE_SIZE):
                seconds = _time_left(timeouts["write"], httpcore.WriteTimeout)
                stream.write(data[start : start + _WRITE_SIZE], seconds)


class _Reply(httpx.SyncByteStream):
    """Reads the head at once, and the body on demand. The parser calls the `on_` methods."""

    def __init__(
        self,
        stream: httpcore.NetworkStream,
        timeouts: Mapping[str, float],
        idle: list[httpcore.NetworkStream],
    ) -> None:
        self._stream, self._timeout, self._idle = stream, timeouts["read"], idle
        self._parser = httptools.HttpResponseParser(self)
        self._parser.set_dangerous_leniencies(**_LENIENCIES)
        self._chunks: list[bytes] = []
        self._bytes_since_body = 0
        self._is_complete = self._is_reusable = False
        self.status = 0
        self.headers: _Headers = []
        while self.status < 200:  # The real reply follows one such as 103 Early Hints.
            self._read()

    def __iter__(self) -> Iterator[bytes]:
        with _as_httpx_errors():
            while self._chunks or not self._is_complete:
                if not self._chunks:
                    self._read()
                chunks, self._chunks = self._chunks, []
                yield from chunks

    def close(self) -> None:
        del self._parser  # It refers to us, and the cycle would wait for the collector.
        if self._is_reusable and len(self._idle) < _MOST_IDLE:
            self._idle.append(self._stream)
        else:
            self._stream.close()

    def on_message_begin(self) -> None:
        if self.status >= 200:
            raise ValueError("a second reply")
        self.headers.clear()

    def on_header(self, name: bytes, value: bytes) -> None:
        if name.lower() == b"transfer-encoding" and value.strip().lower() != b"chunked":
            raise ValueError("an encoding that we did not ask for")
        if self.status < 200:  # Not a trailer.
            self.headers.append((name, value.strip()))

    def on_headers_complete(self) -> None:
        self.status = self._parser.get_status_code()

    def on_body(self, body: bytes) -> None:
        self._chunks.append(body)
        self._bytes_since_body = 0

    def on_message_complete(self) -> None:
        self._is_complete = self.status >= 200
        self._is_reusable = self._is_complete and self._parser.should_keep_alive()

    def _read(self) -> None:
        data = self._stream.read(_READ_SIZE, _time_left(self._timeout, httpcore.ReadTimeout))
        self._bytes_since_body += len(data)
        if self._bytes_since_body > _MOST_HEAD_BYTES:
            raise httpx.RemoteProtocolError("the reply's headers are over the limit of 256 KiB")
        if not data:
            if self.status < 200 or any(name.lower() in _FRAMING for name, _ in self.headers):
                missing = "a reply" if self.status < 200 else "a complete message body"
                raise httpx.RemoteProtocolError(f"it closed without {missing}")
            self._is_complete = True
            return
        try:
            self._parser.feed_data(data)
        except (httptools.HttpParserError, httptools.HttpParserUpgrade) as error:
            self._is_reusable = False
            if not self._is_complete:  # Stray bytes after a whole reply do not undo it.
                is_ours = isinstance(error, httptools.HttpParserCallbackError)
                why = error.__context__ if is_ours else error  # A fixed text, which quotes nothing.
                raise httpx.RemoteProtocolError(f"the reply is not valid HTTP: {why}") from None


@contextmanager
def _as_httpx_errors(to_close: httpcore.NetworkStream | None = None) -> Iterator[None]:
    try:
        yield
    except BaseException as error:
        if to_close:
            to_close.close()
        if isinstance(error, httpcore.NetworkError | httpcore.TimeoutException):
            raise getattr(httpx, type(error).__name__)(str(error)) from None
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
