"""Run by the pod agent as a tenant: configures the home, and becomes `hermes dashboard`."""

import os
import sys
from argparse import Namespace

from clawmanager_client import ClawManagerError
from clawmanager_client._environ import EnvReader
from clawmanager_client._terminal import print_error
from clawmanager_client.agent import Bootstrap, Deadline
from clawmanager_client.agent._apply import apply_bootstrap
from clawmanager_client.pod import preparing_gateway, start_instance_agent
from hermes_agent import installation
from hermes_agent.commands.offline import open_home
from hermes_agent.gateway import launch_environment
from hermes_agent.lite import dashboard_login


def run(arguments: Namespace) -> int:
    with preparing_gateway():
        hermes, store = open_home()
        bootstrap = Bootstrap.from_env()
        problems = apply_bootstrap(hermes, store, bootstrap, Deadline(60)).problems
        if (bootstrap.llm or bootstrap.is_unreadable("llm")) and not hermes.has_llm_key:
            raise ClawManagerError(f"Hermes has no LLM key: {'; '.join(problems)}")
        for problem in problems:
            print_error(f"instance {os.environ['CLAWMANAGER_INSTANCE_ID']}: {problem}")
        command = [installation.require_executable(), "dashboard"]
        command += ["--host", os.environ["HOST"], "--port", os.environ["PORT"]]
        command += ["--no-open", "--skip-build"]
        start_instance_agent([sys.executable, "-P", "-m", "hermes_agent", "instance"])
        login = dashboard_login(EnvReader())
        os.execve(command[0], command, {**launch_environment(hermes.home), **login})
