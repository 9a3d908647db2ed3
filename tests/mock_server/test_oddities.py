"""What the real server does that no recording shows, and the mock's own operator API."""

import io
import subprocess
from datetime import datetime, timedelta

import httpx
import pytest

from clawmanager_client import ClawManagerError, RejectedError, models
from mock_server.packages import make_zip
from mock_server.state import commands
from tests.support import MOCK, skill_zip

july = pytest.mark.clawmanager(dialect="2026-07")
later = pytest.mark.clawmanager(dialect="later")


def record(name, **fields):
    return models.SkillRecord(identifier=name, **{"content_md5": "a" * 32, **fields})


def keys(mock):
    return {skill["skill_key"]: skill["status"] for skill in mock.inspect()["skills"]}


@pytest.fixture
def http(clawmanager):
    with httpx.Client(base_url=clawmanager.url, trust_env=False) as http:
        yield http


@pytest.mark.parametrize(("age", "status"), [(40, "online"), (50, "stale"), (125, "offline")])
def test_status_ages(clawmanager, client, http, age, status):
    client.heartbeat()
    clawmanager.fault("skew", seconds=age)
    assert http.get("/api/v1/instances/123/runtime").json()["data"]["agent"]["status"] == status


def test_a_library_skill_reported_as_discovered_is_duplicated(clawmanager, client):
    clawmanager.add_skill(skill_zip("weather"))
    clawmanager.operate("attach_skill", skill_id=1)
    client.report_inventory([record("weather")], mode="full")
    assert keys(clawmanager) == {"weather": "removed", "weather-aaaaaaaa": "active"}


@later
def test_later_servers_match_it_by_key_and_revive_nothing_that_a_user_removed(clawmanager, client):
    clawmanager.add_skill(skill_zip("weather"))
    client.report_inventory([record("weather")], mode="full")
    assert keys(clawmanager) == {"weather": "active"}
    assert clawmanager.operate("detach_skill", skill_id=1)["payload"] == {
        "target_name": "skill-1",
        "skill_id": 1,
    }
    client.report_inventory([record("weather")], mode="full")
    assert keys(clawmanager) == {}


@july
def test_in_july_a_discovered_skill_holds_its_key(clawmanager, client, http):
    client.report_inventory([record("weather")], mode="full")
    package = {"file": ("skill.zip", make_zip(skill_zip("weather")))}
    (skill,) = http.post("/api/v1/skills/import", files=package).json()["data"]
    assert (skill["source_type"], http.get("/api/v1/skills").json()["data"]) == ("discovered", [])
    assert http.post("/api/v1/instances/123/skills", json={"skill_id": 1}).is_error


@july
@pytest.mark.parametrize(("early", "kept"), [(0, False), (1, True)])
def test_in_july_an_uninstall_removes_a_row_of_the_same_second(clawmanager, client, early, kept):
    clawmanager.add_skill(skill_zip("weather"))
    clawmanager.operate("attach_skill", skill_id=1)
    command = clawmanager.operate("detach_skill", skill_id=1)
    attached_at = datetime.fromisoformat(
        clawmanager.operate("attach_skill", skill_id=1)["issued_at"]
    )
    finished_at = attached_at - timedelta(seconds=early * 2)
    client.finish_command(command["id"], "succeeded", finished_at=finished_at)
    assert bool(keys(clawmanager)) == kept


@july
def test_in_july_an_old_uninstall_is_applied_again_at_each_listing(clawmanager, client):
    clawmanager.add_skill(skill_zip("weather"))
    client.finish_command(clawmanager.enqueue("uninstall_skill", {"skill_id": 1}), "succeeded")
    clawmanager.fault("skew", seconds=60)
    clawmanager.operate("attach_skill", skill_id=1)
    assert keys(clawmanager) == {"weather": "active"}
    clawmanager.fault("skew", seconds=-60)  # As an agent's slow `reported_at` would.
    ours = models.SkillRecord(
        identifier="weather", content_md5="a" * 32, source="injected_by_clawmanager"
    )
    client.report_inventory([ours], mode="incremental")
    assert keys(clawmanager) == {}


def test_leading_digits_of_an_id_name_a_library_skill(clawmanager, client):
    clawmanager.add_skill(skill_zip("weather"))
    uploaded = client.upload_skill(
        io.BytesIO(make_zip(skill_zip("x"))), models.SkillRecord(skill_id="1-thing")
    )
    assert (uploaded.skill_key, uploaded.current_version_no) == ("weather", 2)


@later
@pytest.mark.parametrize(
    ("files", "md5", "status", "text"),
    [
        ({"x/skill.json": "{}"}, None, 500, "skill directory x must contain SKILL.md"),
        (skill_zip("x"), "0" * 32, 400, "skill_package_md5_mismatch"),
    ],
)
def test_later_servers_refuse(client, files, md5, status, text):
    with pytest.raises(RejectedError) as caught:
        client.upload_skill(io.BytesIO(make_zip(files)), models.SkillRecord(content_md5=md5))
    assert (caught.value.status, caught.value.reason) == (status, text)


@later
def test_later_servers_want_a_session_for_a_download(http):
    assert http.get("/api/v1/agent/skills/versions/1/download").status_code == 401


@pytest.mark.clawmanager(check_contract=False)
def test_decoding_is_gos(clawmanager, client, http):
    headers = {"Authorization": f"bEaReR {client.register().session_token.get_secret_value()}"}

    def post(text, path="heartbeat"):
        return http.post(f"/api/v1/agent/{path}", content=text % client.agent_id, headers=headers)

    assert post('{"AGENT_ID": "%s", "summary": {"n": 9007199254740993}} rest').status_code == 200
    assert clawmanager.inspect()["runtime"]["summary"] == {"n": 9007199254740992}
    for wrong in ("1.0", '"1"', "true", "NaN", "1e30"):
        assert (
            post(f'{{"agent_id": "%s", "current_config_revision_id": {wrong}}}').status_code == 400
        )
    assert post(f'{{"agent_id": "%s", "openclaw_status": "{"x" * 31}"}}').status_code == 500
    assert post('{"agent_id": "%s"}', "heartbeat/").status_code == 307
    assert http.get("/api/v1/agent/heartbeat").text == "404 page not found"
    assert any("openclaw_status" in breach for breach in clawmanager.breaches)


def test_a_seeded_rate_strikes_the_same_requests(clawmanager, client):
    def pattern():
        clawmanager.fault("none")
        clawmanager.fault("status", route="heartbeat", rate=0.5, seed=3)
        for _ in range(20):
            try:
                yield bool(client.heartbeat())
            except ClawManagerError:
                yield False

    first = list(pattern())
    assert first == list(pattern())
    assert 3 < sum(first) < 17


@pytest.mark.parametrize(
    ("kind", "status"), [("drop_before", "pending"), ("drop_after", "dispatched")]
)
def test_a_drop_comes_before_or_after_the_effect(clawmanager, client, kind, status):
    clawmanager.enqueue("health_check")
    clawmanager.fault(kind, route="next")
    with pytest.raises(ClawManagerError):
        client.next_command()
    assert clawmanager.inspect()["commands"][0]["status"] == status


@pytest.mark.parametrize(
    ("action", "fields", "text"),
    [
        ("enqueue", {}, "command_type"),
        ("enqueue", {"command_type": "x", "paylod": {}}, "paylod"),
        ("inspect", {"instance_id": 9}, "no instance 9"),
        ("fault", {"kind": "hang", "route": "nope"}, "no route matches"),
        ("upload_skill", {"zip": {"loose.md": "x"}}, "loose file"),
        ("nope", {}, "no action"),
    ],
)
def test_the_operator_api_says_what_is_wrong(http, action, fields, text):
    reply = http.post(f"/_mock/{action}", json=fields)
    assert reply.is_client_error
    assert text in reply.json()["error"]


def test_another_sites_page_cannot_drive_it(clawmanager, http):
    rebound = {"Origin": "http://evil.example:80", "Host": "evil.example:80"}
    for headers in ({"Origin": "http://evil.example"}, {"Origin": "null"}, rebound):
        assert (
            http.post("/_mock/enqueue", json={"command_type": "x"}, headers=headers).status_code
            == 403
        )
        queue = "/api/v1/instances/123/runtime/stop"
        assert http.post(queue, headers=headers).status_code == 403
    assert clawmanager.inspect()["commands"] == []
    assert http.post("/_mock/reset", headers={"Origin": clawmanager.url}).status_code == 200


def test_it_serves_the_contract(http):
    assert "operationId: nextCommand" in http.get("/openapi/agent.yaml").text


def test_its_memory_of_commands_is_bounded(clawmanager, monkeypatch):
    monkeypatch.setattr(commands, "_KEPT_COMMANDS", 5)
    ids = [clawmanager.enqueue("health_check") for _ in range(9)]
    assert [command["id"] for command in clawmanager.inspect()["commands"]] == ids[-5:]


def test_serve_takes_instances_and_faults():
    options = [
        "--port",
        "0",
        "--instance",
        "7:agt_boot_seven",
        "--fault",
        "html,route=register,count=1",
    ]
    with subprocess.Popen([*MOCK, "serve", *options], stdout=subprocess.PIPE, text=True) as server:
        url = server.stdout.readline().split()[-1]
        body = {"instance_id": 7, "agent_id": "a", "agent_version": "1", "protocol_version": "v1"}
        with httpx.Client(
            trust_env=False, headers={"Authorization": "Bearer agt_boot_seven"}
        ) as http:
            statuses = [
                http.post(f"{url}/api/v1/agent/register", json=body).status_code for _ in "ab"
            ]
        server.terminate()
        assert "agt_boot_seven" not in server.stdout.read()
    assert (url[:17], statuses, server.returncode) == ("http://127.0.0.1:", [502, 200], 0)
