import asyncio
import inspect
import io
import json
import socketserver
import ssl
import threading
import time
import zipfile
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager, suppress
from dataclasses import replace
from itertools import pairwise

import httpx
import pytest
import trustme

from clawmanager_client import (
    AsyncClient,
    AuthenticationError,
    Client,
    ProtocolError,
    RejectedError,
    Settings,
    UnavailableError,
    models,
)
from mock_server.packages import make_zip
from tests.support import skill_zip

SESSION = models.Session(
    session_token="agt_sess_known",
    session_expires_at="2030-01-01T00:00:00Z",
    heartbeat_interval_seconds=15,
    command_poll_interval_seconds=5,
    server_time="2030-01-01T00:00:00Z",
)
NO_COMMAND = b'{"success": true, "message": "", "data": {"command": null}}'


class Blocking:
    """Lets one test body drive the asyncio client too."""

    def __init__(self, client, runner):
        self._client, self._runner = client, runner

    def __getattr__(self, name):
        value = getattr(self._client, name)
        if not inspect.iscoroutinefunction(value):
            return value
        return lambda *args, **kwargs: self._runner.run(value(*args, **kwargs))


@pytest.fixture(params=["blocking", "asyncio"])
def make_client(request):
    clients = []
    with asyncio.Runner() as runner:

        def make(settings, **options):
            blocking = request.param == "blocking"
            clients.append(
                Client(settings, **options)
                if blocking
                else Blocking(AsyncClient(settings, **options), runner)
            )
            return clients[-1]

        yield make
        for client in clients:
            client.close() if request.param == "blocking" else client.aclose()


@pytest.fixture
def either(make_client, clawmanager_env):
    return make_client(Settings.from_env(clawmanager_env))


@contextmanager
def raw_server(pieces, tls=None, pause=0.0):
    """Answers every request with these bytes. Yields its settings, and the requests it saw."""
    seen = []

    class Handler(socketserver.BaseRequestHandler):
        def handle(self):
            with suppress(OSError):
                stream = tls.wrap_socket(self.request, server_side=True) if tls else self.request
                seen.append(stream.recv(65536).decode())
                for piece in pieces:
                    stream.sendall(piece)
                    time.sleep(pause)

    with socketserver.ThreadingTCPServer(("127.0.0.1", 0), Handler) as server:
        threading.Thread(target=server.serve_forever, args=(0.02,), daemon=True).start()
        url = f"{'https' if tls else 'http'}://127.0.0.1:{server.server_address[1]}"
        yield Settings(base_url=url, bootstrap_token="agt_boot_x", instance_id=1), seen
        server.shutdown()


def http(body, status=200, headers=""):
    return [f"HTTP/1.1 {status} X\r\n{headers}Content-Length: {len(body)}\r\n\r\n".encode() + body]


def test_every_route_over_one_connection(clawmanager, either):
    command_id = clawmanager.enqueue("from_the_future", {"new": [1]})
    assert either.heartbeat(
        status="running", summary=models.Summary(skill_count=1)
    ).has_pending_command
    command = either.next_command()
    assert (command.id, command.command_type, command.payload) == (
        command_id,
        "from_the_future",
        {"new": [1]},
    )
    either.start_command(command.id)
    either.finish_command(command.id, "succeeded", result={"a": None})
    assert clawmanager.wait_for_result(command_id)["result"] == {"a": None}
    either.report_state(health={"agent": "ok"})
    either.report_inventory([], mode="full")
    skill = either.upload_skill(
        io.BytesIO(make_zip(skill_zip("wx"))), models.SkillRecord(identifier="wx")
    )
    package = io.BytesIO(b"left over from an earlier try" * 100)
    assert either.download_skill(f"ver_{skill.current_version_id}", package) == len(
        package.getvalue()
    )
    assert zipfile.ZipFile(package).namelist() == ["wx/SKILL.md"]
    clawmanager.operate("publish_revision", content={"mode": "manual"})
    assert either.get_config_revision(1).content == {"mode": "manual"}
    requests = clawmanager.requests()
    assert len({request["operation"] for request in requests}) == len(requests) == 10
    assert len({request["client_port"] for request in requests}) == 1


def test_an_upload_is_repeated_whole_after_a_401(clawmanager, either):
    either.register()
    clawmanager.operate("expire_sessions")
    package = io.BytesIO(make_zip(skill_zip("wx")))
    assert either.upload_skill(package, models.SkillRecord()).skill_key == "wx"


def test_threads_that_all_see_a_401_register_once_and_never_overlap(clawmanager, client):
    client.register()
    clawmanager.operate("expire_sessions")
    clawmanager.fault("delay", seconds=0.03)
    calls = [client.heartbeat, client.report_state, client.next_command] * 4
    with ThreadPoolExecutor(12) as pool:
        list(pool.map(lambda call: call(), calls))
    assert len(clawmanager.requests("register")) == 2
    rows = [request for request in clawmanager.requests() if request["operation"] != "nextCommand"]
    assert all(a["at"] + a["seconds"] <= b["at"] for a, b in pairwise(rows))


def test_tasks_that_all_see_a_401_register_once(clawmanager, clawmanager_env):
    async def main():
        async with AsyncClient(Settings.from_env(clawmanager_env)) as client:
            await client.register()
            clawmanager.operate("expire_sessions")
            await asyncio.gather(*(client.next_command() for _ in range(12)))

    asyncio.run(main())
    assert len(clawmanager.requests("register")) == 2


def test_a_second_401_is_an_error(clawmanager, either):
    clawmanager.fault("status", route="heartbeat", status=401)
    with pytest.raises(AuthenticationError):
        either.heartbeat()
    assert len(clawmanager.requests("heartbeat")) == 2


def test_a_wrong_bootstrap_token(make_client, clawmanager_env):
    settings = replace(Settings.from_env(clawmanager_env), bootstrap_token="agt_boot_wrong")
    with pytest.raises(AuthenticationError, match="register answered 400: invalid agent bootstrap"):
        make_client(settings).heartbeat()


@pytest.mark.parametrize(
    ("fault", "kind", "text"),
    [
        ({"kind": "html"}, ProtocolError, "answered 502: the reply is an HTML page"),
        ({"kind": "html", "status": 200}, ProtocolError, "answered 200: the reply is an HTML page"),
        ({"kind": "status", "status": 200}, ProtocolError, "does not fit the contract"),
        ({"kind": "status", "status": 503}, UnavailableError, "answered 503: injected fault"),
        ({"kind": "status", "status": 403}, RejectedError, "answered 403"),
        ({"kind": "cut"}, UnavailableError, "complete message body"),
        ({"kind": "drop_after"}, UnavailableError, "failed: "),
        ({"kind": "hang"}, UnavailableError, "no complete reply in time"),
        ({"kind": "drip", "seconds": 0.1}, UnavailableError, "no complete reply in time"),
        ({"kind": "status", "message": "no {token}\nX"}, UnavailableError, "no ***\\nX"),
    ],
)
def test_a_fault_is_one_of_our_errors_and_a_poll_is_never_repeated(
    clawmanager, either, fault, kind, text
):
    either.register()
    clawmanager.fault(route="next", count=1, **fault)
    with pytest.raises(kind) as caught:
        either.next_command(timeout=1)
    assert type(caught.value) is kind
    assert str(caught.value).startswith("GET /api/v1/agent/commands/next ")
    assert text in str(caught.value)
    assert len(clawmanager.requests("nextCommand")) == 1
    assert either.next_command() is None


def test_retry_after_is_passed_on(clawmanager, either):
    clawmanager.fault("rate_limit", seconds=7)
    with pytest.raises(UnavailableError) as caught:
        either.heartbeat()
    assert (caught.value.retry_after, caught.value.maybe_delivered) == (7, False)


def test_a_transport_takes_the_place_of_the_network(make_client, clawmanager, clawmanager_env):
    transport = httpx.MockTransport(lambda request: httpx.Response(503, text=request.url.path))
    client = make_client(Settings.from_env(clawmanager_env), transport=transport)
    with pytest.raises(UnavailableError, match="register answered 503"):
        client.register()
    assert clawmanager.requests() == []


def test_a_slow_registration_succeeds_within_its_timeout(clawmanager, either):
    clawmanager.fault("delay", route="register", seconds=8.5)
    assert either.register(timeout=60).session_token


def test_headers_that_drip_are_bounded_too(make_client):
    pieces = [b"HTTP/1.1 200 OK\r\n", *[b"X: y\r\n"] * 100, http(NO_COMMAND)[0].split(b"\n", 1)[1]]
    with (
        raw_server(pieces, pause=0.05) as (settings, _),
        pytest.raises(UnavailableError, match="in time"),
    ):
        make_client(settings, session=SESSION).next_command(timeout=0.3)


@pytest.mark.parametrize(
    ("body", "text"),
    [
        (NO_COMMAND[:30], "not JSON"),
        (b" " * (9 << 20), "8 MiB"),
        (b"[" * 101 + b"]" * 101, "100 levels"),
        (b"[" + b"[]," * 2_000_000 + b"1]", "200,000 values"),
        (b'["' + b'\\",' * 2_000_000, "not JSON"),
    ],
    ids=["cut", "large", "deep", "wide", "one string"],
)
def test_limits_on_a_reply(make_client, body, text):
    with raw_server(http(body)) as (settings, _), pytest.raises(ProtocolError, match=text):
        make_client(settings, session=SESSION).next_command()


def test_a_package_over_the_limit_is_refused_before_it_is_read(make_client):
    reply = [b"HTTP/1.1 200 OK\r\nContent-Length: 600000000\r\n\r\n"]
    with raw_server(reply) as (settings, _), pytest.raises(RejectedError, match="512 MiB"):
        make_client(settings, session=SESSION).download_skill("1", io.BytesIO())


def test_unknown_fields_are_kept_and_not_shown(make_client):
    data = {"server_time": "2030-01-01T00:00:00Z", "has_pending_command": False}
    data.update(desired_power_state="hibernating", new_token="hush-hush")
    body = json.dumps({"success": True, "message": "", "data": data}).encode()
    with raw_server(http(body)) as (settings, _):
        reply = make_client(settings, session=SESSION).heartbeat()
    assert (reply.desired_power_state, reply.new_token) == ("hibernating", "hush-hush")
    assert "hush" not in repr(reply)


def test_a_token_never_follows_a_redirect(make_client):
    with raw_server(http(NO_COMMAND)) as (elsewhere, seen):
        redirect = http(b"", 307, f"Location: {elsewhere.base_url}/\r\n")
        with raw_server(redirect) as (settings, _), pytest.raises(ProtocolError, match="redirect"):
            make_client(settings, session=SESSION).next_command()
    assert seen == []


def test_tls_is_verified_against_ssl_cert_file(make_client, clawmanager_env, tmp_path):
    authority, context = trustme.CA(), ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)
    authority.issue_cert("127.0.0.1").configure_cert(context)
    authority.cert_pem.write_to_path(tmp_path / "ca.pem")
    with raw_server(http(NO_COMMAND), context) as (settings, _):
        with pytest.raises(UnavailableError, match="CERTIFICATE_VERIFY_FAILED"):
            make_client(settings, session=SESSION).next_command()
        env = {
            "CLAWMANAGER_AGENT_BASE_URL": settings.base_url,
            "SSL_CERT_FILE": str(tmp_path / "ca.pem"),
        }
        trusting = Settings.from_env({**clawmanager_env, **env})
        assert make_client(trusting, session=SESSION).next_command() is None


def test_a_proxy_is_used(make_client):
    with raw_server(http(NO_COMMAND)) as (proxy, seen):
        settings = replace(proxy, base_url="http://clawmanager.invalid", proxy=proxy.base_url)
        assert make_client(settings, session=SESSION).next_command() is None
    assert seen[0].startswith("GET http://clawmanager.invalid/api/v1/agent/commands/next ")


def test_bad_arguments_are_our_errors_and_send_nothing(clawmanager, either):
    for call in (
        lambda: either.download_skill("..", io.BytesIO()),
        lambda: either.heartbeat(status="x" * 31),
    ):
        with pytest.raises(RejectedError):
            call()
    assert clawmanager.requests() == []
    with pytest.raises(RejectedError, match="cannot be encoded"):
        either.report_state(health={"name": "\udce9"})


def test_a_session_is_resumed_from_its_fields_and_nothing_else(
    make_client, clawmanager, clawmanager_env
):
    settings = Settings.from_env(clawmanager_env)
    session = make_client(settings).register()
    token = session.session_token.get_secret_value()
    make_client(
        settings, session={**session.model_dump(mode="json"), "session_token": token}
    ).heartbeat()
    assert len(clawmanager.requests("register")) == 1
    with pytest.raises(RejectedError, match="the Session does not fit") as caught:
        make_client(settings, session=token)
    assert token not in str(caught.value)
