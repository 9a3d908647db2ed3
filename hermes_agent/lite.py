"""Hermes Lite: each gateway of a pod is a `hermes dashboard` behind its login."""

import os
import subprocess
import sys
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import NoReturn

from clawmanager_client import ClawManagerError
from clawmanager_client.agent import SkillLayout
from clawmanager_client.cli import Context
from clawmanager_client.pod import Launcher, preparing_gateway, start_instance_agent
from clawmanager_client.toolkit import PodGateway, Variables
from hermes_agent.config import official_lite
from hermes_agent.config.newer_home import REMEDY
from hermes_agent.process import dashboard, installation
from hermes_agent.process.gateway import become_gateway, launch_environment
from hermes_agent.process.messaging import Messaging
from hermes_agent.process.unused_platforms import without_unused_platforms
from hermes_agent.runtime import Hermes
from hermes_agent.skills.layout import layout

_OURSELVES = (sys.executable, "-P", "-m", "hermes_agent")


class HermesLite(Launcher):
    name = "hermes"
    joins_teams = True
    preload = ("hermes_agent.cli", "hermes_agent.lite")
    idle_path = "/clawmanager/idle"  # Our plugin answers there.
    settings_files = ("config.yaml", ".env", "plugins", official_lite.MARKER)

    def command(self) -> Sequence[str]:
        return [*_OURSELVES, "tenant"]

    def helpers(self) -> Mapping[str, Sequence[str]]:
        return {name: [*_OURSELVES, f"tenant-{name}"] for name in ("messaging", "jobs")}

    def environment(self, persistent_dir: Path) -> Mapping[str, str]:
        return {
            "HERMES_HOME": str(persistent_dir),
            "HERMES_ACCEPT_HOOKS": "1",
            "HERMES_SKILL_DIRS": "",
        }

    def capabilities(self) -> Mapping[str, object]:
        from hermes_agent.process.desktop_web import capabilities

        return capabilities(Variables())

    def skill_layout(self, persistent_dir: Path) -> SkillLayout:
        return layout(persistent_dir, [persistent_dir / "skills"])


def become_dashboard(context: Context) -> NoReturn:
    """The pod agent runs this as a tenant. It configures the home, and execs the dashboard."""
    with preparing_gateway():
        if why := official_lite.why_not_upgraded(context.runtime.home):
            raise ClawManagerError(why)
        problems, hermes, bootstrap = context.apply().problems, context.runtime, context.bootstrap
        assert isinstance(hermes, Hermes)
        start_instance_agent([*_OURSELVES, "instance"])  # It can tell what is wrong.
        has_agent = Variables().flag("CLAWMANAGER_AGENT_ENABLED")
        if hermes.too_new:
            raise ClawManagerError(f"{hermes.too_new}. {REMEDY}")
        if (bootstrap.llm or bootstrap.is_unreadable("llm")) and not hermes.has_llm_key:
            raise ClawManagerError(f"Hermes has no LLM key: {'; '.join(problems)}")
        if bootstrap.scheduled_tasks and not has_agent:
            problems = [*problems, "with no instance agent, a task runs once after each start"]
        for problem in problems:
            context.warn(problem)
        command = dashboard.command(os.environ["HOST"], os.environ["PORT"])
        env = dashboard.environment(hermes.home, Variables())
        if (setup := dashboard.store_setup_command()) and subprocess.call(setup, env=env):
            context.warn("Hermes's database could not be prepared, so it may list no sessions")
        if not has_agent and (pod := PodGateway.from_env(Variables())):
            Messaging(hermes.home, hermes.state_dir, pod, has_agent=False).ask_pod()
        os.execve(command[0], command, env)


def become_messaging_gateway(context: Context) -> int:
    os.chdir(context.runtime.home.parent)
    # With this, Hermes leaves it to us to start it again after a restart.
    return become_gateway(context, HERMES_S6_SUPERVISED_CHILD="1")


def become_job_runner(context: Context) -> int:
    home, python = context.runtime.home, installation.python()
    os.chdir(home.parent)
    env = {**launch_environment(home), **without_unused_platforms(home)}
    script = Path(__file__).with_name("tasks").joinpath("run_due.py").read_text("utf-8")
    if python is None:
        command = [installation.require_executable(), "-p", "default", "cron", "tick"]
    else:
        command = [str(python), "-P", "-c", script]
    return os.execve(command[0], command, env)
