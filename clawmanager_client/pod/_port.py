"""A tenant's port, which the pod holds and relays to the port of its gateway's process.

So no neighbour can take it, and a connection can wait for a gateway that sleeps or restarts.
"""

import asyncio
import ipaddress
import socket
from collections.abc import Callable
from contextlib import AbstractAsyncContextManager, ExitStack, suppress
from itertools import islice

Streams = tuple[asyncio.StreamReader, asyncio.StreamWriter]
Connect = Callable[[], AbstractAsyncContextManager[Streams | None]]

_MOST_CONNECTIONS = 256
_SILENT_SECONDS = 60
_CHUNK = 1 << 16
_LOOPBACK = {"0.0.0.0": "127.0.0.1", "::": "::1"}
_LISTEN = b"0A"
_UNAVAILABLE = b"HTTP/1.1 503 Service Unavailable\r\nConnection: close\r\nContent-Length: 0\r\n\r\n"


class Port:
    def __init__(self, host: str, number: int) -> None:
        """Raises `OSError` if it is taken."""
        self.number = number
        self.connect: Connect | None = None
        """Each generation of the tenant puts its own here."""
        self._socket = _listen(host, number)
        self._socket.setblocking(False)
        self._relays: set[asyncio.Task[None]] = set()
        self._accepting = asyncio.create_task(self._accept())

    def close(self) -> None:
        self._accepting.cancel()
        asyncio.get_running_loop().remove_reader(self._socket)
        self._socket.close()
        for relay in self._relays:
            relay.cancel()

    async def _accept(self) -> None:
        while True:
            try:
                client = (await asyncio.get_running_loop().sock_accept(self._socket))[0]
            except OSError:  # As when descriptors have run out.
                await asyncio.sleep(1)
                continue
            if len(self._relays) < _MOST_CONNECTIONS:
                self._relays.add(relay := asyncio.create_task(self._relay(client)))
                relay.add_done_callback(self._relays.discard)
            else:
                client.close()

    async def _relay(self, client: socket.socket) -> None:
        client.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
        # A peer that has vanished must not keep the gateway awake for good.
        client.setsockopt(socket.SOL_SOCKET, socket.SO_KEEPALIVE, 1)
        client.setsockopt(socket.IPPROTO_TCP, socket.TCP_KEEPIDLE, _SILENT_SECONDS)
        reader, writer = await asyncio.open_connection(sock=client)
        try:
            async with asyncio.timeout(_SILENT_SECONDS):
                first = await reader.read(_CHUNK)
            if not (first and self.connect):  # A port scan wakes nobody.
                return
            async with self.connect() as gateway:
                if gateway is None:
                    writer.write(_UNAVAILABLE)
                    return
                gateway[1].write(first)
                sending = asyncio.create_task(_copy(reader, gateway[1]))
                try:
                    await _copy(gateway[0], writer)
                finally:
                    sending.cancel()
        except OSError:
            pass
        finally:
            writer.close()
            if writer.transport.get_write_buffer_size():  # Its peer may never read the rest.
                asyncio.get_running_loop().call_later(_SILENT_SECONDS, writer.transport.abort)


async def _copy(reader: asyncio.StreamReader, writer: asyncio.StreamWriter) -> None:
    with suppress(OSError):
        while chunk := await reader.read(_CHUNK):
            writer.write(chunk)
            await writer.drain()
    with suppress(OSError):
        writer.write_eof()


def reserve_ports(host: str, count: int, held: ExitStack) -> int:
    """The first of `count` free ports in a row. The others stay bound until `held` is closed.

    Linux gives a bound port to no one who asks for any port. With `SO_REUSEADDR` on both sockets,
    a server that names the port still gets it.
    """
    family = socket.AF_INET6 if ":" in host else socket.AF_INET
    for _ in range(100):
        with _listen(host, 0) as first, ExitStack() as others, suppress(OSError, OverflowError):
            number = int(first.getsockname()[1])
            for offset in range(1, count):
                (other := others.enter_context(socket.socket(family))).bind((host, number + offset))
                other.setsockopt(socket.SOL_SOCKET, socket.SO_REUSEADDR, 1)
            held.push(others.pop_all())
            return number
    raise OSError(f"no {count} ports in a row are free")


def listener(host: str, port: int) -> int | None:
    """The uid that listens on a port. Linux lets no second uid listen at an overlapping address."""
    ending, addresses = f":{port:04X}".encode(), (b"0" * 8 + b":", b"0" * 32, _as_listed(host))
    for table in ("tcp", "tcp6"):
        # Listeners come first. A small buffer spares the kernel a walk through all connections.
        with suppress(FileNotFoundError), open(f"/proc/net/{table}", "rb", buffering=150) as lines:
            for fields in map(bytes.split, islice(lines, 1, None)):
                if fields[3] != _LISTEN:
                    break
                if fields[1].endswith(ending) and fields[1].startswith(addresses):
                    return int(fields[7])
    return None


async def connect_to(host: str, port: int, uid: int) -> Streams:
    """Raises `OSError` unless that uid listens there: the proxy's requests bear a token."""
    reader, writer = await asyncio.open_connection(_LOOPBACK.get(host, host), port)
    if listener(host, port) != uid:
        writer.close()
        raise ConnectionRefusedError("another process listens there")
    return reader, writer


def _as_listed(host: str) -> bytes:
    packed = ipaddress.ip_address(_LOOPBACK.get(host, host)).packed
    return "".join(f"{word:08X}" for word in memoryview(packed).cast("I")).encode()


def _listen(host: str, port: int) -> socket.socket:
    family = socket.AF_INET6 if ":" in host else socket.AF_INET
    return socket.create_server((host, port), family=family, dualstack_ipv6=host == "::")
