"""How one part of the engine tells the others that something has happened."""

from collections.abc import Callable, Mapping, Sequence
from enum import Enum, auto

Reaction = Callable[[], None]


class Event(Enum):
    NEW_SESSION = auto()
    RECONNECTED = auto()
    """A heartbeat has got through after one that failed."""
    STATE_REPORTED = auto()
    COMMAND_PENDING = auto()
    """The server says that it has a command for us."""
    COMMAND_RECEIVED = auto()
    COMMAND_FINISHED = auto()
    HOME_REPLACED = auto()
    """The state directory is no longer ours. An import may still be unpacking."""
    IMPORTED = auto()
    """An import has finished unpacking, and the agent's state has to be put back."""
    IMPORT_APPLIED = auto()
    CONFIG_CHANGED = auto()
    SKILLS_FOUND = auto()
    """The first scan has ended."""
    SKILLS_CHANGED = auto()
    SERVER_CHANGED_HOME = auto()
    """A Lite pod's server has written or deleted a skill, and the modes have been restored."""
    ARRIVAL_HELD = auto()
    """A folder that the server has written is kept out of the inventory until it is claimed."""
    RUNTIME_CHANGED = auto()
    """Its status, or what it adds to a heartbeat."""
    DISK_CHANGED = auto()
    DISK_MEASURED = auto()


class Events:
    """Parts `emit` and know nothing of what follows. `Engine._reactions` has that in one table."""

    def __init__(self) -> None:
        self.reactions: Mapping[Event, Sequence[Reaction]] = {}

    def emit(self, event: Event) -> None:
        """The reactions run in order, on the caller's thread."""
        for reaction in self.reactions.get(event, ()):
            reaction()
