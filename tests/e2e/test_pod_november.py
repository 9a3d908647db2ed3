"""The rules of November's server, which is known only from its source."""

import json
import os
import shutil
import signal

import httpx
import psutil
import pytest
import yaml

from tests.support import wait_for, write_tree
from tests.support.real_hermes import NOVEMBERS_STAMP

pytestmark = pytest.mark.clawmanager(dialect="later")


@pytest.fixture
def http(pod):
    headers = {"X-ClawManager-Control-Token": pod.token}
    with httpx.Client(base_url=pod.url, headers=headers, trust_env=False, timeout=30) as client:
        yield client


@pytest.mark.parametrize("pod", [19], indirect=True)
def test_the_server_restarts_what_a_restart_can_mend_and_nothing_else(pod):
    pod.start()
    write_tree(pod.home(3), {"refuse": ""})
    write_tree(pod.home(4), {"config.yaml": "zoom: ["})  # `oom` alone would cause a restart.
    pod.workspace(5).symlink_to(pod.workspace(4))
    keys = ("CLAWMANAGER_LLM_API_KEY", "OPENAI_API_KEY", "CLAWMANAGER_INSTANCE_TOKEN")
    pod.schedule(6, environment=dict.fromkeys(keys, ""))
    for number in range(2, 6):
        pod.schedule(number)
    causes = {number: pod.wait_state(number, "error") for number in (3, 4, 5, 6)}
    assert [(c["failure_class"], c["retryable"], c.get("exit_code")) for c in causes.values()] == [
        ("start_failed", False, 3),
        ("invalid_configuration", False, None),
        ("workspace_unusable", False, None),
        ("missing_llm_credentials", False, None),
    ]
    pid = pod.wait_bound(2, "running")["pid"]
    write_tree(pod.home(2), {"crash": ""})
    os.kill(pid, signal.SIGKILL)
    wait_for(lambda: pod.binding(2)["generation"] == 2)
    (pod.home(2) / "crash").unlink()
    pod.wait_bound(2, "running", generation=2)
    assert [pod.binding(number)["generation"] for number in causes] == [1] * 4


def test_instances_come_back_after_the_container_restarts_though_no_time_is_backdated(pod, http):
    pod.start(RUNTIME_AGENT_FAILOVER_WAIT="14s")
    pod.schedule(1)
    pod.wait_bound(1, "running")
    pod.process.stop(signal.SIGKILL)
    pod.process.kill_leftovers()
    shutil.rmtree(pod.env["RUNTIME_AGENT_DATA_DIR"])
    pod.process.start()
    wait_for(lambda: "silent for" in pod.process.output())
    assert http.get("/readyz").status_code == 503
    pod.wait_bound(1, "running", generation=2)


def test_the_optional_fields_and_readiness(pod):
    def readiness():
        return httpx.get(f"{pod.url}/readyz", trust_env=False).status_code

    digest = "sha256:" + "ab" * 32
    pod.start(CLAWMANAGER_RUNTIME_IMAGE_REF=f"hermes-lite@{digest}")
    (known,) = pod.mock.operate("inspect_pods")["pods"]
    assert (known["image_digest"], known["pod_uid"], readiness()) == (digest, "pod-1", 200)
    pod.schedule(1)
    assert pod.wait_state(1, "running")["workspace_path"] == str(pod.workspace(1))
    config = yaml.safe_load((pod.home(1) / "config.yaml").read_text())
    auto = config["providers"]["clawmanager"]["models"]["auto"]
    assert auto == {"context_length": 200_000, "supports_vision": True}
    pod.client.drain()
    assert readiness() == 503


def test_without_its_uid_the_pod_says_what_to_set(pod, http):
    pod.start(POD_UID="")
    assert "set it from metadata.uid" in pod.process.output()
    assert http.get("/v1/stop-capabilities").status_code == 501
    pod.schedule(1)
    pod.wait_bound(1, "running")
    with pytest.raises(ValueError, match="source identity unavailable"):
        pod.mock.operate("stop_gateway", instance_id=1)


def test_a_stop_is_confirmed_only_for_that_very_gateway_and_once_it_has_ended(pod, http):
    pod.start(RUNTIME_GATEWAY_STOP_TIMEOUT="3s")
    (pod.home(1) / "stubborn").touch()
    pod.schedule(1)
    pid = pod.wait_bound(1, "running")["pid"]
    offer = http.get("/v1/stop-capabilities").json()
    assert (offer["protocol"], offer["graceful_stop"], offer["pod_uid"]) == (1, True, "pod-1")
    ids = {"instance_id": 1, "generation": 1, "gateway_id": "gw-1-1", "operation_id": "0" * 32}
    ids |= {"pod_uid": "pod-1", "agent_epoch": offer["agent_epoch"]}

    def stop(**changes):
        request = {**ids, "user_id": 1, "timeout_seconds": 20, "expected_pid": pid, **changes}
        return http.post("/v1/gateway-stop", json=request)

    wrong = {"instance_id": 2, "user_id": 2, "generation": 2, "gateway_id": "gw-1-2"}
    wrong |= {"pod_uid": "other", "agent_epoch": "1" * 32, "expected_pid": pid + 1}
    assert {stop(**{name: value}).status_code for name, value in wrong.items()} == {409}
    assert (stop(timeout_seconds=1).status_code, psutil.pid_exists(pid)) == (504, True)
    for _ in range(2):
        receipt = stop(pid=1).json()  # A field that the contract lacks is not echoed.
        assert receipt.items() >= {**ids, "pid": pid, "confirmed": True}.items()
        assert not psutil.pid_exists(pid)
    pod.wait_bound(1, "stopped")


def test_the_page_is_not_offered_while_hermes_fails_its_calls(pod, http):
    root = write_tree(
        pod.root.with_name("root"), {"install-stamp.json": json.dumps(NOVEMBERS_STAMP)}
    )
    pod.start(HERMES_INSTALL_ROOT=str(root))
    wait_for(lambda: pod.process.output().count("page will show no chat") > 1, "a second trial")
    assert "capabilities" not in http.get("/v1/health").json()
    pod.schedule(1)
    pod.wait_bound(1, "running")
    token = pod.mock.operate("open_gateway", instance_id=1)["token"]
    url = f"{pod.mock.url}/api/v1/instances/1/hermes-desktop/api/sessions"
    replies = [httpx.get(url, params={"token": t}, trust_env=False) for t in ("wrong", token)]
    assert [reply.json()["error"] for reply in replies] == [
        "desktop_session_required",
        "runtime_capability_unsupported",
    ]
