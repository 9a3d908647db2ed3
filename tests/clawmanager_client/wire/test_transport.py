"""The blocking transport, through each kind of proxy and against servers that misbehave."""

import asyncio
import ssl
from contextlib import closing, suppress

import httpx
import pytest
import trustme

from clawmanager_client._base.variables import Variables
from clawmanager_client._wire.outside import Outside

OK = b"HTTP/1.1 200 OK\r\nContent-Length: 2\r\nX-Name: \xe9\r\n\r\nhi"


def fetch(url, env, times=1, **options):
    bodies = []
    with Outside(Variables(env)) as outside:
        for _ in range(times):
            with outside.open(httpx.Request("POST", url, **options), 10) as response:
                bodies.append((response.status_code, response.read()))
    return bodies


async def serve(handle, context=None):
    async def quietly(reader, writer):
        with closing(writer), suppress(OSError, asyncio.IncompleteReadError):
            await handle(reader, writer)

    server = await asyncio.start_server(quietly, "127.0.0.1", 0, ssl=context)
    return f"{'https' if context else 'http'}://127.0.0.1:{server.sockets[0].getsockname()[1]}"


@pytest.mark.parametrize("proxy", [None, "http", "https"])
@pytest.mark.parametrize("scheme", ["http", "https"])
def test_two_requests_share_a_connection_and_only_the_proxy_gets_its_login(tmp_path, scheme, proxy):
    (authority := trustme.CA()).cert_pem.write_to_path(ca_file := tmp_path / "ca.pem")
    context = ssl.create_default_context(ssl.Purpose.CLIENT_AUTH)
    authority.issue_cert("127.0.0.1").configure_cert(context)
    at_server, at_proxy = [], []

    async def answer(reader, writer):
        at_server.append(heads := [])
        while True:
            heads.append(await reader.readuntil(b"\r\n\r\n"))
            writer.write(OK)

    async def copy(reader, writer):
        while data := await reader.read(1 << 16):
            writer.write(data)

    async def run():
        url = await serve(answer, context if scheme == "https" else None)

        async def relay(reader, writer):
            at_proxy.append(head := await reader.readuntil(b"\r\n\r\n"))
            far = await asyncio.open_connection("127.0.0.1", httpx.URL(url).port)
            is_tunnel = head.startswith(b"CONNECT")
            writer.write(b"HTTP/1.1 200 OK\r\n\r\n") if is_tunnel else far[1].write(head)
            await asyncio.gather(copy(reader, far[1]), copy(far[0], writer))

        env = {"SSL_CERT_FILE": str(ca_file)}
        if proxy:
            address = await serve(relay, context if proxy == "https" else None)
            env[f"{scheme}_proxy"] = address.replace("://", "://me:secret@")
        return await asyncio.to_thread(fetch, url, env, 2)

    assert asyncio.run(run()) == [(200, b"hi")] * 2
    assert [len(heads) for heads in at_server] == [2]
    assert [b"Basic bWU6c2VjcmV0" in head for head in at_proxy] == ([True] if proxy else [])
    assert (b"Proxy-Auth" in at_server[0][0]) == (bool(proxy) and scheme == "http")


def against(reply, **options):
    async def answer(reader, writer):
        await reader.readuntil(b"\r\n\r\n")
        writer.write(reply)
        await writer.drain()

    async def run():
        return await asyncio.to_thread(fetch, await serve(answer), {}, **options)

    return asyncio.run(run())


@pytest.mark.parametrize(
    "reply",
    [
        b"SSH-2.0\r\n",
        b"HTTP/1.1 103 Early Hints\r\n\r\n",
        b"HTTP/1.1 200 OK\r\nTransfer-Encoding: chunked\r\n\r\n5\r\nhi",
        b"HTTP/1.1 200 OK\r\nTransfer-Encoding: gzip, chunked\r\n\r\n2\r\nhi\r\n0\r\n\r\n",
        b"HTTP/1.1 200 OK\r\nContent-Length: 10, 10\r\n\r\nhi",
        b"HTTP/1.1 101 Switching\r\nConnection: upgrade\r\nUpgrade: h2c\r\n\r\n",
        pytest.param(b"HTTP/1.1 200 OK\r\n" + b"X: y\r\n" * 60_000 + b"\r\n", id="long head"),
        pytest.param(b"HTTP/1.1 100 Go on\r\n\r\n" * 20_000 + OK, id="endless interim replies"),
        *(OK[:length] for length in (0, 12, 17, 25, 36, len(OK) - 1)),
    ],
)
def test_a_reply_that_is_cut_short_or_no_http_is_an_error(reply):
    with pytest.raises(httpx.TransportError):
        against(reply)


def test_a_bad_reply_is_not_blamed_on_an_error_that_the_caller_is_handling():
    async def answer(reader, writer):
        await reader.readuntil(b"\r\n\r\n")
        writer.write(b"SSH-2.0\r\n")

    def retry(url):
        try:
            raise ValueError("an earlier failure")
        except ValueError:
            fetch(url, {})

    async def run():
        await asyncio.to_thread(retry, await serve(answer))

    with pytest.raises(httpx.RemoteProtocolError, match="not valid HTTP") as caught:
        asyncio.run(run())
    assert "earlier" not in str(caught.value)


@pytest.mark.parametrize("status", [100, 102, 103])
def test_an_interim_reply_is_passed_over(status):
    assert against(b"HTTP/1.1 %d Wait\r\nLink: x\r\n\r\n" % status + OK) == [(200, b"hi")]


@pytest.mark.parametrize(
    "reply",
    [
        b"HTTP/1.0 200 OK\r\n\r\nhi",
        OK + OK.replace(b"hi", b"no"),
        OK + b"stray",
        b"HTTP/1.0 200 OK\r\nFolded: a\r\n b\r\nOdd: \x01\r\n\r\nhi",
        b"HTTP/1.0 200 OK\r\nContent-Length: 9\r\nTransfer-Encoding: chunked\r\n\r\n"
        b"2 \r\nhi\r\n0\r\n\r\n",
        b"HTTP/1.0 200 OK\nServer: a script\n\nhi",
        b"HTTP/1.1 200\r\nConnection: close\r\nContent-Length: 2\r\n\r\nhi",
        b"HTTP/1.1 200 OK\r\nConnection: close\r\ntransfer-encoding: Chunked \r\n\r\n"
        b"1;x=y\r\nh\r\n1\r\ni\r\n0\r\nTrailer: z\r\n\r\n",
    ],
)
def test_a_connection_that_the_server_closes_is_not_used_again(reply):
    assert against(reply, times=2) == [(200, b"hi")] * 2


def test_a_connection_with_stray_bytes_on_it_is_not_used_again():
    connections = []

    async def answer(reader, writer):
        connections.append(writer)
        while await reader.readuntil(b"\r\n\r\n"):
            writer.write(b"HTTP/1.1 204 No Content\r\n\r\n0\r\n\r\n")

    async def run():
        return await asyncio.to_thread(fetch, await serve(answer), {}, 2)

    assert (asyncio.run(run()), len(connections)) == ([(204, b"")] * 2, 2)


def test_a_header_cannot_start_another():
    with pytest.raises(httpx.TransportError) as raised:
        against(OK, headers={"Authorization": "secret\r\nX-More: 1"})
    assert "secret" not in str(raised.value)
