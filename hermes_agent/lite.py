"""Hermes Lite: each gateway of a pod is a `hermes dashboard` behind its login."""

import hashlib
import os
import sys
from collections.abc import Mapping, Sequence
from dataclasses import replace
from pathlib import Path
from typing import NoReturn

from clawmanager_client import ClawManagerError
from clawmanager_client.agent import SkillLayout
from clawmanager_client.cli import Context
from clawmanager_client.pod import Launcher, preparing_gateway, start_instance_agent
from clawmanager_client.toolkit import Variables
from hermes_agent import installation, skills
from hermes_agent.gateway import launch_environment
from hermes_agent.messaging import Messaging
from hermes_agent.runtime import Hermes

_LOGIN = "HERMES_DASHBOARD_BASIC_AUTH_"


class HermesLite(Launcher):
    name = "hermes"
    joins_teams = True
    preload = ("hermes_agent.cli", "hermes_agent.lite", "hermes_agent.warm_up")

    def command(self) -> Sequence[str]:
        return [sys.executable, "-P", "-m", "hermes_agent", "tenant"]

    def environment(self, persistent_dir: Path) -> Mapping[str, str]:
        return {
            "HERMES_HOME": str(persistent_dir),
            "HERMES_ACCEPT_HOOKS": "1",
            "HERMES_SKILL_DIRS": "",
        }

    def skill_layout(self, persistent_dir: Path) -> SkillLayout:
        return replace(skills.layout(persistent_dir), roots=[persistent_dir / "skills"])


def become_dashboard(context: Context) -> NoReturn:
    """The pod agent runs this as a tenant. It configures the home, and execs the dashboard."""
    with preparing_gateway():
        problems, hermes, bootstrap = context.apply().problems, context.runtime, context.bootstrap
        assert isinstance(hermes, Hermes)
        if (bootstrap.llm or bootstrap.is_unreadable("llm")) and not hermes.has_llm_key:
            raise ClawManagerError(f"Hermes has no LLM key: {'; '.join(problems)}")
        if bootstrap.scheduled_tasks and not Variables().flag("CLAWMANAGER_AGENT_ENABLED"):
            problems = [*problems, "with no instance agent, a task runs once after each start"]
        for problem in problems:
            context.warn(f"instance {os.environ['CLAWMANAGER_INSTANCE_ID']}: {problem}")
        command = [installation.require_executable(), "dashboard"]
        command += ["--host", os.environ["HOST"], "--port", os.environ["PORT"]]
        command += ["--no-open", "--skip-build"]
        Messaging(hermes.home, hermes.state_dir).start_or_stop()
        start_instance_agent([sys.executable, "-P", "-m", "hermes_agent", "instance"])
        login = dashboard_login(Variables())
        os.execve(command[0], command, {**launch_environment(hermes.home), **login})


def dashboard_login(env: Variables) -> dict[str, str]:
    """ClawManager's proxy shows the instance's token: as a bearer token, or later as a password."""
    login = {f"{_LOGIN}USERNAME": env.text(f"{_LOGIN}USERNAME", default="clawmanager")}
    if not env.text(f"{_LOGIN}PASSWORD_HASH", default=""):
        login[f"{_LOGIN}PASSWORD"] = env.text(
            f"{_LOGIN}PASSWORD",
            "CLAWMANAGER_DASHBOARD_BASIC_AUTH_PASSWORD",
            "CLAWMANAGER_INSTANCE_ACCESS_TOKEN",
            "CLAWMANAGER_INSTANCE_TOKEN",
            "CLAWMANAGER_LLM_API_KEY",
            "OPENAI_API_KEY",
        )
    if token := env.text("CLAWMANAGER_INSTANCE_TOKEN", default=""):  # For our plugin.
        login["HERMES_DASHBOARD_TOKEN_SHA256"] = hashlib.sha256(token.encode()).hexdigest()
    return login
