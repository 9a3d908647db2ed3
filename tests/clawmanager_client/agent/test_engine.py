"""The whole engine inside the test's process, with a runtime that the test steers."""

import itertools
import logging
import os
import signal
import subprocess
import sys
import threading

import httpx
import pytest

from clawmanager_client import ClawManagerError
from clawmanager_client._base.libc import libc
from clawmanager_client.agent import Applied, Runtime, Status
from clawmanager_client.agent._core import guarded_call as worker
from tests.support import injected, wait_for, write_skill
from tests.support.clock import ManualClock


class Puppet(Runtime):
    name = "puppet"

    def __init__(self):
        self.pids = itertools.count(101)
        self.current = Status("running", 100)
        self.asked = 0

    def status(self):
        self.asked += 1
        return self.current

    def start(self, deadline):
        self.current = Status("running", next(self.pids))

    def stop(self, deadline):
        self.current = Status("stopped")


class Network(httpx.HTTPTransport):
    is_down = False
    refused = 0

    def handle_request(self, request):
        if self.is_down:
            self.refused += request.url.path.endswith("/heartbeat")
            raise httpx.ConnectError("no route to host")
        return super().handle_request(request)


def test_a_day_long_outage(world, host):
    clock, network, runtime = ManualClock(), Network(), Puppet()

    def stop_and_lose_the_network(deadline):
        runtime.current, network.is_down = Status("stopped"), True

    runtime.stop = stop_and_lose_the_network
    host(runtime, clock=clock, transport=network)
    command = world.mock.enqueue("stop_openclaw", timeout_seconds=60)
    wait_for(lambda: clock.advance(1) or network.is_down)
    for _ in range(24):
        before = network.refused
        clock.advance(3600)
        wait_for(lambda before=before: clock.advance(1) or network.refused > before)
    mark, network.is_down = world.mark(), False
    wait_for(lambda: clock.advance(1) or world.accepted("finishCommand", mark))

    assert world.mock.wait_for_result(command)["status"] == "succeeded"
    assert len(world.accepted("finishCommand")) == len(world.accepted("register")) == 1
    reports = wait_for(lambda: clock.advance(1) or world.accepted("reportState", mark))
    assert {report["request"]["runtime"]["openclaw_status"] for report in reports} == {"stopped"}
    log = (runtime.state_dir / "logs/agent.log").read_text()
    assert 2 <= log.count("WARNING heartbeat") <= 8


def test_it_reads_only_the_environment_that_it_was_given(world, host, monkeypatch):
    monkeypatch.setenv("CLAWMANAGER_AGENT_INSTANCE_ID", "not a number")
    for name, value in injected({"slack": {}}).items():
        monkeypatch.setenv(name, value)
    host(Puppet(), injected({"telegram": {}}))
    assert list(world.health()["channels"]) == ["telegram"]


def test_a_status_that_never_returns_becomes_unknown(world, host):
    runtime, released = Puppet(), threading.Event()
    host(runtime)
    world.wait_status("running")
    runtime.status = lambda: released.wait() and runtime.current
    health = world.wait_status("unknown", timeout=30)["health"]
    assert "does not return" in health["puppet_process_detail"]
    assert world.request("heartbeat", world.mark())["request"]["openclaw_status"] == "unknown"
    assert "timed out" in world.fail("stop_openclaw", timeout_seconds=1)  # Nobody saw it stop.
    released.set()
    world.wait_status("stopped")
    world.wait_health("agent", "ok")


def test_without_pidfd_the_runtime_is_polled(world, host, monkeypatch):
    monkeypatch.delattr(os, "pidfd_open", raising=False)
    runtime = Puppet()
    runtime.current = Status("running", os.getpid())
    host(runtime)
    world.request("heartbeat")
    wait_for((runtime.state_dir / "session.json").exists)
    assert world.health()["agent"] == "ok"


def test_the_safety_scan_finds_a_change_that_raised_no_event(world, host, tmp_path):
    os.link(write_skill(world.skills / "notes") / "SKILL.md", tmp_path / "elsewhere")
    world.mock.operate("scanner", mode="enabled", collect=False)
    host(Puppet(), clock=(clock := ManualClock()))
    wait_for(lambda: clock.advance(1) or (clock.now() > 40 and world.accepted("reportInventory")))
    mark, began = world.mark(), clock.now()
    (tmp_path / "elsewhere").write_text("Edited.")
    wait_for(lambda: clock.advance(20) or world.accepted("reportInventory", mark))
    assert clock.now() - began < 1200


@pytest.mark.parametrize("method", ["health", "summary", "skills_changed", "host_info"])
def test_another_method_that_never_returns_holds_up_nothing(world, host, monkeypatch, method):
    monkeypatch.setattr(worker, "PATIENCE_SECONDS", 1)
    runtime, released = Puppet(), threading.Event()
    setattr(runtime, method, lambda: released.wait() and {})
    host(runtime)
    world.request("reportInventory")
    write_skill(world.skills / "notes")
    world.wait_listed("notes")
    assert "no answer" in world.health()["agent_error"]
    released.set()


@pytest.mark.parametrize("error", [ClawManagerError("it is busy"), RuntimeError("a bug")])
def test_a_stop_that_fails_changes_nothing(world, host, error):
    def refuse(deadline):
        raise error

    runtime = Puppet()
    runtime.stop, runtime.restart = refuse, runtime.start
    host(runtime)
    assert str(error) in world.fail("stop_openclaw")
    runtime.apply = lambda *_: Applied(["a key"], restart_needed=True)
    assert world.succeed("reload_config")["restarted"] is True


def test_a_start_that_fails_leaves_a_stop_in_force(world, host):
    def refuse(deadline):
        raise ClawManagerError("no licence")

    host(runtime := Puppet())
    world.succeed("stop_openclaw")
    runtime.start = refuse
    world.fail("start_openclaw")
    assert '"stopped": true' in (runtime.state_dir / "control.json").read_text()


def test_the_end_of_the_runtimes_process_is_reported_before_the_next_report_is_due(world, host):
    runtime = Puppet()
    with subprocess.Popen(["cat"], stdin=subprocess.PIPE) as child:
        runtime.current = Status("running", child.pid)
        host(runtime, clock=(clock := ManualClock()))
        wait_for(lambda: clock.advance(0.1) or (runtime.asked and world.accepted("reportState")))
        wait_for(lambda: clock.advance(0.05) or 1.5 < clock.now() % 5 < 2)  # Start-up is over.
        runtime.current = Status("error")
        child.kill()
        began = clock.now()
        wait_for(lambda: clock.advance(0.01) or world.runtime()["openclaw_status"] == "error")
        assert clock.now() - began < 2


@pytest.mark.parametrize(("state", "least", "most"), [("running", 4, 9), ("starting", 15, 40)])
def test_how_often_the_status_is_asked_for(world, host, state, least, most):
    runtime, clock = Puppet(), ManualClock()
    runtime.current = Status(state)
    host(runtime, clock=clock)
    wait_for(lambda: clock.advance(0.25) or len(world.accepted("reportState")) > 2)
    before, until = runtime.asked, clock.now() + 25
    wait_for(lambda: clock.advance(0.25) or clock.now() >= until)
    assert least <= runtime.asked - before <= most


def test_the_hosts_signal_handlers_come_back(world):
    code = """
import signal
from clawmanager_client.agent import Agent, Runtime, Status

class Minimal(Runtime):
    name = "minimal"
    status = lambda self: Status("running")

signal.signal(signal.SIGINT, lambda *_: print("the host's handler", flush=True))
Agent(Minimal()).run()
signal.raise_signal(signal.SIGINT)
signal.raise_signal(signal.SIGTERM)
"""
    agent = world.start(command=[sys.executable, "-c", code])
    assert agent.stop() == -signal.SIGTERM
    assert "the host's handler" in agent.output()


def test_our_own_words_are_never_masked(world, host):
    payload = {"credentials": {"type": "installed", "first": "succeeded", "second": "running"}}
    host(Puppet(), injected({"pigeon": payload}))
    package = world.mock.add_skill({"wx/SKILL.md": "# Weather"})
    assert world.succeed("install_skill", package)["status"] == "installed"
    assert world.succeed("restart_openclaw")["status"] == "running"


def test_what_a_runtime_does_not_apply_is_reported_as_unsupported(world, host):
    runtime = Puppet()
    runtime.applies, runtime.apply = ["channels"], lambda *_: Applied()
    given = {
        "channels": {"telegram": {}},
        "agents": {"writer": {}},
        "scheduled_tasks": {"daily": {}},
    }
    host(runtime, world.mock.injected(llm="http://127.0.0.1:9/llm", **given))
    world.wait_health("bootstrap_config", "partial")
    health = world.health()
    assert (health["status"], {problem["subject"] for problem in health["problems"]}) == (
        "warning",
        {"llm", "persona writer", "task daily"},
    )


def test_an_import_of_the_runtimes_own_folder_is_applied_again(world, host):
    runtime, applied = Puppet(), []
    runtime.import_folder = ".puppet"
    runtime.apply = lambda bootstrap, _: applied.append(bootstrap.after_import) or Applied()
    host(runtime)
    wait_for((world.home / ".puppet/puppet-agent/session.json").exists)
    world.mock.stage_import(world.home / ".puppet", {"config": "another's"})
    wait_for(lambda: applied == [False, True])


def test_a_program_with_no_daemon_is_healthy_and_never_restarted(world, host):
    runtime = Puppet()
    runtime.current, runtime.apply = Status("ready"), lambda *_: Applied(["a"], restart_needed=True)
    host(runtime)
    world.wait_status("running")
    assert world.succeed("reload_config")["restarted"] is False
    assert world.health().items() >= {"status": "ok", "puppet_process": "ok"}.items()


def test_a_suspended_process_is_an_error_in_any_runtime(world, host):
    runtime = Puppet()
    with subprocess.Popen(["cat"], stdin=subprocess.PIPE) as child:
        runtime.current = Status("running", child.pid)
        host(runtime)
        world.wait_status("running")
        child.send_signal(signal.SIGSTOP)
        try:
            wait_for(lambda: "suspended" in str(world.health()["problems"]))
        finally:
            child.send_signal(signal.SIGCONT)
        world.wait_health("status", "ok")


def test_a_host_keeps_its_logging_and_gets_no_secret_through_it(world, host):
    lines, logger = [], logging.getLogger("clawmanager")
    (handler := logging.Handler()).emit = lambda record: lines.append(handler.format(record))
    logger.addHandler(handler)
    before = list(logger.handlers), logger.level, logger.propagate, libc().prctl(3)  # Dumpable.
    runtime = Puppet()
    runtime.health = lambda: int("agt_boot_" + "s" * 20)
    try:
        agent = host(runtime)
        wait_for(lambda: any("Traceback" in line for line in lines))
        assert (libc().prctl(3), "s" * 20 in str(lines)) == (0, False)
        agent.stop()
        wait_for(
            lambda: (logger.handlers, logger.level, logger.propagate, libc().prctl(3)) == before
        )
    finally:
        logger.removeHandler(handler)
