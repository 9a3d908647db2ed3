"""A seeded campaign: mixed commands, faulted requests and SIGKILLs against a real agent process.

The seed fixes the commands, the faults' dice and the pauses. Timing still varies between runs.
"""

import argparse
import json
import random
import signal
import sys
import tempfile
import time
from collections import Counter
from contextlib import suppress
from pathlib import Path

from clawmanager_client import content_md5
from mock_server import MockServer
from mock_server.launch import AgentProcess, clean_environment
from tests.support import (
    AGENT,
    LLM_KEY,
    fake_hermes,
    injected,
    isolated,
    llm_env,
    read_tree,
    skill_zip,
    wait_for,
    write_skill,
)

CHANNEL_SECRET = "123456:planted-channel-secret"
ECHO = f"{{token}} {CHANNEL_SECRET} {LLM_KEY}"
FAULTS = (
    {"kind": "status", "status": 500, "message": ECHO},
    {"kind": "status", "status": 503},
    {"kind": "html", "message": ECHO},
    {"kind": "rate_limit", "seconds": 1},
    {"kind": "delay", "seconds": 0.2},
    {"kind": "drip", "seconds": 0.001},
    {"kind": "cut"},
    {"kind": "drop_before"},
    {"kind": "drop_after"},
    {"kind": "expire_session"},
)
NAMES = [f"skill{number}" for number in range(6)]
REMOVALS = ("uninstall_skill", "remove_skill", "disable_skill", "quarantine_skill")
OTHERS = ("health_check", "collect_system_info", "sync_skill_inventory", "reload_config", "no_such")
PROCESS = ("start_openclaw", "stop_openclaw", "restart_openclaw")


class Campaign:
    def __init__(self, mock, folder, options):
        self.mock, self.options, self.dice = mock, options, random.Random(options.seed)
        self.home = folder / "home"
        self.problems, self.requests, self.journaled = [], {}, set()
        self.versions = {name: [] for name in NAMES}
        env = {
            **clean_environment(),
            **isolated(self.home),
            **mock.env(self.home),
            **llm_env(f"{mock.url}/llm"),
            **injected({"telegram": {"botToken": CHANNEL_SECRET}}),
            "HERMES_BIN": str(fake_hermes(folder / "fake")),
        }
        self.agent = AgentProcess(options.agent or AGENT, env, folder / "agent.log")

    def run(self):
        for name in NAMES:
            for version in range(3):
                files = {f"data/{n}": f"{name} {version} {n}" * 200 for n in range(10 + version)}
                payload = self.mock.add_skill(package := skill_zip(name, f"v{version}", **files))
                tree = {path.partition("/")[2]: text.encode() for path, text in package.items()}
                self.versions[name].append((payload, tree))
        share = 1 - (1 - self.options.fault_rate) ** (1 / len(FAULTS))
        for number, fault in enumerate(FAULTS):
            self.mock.fault(**fault, rate=share, seed=self.options.seed * 100 + number)
        with self.agent:
            for round_ in range(self.options.kills):
                self._round(round_)
            self._wait(lambda: not self._with_status("pending"), 600)
            stormy = len(self._requests())
            self.mock.fault("none")
            # What is neither finished nor in the journal by now was never in it, or was lost.
            self._wait(lambda: not self._journal() and not self._with_status("pending"), 120)
            self._wait(lambda: self._platform() == self._disk() and not self._journal(), 60)
            self._judge()
        return self._figures(stormy)

    def _round(self, number):
        commands, kills = self.options.commands, self.options.kills
        for _ in range(commands * (number + 1) // kills - commands * number // kills):
            self._enqueue()
        if self.dice.random() < 0.3:
            write_skill(self.home / f"skills/own/mine{self.dice.randrange(3)}", f"Round {number}.")
        # Most kills come while commands are under way, and some during start-up.
        if self.dice.random() < 0.85:
            left = self.dice.randrange(8)
            self._wait(lambda: len(self._with_status("pending")) <= left, 20)
        time.sleep(self.dice.uniform(0, 0.08) if self.dice.random() < 0.7 else self.dice.random())
        if self.agent.stop(signal.SIGKILL) != -signal.SIGKILL:
            self.problems.append(f"the agent ended by itself, with code {self.agent.exit_code}")
        self.journaled |= self._journal()
        self._check_folders()
        self._requests()
        self.agent.start()

    def _enqueue(self):
        name, roll = self.dice.choice(NAMES), self.dice.random()
        if roll < 0.4:
            payload, _ = self.dice.choice(self.versions[name])
            self.mock.enqueue(self.dice.choice(("install_skill", "update_skill")), payload)
        elif roll < 0.6:
            self.mock.enqueue(self.dice.choice(REMOVALS), {"target_name": name})
        else:
            self.mock.enqueue(self.dice.choice(PROCESS if roll < 0.68 else OTHERS))

    def _judge(self):
        finishes = {}
        for request in self._requests():
            if request["operation"] in ("startCommand", "finishCommand"):
                # The agent speaks of a command only once it is in the journal.
                self.journaled.add(command_id := int(request["path"].split("/")[-2]))
                if status := request["request"] and request["request"].get("status"):
                    finishes.setdefault(command_id, set()).add(status)
        commands = self.mock.inspect()["commands"]
        for command in commands:
            if command["id"] in self.journaled and "finished_at" not in command:
                self.problems.append(f"command {command['id']} was journaled, and is unfinished")
            if len(finishes.get(command["id"], ())) > 1:
                self.problems.append(f"command {command['id']} got two different results")
        self._check_folders()
        self._check_results_are_true(commands)
        if self._platform() != self._disk():
            self.problems.append(f"the platform shows {self._platform()}, the disk {self._disk()}")
        self.agent.stop()
        leftovers = [*self.home.rglob("*.clawmanager-tmp"), *self.home.glob("*/staging/*")]
        self.problems += [f"{path} was left behind" for path in leftovers]
        logs = b"".join(read_tree(self.home / "hermes-agent/logs").values()).decode()
        said = self.agent.output() + logs + json.dumps([r["request"] for r in self._requests()])
        for secret in (CHANNEL_SECRET, LLM_KEY, "agt_boot_", "agt_sess_", "Traceback"):
            if secret in said:
                self.problems.append(f"a log or a report holds {secret[:9]}...")

    def _check_folders(self):
        for name, versions in self.versions.items():
            folder = self.home / "skills" / name
            if folder.exists() and read_tree(folder) not in [tree for _, tree in versions]:
                self.problems.append(f"{name} is not wholly one of its versions")

    def _check_results_are_true(self, commands):
        """Each skill must be as the last command about it said."""
        for name in NAMES:
            about = [c for c in commands if c.get("payload", {}).get("target_name") == name]
            last = [command for command in about if "finished_at" in command][-1:]
            if last and last[0]["status"] == "succeeded":
                said = last[0]["payload"].get("content_md5")
                if self._disk().get(name) != said:
                    self.problems.append(f"{name} is not as command {last[0]['id']} reported")

    def _figures(self, stormy):
        commands = self.mock.inspect()["commands"]
        faulted = sum(bool(request["fault"]) for request in self._requests()[:stormy])
        lost = [
            c["id"] for c in commands if "finished_at" not in c and c["id"] not in self.journaled
        ]
        delivery = {r["command_id"]: r for r in self._requests() if r["operation"] == "nextCommand"}
        broken = sum(delivery[i]["fault"] in ("cut", "drop_after") for i in lost if i in delivery)
        errors = [c["error_message"] for c in commands if c["status"] == "failed"]
        causes = ("unsupported", "not safe to repeat", "given up", "changed since", "any more")
        return {
            "commands": len(commands),
            "SIGKILLs": self.options.kills,
            "requests faulted": f"{faulted} of {stormy} ({faulted / stormy:.1%})",
            "succeeded": len(self._with_status("succeeded")),
            "failed": dict(Counter(next((c for c in causes if c in e), e) for e in errors)),
            "lost before the journal, by a broken poll reply": broken,
            "lost before the journal, by a kill during the poll": len(lost) - broken,
            "problems": self.problems,
        }

    def _requests(self):
        """The mock keeps only the latest, so they are gathered as we go."""
        fresh = self.mock.requests(after=max(len(self.requests) - 50, 0))
        self.requests.update({request["number"]: request for request in fresh})
        return list(self.requests.values())

    def _with_status(self, status):
        return [c for c in self.mock.inspect()["commands"] if c["status"] == status]

    def _journal(self):
        return {int(path.stem) for path in self.home.glob("hermes-agent/journal/*.json")}

    def _platform(self):
        active = (skill for skill in self.mock.inspect()["skills"] if skill["status"] == "active")
        return {skill["skill_key"]: skill["observed_hash"] for skill in active}

    def _disk(self):
        """By the server's key, which is the path without its slashes."""
        root = self.home / "skills"
        folders = (file.parent for file in root.rglob("SKILL.md"))
        return {"".join(folder.relative_to(root).parts): content_md5(folder) for folder in folders}

    def _wait(self, condition, seconds):
        """Running out of time is no verdict. The checks give that."""
        with suppress(TimeoutError):
            wait_for(condition, timeout=seconds)


def main(argv=None):
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--seed", type=int, default=1)
    parser.add_argument("--commands", type=int, default=1000)
    parser.add_argument("--kills", type=int, default=100)
    parser.add_argument("--fault-rate", type=float, default=0.2)
    parser.add_argument("agent", nargs="*", help="another command than clawmanager-hermes")
    options = parser.parse_args(argv)
    with (
        tempfile.TemporaryDirectory() as folder,
        MockServer(heartbeat_interval=1, poll_interval=1) as mock,
    ):
        figures = Campaign(mock, Path(folder), options).run()
        figures["problems"] += mock.breaches
    print(json.dumps(figures, indent=2))
    return 1 if figures["problems"] else 0


if __name__ == "__main__":
    sys.exit(main())
