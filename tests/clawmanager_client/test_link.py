from concurrent.futures import ThreadPoolExecutor
from types import SimpleNamespace

import pytest

from clawmanager_client import AuthenticationError, Settings
from clawmanager_client.agent import _link, _loop, _registration


@pytest.fixture
def client(clawmanager_env):
    with _registration.PacedClient(Settings.from_env(clawmanager_env)) as client:
        yield client


@pytest.mark.parametrize("route", ["register", "heartbeat"])
def test_refused_registrations_share_one_schedule(clawmanager, client, monkeypatch, route):
    """At its fastest, with a caller for every tenth of a second. Either token may be refused."""
    clock = SimpleNamespace(monotonic=lambda: now)
    monkeypatch.setattr(_registration, "time", clock)
    monkeypatch.setattr(_loop.random, "uniform", min)
    link = _link.Link(client, lambda: None)
    clawmanager.fault("status", route=route, status=401)
    for tenth in range(600):
        now = tenth / 10
        with pytest.raises(AuthenticationError), link.calling():
            client.heartbeat()
    assert len(clawmanager.requests("register")) == 9
    clawmanager.fault("none")
    now += 30
    with link.calling():
        client.heartbeat()
    clawmanager.operate("expire_sessions")
    with link.calling():  # A session that worked has reset the schedule.
        client.heartbeat()


def test_periodic_calls_share_one_connection(clawmanager, client, monkeypatch):
    monkeypatch.setattr(_link, "_TURN_SECONDS", 60)  # So that a busy machine decides nothing.
    link = _link.Link(client, lambda: None)
    clawmanager.fault("delay", seconds=0.05)

    def call(name):
        with link.calling_in_turn():
            getattr(client, name)()

    with ThreadPoolExecutor(3) as pool:
        list(pool.map(call, ["next_command", "heartbeat", "report_state"] * 3))
    assert len({request["client_port"] for request in clawmanager.requests()}) == 1


def test_a_call_that_keeps_its_turn_does_not_stop_the_next(client):
    link = _link.Link(client, lambda: None)
    with link.calling_in_turn(), link.calling_in_turn():
        assert client.heartbeat().has_pending_command is False
