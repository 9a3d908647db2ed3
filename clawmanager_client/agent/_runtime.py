"""What the engine needs to know about a runtime."""

from abc import ABC, abstractmethod
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any, Literal, get_args

from clawmanager_client._deadline import Deadline
from clawmanager_client._errors import ClawManagerError
from clawmanager_client.agent._bootstrap import Bootstrap
from clawmanager_client.skills._model import SkillLayout

_State = Literal["starting", "running", "stopped", "error", "unknown"]
_STATES = get_args(_State)


@dataclass(frozen=True)
class Status:
    """How the runtime's main process is doing. Say only what you have checked."""

    state: _State
    pid: int | None = None
    version: str | None = None
    detail: str = ""

    def __post_init__(self) -> None:
        if self.state not in _STATES:
            raise ValueError(f"a Status's state is one of {', '.join(_STATES)}, not {self.state!r}")


@dataclass(frozen=True)
class Applied:
    """What `Runtime.apply` did."""

    changes: Sequence[str] = ()
    """What changed, in words that hold no secret."""
    restart_needed: bool = False
    problems: Sequence[str] = ()
    """What could not be applied. Any entry turns `health.bootstrap_config` to `error`."""


class Runtime(ABC):
    """Subclass this, set `name` and write `status`. The rest is optional.

    Methods are called from several threads, but `apply`, `start`, `stop` and `restart` never
    overlap. To fail a command, raise `ClawManagerError` with the reason.
    """

    name: str
    """Such as `hermes`. It names the agent id and the state folder."""

    autostart: bool = False
    """Whether the agent calls `start` when it comes up, unless a command stopped the runtime."""

    home: Path
    """The persistent directory. The agent sets it before it calls any method."""

    @property
    def state_dir(self) -> Path:
        """The agent's own folder. It can vanish at any moment."""
        return self.home / f"{self.name}-agent"

    @abstractmethod
    def status(self) -> Status:
        """Called every second, so keep it cheap and start no process."""

    def skill_layout(self) -> SkillLayout:
        return SkillLayout([self.home / "skills"])

    def skills_changed(self) -> None:  # noqa: B027
        """Called once for each burst of changes to the skills on disk, whoever made them."""

    def host_info(self) -> Mapping[str, Any]:
        """More fields for the registration."""
        return {}

    def health(self) -> Mapping[str, Any]:
        """More fields for each state report's `health`."""
        return {}

    def summary(self) -> Mapping[str, Any]:
        """More fields for the heartbeat. The UI shows `channel_count` and `agent_count`."""
        return {}

    def apply(self, bootstrap: Bootstrap, deadline: Deadline) -> Applied:
        """Turn what was injected into the runtime's own configuration. Safe to repeat.

        It runs at start, after an import and on the config commands. The agent itself installs
        `bootstrap.skills`.
        """
        return Applied()

    def start(self, deadline: Deadline) -> None:
        """Start it, unless it runs. The agent then waits until `status` says `running`."""
        raise ClawManagerError(f"this agent does not control the {self.name} process")

    def stop(self, deadline: Deadline) -> None:
        """Stop it. The agent then waits until `status` shows no process."""
        raise ClawManagerError(f"this agent does not control the {self.name} process")

    def restart(self, deadline: Deadline) -> None:
        self.stop(deadline)
        self.start(deadline)
