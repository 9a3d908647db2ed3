import random
from concurrent.futures import ThreadPoolExecutor

import pytest

from clawmanager_client import AuthenticationError, Settings
from clawmanager_client.agent._core import connection as connecting
from clawmanager_client.agent._core.connection import Connection
from clawmanager_client.agent._core.events import Events
from clawmanager_client.agent._core.registration import PacedClient
from tests.support.clock import ManualClock


@pytest.fixture
def clock():
    return ManualClock()


@pytest.fixture
def client(clawmanager_env, clock):
    with PacedClient(Settings.from_env(clawmanager_env), clock) as client:
        yield client


@pytest.fixture
def connection(client, clock):
    return Connection(client, clock, Events())


@pytest.mark.parametrize("route", ["register", "heartbeat"])
def test_refused_registrations_share_one_schedule(
    clawmanager, client, connection, clock, monkeypatch, route
):
    """At its fastest, with a caller for every tenth of a second. Either token may be refused."""
    monkeypatch.setattr(random, "uniform", min)
    clawmanager.fault("status", route=route, status=401)
    for tenth in range(600):
        clock.time = tenth / 10
        with pytest.raises(AuthenticationError), connection.calling():
            client.heartbeat()
    assert len(clawmanager.requests("register")) == 9
    clawmanager.fault("none")
    clock.time += 30
    with connection.calling():
        client.heartbeat()
    clawmanager.operate("expire_sessions")
    with connection.calling():  # A session that worked has reset the schedule.
        client.heartbeat()


def test_periodic_calls_share_one_connection(clawmanager, client, connection, monkeypatch):
    monkeypatch.setattr(connecting, "_TURN_SECONDS", 60)  # So that a busy machine decides nothing.
    clawmanager.fault("delay", seconds=0.05)

    def call(name):
        with connection.calling_in_turn():
            getattr(client, name)()

    with ThreadPoolExecutor(3) as pool:
        list(pool.map(call, ["next_command", "heartbeat", "report_state"] * 3))
    assert len({request["client_port"] for request in clawmanager.requests()}) == 1


def test_a_call_that_keeps_its_turn_does_not_stop_the_next(client, connection):
    with connection.calling_in_turn(), connection.calling_in_turn():
        assert client.heartbeat().has_pending_command is False
