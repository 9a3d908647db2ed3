"""Runs `clawmanager-fleet`, and has instances report to the mock."""

import subprocess
import sys

import httpx

from mock_server.launch import clean_environment

FLEET = [sys.executable, "-m", "clawmanager_client.fleet"]
PASSWORD = "a password of the operator's"
_http = httpx.Client(trust_env=False)


def fleet_env(url, **more):
    return {**clean_environment(), "CLAWMANAGER_URL": url, "CLAWMANAGER_PASSWORD": PASSWORD, **more}


def fleet(url, *arguments, **env):
    return subprocess.run(
        [*FLEET, *map(str, arguments)],
        env=fleet_env(url, **env),
        stdin=subprocess.DEVNULL,
        capture_output=True,
        text=True,
    )


def report(mock, number, health, *, version="1.0", state="running", then_beat=False, **fields):
    def post(path, token, **body):
        headers, body = {"Authorization": f"Bearer {token}"}, {"agent_id": "a", **body}
        url = f"{mock.url}/api/v1/agent/{path}"
        return _http.post(url, json=body, headers=headers).raise_for_status().json().get("data")

    if number != 123:
        mock.operate("create_instance", instance_id=number)
    token = mock.env("", number)["CLAWMANAGER_AGENT_BOOTSTRAP_TOKEN"]
    identity = {"instance_id": number, "agent_version": version, "protocol_version": "v1"}
    session = post("register", token, **identity)["session_token"]
    runtime = {"openclaw_status": state, "openclaw_version": "hermes-0.19.0"}
    if health:
        post("state/report", session, runtime=runtime, health=health, **fields)
    if then_beat:
        post("heartbeat", session)
