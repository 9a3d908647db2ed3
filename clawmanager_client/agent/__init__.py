"""A whole ClawManager agent: `Agent(runtime).run()`. It needs the `agent` extra."""

from clawmanager_client._deadline import Deadline
from clawmanager_client.agent._agent import Agent
from clawmanager_client.agent._bootstrap import Bootstrap, Llm
from clawmanager_client.agent._process import Process
from clawmanager_client.agent._runtime import Applied, Runtime, Status
from clawmanager_client.agent._secrecy import runtime_environment
from clawmanager_client.skills._model import SkillLayout

__all__ = [
    "Agent",
    "Applied",
    "Bootstrap",
    "Deadline",
    "Llm",
    "Process",
    "Runtime",
    "SkillLayout",
    "Status",
    "runtime_environment",
]
