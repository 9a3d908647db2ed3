"""A Lite pod recovers, and one tenant's trouble is not another's."""

import os
import signal
import subprocess
from pathlib import Path

import psutil
import pytest

from tests.support import wait_for, write_skill, write_tree
from tests.support.pod import AS_ROOT, ids_of, is_gone

on_july = pytest.mark.clawmanager(dialect="2026-07")


@on_july
def test_a_failed_gateways_port_stays_reserved_until_its_delete(pod):
    pod.start()
    pod.give(1, {"refuse": ""})
    pod.schedule(1)
    crashed = pod.wait_bound(1, "error")
    pod.schedule(3)
    assert pod.wait_bound(3, "running")["port"] != crashed["port"]
    pod.mock.operate("stop_gateway", instance_id=1)
    pod.schedule(4)
    assert pod.wait_bound(4, "running")["port"] == crashed["port"]


def test_a_server_that_names_the_port_may_take_a_failed_gateways(pod):
    pod.start()
    pod.give(1, {"refuse": ""})
    port = pod.create(1).port
    pod.wait_state(1, "error")
    pod.create(2, gateway_port=port)
    assert pod.wait_state(2, "running")["gateway_port"] == port
    assert (pod.get(2), list(pod.reported())) == (401, [2])


@on_july
@pytest.mark.parametrize("how", [signal.SIGKILL, signal.SIGTERM], ids=["killed", "ended"])
def test_instances_come_back_after_the_container_restarts(pod, how):
    pod.start()
    assert "silent" not in pod.process.output(), "a new pod has nothing to wait for"
    for number in (1, 2):
        pod.schedule(number)
        pod.wait_bound(number, "running")
    pod.mock.operate("stop_gateway", instance_id=2)
    processes = pod.processes()
    pod.process.stop(how)
    wait_for(lambda: all(is_gone(process.pid) for process in processes), "all to end with it")
    pod.start()
    assert psutil.pid_exists(pod.wait_bound(1, "running", generation=2)["pid"])
    pod.wait_bound(2, "stopped")


def test_each_tenant_has_a_temporary_folder_of_its_own(pod):
    pod.start()
    folders = {}
    for number in (1, 2):
        pod.create(number)
        pod.wait_state(number, "running")
        folders[number] = Path(pod.launched(number)["env"]["TMPDIR"])
        status = folders[number].stat()
        assert (status.st_uid, status.st_mode & 0o777) == (ids_of(number)["uid"], 0o700)
    (folders[1] / "link").symlink_to(folders[2])
    (folders[2] / "result").touch()
    pod.client.delete_gateway("gw-1-1")
    assert (folders[1].exists(), (folders[2] / "result").exists()) == (False, True)


def test_a_slow_workspace_delays_no_other_report(pod):
    def reported():
        reports = [r["request"] for r in pod.mock.requests("reportPodSkills") if r["request"]]
        return [item["instance_id"] for report in reports for item in report.get("instances", [])]

    pod.start(RUNTIME_AGENT_SKILLS_REPORT_INTERVAL="200ms")
    for number in (1, 2):
        write_skill(pod.home(number) / "skills/notes")
        pod.schedule(number)
        pod.wait_state(number, "running")
    # Opening this blocks until it has a writer, as on a file server that hangs.
    records = pod.home(1) / "hermes-agent/skills.json"
    os.mkfifo(fifo := records.with_name("fifo"))
    os.chown(fifo, *ids_of(1).values())
    fifo.replace(records)
    wait_for(lambda: reported()[-4:] == [2] * 4, "the hang")
    before = reported()
    wait_for(lambda: reported().count(2) >= before.count(2) + 3, "reports of the other", 15)
    assert reported().count(1) == before.count(1)
    with records.open("w"):
        records.unlink()
    wait_for(lambda: reported().count(1) > before.count(1), "the slow one's report")


def test_output_that_nobody_reads_stalls_nothing(pod):
    os.mkfifo(log := pod.process.log)
    with open(os.open(log, os.O_RDWR), "rb", buffering=0) as collector:
        try:
            pod.start()
            pod.home(1).joinpath("noisy").touch()
            for number in (1, 2):
                pod.schedule(number)
                pod.wait_bound(number, "running")
            assert pod.process.stop() == 0
            assert b"pod agent listening" in collector.read(4096)
        finally:
            log.unlink()


@pytest.mark.skipif(not AS_ROOT, reason="only root gives a tenant a uid of its own")
def test_nothing_of_a_tenants_uid_outlives_its_delete(pod):
    def of_the_tenant():
        found = psutil.process_iter(["uids", "status"])
        return [p for p in found if p.info["uids"].real == uid and p.info["status"] != "zombie"]

    number = 5_000_000 + os.getpid()  # No other process on this machine has its uid.
    uid = ids_of(number)["uid"]
    pod.start(RUNTIME_GATEWAY_OWNS_UID="true")
    gateway = pod.create(number)
    pod.wait_state(number, "running")
    # It ends by itself once the test's folder is gone.
    script = f'[ -d {pod.root} ] || exit; sleep 0.01; setsid sh -c "$0" "$0" &'
    subprocess.run(["sh", "-c", script, script], user=uid, group=uid, cwd="/", check=True)
    pod.client.delete_gateway(gateway.gateway_id)
    wait_for(lambda: not of_the_tenant(), "its processes to end", 5)
    # One look could fall between two of its lives.
    assert not [process for _ in range(20) for process in of_the_tenant()]


@pytest.mark.skipif(not AS_ROOT, reason="only root can give files away")
def test_a_tenant_gets_what_the_server_made_as_another_and_nothing_outside(pod):
    outside = write_tree(pod.root.parent / "outside", {"file": "", "folder/file": "", "hard": ""})
    made = ["team.json", "home/.hermes/SOUL.md", "home/.worker/.hermes/AGENTS.md"]
    workspace = write_tree(pod.workspace(1), dict.fromkeys([*made, "home/.hermes/mine/late"], "x"))
    for path in (workspace / "home", workspace / "home/.hermes/SOUL.md"):
        path.chmod(0o700)
    os.chown(workspace / "home/.worker", 1000, 1000)
    os.chown(workspace / "home/.hermes/mine", *ids_of(1).values())
    for name in ("file", "folder"):
        (workspace / "home/.hermes" / name).symlink_to(outside / name)
    os.link(outside / "hard", workspace / "home/.hermes/hard")
    os.mkfifo(workspace / "home/pipe")
    pod.start()
    pod.create(1)
    pod.wait_state(1, "running")
    for name in (*made, "home", "home/.worker", "home/.hermes/mine/late"):
        assert (workspace / name).stat().st_uid == ids_of(1)["uid"], name
    assert {path.stat().st_uid for path in (outside, *outside.rglob("*"))} == {0}
