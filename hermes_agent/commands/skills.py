from argparse import Namespace

from clawmanager_client.agent._tools.skills import SkillsCli
from hermes_agent.commands.offline import open_home


def run(arguments: Namespace) -> int:
    _, store = open_home()
    store.read_only = arguments.action == "list"
    return int(getattr(SkillsCli(store, arguments), f"run_{arguments.action}")())
