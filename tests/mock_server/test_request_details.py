"""What the page is told of a request."""

import json
import socket

import httpx
import pytest

from tests.support import wait_for

pytestmark = pytest.mark.clawmanager(check_contract=False)


def details(mock, content, path="/api/v1/agent/heartbeat", **headers):
    httpx.post(mock.url + path, content=content, headers=headers, verify=False)
    return mock.operate("inspect_request", number=mock.requests()[-1]["number"])


@pytest.mark.parametrize(
    "body",
    [
        '{"token": {"value": "planted-secret"}}',
        '{"access_key": ["planted-secret"], "n": 1e999}',
        '{"botToken":"planted-secret",}',
        "password=planted-secret&a=b",
        '{"agent_id": "a", "summary": [{"api_key": "planted-secret"}]}',
        *(json.dumps({"agent_id": ["x" * n, {"token": "planted-secret"}]}) for n in (9, 176, 900)),
    ],
)
def test_no_secret_is_shown(clawmanager, body):
    shown = details(clawmanager, body, **{"X-Access-Key": "planted-header"})
    assert "planted" not in json.dumps([shown, clawmanager.operate("overview")], allow_nan=False)


def test_a_large_body_is_kept_if_it_breaks_the_contract(clawmanager):
    body = {"agent_id": 7, "padding": "x" * 50_000}
    assert details(clawmanager, json.dumps(body))["request"] == body
    assert "too much" in details(clawmanager, json.dumps({**body, "agent_id": "a"}))["request"]


def test_a_reply_that_is_too_large_to_keep_says_so(clawmanager, client):
    client.register()
    clawmanager.enqueue("health_check", {"padding": "x" * 40_000})
    client.next_command()
    shown = clawmanager.operate("inspect_request", number=clawmanager.requests()[-1]["number"])
    assert "too much to keep" in shown["reply"]


def test_a_pods_wrong_path_is_explained(clawmanager):
    shown = details(
        clawmanager, "{}", "/runtime-agent/register", **{"X-ClawManager-Agent-Token": "t"}
    )
    assert "/api/v1/runtime-agent/register" in shown["hint"]


def test_a_request_is_listed_only_with_its_body(clawmanager):
    head = "POST /api/v1/agent/heartbeat HTTP/1.1\r\nHost: a\r\nContent-Length: 2\r\n\r\n"
    with socket.create_connection(("127.0.0.1", httpx.URL(clawmanager.url).port)) as agent:
        agent.sendall(f"{head}{{".encode())
        wait_for(lambda: clawmanager.operate("overview")["requests"])
        assert clawmanager.requests() == []
        agent.sendall(b"}")
        assert [request["request"] for request in wait_for(clawmanager.requests)] == [{}]


@pytest.mark.parametrize("text", ["12.0", "-0", "1E999", "12345678901234567891", "null", '"é"'])
def test_a_value_is_shown_as_it_was_sent(clawmanager, text):
    assert details(clawmanager, text)["request_lines"][0]["text"] == text


def test_bad_fields_past_the_limit_are_counted(clawmanager):
    body = json.dumps({"agent_id": "a", "skills": [7] * 23})
    breaches = details(clawmanager, body, "/api/v1/agent/skills/inventory")["breaches"]
    assert breaches[19:] == [
        'skills.19: 7 is not of type "object"',
        "the body: 3 more fields break the contract",
    ]


def test_a_long_value_does_not_push_out_the_reason(clawmanager):
    (breach,) = details(clawmanager, json.dumps({"agent_id": ["x"] * 200}))["breaches"]
    assert breach == 'agent_id: the value is not of type "string"'


@pytest.mark.parametrize("kind", ["delay", "drip"])
def test_a_struck_request_is_not_routine(clawmanager, client, kind):
    client.register()
    clawmanager.fault(kind, seconds=0, route="nextCommand")
    client.next_command()
    assert clawmanager.operate("overview", routine=False)["requests"][0]["fault"] == kind


def test_a_breach_outlasts_the_latest_requests(clawmanager):
    number = details(clawmanager, "[]")["number"]
    clawmanager._mock.traffic.recent.clear()  # As 5,000 more requests would.
    assert [row["number"] for row in clawmanager.operate("overview")["requests"]] == [number]
    assert clawmanager.operate("inspect_request", number=number)["breaches"]
