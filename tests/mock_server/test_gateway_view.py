"""What the page is told of a Lite instance's gateway."""

import os
import signal

import pytest

from mock_server.common import ServerClock
from mock_server.dialects import RULES
from mock_server.state.pods import Binding, Pods


@pytest.mark.clawmanager(dialect="2026-08")
@pytest.mark.parametrize("action", ["start_gateway", "stop_gateway"])
def test_a_crashs_error_goes_with_its_state(pod, action):
    pod.start()
    pod.schedule(7)
    pid = pod.wait_bound(7, "running")["pid"]
    (pod.home(7) / "refuse").touch()
    os.kill(pid, signal.SIGKILL)
    assert "exit" in pod.wait_bound(7, "error")["error_message"]
    assert "error_message" not in pod.mock.operate(action, instance_id=7)


def failed_over(dialect, **fields):
    clock = ServerClock()
    pods = Pods(clock, RULES[dialect])
    pod = pods.register({"runtime_type": "hermes", "namespace": "n", "pod_name": "first"})
    binding = pods.bindings[7] = Binding(7, {}, 1, pod_id=pod.id, gateway_id="gw-7-1", **fields)
    clock.skew = 60
    pods.fail_over()
    return pods, pod, binding


@pytest.mark.parametrize(("dialect", "error"), [("2026-07", None), ("2026-08", "exited")])
def test_a_failover_keeps_an_error_only_if_the_gateway_stays_down(dialect, error):
    _, _, binding = failed_over(dialect, state="error", error_message="exited")
    assert (binding.error_message, binding.untold_pod_id) == (error, None)


def test_a_pod_counts_as_not_told_until_it_reports_the_gateway_gone():
    pods, pod, binding = failed_over("2026-08", state="running")
    pods.take_snapshot(pod, [{"instance_id": 7, "generation": 1, "state": "running"}])
    assert binding.untold_pod_id == pod.id
    pods.take_snapshot(pod, [])
    assert binding.untold_pod_id is None
