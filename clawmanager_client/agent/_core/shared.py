"""What every part of the engine is given."""

import threading
from collections.abc import Callable
from dataclasses import dataclass, field

from clawmanager_client._base.clock import Clock
from clawmanager_client._base.deadline import Deadline
from clawmanager_client.agent._core.events import Events
from clawmanager_client.agent._core.faults import FaultLog
from clawmanager_client.agent._core.options import Options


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
