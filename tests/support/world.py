"""A mock, a home and an agent process, with the looks at them that tests take."""

import json

from tests.support import AGENT, cli, fake_hermes, isolated, skill_zip, wait_for


class World:
    def __init__(self, mock, home, launch):
        self.mock = mock
        self.home = home
        self.skills = home / "skills"
        self.state = home / "hermes-agent"
        self.env = isolated(home)
        self._launch = launch

    def with_fake_hermes(self):
        self.env["HERMES_BIN"] = str(fake_hermes(self.home.parent / "fake"))

    def launch(self, env=None, command=AGENT):
        self.agent = self._launch(command, {**self.env, **(env or {})})
        return self.agent

    def start(self, env=None, command=AGENT):
        mark = self.mark()
        self.launch(env, command)
        for operation in ("reportInventory", "reportState"):
            self.request(operation, mark)
        return self.agent

    def restart(self, env=None):
        assert self.agent.stop() == 0
        return self.start(env)

    def cli(self, *arguments, env=None):
        return cli(self.home, *arguments, env={**self.env, **(env or {})})

    def mark(self):
        return max((request["number"] for request in self.mock.requests()), default=0)

    def accepted(self, operation, after=0):
        return [r for r in self.mock.requests(operation, after=after) if r["status"] in (200, 201)]

    def request(self, operation, after=0, count=1, timeout=30):
        return wait_for(lambda: self.accepted(operation, after)[count - 1 :], operation, timeout)[0]

    def struck(self, operation, count=1):
        """Wait until a fault has hit that many requests, and return the last."""

        def faulted():
            return [r for r in self.mock.requests(operation) if r["fault"]][count - 1 :]

        return wait_for(faulted, operation, 60)[0]

    def succeed(self, command_type, payload=None, **fields):
        command = self.mock.run(command_type, payload, **fields)
        assert command["status"] == "succeeded", command
        return command.get("result")

    def fail(self, command_type, payload=None, **fields):
        command = self.mock.run(command_type, payload, **fields)
        assert command["status"] == "failed", command
        return command["error_message"]

    def install(self, name, body="Say hello.", **files):
        payload = self.mock.add_skill(skill_zip(name, body, **files))
        self.succeed("install_skill", payload)
        return payload

    def listed(self):
        return {s["skill_key"]: s for s in self.mock.inspect()["skills"] if s["status"] == "active"}

    def wait_listed(self, *keys):
        wait_for(lambda: set(self.listed()) == set(keys), f"the platform to list just {keys}")

    def commands(self, command_type=None):
        commands = self.mock.inspect()["commands"]
        return [c for c in commands if command_type in (None, c["command_type"])]

    def settle(self, timeout=30):
        """Wait until every command has finished, and return them."""
        wait_for(lambda: all("finished_at" in c for c in self.commands()), "every command", timeout)
        return self.commands()

    def runtime(self):
        return self.mock.inspect()["runtime"] or {}

    def wait_status(self, status, timeout=30):
        """A heartbeat may bring the status first, but only a state report brings the pid."""

        def reported():
            reports = [r["request"] for r in self.accepted("reportState")[-1:]]
            runtime = self.runtime()
            said = [report["runtime"]["openclaw_status"] for report in reports]
            return said == [status] == [runtime.get("openclaw_status")] and runtime

        return wait_for(reported, status, timeout)

    def health(self):
        return self.succeed("health_check")["health"]

    def wait_health(self, name, value):
        wait_for(lambda: self.runtime().get("health", {}).get(name) == value, f"{name}: {value}")
        return self.runtime()["health"]

    def launched(self):
        """What the stand-in gateway was started with."""
        return json.loads((self.home / "launch.json").read_text())
