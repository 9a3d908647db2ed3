"""A whole ClawManager agent: `Agent(runtime).run()`. It needs the `agent` extra."""

from clawmanager_client._base.clock import Clock
from clawmanager_client._base.deadline import Deadline
from clawmanager_client.agent._agent import Agent
from clawmanager_client.agent._config.bootstrap import Bootstrap, Llm
from clawmanager_client.agent._runtime import Applied, Runtime
from clawmanager_client.skills._model import SkillLayout
from clawmanager_client.toolkit._process import Status
from clawmanager_client.toolkit._secrets import runtime_environment

__all__ = [
    "Agent",
    "Applied",
    "Bootstrap",
    "Clock",
    "Deadline",
    "Llm",
    "Runtime",
    "SkillLayout",
    "Status",
    "runtime_environment",
]
