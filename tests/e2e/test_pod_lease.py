"""A Lite tenant runs in one pod at a time."""

import os
import signal
from contextlib import closing
from itertools import groupby

import pytest

from tests.e2e.test_pod_forks import fork_server
from tests.support import wait_for
from tests.support.pod import is_gone

LEASE = {"RUNTIME_GATEWAY_LEASE": "6s"}


@pytest.fixture
def pods(pod):
    with closing(pod.sibling(**LEASE)) as second:
        pod.start(**LEASE)
        second.start()
        pod.give(1, {"traced": ""})
        pod.create(1)
        pod.wait_state(1, "running")
        wait_for(lambda: generations_at_work(pod))
        yield pod, second


def generations_at_work(pod):
    trace = pod.home(1) / "trace"
    lines = trace.read_text().splitlines() if trace.exists() else []
    return [int(g) for g, _ in groupby(line.rpartition("gw-1-")[2][0] for line in lines)]


def send(processes, number):
    for process in processes:
        os.kill(process, number)


def test_a_tenant_that_has_moved_ends_in_its_old_pod_first(pods):
    old, new = pods
    pid = old.reported()[1]["gateway_pid"]
    new.create(1, 2)
    new.wait_state(1, "running", 2)
    assert is_gone(pid)
    wait_for(lambda: not old.reported() and generations_at_work(old) == [1, 2])

    old.create(1, 1)  # A create that was held up on its way.
    wait_for(lambda: old.process.output().count("ends here") == 2)
    assert (generations_at_work(old), new.get(1)) == ([1, 2], 401)


@pytest.mark.parametrize("frozen", ["its agent", "all of it"])
def test_a_frozen_pod_loses_its_tenant_even_if_that_is_stopped_meanwhile(pods, frozen):
    old, new = pods
    pid = old.reported()[1]["gateway_pid"]
    pids = [old.process.pid, *(p.pid for p in old.processes() if frozen == "all of it")]
    send(pids, signal.SIGSTOP)
    try:
        gateway = new.create(1, 2)
        new.wait_state(1, "running", 2)
        assert is_gone(pid) == (frozen == "its agent")
        new.client.delete_gateway(gateway.gateway_id)
    finally:
        send(pids, signal.SIGCONT)
    wait_for(lambda: is_gone(pid) and "ends here" in old.process.output())
    assert old.process.output().count("is running on port") == 1


def test_a_fork_server_that_hangs_does_not_hold_up_the_end(pods):
    old, new = pods
    os.kill(hung := fork_server(old).pid, signal.SIGSTOP)
    try:
        old.create(2)
        wait_for(lambda: list(old.root.glob("hermes/*/instance-2/home")), "its start")
        new.create(2, 2)
        wait_for(lambda: "gw-2-1: stopped" in old.process.output())
    finally:
        os.kill(hung, signal.SIGCONT)


def test_a_server_that_is_away_stops_nobody_and_a_lost_claim_is_made_again(pod):
    def renewals():
        seen.add(claim.read_bytes())
        return len(seen)

    pod.start(RUNTIME_GATEWAY_LEASE="3s")
    pod.create(1)
    pid, seen = pod.wait_state(1, "running")["gateway_pid"], set()
    (claim,) = pod.root.glob(".leases/*/*")
    pod.mock.fault("status", status=503)
    wait_for(lambda: renewals() > 20, "more than a lease's length")
    assert not is_gone(pid)
    pod.mock.fault("none")
    claim.unlink()
    wait_for(lambda: is_gone(pid) and pod.get(1) == 401)


def test_a_pod_that_cannot_renew_ends_its_tenant_until_it_can(pod):
    pod.start(RUNTIME_GATEWAY_LEASE="3s")
    pod.create(1)
    pid = pod.wait_state(1, "running")["gateway_pid"]
    (folder,) = pod.root.glob(".leases/*")
    aside = folder.rename(folder.with_name("aside"))
    folder.symlink_to(folder.name)  # Every call now fails, as on a broken mount.
    wait_for(lambda: is_gone(pid))
    folder.unlink()
    aside.rename(folder)
    wait_for(lambda: pod.get(1) == 401)


def test_a_failed_tenant_that_a_failover_has_forgotten_ends(pod):
    pod.start()
    pod.give(1, {"refuse": ""})
    pod.create(1)
    pod.wait_state(1, "error")
    pod.mock.fault("status", route="runtime-agent")
    wait_for(lambda: pod.mock.operate("inspect_pods")["pods"][0]["state"] == "unhealthy")
    pod.mock.fault("none")
    wait_for(lambda: "gw-1-1: stopped" in pod.process.output() and not pod.reported())
