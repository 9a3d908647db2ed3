"""A seeded campaign against two Lite pods: kills, stalls, cut-offs, freezes and failovers.

It needs root. The seed fixes the blows and the pauses. Timing still varies between runs.
"""

import argparse
import json
import os
import random
import select
import signal
import socket
import socketserver
import sys
import threading
import time
from collections import Counter
from contextlib import ExitStack, closing, suppress

import httpx
import psutil

from mock_server import MockServer
from tests.support import fake_hermes, free_ports, injected, wait_for
from tests.support.pod import Pod
from tests.support.shared_python import open_folder, shared_python

OUTAGE_SECONDS = 14  # The server fails a pod over after 10.
THAW_SECONDS = 1  # A process that thaws runs until its pod has noticed.
WITHOUT_LEASE = """
from clawmanager_client.pod._lease import Lease
from hermes_agent.cli import main
Lease._others = lambda self: []
main()
"""


class Wire(socketserver.ThreadingTCPServer):
    """Between a pod and the server. It can be cut."""

    daemon_threads = True

    def __init__(self, port):
        super().__init__(("127.0.0.1", 0), None)
        self.url, self.is_cut, self._port = (
            f"http://127.0.0.1:{self.server_address[1]}",
            False,
            port,
        )
        threading.Thread(target=self.serve_forever, daemon=True).start()

    def finish_request(self, pod, _):
        with suppress(OSError), socket.create_connection(("127.0.0.1", self._port)) as server:
            while True:
                source = select.select([pod, server], [], [])[0][0]
                if self.is_cut or not (data := source.recv(1 << 16)):
                    return
                (server if source is pod else pod).sendall(data)


class Campaign:
    def __init__(self, pods, wires, options):
        self.pods, self.wires, self.mock = pods, wires, pods[0].mock
        self.options, self.dice = options, random.Random(options.seed)
        self.numbers = range(1, options.tenants + 1)
        self.blows, self.problems, self.thaws = Counter(), [], []
        self.outage = threading.Thread()

    def run(self):
        for number in self.numbers:
            jobs = '{"jobs": [{"id": "job", "seconds": 4}]}'
            self.pods[0].give(
                number, {"traced": "", "trace": "", "runs": "", "cron/jobs.json": jobs}
            )
            channels = {"telegram": {"botToken": "1:a"}} if number % 4 == 0 else {}
            self.pods[0].schedule(number, instance_agent=True, environment=injected(channels))
        wait_for(lambda: all(map(self._serves, self.numbers)), "all to serve", 120, interval=1)
        for _ in range(self.options.blows):
            self._strike()
            time.sleep(self.dice.uniform(0, 0.8))
        if self.outage.is_alive():
            self.outage.join()
        with suppress(TimeoutError):
            wait_for(lambda: all(map(self._serves, self.numbers)), timeout=150, interval=1)
        for number in self.numbers:
            self._judge(number)
        if any("unexpected error" in pod.process.output() for pod in self.pods):
            self.problems.append("a pod agent met an unexpected error")
        return {
            "blows": dict(self.blows),
            "failovers of a tenant": sum(
                self.pods[0].binding(n)["generation"] - 1 for n in self.numbers
            ),
            "job runs": sum(len(self._lines(number, "runs")) for number in self.numbers),
            "problems": self.problems,
        }

    def _strike(self):
        index, roll, pick = self.dice.randrange(2), self.dice.random(), self.dice.random()
        if roll < 0.2 and not self.outage.is_alive():
            # Each kind in turn, so that a short campaign has them all.
            kinds = [self._cut_off, self._freeze, self._kill_pod_agent, self._freeze_pod_agent]
            blow = kinds[self.blows["outages"] % len(kinds)]
            self.blows.update(["outages", blow.__name__.strip("_").replace("_", " ")])
            self.outage = threading.Thread(target=blow, args=[index])
            self.outage.start()
            return
        victims = []
        for pod in self.pods:
            with suppress(psutil.Error):
                victims += [p for p in pod.processes() if p.status() != psutil.STATUS_STOPPED]
        with suppress(psutil.Error, IndexError):
            victim = victims[int(pick * len(victims))]
            if roll < 0.8:
                victim.kill()
            else:
                victim.suspend()
                threading.Timer(pick * 3, _send, [[victim.pid], signal.SIGCONT]).start()
        self.blows["kills" if roll < 0.8 else "stalls"] += 1

    def _cut_off(self, index):
        self.wires[index].is_cut = True
        time.sleep(OUTAGE_SECONDS)
        self.wires[index].is_cut = False
        time.sleep(3)

    def _freeze(self, index, *, whole=True):
        pod = self.pods[index]
        _send([pod.process.pid], signal.SIGSTOP)
        pids = [process.pid for process in pod.processes() if whole]
        _send(pids, signal.SIGSTOP)
        time.sleep(OUTAGE_SECONDS + self.options.lease)
        self.thaws.append(time.time())
        _send([pod.process.pid, *pids], signal.SIGCONT)
        time.sleep(3)

    def _freeze_pod_agent(self, index):
        self._freeze(index, whole=False)

    def _kill_pod_agent(self, index):
        """Its container ends with it, and is started again."""
        process = self.pods[index].process
        process.stop(signal.SIGKILL)
        process.kill_leftovers()
        process.start()
        time.sleep(OUTAGE_SECONDS)

    def _serves(self, number):
        binding = self.pods[0].binding(number)
        with suppress(httpx.HTTPError, KeyError):
            answer = httpx.get(f"http://127.0.0.1:{binding['port']}", trust_env=False, timeout=10)
            return (binding["state"], answer.status_code) == ("running", 401)
        return False

    def _judge(self, number):
        if not self._serves(number):
            self.problems.append(f"{number} does not serve")
        elif self.mock.run("health_check", instance_id=number)["status"] != "succeeded":
            self.problems.append(f"{number} has no working agent")
        if all(pod.processes(number) for pod in self.pods):
            self.problems.append(f"{number} runs in both pods")
        newest = 0
        for folder, moment in map(str.split, self._lines(number, "trace")):
            generation = int(folder.rpartition("/gw-")[2].split("-")[1])
            has_just_thawed = any(0 <= float(moment) - at < THAW_SECONDS for at in self.thaws)
            if generation < newest and not has_just_thawed:
                self.problems.append(f"{number}: generation {generation} worked beside {newest}")
                break
            newest = max(newest, generation)
        if twice := [
            run for run, count in Counter(self._lines(number, "runs")).items() if count > 1
        ]:
            self.problems.append(f"{number} ran twice: {twice}")

    def _lines(self, number, name):
        return (self.pods[0].home(number) / name).read_text().splitlines()


def _send(pids, number):
    for pid in pids:
        with suppress(ProcessLookupError):
            os.kill(pid, number)


def main(argv=None):
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--seed", type=int, default=1)
    parser.add_argument("--tenants", type=int, default=20)
    parser.add_argument("--blows", type=int, default=200)
    parser.add_argument("--lease", type=float, default=10)
    parser.add_argument("--break-lease", action="store_true", help="it should then fail")
    options = parser.parse_args(argv)
    with ExitStack() as stack:
        folder, ports = stack.enter_context(open_folder()), free_ports(4 * options.tenants + 3)
        python, env = shared_python(folder / "agent")
        mock = MockServer(
            dialect="2026-07", workspace_root=folder / "workspaces", gateway_ports=ports[2:]
        )
        stack.enter_context(mock)
        env |= {"HERMES_BIN": str(fake_hermes(folder / "fake", python))}
        env |= {"RUNTIME_GATEWAY_LEASE": str(options.lease)}
        first = Pod(mock, folder, ports, python, env)
        pods = [first, first.sibling(RUNTIME_GATEWAY_LEASE=str(options.lease))]
        wires = [Wire(int(mock.url.rpartition(":")[2])) for _ in pods]
        for pod, wire in zip(pods, wires, strict=True):
            stack.enter_context(closing(pod.client))
            stack.callback(pod.process.__exit__)
            if options.break_lease:
                pod.process.command = [str(python), "-P", "-c", WITHOUT_LEASE]
            pod.start(CLAWMANAGER_BACKEND_URL=wire.url)
        figures = Campaign(pods, wires, options).run()
        figures["problems"] += mock.breaches
    print(json.dumps(figures, indent=2))
    return 1 if figures["problems"] else 0


if __name__ == "__main__":
    sys.exit(main())
