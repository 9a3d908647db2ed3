"""What an operator sees of a Lite pod: `status`, `doctor`, its log and its metrics."""

import json
import os
import re
import signal

import httpx
import psutil
import pytest

from tests.support import free_ports, injected, wait_for


def test_status_and_doctor_list_the_tenants_and_take_one(pod):
    def rows():
        return [
            line.split() for line in pod.cli("status").stdout.splitlines() if line[:1].isdigit()
        ]

    assert "no pod agent answers" in pod.cli("status").stderr
    pod.keeps_contract = False  # `doctor` asks for the LLM gateway, which the mock lacks.
    pod.start()
    pod.give(2, {"refuse": ""})
    for number in (1, 2):
        pod.schedule(number, instance_agent=True)
    wait_for(
        lambda: [row[:3] for row in rows()] == [["2", "error", "error"], ["1", "running", "ok"]]
    )
    findings = json.loads(pod.cli("doctor", "--json").stdout)["findings"]
    (error,) = (finding for finding in findings if finding["status"] == "error")
    assert (error["check"], "ended with code 3" in error["detail"]) == ("instance 2", True)
    wait_for(lambda: pod.cli("status", "--instance", 1).returncode == 0)
    own = json.loads(pod.cli("doctor", "--instance", 1, "--json").stdout)["findings"]
    assert [f for f in own if f["status"] == "error" and f["check"] != "llm"] == []
    pod.mock.operate("stop_gateway", instance_id=2)
    wait_for(lambda: pod.cli("doctor").returncode == 0)
    assert "needs --instance N" in pod.cli("apply").stderr
    assert "not in this pod" in pod.cli("status", "--instance", 9).stderr
    listening = psutil.Process(pod.process.pid).net_connections()
    assert len([c for c in listening if c.status == "LISTEN"]) == 2  # No metrics unless asked.


@pytest.mark.parametrize("log_format", ["text", "json"])
def test_every_line_of_a_tenant_names_it(pod, log_format):
    pod.give(7, {"says": 'one\n{"instance_id": 8, "a": "two"}\nthree\rfour 123456:refused'})
    pod.start(CLAWMANAGER_AGENT_LOG_FORMAT=log_format)
    channel = injected({"telegram": {"botToken": "123456:refused"}})
    pod.schedule(7, instance_agent=True, environment=channel)
    pod.wait_state(7, "running")
    wait_for(lambda: "registered as hermes-7" in pod.process.output())
    pod.process.stop()
    words = r"\b(one|two|three|registered as hermes)\b"
    lines = [line for line in pod.process.output().splitlines() if re.search(words, line)]
    assert (len(lines) >= 3, "four ***" in str(lines)) == (True, True)
    if log_format == "json":
        assert {json.loads(line)["instance_id"] for line in lines} == {7}
    else:
        assert {line[:13] for line in lines} == {"instance 7 | "}


def test_metrics_count_crashes_and_wakes_and_health_names_a_crash_loop(pod):
    def metrics():
        lines = httpx.get(f"http://{address}/metrics", trust_env=False).text.splitlines()
        return dict(line.removeprefix("clawmanager_").split() for line in lines if line[0] != "#")

    address = f"127.0.0.1:{free_ports(1)[0]}"
    quick = {"RUNTIME_GATEWAY_IDLE_SECONDS": "1", "RUNTIME_GATEWAY_PROBE_INTERVAL": "200ms"}
    pod.give(1, {"busy": ""})
    pod.start(RUNTIME_AGENT_METRICS_ADDR=address, **quick)
    pod.schedule(1, instance_agent=True)
    pid = pod.wait_state(1, "running")["gateway_pid"]
    for _ in range(3):
        os.kill(pid, signal.SIGKILL)
        pid = wait_for(lambda old=pid: (new := pod.reported()[1]["gateway_pid"]) != old and new)
        assert pod.get(1) == 401
    wait_for(
        lambda: "runtime_crashing" in str(pod.mock.operate("inspect", instance_id=1)["runtime"])
    )
    (pod.home(1) / "busy").unlink()
    wait_for(lambda: metrics()['pod_tenants{state="asleep"}'] == "1.0")
    assert pod.get(1) == 401
    wait_for(lambda: float(metrics()['tenant_memory_bytes{instance_id="1"}']) > 1e6)
    names = ("pod_wakes_total", 'pod_restarts_total{process="gateway"}', "pod_online")
    assert [metrics()[name] for name in names] == ["1.0", "3.0", "1.0"]
