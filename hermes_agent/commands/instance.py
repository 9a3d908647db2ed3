from argparse import Namespace

from clawmanager_client._environ import EnvReader
from clawmanager_client.agent import Agent
from hermes_agent.runtime import Hermes


def run(arguments: Namespace) -> int:
    env = EnvReader()
    Agent(Hermes(env))._run(env)
    return 0
