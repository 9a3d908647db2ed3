"""Replaces this process with the gateway, in an environment that holds none of our secrets."""

import os
from argparse import Namespace

from clawmanager_client._environ import EnvReader
from clawmanager_client._terminal import print_error, say
from clawmanager_client.agent._control import was_stopped
from hermes_agent import installation
from hermes_agent.commands.offline import find_hermes
from hermes_agent.gateway import launch_command, launch_environment

STAY_DOWN = 78  # The service's `finish` script knows this code.


def run(arguments: Namespace) -> int:
    hermes = find_hermes(EnvReader())
    if was_stopped(hermes.state_dir, hermes.instance_id):
        say("The gateway was stopped from ClawManager, and stays down until it is started there.")
        return STAY_DOWN
    if installation.executable() is None:
        print_error("Hermes is not installed, so there is no gateway to run")
        return STAY_DOWN
    command = launch_command()
    return os.execve(command[0], command, launch_environment(hermes.home))
