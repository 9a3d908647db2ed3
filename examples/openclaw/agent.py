"""A ClawManager agent for OpenClaw: Pro, Lite and a Team's worker. It uses only public names."""

import json
import os
import shutil
import sys
import tempfile
from collections.abc import Iterator, Mapping, Sequence
from contextlib import suppress
from functools import cached_property
from pathlib import Path
from typing import Any, NoReturn

from openclaw_api import Api, Tasks
from openclaw_config import KEY_VARIABLE, Config

from clawmanager_client import ClawManagerError, cli
from clawmanager_client.agent import (
    Applied,
    Bootstrap,
    Deadline,
    Runtime,
    SkillLayout,
    Status,
    runtime_environment,
)
from clawmanager_client.pod import Launcher, preparing_gateway, start_instance_agent
from clawmanager_client.team import Turn
from clawmanager_client.toolkit import Finding, PodGateway, Process, Variables

OURSELVES = (sys.executable, str(Path(__file__).absolute()))


class OpenClaw(Runtime):
    name = "openclaw"
    applies = ("llm", "channels", "scheduled_tasks")
    import_folder = ".openclaw"  # In Pro, the persistent directory is the folder above it.
    joins_teams = True

    def __init__(self, env: Variables) -> None:
        self.home = Path.home() / ".openclaw"  # For a shell without ClawManager's variables.
        self.pod = PodGateway.from_env(env)
        self.autostart = self.pod is None
        port_variable = "CLAWMANAGER_GATEWAY_PORT" if self.pod else "OPENCLAW_GATEWAY_PORT"
        self.api = Api(env.integer(port_variable, default=18789, high=65535))
        self.env = env
        self.llm_key = ""
        self.channels: dict[str, dict[str, str]] = {}

    @cached_property
    def process(self) -> Process:
        return Process(self.state_dir / "gateway.json")

    @cached_property
    def tasks(self) -> Tasks:
        return Tasks(self.api, self.state_dir)

    @cached_property
    def version(self) -> str | None:
        """From its package, since `openclaw --version` takes seconds."""
        with suppress(OSError, ValueError, KeyError):
            script = Path(shutil.which("openclaw") or "openclaw").resolve()
            return str(json.loads(script.with_name("package.json").read_bytes())["version"])
        return None

    def environment(self) -> dict[str, str]:
        shared_folder = self.env.text("CLAWMANAGER_TEAM_SHARED_DIR", default="/team")
        return {
            **runtime_environment(),
            "HOME": str(self.home.parent),
            KEY_VARIABLE: self.llm_key,
            "CLAWMANAGER_TEAM_SHARED_DIR": shared_folder,
            "CLAWMANAGER_TEAM_TURN": "none",  # `Turn.run` replaces it.
        }

    def status(self) -> Status:
        if self.pod:
            return self.pod.status(self.version)
        return self.process.status(self.api.is_alive, self.version)

    def start(self, deadline: Deadline) -> None:
        if self.pod:
            self.pod.start(deadline)
        self.process.start(gateway_command(self.api.port), env=self.environment(), cwd=self.home)

    def stop(self, deadline: Deadline) -> None:
        (self.pod or self.process).stop(deadline)

    def skill_layout(self) -> SkillLayout:
        return skills_in(self.home)

    def apply(self, bootstrap: Bootstrap, deadline: Deadline) -> Applied:
        self.llm_key = bootstrap.llm.api_key if bootstrap.llm else ""
        self.channels = {key: {"status": "unknown"} for key in bootstrap.channels}
        self.tasks.want(bootstrap)
        config = Config(self, bootstrap, self.environment(), dry_run=False)
        applied = config.merge()
        self.channels, self.api.secret = config.channels, config.secret()
        return applied

    def preview_apply(self, bootstrap: Bootstrap) -> Applied:
        return Config(self, bootstrap, self.environment(), dry_run=True).merge()

    def maintain(self) -> None:
        self.tasks.sync()

    def health(self) -> Mapping[str, Any]:
        channels = {
            key: self.api.channel_health(key) if entry["status"] == "configured" else entry
            for key, entry in self.channels.items()
        }
        return {"channels": channels, "scheduled_tasks": self.tasks.health}

    def summary(self) -> Mapping[str, Any]:
        return {"channel_count": list(self.channels.values()).count({"status": "configured"})}

    def run_turn(self, turn: Turn) -> str:
        """`--local` gives each turn its own process, and so its own MCP server for the tools."""
        with tempfile.NamedTemporaryFile("w", encoding="utf-8") as prompt:
            prompt.write(f"{turn.text}\n\nThe names of the Team's tools begin with team__ here.")
            prompt.flush()
            options = [
                "--session-id",
                turn.session,
                "--message-file",
                prompt.name,
                "--timeout",
                "0",
            ]
            return turn.run(["openclaw", "agent", "--local", *options], env=self.environment())


class OpenClawLite(Launcher):
    name = "openclaw"
    ports = 3  # OpenClaw puts its browser on the two ports after the gateway's.
    joins_teams = True
    settings_files = ("openclaw.json",)

    def command(self) -> Sequence[str]:
        return [*OURSELVES, "tenant"]

    def skill_layout(self, persistent_dir: Path) -> SkillLayout:
        return skills_in(persistent_dir)


def become_gateway(context: cli.Context) -> NoReturn:
    """The pod agent runs this as a tenant."""
    with preparing_gateway():
        problems, openclaw = context.apply().problems, context.runtime
        assert isinstance(openclaw, OpenClaw)
        start_instance_agent([*OURSELVES, "run"])
        if not openclaw.api.secret:  # Without our settings, it would not admit the proxy.
            raise ClawManagerError("; ".join(problems))
        os.execvpe("openclaw", gateway_command(os.environ["PORT"]), openclaw.environment())


def gateway_command(port: int | str) -> list[str]:
    return ["openclaw", "gateway", "run", "--port", str(port)]


def skills_in(home: Path) -> SkillLayout:
    return SkillLayout([home / "workspace/skills"])


def check_installation(context: cli.Context) -> Iterator[Finding]:
    if path := shutil.which("openclaw"):
        yield Finding("openclaw", "ok", path)
    else:
        yield Finding("openclaw", "error", "it is not on PATH", "Run: npm install -g openclaw")


if __name__ == "__main__":
    tenant = cli.Command("tenant", "", become_gateway)
    cli.main(OpenClaw, checks=check_installation, commands=[tenant], launcher=OpenClawLite)
