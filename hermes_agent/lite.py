"""Hermes Lite: each gateway of a pod is a `hermes dashboard` behind its login."""

import base64
import hashlib
import hmac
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
from clawmanager_client.toolkit import PodGateway, Variables
from hermes_agent import installation, skills
from hermes_agent.gateway import become_gateway, launch_environment
from hermes_agent.messaging import Messaging
from hermes_agent.newer_home import REMEDY
from hermes_agent.runtime import Hermes
from hermes_agent.unused_platforms import without_unused_platforms

_OURSELVES = (sys.executable, "-P", "-m", "hermes_agent")
_LOGIN = "HERMES_DASHBOARD_BASIC_AUTH_"


class HermesLite(Launcher):
    name = "hermes"
    joins_teams = True
    preload = ("hermes_agent.cli", "hermes_agent.lite", "hermes_agent.warm_up")
    idle_path = "/clawmanager/idle"  # Our plugin answers there.
    settings_files = ("config.yaml", ".env", "plugins")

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

    def skill_layout(self, persistent_dir: Path) -> SkillLayout:
        return replace(skills.layout(persistent_dir), roots=[persistent_dir / "skills"])


def become_dashboard(context: Context) -> NoReturn:
    """The pod agent runs this as a tenant. It configures the home, and execs the dashboard."""
    with preparing_gateway():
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
        command = [installation.require_executable(), "dashboard"]
        command += ["--host", os.environ["HOST"], "--port", os.environ["PORT"]]
        command += ["--no-open", "--skip-build"]
        if not has_agent and (pod := PodGateway.from_env(Variables())):
            Messaging(hermes.home, hermes.state_dir, pod, has_agent=False).ask_pod()
        login = dashboard_login(Variables())
        os.execve(command[0], command, {**launch_environment(hermes.home), **login})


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


def dashboard_login(env: Variables) -> dict[str, str]:
    """ClawManager's proxy shows the instance's token: as a bearer token, or later as a password."""
    login = {f"{_LOGIN}USERNAME": env.text(f"{_LOGIN}USERNAME", default="clawmanager")}
    if given_hash := env.text(f"{_LOGIN}PASSWORD_HASH", default=""):
        login[f"{_LOGIN}PASSWORD_HASH"] = given_hash
    else:
        password = env.text(
            f"{_LOGIN}PASSWORD",
            "CLAWMANAGER_DASHBOARD_BASIC_AUTH_PASSWORD",
            "CLAWMANAGER_INSTANCE_ACCESS_TOKEN",
            "CLAWMANAGER_INSTANCE_TOKEN",
            "CLAWMANAGER_LLM_API_KEY",
            "OPENAI_API_KEY",
        )
        login[f"{_LOGIN}PASSWORD_HASH"] = _hash_password(password)
    if token := env.text("CLAWMANAGER_INSTANCE_TOKEN", default=""):  # For our plugin.
        login["HERMES_DASHBOARD_TOKEN_SHA256"] = hashlib.sha256(token.encode()).hexdigest()
        # With a secret of the process's own, each sleep would end every login.
        secret = hmac.digest(token.encode(), b"dashboard logins", "sha256").hex()
        login[f"{_LOGIN}SECRET"] = env.text(f"{_LOGIN}SECRET", default=secret)
    return login


def _hash_password(password: str) -> str:
    """In Hermes's format. The password is the LLM key, which the model's terminal would inherit."""
    salt, cost = os.urandom(16), 2**14
    key = hashlib.scrypt(password.encode(), salt=salt, n=cost, r=8, p=1, dklen=32)
    return f"scrypt${cost}$8$1${base64.b64encode(salt).decode()}${base64.b64encode(key).decode()}"
