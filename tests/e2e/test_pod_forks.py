"""Tenants are forks of one process, and share nothing of each other's."""

import os
import secrets
import signal
from contextlib import suppress

import psutil
import pytest

from tests.support import llm_env, wait_for
from tests.support.pod import AS_ROOT, ids_of, is_gone


def fork_server(pod):
    children = psutil.Process(pod.process.pid).children()
    (server,) = (child for child in children if "_fork_server" in " ".join(child.cmdline()))
    return server


def instance_agent(pod, number, other_than=None):
    def find():
        with suppress(psutil.NoSuchProcess):
            found = (process for process in pod.processes(number) if process.num_threads() > 5)
            return next((process for process in found if process != other_than), None)

    return wait_for(find, "the instance agent")


def secrets_in(process, wanted):
    found = set()
    with open(f"/proc/{process.pid}/mem", "rb", buffering=0) as memory:
        for region in process.memory_maps(grouped=False):
            start, end = (int(address, 16) for address in region.addr.split("-"))
            if "w" in region.perms and region.rss:
                with suppress(OSError):
                    content = os.pread(memory.fileno(), end - start, start)
                    found |= {secret for secret in wanted if secret.encode() in content}
    return found


def descriptors(process):
    folder = f"/proc/{process.pid}/fd"
    found = set()
    for number in set(os.listdir(folder)) - {"0", "1", "2"}:
        with suppress(FileNotFoundError):
            found.add(os.readlink(f"{folder}/{number}"))
    return {name for name in found if not name.startswith("anon_inode")}


@pytest.mark.skipif(not AS_ROOT, reason="only root can read an agent's memory")
def test_no_fork_holds_a_token_or_a_file_of_anothers(pod):
    pod.start(ALIAS=f"Bearer {pod.token}")
    keys = {number: f"igt_{secrets.token_hex(32)}" for number in (1, 2)}
    for number, key in keys.items():
        env = {**llm_env("http://127.0.0.1:9/llm"), "CLAWMANAGER_LLM_API_KEY": key}
        pod.schedule(number, instance_agent=True, environment=env)
        pod.wait_state(number, "running")
    server, agents = fork_server(pod), {number: instance_agent(pod, number) for number in keys}
    tokens = {*keys.values(), pod.token, pod.env["RUNTIME_AGENT_REPORT_TOKEN"]}
    assert secrets_in(server, tokens) == set()
    for number, agent in agents.items():
        assert agent.cmdline() == server.cmdline()
        assert secrets_in(agent, tokens) == {keys[number]}
        assert {*agent.uids(), *agent.gids()} == {ids_of(number)["uid"]}
        others = (server, agents[3 - number], psutil.Process(pod.process.pid))
        assert not descriptors(agent) & set().union(*map(descriptors, others))


def test_a_forked_agent_that_crashes_is_started_again(pod):
    pod.start()
    pod.schedule(1, instance_agent=True)
    (crashed := instance_agent(pod, 1)).kill()
    instance_agent(pod, 1, other_than=crashed)
    assert pod.mock.run("health_check", instance_id=1)["status"] == "succeeded"
    assert not psutil.pid_exists(crashed.pid), "it was reaped"
    for process in pod.processes(1):
        with suppress(psutil.Error):
            assert "agt_boot_" not in str(process.environ())


def test_creates_that_are_under_way_outlive_the_fork_server(pod):
    pod.start()
    for number in range(1, 7):
        pod.create(number)
    wait_for(lambda: any("_fork_server" in str(p.cmdline()) for p in pod.processes()))
    fork_server(pod).kill()
    for number in range(1, 7):
        pod.wait_state(number, "running")


def test_tenants_outlive_the_fork_server_and_the_next_gets_a_new_one(pod):
    pod.start()
    pod.create(1)
    first = pod.wait_state(1, "running")["gateway_pid"]
    (server := fork_server(pod)).kill()
    wait_for(lambda: is_gone(server.pid))
    pod.create(2)
    pod.wait_state(2, "running")
    assert pod.reported()[1]["state"] == "running"
    os.kill(first, signal.SIGKILL)
    wait_for(lambda: pod.reported()[1]["gateway_pid"] != first)
    assert pod.get(1) == 401
