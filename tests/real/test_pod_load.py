"""A hundred concurrent creates with a stand-in gateway. `./dev load` prints the figures."""

import asyncio
import time
from itertools import pairwise

import psutil
import pytest

from clawmanager_client.models.pod_control import CreateGateway
from clawmanager_client.pod import AsyncControlClient
from tests.support import wait_for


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
    agent = psutil.Process(pod.process.pid)
    tenants = sum(child.memory_full_info().pss for child in agent.children(recursive=True))
    gap = max(later - earlier for earlier, later in pairwise(sorted(beats)))
    print(
        f"FIGURES instance agents: {instance_agents}; all running after {took:.0f} s; slowest create "
        f"{max(answers):.2f} s; longest heartbeat gap {gap:.1f} s; pod agent RSS "
        f"{agent.memory_info().rss / 1e6:.0f} MB; tenants' PSS {tenants / 1e6:.0f} MB"
    )
    assert (len(set(ports)), max(answers) < 3, gap < 5) == (100, True, True)
    assert pod.process.stop(patience=60) == 0
