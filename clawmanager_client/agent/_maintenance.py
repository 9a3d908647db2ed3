"""Calls a runtime's `maintain`."""

from clawmanager_client.agent._config.configurator import Configurator
from clawmanager_client.agent._core.loop import Loop
from clawmanager_client.agent._core.shared import Shared
from clawmanager_client.agent._runtime import Runtime

_SECONDS = 5


class Maintenance:
    def __init__(self, runtime: Runtime, configurator: Configurator, shared: Shared) -> None:
        self._runtime = runtime
        self._configurator = configurator
        self.loop = Loop("runtime maintain", self._step, shared)
        self.loops = [] if type(runtime).maintain is Runtime.maintain else [self.loop]

    def _step(self) -> float:
        if not self._configurator.is_ready:
            return 0.5
        self._runtime.maintain()
        return _SECONDS
