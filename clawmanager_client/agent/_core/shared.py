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
    events: Events = field(default_factory=Events)

    def deadline(self, seconds: float, now: Callable[[], float] | None = None) -> Deadline:
        """One that ends when the agent stops. It counts by `now`, or else by our clock."""
        deadline = Deadline(seconds, clock=now or self.clock.now, stop=self.stop)
        deadline._timer = self.clock
        return deadline
