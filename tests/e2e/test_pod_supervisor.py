"""A Lite tenant's processes come back by themselves, and run only while they have work."""

import json
import os
import signal
import socket
from contextlib import suppress
from pathlib import Path

import psutil
import pytest

from tests.support import injected, wait_for
from tests.support.pod import AS_ROOT, ids_of, is_gone

QUICK = {"RUNTIME_GATEWAY_PROBE_INTERVAL": "100ms"}


def health(pod):
    return pod.mock.run("health_check", instance_id=1)["result"]["health"]


def messaging_pid(pod, other_than=None):
    def pid():
        with suppress(FileNotFoundError):
            found = json.loads((pod.home(1) / "gateway.pid").read_text())["pid"]
            return found != other_than and found

    return wait_for(pid, "a messaging gateway")


def test_the_dashboard_and_the_messaging_gateway_each_come_back_without_the_other(pod):
    pod.start()
    pod.schedule(1, environment=injected({"telegram": {"botToken": "1:a"}}))
    first, dashboard = messaging_pid(pod), pod.wait_state(1, "running")["gateway_pid"]
    assert psutil.Process(first).uids().real == ids_of(1)["uid"]
    assert "CLAWMANAGER_" not in str(psutil.Process(first).environ())
    os.kill(first, signal.SIGKILL)
    second = messaging_pid(pod, first)
    assert not is_gone(dashboard)
    os.kill(dashboard, signal.SIGKILL)
    wait_for(lambda: is_gone(dashboard))
    assert (pod.get(1), is_gone(second)) == (401, False)
    reports = pod.mock.requests("reportGateways")
    assert "error" not in [
        g["state"] for r in reports for g in (r["request"] or {}).get("gateways", ())
    ]
    pod.mock.operate("stop_gateway", instance_id=1)
    assert is_gone(second)


def test_the_users_own_channel_starts_the_messaging_gateway_and_health_follows(pod):
    pod.start()
    pod.give(1, {"refuse-gateway": ""})
    pod.schedule(1, instance_agent=True)
    pod.wait_state(1, "running")
    assert not health(pod).get("messaging")
    pod.give(1, {"config.yaml": "platforms: {irc: {enabled: true}}"})
    refused = {"status": "error", "reason": "it refused to start: bad config"}
    wait_for(lambda: health(pod).get("messaging") == refused, "the refusal")
    (pod.home(1) / "refuse-gateway").unlink()
    pod.give(1, {"config.yaml": "platforms: {irc: {enabled: true, mended: true}}"})
    messaging_pid(pod)


def test_jobs_run_with_no_messaging_gateway(pod):
    pod.start()
    pod.give(1, {"cron/jobs.json": '{"jobs": [{"id": "mine", "seconds": 1}]}', "runs": ""})
    pod.schedule(1, instance_agent=True)
    pod.wait_state(1, "running")
    for path in Path(pod.launched(1)["env"]["TMPDIR"]).iterdir():  # As its user may.
        path.unlink()
    wait_for(lambda: len((pod.home(1) / "runs").read_text().splitlines()) >= 2, "two runs")
    assert not (pod.home(1) / "gateway_state.json").exists()


def test_jobs_run_while_the_messaging_gateway_refuses_to_start(pod):
    pod.start()
    pod.give(1, {"cron/jobs.json": '{"jobs": [{"id": "mine"}]}', "refuse-gateway": ""})
    pod.schedule(1, instance_agent=True, environment=injected({"telegram": {"botToken": "1:a"}}))
    wait_for((pod.home(1) / "runs").exists)


def test_a_stall_is_waited_out_up_to_a_limit(pod):
    def probed_at():
        return pod.reported()[1]["health_at"]

    pod.start(**QUICK, RUNTIME_GATEWAY_STALL_TIMEOUT="9s")
    pod.create(1)
    pid = pod.wait_state(1, "running")["gateway_pid"]
    os.kill(pid, signal.SIGSTOP)
    mark = pod.mock.requests()[-1]["number"]
    wait_for(lambda: len(pod.mock.requests("podHeartbeat", after=mark)) >= 2)
    stalled_at = probed_at()
    os.kill(pid, signal.SIGCONT)
    wait_for(lambda: probed_at() != stalled_at)
    assert pod.reported()[1]["gateway_pid"] == pid
    os.kill(pid, signal.SIGSTOP)
    wait_for(lambda: is_gone(pid) and pod.get(1) == 401)


def test_what_cannot_be_mended_is_an_error_with_its_cause(pod):
    pod.start()
    pod.create(1, environment={})
    for number, name in ((2, "refuse"), (3, "crash")):
        pod.give(number, {name: ""})
        pod.create(number)
    assert [pod.wait_state(number, "error")["error_message"] for number in (1, 2, 3)] == [
        "missing_llm_credentials: missing Hermes LLM token",
        "gateway start failed: it ended with code 3; see the pod's log",
        "gateway process exited: signal 9",
    ]
    assert pod.get(2) == 503
    (pod.home(3) / "crash").unlink()
    pod.wait_state(3, "running")


def test_the_user_can_read_of_a_typo_and_mend_it(pod):
    pod.start()
    pod.give(1, {"config.yaml": "a: 1\nb: [\n"})
    pod.schedule(1, instance_agent=True)
    pod.wait_state(1, "error")
    explanation = pod.workspace(1) / "WHY-IT-IS-NOT-RUNNING.txt"
    assert "config.yaml was left as it is" in explanation.read_text()
    assert (pod.home(1) / explanation.name).read_text() == explanation.read_text()
    assert "line" in health(pod)["hermes_config"]
    pod.give(1, {"config.yaml": "a: 1\n"})
    pod.wait_state(1, "running")
    assert not explanation.exists()


@pytest.mark.parametrize("pod", [31], indirect=True)
def test_starts_do_not_fail_for_having_waited(pod):
    pod.start(RUNTIME_GATEWAY_STARTUP_HEALTH_TIMEOUT="8s")
    numbers = range(1, 10 * len(os.sched_getaffinity(0)) + 1)[:30]
    for number in numbers:
        pod.give(number, {"slow": "0.7"})
        pod.create(number)
    wait_for(
        lambda: [g["state"] for g in pod.reported().values()] == ["running"] * len(numbers),
        timeout=100,
    )
    assert "started again" not in pod.process.output()


@pytest.mark.skipif(not AS_ROOT, reason="it needs two uids")
def test_no_neighbour_gets_a_tenants_requests(pod):
    pod.start()
    pod.give(1, {"slow": "1"})
    port = pod.create(1).port
    with pytest.raises(OSError, match="in use"):
        socket.create_server(("127.0.0.1", port))
    inner = wait_for(lambda: (pod.home(1) / "launch.json").exists() and pod.launched(1))
    with socket.create_server(("127.0.0.1", int(inner["env"]["PORT"]))) as neighbour:
        pod.wait_state(1, "starting")
        assert pod.get(1) == 401
        neighbour.setblocking(False)
        with suppress(BlockingIOError):
            while True:
                with neighbour.accept()[0] as connection:
                    assert connection.recv(100) == b""


def test_an_idle_dashboard_sleeps_and_a_request_wakes_it(pod):
    pod.start(**QUICK, RUNTIME_GATEWAY_IDLE_SECONDS="500ms")
    pod.schedule(1, instance_agent=True)
    pid = pod.wait_state(1, "running")["gateway_pid"]
    secret = pod.launched(1)["env"]["HERMES_DASHBOARD_BASIC_AUTH_SECRET"]
    wait_for(lambda: is_gone(pid) and health(pod)["dashboard"] == "asleep")
    assert pod.mock.run("health_check", instance_id=1)["result"]["status"] == "running"
    assert (pod.reported()[1]["state"], pod.get(1)) == ("running", 401)
    assert pod.launched(1)["env"]["HERMES_DASHBOARD_BASIC_AUTH_SECRET"] == secret


@pytest.mark.parametrize("why", ["busy", "parent", "connection"])
def test_one_with_work_stays_awake(pod, why):
    def sleeps(number):
        return pod.process.output().count(f"gw-{number}-1 is asleep")

    pod.start(**QUICK, RUNTIME_GATEWAY_IDLE_SECONDS="500ms")
    pod.give(1, {why: ""})
    with socket.create_connection(("127.0.0.1", pod.create(1).port)) as connection:
        if why == "connection":  # The stand-in answers one request, and leaves it open.
            connection.sendall(b"GET /socket HTTP/1.1\r\n\r\n")
        pod.wait_state(1, "running")
        pod.create(2)
        for count in (1, 2):  # The time that this takes is the measure.
            wait_for(lambda count=count: sleeps(2) == count)
            pod.get(2)
        assert not sleeps(1)
    (pod.home(1) / why).unlink()
    wait_for(lambda: sleeps(1))
