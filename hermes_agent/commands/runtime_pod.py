from argparse import Namespace

from clawmanager_client.pod import PodAgent
from hermes_agent.lite import HermesLite


def run(arguments: Namespace) -> int:
    PodAgent(HermesLite()).run()
    return 0
