"""The live page in a real Chromium."""

import json
import re
import shutil
from contextlib import contextmanager

import httpx
import psutil
import pytest
from playwright.sync_api import expect, sync_playwright

from clawmanager_client import models
from mock_server import contract
from mock_server.launch import AgentProcess, clean_environment
from mock_server.packages import make_zip
from tests.support import (
    MOCK,
    QUIET_BROWSER,
    free_ports,
    is_listening,
    skill_md,
    skill_zip,
    wait_for,
)
from tests.support.pod import ids_of
from tests.support.team import Redis, Team

expect.set_options(timeout=20_000)


@contextmanager
def opened(url):
    with sync_playwright() as playwright:
        browser = playwright.chromium.launch(
            executable_path=shutil.which("chromium"), args=QUIET_BROWSER
        )
        page, errors, urls = browser.new_page(), [], []
        page.on("pageerror", lambda error: errors.append(error))
        page.on("request", lambda request: urls.append(request.url))
        page.goto(url)
        yield page
        browser.close()
    assert (errors, [other for other in urls if not other.startswith(url)]) == ([], [])


@pytest.fixture
def page(clawmanager):
    with opened(clawmanager.url) as page:
        expect(page.locator("#presence")).not_to_be_empty()
        yield page


def message(page, control):
    return page.locator(f"section:has({control}) .message")


def upload(page, name, files):
    package = {"name": name, "mimeType": "application/zip", "buffer": make_zip(files)}
    page.get_by_label("Skill zip").set_input_files(package)
    page.get_by_role("button", name="Upload and attach").click()


class Caller:
    """An agent that sends whatever it is told to."""

    def __init__(self, mock, instance_id=123):
        if instance_id != 123:
            mock.operate("create_instance", instance_id=instance_id)
        self.url = mock.url
        self.token = self.bootstrap = mock.env("", instance_id)["CLAWMANAGER_AGENT_BOOTSTRAP_TOKEN"]
        fields = {"instance_id": instance_id, "agent_version": "1", "protocol_version": "v1"}
        self.token = self.post("register", **fields).json()["data"]["session_token"]

    def post(self, path, token=None, **body):
        url = self.url + (path if path.startswith("/") else f"/api/v1/agent/{path}")
        headers = {"Authorization": f"Bearer {token or self.token}"}
        return httpx.post(url, headers=headers, json={"agent_id": "a", **body}, verify=False)


def test_install_a_skill_and_see_the_charts_move(page, world):
    expect(page.locator("#presence")).to_have_text("never seen")
    world.start()
    expect(page.locator("#presence")).to_have_text("online")
    expect(page.locator("#memory output")).to_contain_text("%")
    line = page.locator("#memory polyline")
    points = line.get_attribute("points")
    upload(page, "wx.zip", skill_zip("wx"))
    expect(page.locator("#commands summary").first).to_contain_text("install_skillsucceeded")
    assert (world.skills / "wx/SKILL.md").is_file()
    expect(line).not_to_have_attribute("points", points)
    expect(page.locator("#network output")).to_contain_text("B/s")
    page.get_by_role("button", name="Detach wx").click()
    expect(page.locator("#commands summary").first).to_contain_text("uninstall_skillsucceeded")


def test_everything_by_keyboard(page, world):
    def press(name):
        for _ in range(200):
            page.keyboard.press("Tab")
            if (
                page.evaluate(
                    "document.activeElement.matches('button') && document.activeElement.textContent"
                )
                == name
            ):
                return page.keyboard.press("Enter")
        raise AssertionError(f"Tab never reaches {name}")

    world.start()
    press("Expire session")
    world.request("register", count=2)
    press("Queue")
    expect(page.locator("#commands")).to_contain_text("health_checksucceeded")
    press("Switch on")
    expect(page.locator("#requests")).to_contain_text("fault: status")
    press("Switch off")
    expect(page.locator("#faults")).to_be_empty()


@pytest.mark.clawmanager(check_contract=False)
def test_figures_breaches_and_text_from_an_agent(page, client):
    markup, token = (
        "<img src=x onerror=alert(1)>" * 5,
        client.register().session_token.get_secret_value(),
    )
    info = {
        "cpu": {"cores": 2, "load": {"1m": 0.5}},
        "memory": {"mem_total_bytes": 10, "mem_available_bytes": 4},
    }
    with pytest.warns(UserWarning, match="serializer"):
        client.report_state(
            system_info=models.SystemInfo.model_construct(**info),
            health={markup: markup, "leak": token},
        )
    expect(page.locator("#cpu output")).to_have_text("25.0%")
    expect(page.locator("#memory output")).to_have_text("60.0%")
    expect(page.locator("#health")).to_contain_text(markup)
    expect(page.locator("#requests")).to_contain_text(
        'Breach: system_info.cpu.load: "5m" is a required'
    )
    assert (page.locator("img").count(), token in page.content()) == (0, False)

    page.set_viewport_size({"width": 360, "height": 700})
    assert page.evaluate("document.documentElement.scrollWidth") <= 360
    light = page.evaluate("getComputedStyle(document.body).backgroundColor")
    page.emulate_media(color_scheme="dark")
    expect(page.locator("body")).not_to_have_css("background-color", light)


@pytest.mark.clawmanager(check_contract=False)
def test_a_chosen_request_shows_what_was_wrong_and_no_token(page, clawmanager):
    caller = Caller(clawmanager)
    caller.post("state/report", runtime={"openclaw_pid": "245"}, health={"echo": caller.token})
    page.locator("#requests button", has_text="state/report").click()
    chosen = page.locator("#request")
    expect(chosen.locator("mark")).to_have_text(re.compile('^"openclaw_pid": "245".*integer'))
    expect(chosen).to_contain_text("Authorization: Bearer agt_sess_***")
    expect(chosen).to_contain_text('"success": false')
    assert caller.token not in page.content()
    page.locator("#requests button", has_text="register").click()
    expect(chosen).to_contain_text('"session_token": "***"')
    assert caller.bootstrap not in page.content()
    chosen.get_by_role("link", name="register").click()
    expect(page.locator("#register")).to_contain_text("restarts/stored-session")
    page.set_viewport_size({"width": 360, "height": 700})
    assert page.evaluate("document.documentElement.scrollWidth") <= 360


@pytest.mark.clawmanager(check_contract=False)
def test_a_wrong_path_or_token_is_marked_with_its_likely_cause(page, clawmanager):
    caller = Caller(clawmanager)
    for path, token, cause in (
        ("/api/v1/api/v1/agent/heartbeat", None, "The base URL must have no path"),
        ("/agent/heartbeat", None, "The closest is POST /api/v1/agent/heartbeat"),
        ("commands/next", None, "takes GET, not POST"),
        ("heartbeat", caller.bootstrap, "That is the bootstrap token"),
        ("heartbeat", "undefined", "That is no session token"),
        ("heartbeat", "agt_sess_old", "Register again"),
    ):
        caller.post(path, token)
        expect(page.locator("#requests button").first).to_contain_text(cause)


@pytest.mark.clawmanager(check_contract=False)
def test_each_instance_has_its_own_count_its_faults_and_its_address(page, clawmanager):
    first, second = Caller(clawmanager), Caller(clawmanager, 124)
    for caller in [first] * 110 + [second] * 3:
        caller.post("heartbeat", openclaw_status=1)
    expect(page.locator("#breaches")).to_have_text("breaches of the contract: 110")
    page.locator("#instance").select_option("124")
    page.reload()
    expect(page.locator("#breaches")).to_have_text("breaches of the contract: 3")
    assert page.url.endswith("#instance=124")

    page.get_by_role("button", name="Switch on").click()
    expect(page.locator("#faults")).to_contain_text("instance 124, every route, rate 1, status 503")
    assert [caller.post("heartbeat").status_code for caller in (first, second)] == [200, 503]
    assert second.post("register", second.bootstrap).status_code == 503
    page.get_by_label("Kind").select_option("rate_limit")
    page.get_by_label("Scope").select_option("everyone")
    page.get_by_role("button", name="Switch on").click()
    expect(page.locator("#faults")).to_contain_text("everyone, every route, rate 1, 5 s")
    assert first.post("heartbeat").status_code == 429

    page.goto(f"{clawmanager.url}/#instance=9")
    expect(message(page, "#instance")).to_contain_text("there is no instance 9")
    expect(page.locator("#instance")).to_have_value("123")


def test_a_second_attach_says_that_nothing_was_sent(page):
    for text in ("Queued command 1", "Nothing was sent to the agent"):
        upload(page, "wx.zip", skill_zip("wx"))
        expect(message(page, "#skill-form")).to_contain_text(text)


@pytest.mark.clawmanager(dialect="2026-07")
def test_a_zip_with_no_top_folder_is_named_after_its_file(page):
    for name in ("notes", "weather"):
        upload(page, f"{name}.zip", {"SKILL.md": skill_md("other")})
        expect(page.get_by_role("button", name=f"Detach {name}")).to_be_visible()


def test_a_rate_goes_by_the_samples_own_times_and_a_missing_figure_is_not_zero(page, clawmanager):
    def report(second, received, **parts):
        interface = {"name": "eth0", "status": "up", "rx_bytes": received, "tx_bytes": 0}
        info = {"sampled_at": f"2026-01-01T00:00:{second}Z", "network": {"interfaces": [interface]}}
        caller.post("state/report", system_info={**info, **parts})

    caller = Caller(clawmanager)
    report(10, 0, memory={"mem_total_bytes": 10, "mem_available_bytes": 4})
    expect(page.locator("#network output")).to_have_text("no rate yet")
    report(20, 50_000)
    expect(page.locator("#network output")).to_contain_text("5.0\xa0kB/s")
    for part in ("cpu", "memory", "disk"):
        expect(page.locator(f"#{part} output")).to_have_text("not reported")


def test_it_says_when_the_server_is_suspended(tmp_path):
    (port,) = free_ports(1)
    with AgentProcess(
        [*MOCK, "serve", f"--port={port}"], clean_environment(), tmp_path / "log"
    ) as mock:
        wait_for(lambda: is_listening(port))
        with opened(f"http://127.0.0.1:{port}") as page:
            expect(page.locator("#presence")).to_have_text("never seen")
            psutil.Process(mock.pid).suspend()
            expect(page.get_by_role("alert")).to_contain_text("lost the server")
            expect(page.locator("#presence")).to_have_text("unknown")
            psutil.Process(mock.pid).resume()
            expect(page.get_by_role("alert")).to_be_hidden()


def test_a_refusal_is_a_sentence_beside_its_control_and_clears(page):
    page.get_by_label("Payload").fill("{oops")
    page.get_by_role("button", name="Queue").click()
    expect(message(page, "#command-form")).to_contain_text(
        "was not queued: the payload is not JSON"
    )
    page.get_by_label("Payload").fill("{}")
    expect(message(page, "#command-form")).to_be_empty()
    upload(page, "loose.zip", {"loose.txt": "x"})
    expect(message(page, "#skill-form")).to_contain_text("The skill was not attached: archive must")
    expect(message(page, "#skill-form")).to_be_empty()


@pytest.mark.clawmanager(dialect="2026-07")
def test_a_double_click_acts_once_and_focus_survives_a_refresh(page, clawmanager):
    page.get_by_role("button", name="Queue").dblclick(delay=60)
    clawmanager.add_skill(skill_zip("wx"))
    page.get_by_role("button", name="Attach wx").focus()
    clawmanager.operate(
        "attach_skill", skill_id=clawmanager.operate("upload_skill", zip=skill_zip("a"))["skill_id"]
    )
    expect(page.get_by_role("button", name="Detach a")).to_be_visible()
    page.keyboard.press("Enter")
    expect(page.get_by_role("button", name="Detach wx")).to_be_focused()
    types = [command["command_type"] for command in clawmanager.inspect()["commands"]]
    assert types == ["health_check", "install_skill", "install_skill"]


def test_the_pod_view(pod):
    pod.start()
    with opened(pod.mock.url) as page:
        pods, gateways = page.locator("#pods"), page.locator("#gateways")
        expect(pods).to_contain_text(re.compile(r"ready.*memory \d"))
        page.get_by_label("uid").fill(str(ids_of(7)["uid"]))
        page.get_by_role("button", name="Start gateway").click()
        expect(gateways).to_contain_text(re.compile(rf"port {pod.ports[0]} .*running"))
        page.get_by_role("button", name="Stop instance 7").click()
        expect(gateways).to_contain_text("stopped")
        page.get_by_role("button", name="Drain pod 1").click()
        expect(pods).to_contain_text("draining")
        page.get_by_role("button", name="Start instance 7").click()
        expect(gateways).to_contain_text("pending")
        page.get_by_role("button", name="End drain pod 1").click()
        expect(gateways).to_contain_text("running")


def test_a_stop_that_never_reached_the_pod_says_so(pod):
    pod.start()
    pod.schedule(7)
    pod.wait_bound(7, "running")
    pod.mock.fault("drop_before")
    pod.mock.fault("skew", seconds=60)  # Saves waiting for the failover.
    with opened(pod.mock.url) as page:
        expect(page.locator("#pods")).to_contain_text("unhealthy")
        page.get_by_role("button", name="Stop instance 7").click()
        expect(message(page, "#gateways")).to_contain_text("Pod 1 was not told")
        expect(page.locator("#gateways")).to_contain_text(re.compile("stopped.*Pod 1 was not told"))
        assert is_listening(pod.ports[0])


@pytest.mark.clawmanager(check_contract=False)
def test_an_old_breach_opens_as_it_was_sent_until_too_many_follow(page, clawmanager):
    caller = Caller(clawmanager)
    skills = ", ".join(['{"identifier": 12.0, "content_md5": "0"}'] * 9)
    body = f'{{"agent_id": "a", "2": 12345678901234567891, "1": 1.10e3, "skills": [{skills}]}}'
    with httpx.Client(base_url=f"{clawmanager.url}/api/v1/agent", verify=False) as http:
        http.headers["Authorization"] = f"Bearer {caller.token}"
        http.post("/skills/inventory", content=body)
        for _ in range(60):
            http.post("/heartbeat", json={"agent_id": "another"})
    expect(page.locator("#requests button")).to_have_count(51)
    page.locator("#requests button", has_text="skills/inventory").click()
    chosen = page.locator("#request")
    expect(chosen).to_contain_text('"2": 12345678901234567891, "1": 1.10e3,')
    expect(chosen.locator("mark", has_text='"identifier": 12.0,')).to_have_count(9)

    with httpx.Client(verify=False) as http:
        for _ in range(203):
            http.post(f"{clawmanager.url}/api/wrong")
    expect(page.locator("#breaches")).to_contain_text("callers: 203; the oldest 3 are not listed")


def test_a_chosen_request_gets_its_reply_and_a_delayed_one_stays_listed(page, clawmanager):
    def slow_body():
        yield b'{"agent_id": '
        page.locator("#requests button", has_text="pending").click()
        expect(chosen).to_contain_text("pending")
        yield b'"a"}'

    headers = {"Authorization": f"Bearer {Caller(clawmanager).token}"}
    clawmanager.fault("delay", seconds=0.1)
    chosen, listed = page.locator("#request"), page.locator("#requests button").first
    url = f"{clawmanager.url}/api/v1/agent/heartbeat"
    httpx.post(url, content=slow_body(), headers=headers, verify=False)
    expect(chosen).to_contain_text('"has_pending_command": false')
    expect(listed).to_contain_text(re.compile(r"heartbeat.*fault: delay.*200"))


@pytest.mark.clawmanager(check_contract=False)
def test_odd_json_is_readable_and_an_offline_instance_is_dimmed(page, clawmanager):
    page.get_by_label("Payload").fill('{"constructor": 1}')
    page.get_by_role("button", name="Queue").click()
    expect(message(page, "#command-form")).to_have_text("Queued command 1.")
    odd = {"toString": 1}
    health = {"disk": "ok", "probe": {"status": {"code": 7}}, "other": {"status": odd}}
    Caller(clawmanager).post("state/report", health=health, system_info={"sampled_at": odd})
    expect(page.locator("#health")).to_contain_text('{"code":7}')
    assert "[object" not in page.content()
    expect(page.locator("#health")).to_have_css("filter", "none")

    clawmanager.fault("skew", seconds=600)
    expect(page.locator("#presence")).to_have_text("offline")
    for part in ("#health", "#facts", ".charts"):
        expect(page.locator(part)).to_have_css("filter", "grayscale(1)")
    for part in ("#health-age", "#facts"):
        expect(page.locator(part)).to_contain_text("10 min ago")


@pytest.mark.skipif(not shutil.which("redis-server"), reason="it needs redis-server")
@pytest.mark.clawmanager(check_contract=False)
def test_a_teams_bad_events_are_marked_and_its_work_can_be_read(page, clawmanager, tmp_path):
    example = contract.document("team")["components"]["schemas"]["Event"]["example"]
    work, secret = "Write the notes. " * 12 + "The end.", {"api_token": "planted-secret"}
    events = [
        {"progress": 150},
        {"at": "soon", "event": {"toString": 1}},
        {"progress": secret},
        {"progress": float("nan")},
        *[{"event": "task_progress"}] * 50,
        {**secret, "rootTaskId": "team-1-task-1", "summary": "Used planted-secret."},
    ]
    with Redis(tmp_path / "redis") as server:
        server.wait_until_ready()
        Team(clawmanager, server, tmp_path).assign("notes", work)
        texts = [json.dumps({**example, "eventId": f"e{i}", **e}) for i, e in enumerate(events)]
        for text in ["{api_token: planted-secret", *texts]:
            server.client.xadd("claw:team:1:events", {"payload": text})
        expect(page.locator("#assignments")).to_contain_text("Used ***.")
    expect(page.locator("#assignments")).to_contain_text(work)
    expect(page.locator("#team-breaches")).to_have_text("breaches of the contract: 7")
    expect(page.locator("#breaches")).to_have_text("all keep the contract")
    listed = page.locator("#team-events")
    expect(listed.locator("summary", has_text="Breach: ")).to_have_count(5)
    listed.get_by_text("Breach: progress: 150").click()
    expect(listed.locator("[open] mark")).to_have_text(re.compile('^"progress": 150.*maximum'))
    expect(listed.locator("summary").last).to_contain_text("not JSON")
    assert not re.search(
        r"planted|Invalid Date|\[object", page.content() + str(clawmanager.breaches)
    )
