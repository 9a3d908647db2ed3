"""What every part of the engine is given."""

import threading
from collections.abc import Callable
from dataclasses import dataclass, field

from clawmanager_client._base.clock import Clock
from clawmanager_client._base.deadline import Deadline
from clawmanager_client._base.variables import Variables
from clawmanager_client._wire.settings import Settings
from clawmanager_client.agent._core.events import Events
from clawmanager_client.agent._core.faults import FaultLog
from clawmanager_client.agent._core.logs import LogOptions
from clawmanager_client.toolkit._pod_gateway import POD_SOCKET


class Options:
    """Everything that the agent takes from its environment, read and checked in one go."""

    def __init__(self, env: Variables) -> None:
        """Raises `SettingsError`."""
        self.environ = env.environ
        self.logging = LogOptions.read(env)
        self.skill_poll_seconds = env.seconds("CLAWMANAGER_AGENT_SKILL_POLL_SECONDS", default=0)
        """Above 0, skills are scanned this often and not watched."""
        self.skill_grace_seconds = env.seconds("CLAWMANAGER_AGENT_SKILL_GRACE_SECONDS", default=20)
        """How long a skill's folder may be missing before it is reported as removed."""
        self.in_lite_pod = bool(env.text(POD_SOCKET, default=""))
        self.settings = Settings._read(env)
        self.home = env.path("CLAWMANAGER_AGENT_PERSISTENT_DIR")


@dataclass(frozen=True)
class Shared:
    options: Options
    clock: Clock
    stop: threading.Event
    faults: FaultLog
    started_at: float
    events: Events = field(default_factory=Events)

    def until_next(self, interval: float) -> float:
        """The wait until the next multiple of `interval`.

        Most of an idle call's cost is waking up with cold caches, so periodic calls wake together.
        """
        return interval - (self.clock.now() - self.started_at) % interval

    def deadline(self, seconds: float, now: Callable[[], float] | None = None) -> Deadline:
        """One that ends when the agent stops. It counts by `now`, or else by our clock."""
        deadline = Deadline(seconds, clock=now or self.clock.now, stop=self.stop)
        deadline._timer = self.clock
        return deadline
