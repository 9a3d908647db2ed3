"""A whole ClawManager agent: `Agent(runtime).run()`. It needs the `agent` extra."""

from typing import TYPE_CHECKING

from clawmanager_client._base.lazy import lazy_exports

if TYPE_CHECKING:
    from clawmanager_client._base.clock import Clock as Clock
    from clawmanager_client._base.deadline import Deadline as Deadline
    from clawmanager_client.agent._agent import Agent as Agent
    from clawmanager_client.agent._config.bootstrap import Bootstrap as Bootstrap
    from clawmanager_client.agent._config.bootstrap import Llm as Llm
    from clawmanager_client.agent._runtime import Applied as Applied
    from clawmanager_client.agent._runtime import Runtime as Runtime
    from clawmanager_client.skills._model import SkillLayout as SkillLayout
    from clawmanager_client.toolkit._process import Status as Status
    from clawmanager_client.toolkit._secrets import runtime_environment as runtime_environment
else:
    __all__, __getattr__ = lazy_exports(
        __name__,
        {
            "_base.clock": "Clock",
            "_base.deadline": "Deadline",
            "agent._agent": "Agent",
            "agent._config.bootstrap": "Bootstrap Llm",
            "agent._runtime": "Applied Runtime",
            "skills._model": "SkillLayout",
            "toolkit._process": "Status",
            "toolkit._secrets": "runtime_environment",
        },
    )
