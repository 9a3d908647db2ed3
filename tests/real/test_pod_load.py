"""What a Lite pod costs in time and memory. `./dev load` prints the figures."""

import asyncio
import os
import subprocess
import time
from collections import Counter
from contextlib import closing, suppress
from itertools import pairwise
from pathlib import Path
from statistics import median

import aiohttp
import httpx
import psutil
import pytest

from clawmanager_client.models.pod_control import CreateGateway
from clawmanager_client.pod import AsyncControlClient
from tests.support import injected, llm_env, wait_for
from tests.support.pod import ids_of
from tests.support.real_hermes import QUIET_CONFIG, FakeLlm, quieten, shared_hermes
from tests.support.shared_python import shared_node
from tests.support.web import BotApi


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
    wait_for(lambda: "_survey" not in str([p.cmdline() for p in agent.children()]), "the survey")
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


def megabytes(processes):
    total = 0
    for process in processes:
        with suppress(psutil.NoSuchProcess):
            total += process.memory_full_info().pss
    return total / 1e6


def median_megabytes(pod, find, heartbeats=10):
    last, samples = pod.mock.requests("podHeartbeat")[-1]["number"], []

    def sample():
        samples.append(megabytes(find()))
        return len(pod.mock.requests("podHeartbeat", after=last)) >= heartbeats

    wait_for(sample, "the heartbeats", 120, interval=1)
    return median(samples)


def start_real(pod, **env):
    hermes = shared_hermes(pod.root.with_name("hermes"))
    path = f"{hermes.parent}:{shared_node(pod.root.with_name('node'))}:/usr/local/bin:/usr/bin:/bin"
    quiet = {"HERMES_DISABLE_LAZY_INSTALLS": "1", "PYTEST_CURRENT_TEST": ""}
    pod.start(HERMES_BIN=str(hermes), PATH=path, RUNTIME_GATEWAY_HOST="0.0.0.0", **quiet, **env)
    return hermes


def sleepers(pod):
    return pod.process.output().count(" is asleep")


def idle_pod(pod, numbers, *, sleeps):
    for number in numbers:
        quieten(pod.home(number), ids_of(number)["uid"])
        pod.schedule(number, instance_agent=True)
        if number % 2 == 0:  # The official agent has no queue.
            pod.wait_state(number, "running", timeout=120)
    wait_for(lambda: not sleeps or sleepers(pod) == len(numbers), "all to sleep", 120)
    return median_megabytes(pod, lambda: [psutil.Process(pod.process.pid), *pod.processes()], 15)


def seconds_to_first_page(port):
    def answers():
        with suppress(httpx.ConnectError):
            return http.get(f"http://127.0.0.1:{port}/login").is_success

    with httpx.Client(trust_env=False, timeout=60) as http:
        began = time.monotonic()
        wait_for(answers, interval=0.02)
        return time.monotonic() - began


@pytest.mark.timeout(900)
@pytest.mark.parametrize("pod", [241], indirect=True)
def test_thirty_idle_tenants(pod):
    """LOAD_PEER names another pod agent, which is measured after ours."""
    peer = pod.sibling()
    hermes = start_real(pod, RUNTIME_GATEWAY_IDLE_SECONDS="5")
    ours = idle_pod(pod, range(1, 31), sleeps=True)
    wakes, bare, port = [], [], peer.ports[-1]
    for number in range(1, 8):
        wakes.append(seconds_to_first_page(pod.reported()[number]["gateway_port"]))
        home, uid = pod.home(number + 10), ids_of(number + 10)["uid"]
        env = {**pod.process.env, "HERMES_HOME": str(home), "HOME": str(home.parent)}
        env |= {f"HERMES_DASHBOARD_BASIC_AUTH_{name}": "bare" for name in ("USERNAME", "PASSWORD")}
        options = ["--host", "0.0.0.0", "--port", str(port), "--no-open", "--skip-build"]
        with subprocess.Popen([hermes, "dashboard", *options], env=env, user=uid, cwd="/") as one:
            try:
                bare.append(seconds_to_first_page(port))
            finally:
                one.kill()
    print(
        f"FIGURES the idle pod {ours:.0f} MB; a wake {median(wakes):.2f} s, bare {median(bare):.2f} s"
    )
    assert median(wakes) <= 1.5 * median(bare)
    if program := os.environ.get("LOAD_PEER"):
        for number in range(1, 31):
            pod.mock.operate("stop_gateway", instance_id=number)
        pod.process.stop()
        assert not pod.mock.breaches
        pod.keeps_contract, peer.process.command = False, [program]
        names = ("HERMES_BIN", "PATH", "PYTEST_CURRENT_TEST", "HERMES_DISABLE_LAZY_INSTALLS")
        with closing(peer):
            peer.start(
                **{name: pod.process.env[name] for name in names},
                CLAWMANAGER_RUNTIME_TYPE="hermes",
                RUNTIME_AGENT_PUBLIC_PORT=peer.url.rpartition(":")[2],
            )
            theirs = idle_pod(peer, range(31, 61), sleeps=False)
        print(
            f"FIGURES the peer's idle pod {theirs:.0f} MB, so ours takes {ours / theirs:.2f} of it"
        )
        assert ours <= theirs / 4


@pytest.mark.timeout(900)
@pytest.mark.parametrize("pod", [321], indirect=True)
def test_a_hundred_real_tenants_at_once(pod):
    start_real(pod, RUNTIME_GATEWAY_IDLE_SECONDS="10")
    for number in range(1, 101):
        quieten(pod.home(number), ids_of(number)["uid"])
    began = time.monotonic()
    for number in range(1, 101):
        pod.schedule(number, instance_agent=True)
    wait_for(
        lambda: [g["state"] for g in pod.reported().values()] == ["running"] * 100,
        timeout=800,
        interval=1,
    )
    print(f"FIGURES 100 real tenants were running after {time.monotonic() - began:.0f} s")
    assert "started again" not in pod.process.output()
    assert pod.process.stop(patience=60) == 0


@pytest.mark.timeout(900)
@pytest.mark.parametrize("pod", [21], indirect=True)
def test_the_size_of_one_tenant(pod):
    def size(number):
        return f"{median_megabytes(pod, lambda: pod.processes(number), 3):.0f} MB"

    async def chat():
        url, bearer = f"http://127.0.0.1:{pod.reported()[4]['gateway_port']}", "Bearer igt_4"
        async with aiohttp.ClientSession(headers={"Authorization": bearer}) as browser:
            ticket = (await (await browser.post(f"{url}/api/auth/ws-ticket")).json())["ticket"]
            awake = await asyncio.to_thread(size, 4)
            async with browser.ws_connect(f"{url}/api/pty?ticket={ticket}") as terminal:
                for expected, typed in (("skills", "ping"), ("ping", "\r"), ("pong", "")):
                    while expected not in str((await terminal.receive(timeout=120)).data):
                        pass
                    await terminal.send_str(typed)
                print(f"FIGURES awake {awake}; chatting {await asyncio.to_thread(size, 4)}")

    start_real(pod, RUNTIME_GATEWAY_IDLE_SECONDS="15", NO_PROXY="127.0.0.1,api.telegram.org")
    with FakeLlm() as llm, BotApi() as bot:
        task = {"schedule": {"kind": "every", "everyMs": 60_000}, "payload": {"message": "Hi"}}
        stand_in = {"config.yaml": QUIET_CONFIG + bot.config()}
        for number, env in enumerate(
            [
                {},
                injected(scheduled_tasks={"t": task}),
                injected({"telegram": {"botToken": bot.TOKEN}}),
                {},
            ],
            1,
        ):
            quieten(pod.home(number), ids_of(number)["uid"])
            pod.give(number, stand_in if number == 3 else {})
            env |= {**llm_env(llm.url), "CLAWMANAGER_INSTANCE_TOKEN": f"igt_{number}"}
            env |= BotApi.ON_LOOPBACK if number == 3 else {}
            pod.schedule(number, instance_agent=True, environment=env)
        wait_for(lambda: sleepers(pod) == 4, "all to sleep", 120)
        print(f"FIGURES asleep {size(1)}; with jobs {size(2)}; with a channel {size(3)}")
        peak = []
        outputs = pod.home(2) / "cron/output"
        wait_for(
            lambda: peak.append(megabytes(pod.processes(2))) or list(outputs.glob("*/*.md")),
            timeout=120,
            interval=0.1,
        )
        print(f"FIGURES while a job runs {max(peak):.0f} MB")
        asyncio.run(chat())
        llm.shutdown()


@pytest.mark.timeout(900)
@pytest.mark.parametrize("pod", [121], indirect=True)
def test_the_cost_of_watching_a_hundred_idle_tenants(pod):
    """All are awake, which is the most processes that an idle pod has."""

    def seconds_by_name():
        found = Counter()
        for thread in Path(f"/proc/{pod.process.pid}/task").iterdir():
            name = (thread / "comm").read_text().strip()
            found[name] += int((thread / "schedstat").read_text().split()[0]) / 1e9
        return found

    def wait_for_heartbeats(count):
        last = pod.mock.requests("podHeartbeat")[-1]["number"]
        wait_for(lambda: len(pod.mock.requests("podHeartbeat", after=last)) >= count, "", 200, 2)

    pod.be_stock()
    pod.start(RUNTIME_GATEWAY_OWNS_UID="true")
    for number in range(1, 101):
        pod.mock.operate("create_instance", instance_id=number)
        env = {**llm_env("http://127.0.0.1:9/llm"), **pod.mock.env("", number)}
        pod.create(number, environment=env, memory_mb=2048, disk_quota_mb=10240)
    wait_for(lambda: [g["state"] for g in pod.reported().values()] == ["running"] * 100, "", 300, 2)
    wait_for_heartbeats(15)
    before, began = seconds_by_name(), time.monotonic()
    wait_for_heartbeats(30)
    spent, took = seconds_by_name() - before, time.monotonic() - began
    watching, whole = (100 * seconds / took for seconds in (spent["limits"], spent.total()))
    print(f"FIGURES watching takes {watching:.2f}% of a core, and the whole pod agent {whole:.2f}%")
    assert 0 < watching <= 1
