"""The Lite pod agent, with a stand-in gateway."""

import json
import os
import signal
import socket
from pathlib import Path

import httpx
import psutil
import pytest

from clawmanager_client import RejectedError, content_md5
from clawmanager_client.agent._reporting.cgroup import Cgroup
from clawmanager_client.models import pod_reports
from clawmanager_client.pod import ReportClient
from mock_server import contract
from tests.support import DATA, LLM_KEY, cli, injected, llm_env, wait_for, write_skill, write_tree
from tests.support.pod import AS_ROOT, ids_of, is_gone

needs_root = pytest.mark.skipif(not AS_ROOT, reason="only root can run two uids")
RECORDING = json.loads((DATA / "runtime-pod-exchanges.json").read_text())["scenarios"]


def bindings(pod):
    return {item["instance_id"]: item for item in pod.mock.operate("inspect_pods")["gateways"]}


def test_the_recorded_reports_keep_the_contract():
    operations = {
        operation.path: operation for operation in contract.operations("pod-reports").values()
    }
    text = json.dumps(RECORDING).replace("<timestamp>", "2030-01-01T00:00:00.123456789Z")
    scenarios = json.loads(text.replace('"<pid>"', "7").replace('"<bytes>"', "7"))
    steps = [
        step for s in scenarios for step in s["steps"] if step["direction"] == "agent_to_server"
    ]
    assert len(steps) > 15
    for step in steps:
        operation = operations[step["request"]["path"]]
        assert operation.request_breaches(step["request"]["json"]) == []
        assert operation.reply_breaches(step["response"]["status"], step["response"]["json"]) == []


@pytest.mark.parametrize("pod", [302], indirect=True)
def test_it_answers_the_recorded_requests_as_the_official_agent_does(pod):
    pod.start()
    shift = pod.ports[0] - 20000
    text = (
        json.dumps(RECORDING)
        .replace("/workspaces", str(pod.root))
        .replace("<control_token>", pod.token)
    )
    for port in (20299, 20200, 20050, 20017, 20000):
        text = text.replace(f" {port}", f" \0{port + shift}")
    differences = {}
    with (
        socket.create_server(("127.0.0.1", 20050 + shift)),
        httpx.Client(base_url=pod.url, trust_env=False) as http,
    ):
        for scenario in json.loads(text.replace("\0", "")):
            for step in scenario["steps"]:
                request, recorded = step["request"], step["response"]
                if step["direction"] == "agent_to_server":
                    for item in request["json"].get("gateways", []):
                        if item["state"] != "starting" and item["instance_id"] in (123, 125):
                            pod.wait_state(item["instance_id"], item["state"], item["generation"])
                    continue
                body = request.get("json")
                if body and "uid" in body:
                    body.update(ids_of(body["instance_id"]))
                reply = http.request(
                    request["method"], request["path"], headers=request["headers"], json=body
                )
                answer = (
                    reply.json()
                    if reply.headers.get("Content-Type") == "application/json"
                    else reply.text
                )
                if isinstance(answer, dict) and "pid" in answer:
                    answer["pid"] = "<pid>"
                if (reply.status_code, answer) != (
                    recorded["status"],
                    recorded.get("json", recorded.get("text", "")),
                ):
                    differences[scenario["name"], recorded.get("text", "")[:9]] = reply.status_code
                    if request["method"] == "POST":
                        path = f"/v1/gateways/{answer['gateway_id']}"
                        http.delete(path, headers=request["headers"])
    assert differences == {
        ("health_and_auth", ""): 404,  # We know the newest server's GET of a gateway.
        ("create_refused", "invalid j"): 200,  # cpu_cores: 0.5
        ("agent_restart", "requested"): 200,  # No orphan of ours holds a port.
    }


def test_a_gateway_is_configured_and_gets_no_pool_token(pod):
    pod.start(ALIAS=f"Bearer {pod.token}")
    write_tree(
        pod.home(1), {".env": "USER_KEY=keepme\n", "config.yaml": "display: {theme: dark}\n"}
    )
    for path in pod.home(1).iterdir():
        os.chown(path, *ids_of(1).values())
    extra = {**injected(skills={"bot": {"prompt": "Help."}}), "MINE": "1", "HOME": "/root"}
    pod.schedule(1, environment={**llm_env("http://127.0.0.1:9/llm"), **extra}, cpu_cores=0.5)
    item = pod.wait_state(1, "running")
    assert "error_message" not in item
    launched, process = pod.launched(1), psutil.Process(item["gateway_pid"])
    assert launched["argv"] == [
        "dashboard",
        "--host",
        "127.0.0.1",
        "--port",
        launched["env"]["PORT"],
        "--no-open",
        "--skip-build",
    ]
    assert (launched["cwd"], set(process.uids())) == (str(pod.workspace(1)), {ids_of(1)["uid"]})
    env = launched["env"]
    assert (env["HOME"], env["MINE"], LLM_KEY in str(env)) == (
        str(pod.home(1).parent),
        "1",
        False,
    )
    assert not [
        t
        for t in (pod.token, pod.env["RUNTIME_AGENT_REPORT_TOKEN"], "CLAWMANAGER_")
        if t in str(env)
    ]
    assert (pod.home(1) / ".env").read_text().startswith("USER_KEY=keepme\n")
    assert (pod.home(1) / "config.yaml").read_text().startswith("display: {theme: dark}\nmodel:")

    notes = write_skill(pod.home(1) / "skills/office/notes", **{"run.py": "x"})
    assert pod.client.resync_skills(1).instances == 1
    skills = {
        skill["skill_key"]: skill for skill in pod.mock.operate("inspect", instance_id=1)["skills"]
    }
    assert (skills.keys(), skills["officenotes"]["observed_hash"]) == (
        {"bot", "officenotes"},
        content_md5(notes),
    )
    figures = ("cpu_millis_used", "memory_bytes_used", "disk_bytes_used")
    wait_for(lambda: all(pod.mock.operate("inspect_pods")["pods"][0].get(name) for name in figures))
    pod.mock.operate("stop_gateway", instance_id=1)
    assert (is_gone(item["gateway_pid"]), notes.exists()) == (True, True)


def test_the_instance_agent_runs_beside_the_gateway_and_only_watches(pod):
    pod.start()
    pod.schedule(1, instance_agent=True)
    pid = pod.wait_state(1, "running")["gateway_pid"]
    wait_for(
        lambda: (
            (pod.mock.operate("inspect", instance_id=1)["runtime"] or {}).get("openclaw_pid") == pid
        )
    )
    assert (
        "the pod starts and stops" in pod.mock.run("stop_openclaw", instance_id=1)["error_message"]
    )
    assert not pod.mock.run("health_check", instance_id=1)["result"]["health"].get("messaging")
    assert not (pod.home(1) / "gateway.pid").exists(), "it has no channel and no task"
    family = pod.processes(1)
    assert len(family) >= 2
    pod.mock.operate("stop_gateway", instance_id=1)
    assert all(is_gone(process.pid) for process in family)


def test_a_new_generation_takes_the_port_once_the_old_one_has_ended(pod):
    pod.start(RUNTIME_GATEWAY_STOP_TIMEOUT="1.5s")
    (pod.home(1) / "stubborn").touch()
    port = pod.create(1).port
    old = pod.wait_state(1, "running")["gateway_pid"]
    with pytest.raises(RejectedError, match=r"requested gateway port .* is unavailable"):
        pod.create(1, 2, gateway_port=pod.create(2).port)
    assert (pod.create(1).pid, is_gone(old)) == (old, False)
    for generation in (2, 3):
        assert pod.create(1, generation, gateway_port=port).port == port
    wait_for(lambda: pod.create(1, 3).pid)
    assert is_gone(old)
    pod.wait_state(1, "running", 3)


def test_bad_requests_change_nothing(pod):
    pod.start()
    for change, text in (
        ({"uid": 0}, "uid"),
        ({"gid": 0}, "gid"),
        ({"generation": None}, "generation"),
        ({"gateway_port": 70000}, "gateway_port"),
        ({"port_range": {"start": 9, "end": 8}}, "port_range"),
        ({"workspace_path": f"{pod.workspace(1)}/../instance-2"}, "outside requested instance"),
        ({"environment": {"A=B": "x"}}, "environment"),
        ({"environment": {"CLAWMANAGER_TEAM_ENABLED": "true"}}, "team mode"),
    ):
        headers = {"X-ClawManager-Control-Token": pod.token}
        reply = httpx.post(
            f"{pod.url}/v1/gateways",
            json=pod.request(1, **change),
            headers=headers,
            trust_env=False,
        )
        assert (reply.status_code, text in reply.text) == (400, True)
    assert (pod.root.exists(), psutil.Process(pod.process.pid).children()) == (False, [])


@needs_root
def test_no_link_reaches_a_sibling_or_the_pod(pod):
    pod.start()
    pod.create(1)
    pod.wait_state(1, "running")
    write_skill(pod.home(1) / "skills/private")
    precious = write_tree(pod.root.parent / "precious", {"file": "the pod's"})
    pod.workspace(2).symlink_to(pod.workspace(1))
    (pod.home(6) / ".env").symlink_to(precious / "file")
    (pod.home(3) / "skills").symlink_to(pod.home(1) / "skills")
    pod.workspace(4).mkdir()
    (pod.workspace(4) / "home").symlink_to(precious)
    for number in (2, 3, 4, 6):
        pod.create(number)
    assert ".env was left as it is" in pod.wait_state(6, "error")["error_message"]
    assert "is a link" in pod.wait_state(2, "error")["error_message"]
    assert "Permission denied" in pod.wait_state(4, "error")["error_message"]
    pod.wait_state(3, "running")
    pod.mock.operate("create_instance", instance_id=3)
    pod.client.resync_skills(3)
    assert pod.mock.operate("inspect", instance_id=3)["skills"] == []
    assert [(p.name, p.stat().st_uid, p.read_text()) for p in precious.iterdir()] == [
        ("file", 0, "the pod's")
    ]
    assert pod.workspace(1).stat().st_uid == ids_of(1)["uid"]
    with pytest.raises(RejectedError, match="belongs to another instance"):
        pod.create(5, **ids_of(1))


def test_it_takes_what_the_newest_server_sends(pod):
    pod.start()
    newer = {"project_relative_path": "a/b", "pod_uid": "u", "upgrade_id": "7"}
    request = {**pod.request(1, gateway_port=pod.ports[3]), **newer}
    headers = {"X-ClawManager-Control-Token": pod.token}
    with httpx.Client(base_url=f"{pod.url}/v1", headers=headers, trust_env=False) as http:
        created = http.post("/gateways", json=request).json()
        path = f"/gateways/{created['gateway_id']}"
        pid = pod.wait_state(1, "running")["gateway_pid"]
        assert (created["port"], http.get(path).json()) == (
            pod.ports[3],
            {"gateway_id": "gw-1-1", "instance_id": 1, "generation": 1, "state": "running"},
        )
        (pod.home(1) / "refuse").touch()
        os.kill(pid, signal.SIGKILL)
        pod.wait_state(1, "error")
        assert http.get(path).json()["error_message"] == "gateway process exited: exit status 3"
        assert http.delete(path, params={"force_delete": "true"}).status_code == 204
        assert http.get(path).status_code == 404
        assert http.post("/openclaw/upgrades/7/prepare").status_code == 501
        assert "capabilities" not in http.get("/health").json()


def test_limits_are_enforced_where_cgroups_are_writable(pod):
    parent = Cgroup().own_folder("memory")
    if not (parent and os.access(parent, os.W_OK)):
        pytest.skip("no writable cgroup v1")
    pod.start(RUNTIME_GATEWAY_CGROUPS="true")
    number = os.getpid()  # Makes the group's name ours alone.
    pod.create(number, cpu_cores=0.5, memory_mb=512)
    item = pod.wait_state(number, "running")
    lines = Path(f"/proc/{item['gateway_pid']}/cgroup").read_text().splitlines()
    joined = ",".join(line.split(":")[1] for line in lines if line.endswith(f"/gw-{number}-1"))
    assert sorted(joined.split(",")) == ["cpu", "cpuacct", "memory"]
    assert (parent / f"gw-{number}-1/memory.limit_in_bytes").read_text() == f"{512 << 20}\n"
    pod.client.delete_gateway(item["gateway_id"])
    assert not (parent / f"gw-{number}-1").exists()


def test_sigterm_drains(pod):
    pod.start()
    pod.schedule(1)
    kept = pod.wait_state(1, "running")["gateway_pid"]
    assert pod.process.stop() == 0
    assert (is_gone(kept), bindings(pod)[1]["state"]) == (True, "stopped")
    assert pod.mock.operate("inspect_pods")["pods"][0]["state"] == "draining"


def test_the_scheduler_skips_busy_ports_drains_and_fails_over(pod):
    pod.start()
    with socket.create_server(("127.0.0.1", pod.ports[0])):
        pod.schedule(1)
        assert pod.wait_state(1, "running")["gateway_port"] == pod.ports[3]
    assert pod.mock.operate("drain_pod", pod_id=1)["state"] == "draining"
    pod.schedule(2)
    assert bindings(pod)[2]["state"] == "pending"
    pod.mock.operate("drain_pod", pod_id=1, draining=False)
    pod.wait_state(2, "running")

    pod.mock.fault("status", route="runtime-agent")
    pod.mock.fault("skew", seconds=11)
    wait_for(lambda: pod.mock.operate("inspect_pods")["pods"][0]["state"] == "unhealthy")
    pod.mock.fault("none", route="runtime-agent")
    pod.wait_state(1, "running", generation=2)


def test_it_registers_again_after_a_404(pod):
    pod.start()
    pod.mock.fault("restart", keep_state=False, seconds=0)
    wait_for(lambda: len(pod.mock.requests("registerPod")) == 2)


def test_the_blocking_report_client(clawmanager):
    with ReportClient(
        clawmanager.url, clawmanager.pod_env()["RUNTIME_AGENT_REPORT_TOKEN"]
    ) as client:
        with pytest.raises(RejectedError, match="404: runtime pod not found"):
            client.heartbeat(pod_reports.PodHeartbeat(namespace="n", pod_name="p", state="ready"))
        names = dict.fromkeys(("namespace", "pod_name", "deployment_name", "image_ref"), "x")
        assert client.register(pod_reports.PodRegistration(runtime_type="Hermes", **names)).id == 1


def test_bad_pod_variables_give_one_message(clawmanager_home):
    done = cli(
        clawmanager_home,
        env={"CLAWMANAGER_AGENT_CONTROL_TOKEN": "x", "RUNTIME_GATEWAY_PORT_END": "9"},
    )
    assert done.returncode == 2
    assert all(
        name in done.stderr for name in ("REPORT_TOKEN", "BACKEND_URL", "POD_IP", "PORT_END")
    )


def test_tenants_get_blocks_of_ports_and_nobody_is_given_a_neighbours(pod):
    pod.start(RUNTIME_GATEWAY_PORT_BLOCK_SIZE="3")
    assert [pod.create(number).port for number in (1, 2)] == [pod.ports[0], pod.ports[3]]
    pod.wait_state(1, "running")
    first = int(pod.launched(1)["env"]["PORT"])
    for port in (first + 1, first + 2):
        with socket.socket() as stranger, pytest.raises(OSError, match="in use"):
            stranger.bind(("127.0.0.1", port))
        socket.create_server(("127.0.0.1", port)).close()


def test_a_block_of_ports_never_reaches_past_the_range(pod):
    pod.start(RUNTIME_GATEWAY_PORT_BLOCK_SIZE="3")
    given = {"start": pod.ports[0], "end": pod.ports[4]}
    assert pod.create(1, port_range=given).port == pod.ports[0]
    with pytest.raises(RejectedError, match="no free port"):
        pod.create(2, port_range=given)
