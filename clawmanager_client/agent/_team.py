"""Runs the Team's worker. An instance that is in no Team loads none of its code."""

import logging
from typing import TYPE_CHECKING, Any

from clawmanager_client._base.errors import ClawManagerError
from clawmanager_client._base.extras import missing_extra
from clawmanager_client._base.variables import Variables
from clawmanager_client.agent._config.configurator import Configurator
from clawmanager_client.agent._core.loop import Loop
from clawmanager_client.agent._core.shared import Shared
from clawmanager_client.agent._runtime import Runtime

if TYPE_CHECKING:
    from clawmanager_client.team._turn_runner import TurnRunner
    from clawmanager_client.team._worker import TeamWorker

log = logging.getLogger("clawmanager")


def why_no_worker(runtime: Runtime) -> str | None:
    if not runtime.joins_teams:
        return f"this agent cannot make {runtime.name} a member of a Team"
    return missing_extra("team")


class Membership:
    def __init__(self, runtime: Runtime, configurator: Configurator, shared: Shared) -> None:
        self._configurator = configurator
        self._runner: TurnRunner | None = None
        self._runtime = runtime
        self._environ = shared.options.environ
        self._worker: TeamWorker | None = None
        self._health = {"status": "starting", "reason": ""}
        is_member = Variables(self._environ).flag("CLAWMANAGER_TEAM_ENABLED")
        self.loops = [Loop("team", self._step, shared)] if is_member else []

    def health(self) -> dict[str, Any]:
        if not self.loops:
            return {}
        return {"team": self._worker.health() if self._worker else self._health}

    def after_import(self) -> None:
        if self._worker:
            self._worker.after_import()

    def close(self) -> None:
        if self._worker:
            self._worker.stop()
        if self._runner:
            self._runner.cancel()

    def _step(self) -> float | None:
        if not self._configurator.has_run.is_set():  # A turn needs the model's settings.
            return 0.1
        if self._worker is None:
            self._join()
        if self._worker is None or type(self._runtime).run_turn is Runtime.run_turn:
            return None
        from clawmanager_client.team._settings import socket_path
        from clawmanager_client.team._turn_runner import TurnRunner

        address = socket_path(self._runtime.home)
        self._runner = self._runner or TurnRunner(address, self._runtime.run_turn)
        self._runner.listen()
        return 0.5

    def _join(self) -> None:
        runtime = self._runtime
        try:
            if why := why_no_worker(runtime):
                raise ClawManagerError(why)
            from clawmanager_client.team._worker import TeamWorker

            self._worker = TeamWorker(runtime.name, runtime.home, runtime.state_dir, self._environ)
            self._worker.start()
        except ClawManagerError as error:
            log.error("team: %s", error)
            self._health = {"status": "error", "reason": str(error)}
