from argparse import Namespace

from clawmanager_client._environ import EnvReader
from clawmanager_client.agent._tools.status import show_status
from hermes_agent.commands.offline import find_hermes


def run(arguments: Namespace) -> int:
    env = EnvReader()
    status = show_status(find_hermes(env), "clawmanager-hermes", as_json=arguments.json)
    if arguments.alive:
        return 0 if status["running"] or not env.flag("CLAWMANAGER_AGENT_ENABLED") else 1
    return 0 if status["online"] else 1
