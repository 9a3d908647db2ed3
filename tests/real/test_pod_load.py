"""What a Lite pod costs in time and memory. `./dev load` prints the figures."""

import asyncio
import os
import time
from collections import Counter
from contextlib import suppress
from itertools import pairwise
from statistics import median

import psutil
import pytest

from clawmanager_client.models.pod_control import CreateGateway
from clawmanager_client.pod import AsyncControlClient
from tests.support import wait_for
from tests.support.pod import ids_of
from tests.support.real_hermes import quieten, shared_hermes


@pytest.mark.timeout(900)
@pytest.mark.parametrize("pod", [121], indirect=True)
@pytest.mark.parametrize("instance_agents", [False, True])
def test_a_hundred_gateways(pod, instance_agents):
    requests = [pod.request(number) for number in range(1, 101)]
    for request in requests:
        pod.mock.operate("create_instance", instance_id=request["instance_id"])
        if instance_agents:
            request["environment"].update(pod.mock.env("", request["instance_id"]))

    async def create(request):
        async with AsyncControlClient(pod.url, pod.token) as client:
            began = time.time()
            return (await client.create_gateway(CreateGateway(**request))).port, time.time() - began

    async def create_all():
        return await asyncio.gather(*map(create, requests))

    def count(state):
        beats.update(request["at"] for request in pod.mock.requests("podHeartbeat"))
        time.sleep(1)  # Looking costs CPU that the pod needs.
        return [item["state"] for item in pod.reported().values()].count(state)

    pod.start()
    began, beats = time.time(), set()
    ports, answers = zip(*asyncio.run(create_all()), strict=True)
    wait_for(lambda: count("running") == 100, "100 running gateways", 600)
    took = time.time() - began
    if instance_agents:
        wait_for(
            lambda: all(
                i["status"] == "online" for i in pod.mock.operate("overview")["instances"][1:]
            )
        )
    took_all = time.time() - began
    # By then each agent has sent every kind of report, and the pod has surveyed the workspaces.
    surveys = pod.mock.requests("reportPodSkills")[-1]["number"]
    wait_for(lambda: len(pod.mock.requests("reportPodSkills", after=surveys)) >= 2, timeout=120)
    agent = psutil.Process(pod.process.pid)
    wait_for(lambda: len(agent.children()) == 1, "the survey to end")
    gateways = {item["gateway_pid"] for item in pod.reported().values()}
    memory = {child.pid: child.memory_full_info().pss for child in agent.children(recursive=True)}
    ours = sum(pss for pid, pss in memory.items() if pid not in gateways)
    gap = max(later - earlier for earlier, later in pairwise(sorted(beats)))
    print(
        f"FIGURES instance agents: {instance_agents}; all running after {took:.1f} s; all online "
        f"after {took_all:.1f} s; slowest create {max(answers):.2f} s; longest heartbeat gap "
        f"{gap:.1f} s; the pod agent's PSS {agent.memory_full_info().pss / 1e6:.0f} MB; our other "
        f"processes' {ours / 1e6:.0f} MB; the gateways' {(sum(memory.values()) - ours) / 1e6:.0f} MB"
    )
    assert (len(set(ports)), max(answers) < 3, gap < 5) == (100, True, True)
    assert pod.process.stop(patience=60) == 0


def pss_by_kind(agent):
    memory = Counter()
    for process in (agent, *agent.children(recursive=True)):
        with suppress(psutil.NoSuchProcess):
            is_dashboard = "dashboard" in process.cmdline()
            memory["dashboards" if is_dashboard else "others"] += process.memory_full_info().pss
    return memory


@pytest.mark.timeout(900)
@pytest.mark.parametrize("pod", [41], indirect=True)
def test_ten_real_dashboards(pod):
    """With LOAD_PEER, that program is the pod agent, and nothing of ours runs."""
    hermes, peer = shared_hermes(pod.root.with_name("hermes")), os.environ.get("LOAD_PEER")
    path = f"{hermes.parent}:/usr/bin:/bin"
    if peer:  # What its image would give it. Its launcher lies beside it.
        pod.process.command, path = [peer], f"{path}:{os.path.dirname(peer)}"
        port = pod.url.rpartition(":")[2]
        pod.process.env.update(CLAWMANAGER_RUNTIME_TYPE="hermes", RUNTIME_AGENT_PUBLIC_PORT=port)
    pod.start(HERMES_BIN=str(hermes), PATH=path, RUNTIME_GATEWAY_HOST="0.0.0.0")
    for number in range(1, 11):
        quieten(pod.home(number), ids_of(number)["uid"])
        pod.schedule(number, instance_agent=True)
        pod.wait_state(number, "running", timeout=120)
    agent, samples = psutil.Process(pod.process.pid), []

    def sample_for_20_heartbeats():
        last = pod.mock.requests("podHeartbeat")[-1]["number"]

        def sample():
            samples.append(pss_by_kind(agent))
            return len(pod.mock.requests("podHeartbeat", after=last)) >= 20

        samples.clear()
        wait_for(sample, "20 heartbeats", 120, interval=0.2)

    sample_for_20_heartbeats()  # They come to rest meanwhile.
    sample_for_20_heartbeats()
    for kind in ("dashboards", "others"):  # The peak is a survey of the workspaces.
        values = [sample[kind] / 1e6 for sample in samples]
        print(f"FIGURES PSS of {kind}: median {median(values):.0f} MB, peak {max(values):.0f} MB")
    assert [item["state"] for item in pod.reported().values()] == ["running"] * 10
