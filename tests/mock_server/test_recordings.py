"""The mock, the contract and the client against what the real server was seen to do."""

import io
import json
import zipfile
from datetime import datetime
from types import SimpleNamespace

import httpx
import pytest
import yaml

from clawmanager_client import ClawManagerError, models
from clawmanager_client._wire import operations
from clawmanager_client._wire.call import DATABASE_REFUSALS, Exchange
from mock_server import MockServer, contract
from mock_server.packages import make_zip
from tests.support import DATA

RECORDINGS = {
    "recorded": "control-plane-exchanges.json",
    "2026-07": "july-exchanges.json",
    "2026-08": "august-exchanges.json",
}
BOOTSTRAP = "agt_boot_recorded"
SCENARIOS = [
    {**scenario, "dialect": dialect}
    for dialect, file in RECORDINGS.items()
    for scenario in json.loads((DATA / file).read_text())["scenarios"]
]
each_scenario = pytest.mark.parametrize(
    "scenario", SCENARIOS, ids=lambda scenario: f"{scenario['dialect']}: {scenario['name']}"
)


def assert_matches(expected, actual, known, *, partial=False):
    if isinstance(expected, dict):
        assert partial or actual.keys() == expected.keys()
        for key, value in expected.items():
            inner = partial and key in ("agent", "runtime", "commands", "skills")
            assert_matches(value, actual.get(key), known, partial=inner)
    elif isinstance(expected, list):
        for pair in zip(expected, actual, strict=True):
            assert_matches(*pair, known, partial=partial)
    elif expected == "<time>":
        assert datetime.fromisoformat(actual).tzinfo
    elif expected in ("<int>", "<command_id>", "<string>", "<session_token>"):
        assert actual
        assert type(actual) is (int if expected in ("<int>", "<command_id>") else str)
        if expected == "<session_token>":
            known["<old_session_token>"] = known.get(expected, "")
        known[expected] = str(actual)
    else:
        assert (type(actual), actual) == (type(expected), expected)


def send(http, request, known):
    def filled(text):
        for placeholder, value in known.items():
            text = text.replace(placeholder, value)
        return text

    named = {"bootstrap": f"Bearer {BOOTSTRAP}", "session": "Bearer <session_token>", "none": ""}
    auth = filled(named.get(request["auth"], request["auth"]))
    content = {"json": request.get("json"), "content": request.get("body")}
    if form := request.get("multipart"):
        files = {name: (None, value) for name, value in form["fields"].items()}
        if file := form.get("file"):
            files["file"] = (file["filename"], file.get("text") or make_zip(file["zip"]))
        content = {"files": files}
    headers = {"Authorization": auth} if auth else {}
    return http.request(request["method"], filled(request["path"]), headers=headers, **content)


@each_scenario
def test_the_mock_replays(scenario):
    known = {}
    with (
        MockServer(dialect=scenario["dialect"], instances={123: BOOTSTRAP}) as mock,
        httpx.Client(base_url=mock.url, trust_env=False) as http,
    ):
        for step in scenario["steps"]:
            if action := step.get("operator"):
                skipped = ("operator", "expect", "note", "later")
                fields = {name: value for name, value in step.items() if name not in skipped}
                answer = http.post(f"/_mock/{action}", json=fields).raise_for_status().json()
                assert_matches(step.get("expect", {}), answer, known, partial=True)
                continue
            reply, expected = send(http, step["request"], known), step["response"]
            assert reply.status_code == expected["status"], step
            if "json" in expected:
                assert reply.headers["Content-Type"] == "application/json; charset=utf-8"
                assert_matches(expected["json"], reply.json(), known)
            elif "zip" in expected:
                assert {name: reply.headers[name] for name in expected["headers"]} == expected[
                    "headers"
                ]
                archive = zipfile.ZipFile(io.BytesIO(reply.content))
                assert {n: archive.read(n).decode() for n in archive.namelist()} == expected["zip"]
                assert {info.external_attr for info in archive.infolist()} == {0}
            else:
                assert reply.text == expected["text"]


def call_for(path):
    me = SimpleNamespace(agent_id="me")
    calls = {
        "register": lambda: operations.register(None, 1),
        "heartbeat": lambda: operations.heartbeat(me),
        "state/report": lambda: operations.report_state(me),
        "start": lambda: operations.start_command(me, 1),
        "finish": lambda: operations.finish_command(me, 1, "failed"),
        "inventory": lambda: operations.report_inventory(me, [], mode="full"),
        "upload": lambda: operations.upload_skill(me, io.BytesIO(), models.SkillRecord()),
        "download": lambda: operations.download_skill(me, "1", io.BytesIO()),
        "revisions": lambda: operations.get_config_revision(me, 1),
        "": lambda: operations.next_command(me),
    }
    return next(make for part, make in calls.items() if part in path)()


@each_scenario
def test_the_client_and_the_contract_take_every_recorded_reply(scenario):
    for step in (step for step in scenario["steps"] if "request" in step):
        recorded, call = step["response"], call_for(step["request"]["path"])
        text = json.dumps(recorded["json"]) if "json" in recorded else recorded.get("text", "")
        text = text.replace('"<int>"', "1").replace('"<command_id>"', "7")
        text = text.replace("<time>", "2026-12-25T11:25:41.344800364Z")
        body = make_zip(recorded["zip"]) if "zip" in recorded else text.encode()
        exchange = Exchange(call, "http://127.0.0.1", {}, ())
        exchange.begin(httpx.Response(recorded["status"], headers=recorded.get("headers")))
        exchange.feed(body)
        if recorded["status"] < 300:
            exchange.result()
        else:
            with pytest.raises(ClawManagerError) as caught:
                exchange.result()
            assert caught.value.status == recorded["status"]
            if "json" in recorded:  # Each of these refusals is for good.
                assert type(caught.value).__name__ in ("RejectedError", "AuthenticationError")
                assert caught.value.reason == recorded["json"]["error"]
        if "json" in recorded:
            shape = call.path.replace("/1", "/{version}" if call.download else "/{id}")
            (operation,) = (o for o in contract.operations("agent").values() if o.path == shape)
            assert operation.reply_breaches(recorded["status"], json.loads(text)) == []


def test_the_client_knows_the_contracts_permanent_errors():
    spec = {
        name: tuple(o.spec.get("x-permanent-errors", ()))
        for name, o in contract.operations("agent").items()
    }
    assert {name: texts for name, texts in spec.items() if texts} == {
        "uploadSkill": operations.UPLOAD_REFUSALS,
        "downloadSkill": operations.DOWNLOAD_REFUSALS,
    }
    document = yaml.safe_load((contract.FOLDER / "agent.yaml").read_text())
    assert tuple(document["x-permanent-errors"]) == DATABASE_REFUSALS


@pytest.mark.parametrize("name", ["agent", "pod-reports", "pod-control"])
def test_the_contracts_examples_keep_it(name):
    checked = []
    for operation in contract.operations(name).values():
        for status, part in {
            0: operation.spec.get("requestBody", {}),
            **operation.spec["responses"],
        }.items():
            if example := part.get("content", {}).get("application/json", {}).get("example"):
                check = (
                    operation.reply_breaches(status, example)
                    if status
                    else operation.request_breaches(example)
                )
                checked.append(check)
    assert checked
    assert not any(checked)
