from concurrent.futures import ThreadPoolExecutor

from clawmanager_client.agent import _link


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
