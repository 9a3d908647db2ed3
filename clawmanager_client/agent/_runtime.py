"""What the engine needs to know about a runtime."""

from abc import ABC, abstractmethod
from collections.abc import Collection, Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import TYPE_CHECKING, Any

from clawmanager_client._base.deadline import Deadline
from clawmanager_client._base.errors import ClawManagerError
from clawmanager_client.agent._config.bootstrap import Bootstrap
from clawmanager_client.skills._model import SkillLayout
from clawmanager_client.toolkit._process import Status

if TYPE_CHECKING:
    from clawmanager_client.team import Turn


@dataclass(frozen=True)
class Applied:
    """What `Runtime.apply` did."""

    changes: Sequence[str] = ()
    """What changed, in words that hold no secret."""
    restart_needed: bool = False
    """Whether a running runtime must be restarted to take the changes up. The agent does that."""
    problems: Sequence[str] = ()
    """What could not be applied. Any entry turns `health.bootstrap_config` to `error`."""
    warnings: Sequence[str] = ()
    """What `apply` and `doctor` should point out, though nothing has failed."""


class Runtime(ABC):
    """Subclass this, set `name` and write `status`. The rest is optional.

    Methods are called from several threads, but `apply`, `start`, `stop` and `restart` never
    overlap. To fail a command, raise `ClawManagerError` with the reason. Any other exception is
    logged, and shown in `health.agent`.
    """

    name: str
    """Such as `hermes`. It names the agent id and the state folder."""

    applies: Collection[str] = ()
    """What `apply` puts into effect, of `llm`, `channels`, `agents` and `scheduled_tasks`.

    Whatever else of these ClawManager injects is reported as `unsupported`.
    """
    import_folder: str | None = None
    """The folder that ClawManager's import replaces, such as `.openclaw`.

    If the persistent directory has another name, `home` is this folder inside it.
    """
    autostart: bool = False
    """Whether the agent calls `start` when it comes up, unless a command stopped the runtime."""

    joins_teams: bool = False
    """Whether it can be a Team's worker: by `run_turn`, or by connecting to `team.socket_path`."""

    home: Path
    """The persistent directory, or its `import_folder`. The agent sets it before any call."""

    @property
    def state_dir(self) -> Path:
        """The agent's own folder. It can vanish at any moment."""
        return self.home / f"{self.name}-agent"

    @abstractmethod
    def status(self) -> Status:
        """How the main process is doing. Keep it cheap, and start no process.

        It is called every 5 s, every second while it is `starting` or `error`, and when its `pid`
        ends. If it takes over 10 s, the status is `unknown` until it returns.
        """

    def skill_layout(self) -> SkillLayout:
        """Where the skills are. By default, in `<home>/skills`."""
        return SkillLayout([self.home / "skills"])

    def skills_changed(self) -> None:  # noqa: B027
        """Called once for each burst of changes to the skills on disk, whoever made them."""

    def maintain(self) -> None:  # noqa: B027
        """Periodic work of your own. It is called after each `apply`, and then every 5 s.

        It has a thread to itself, pauses during an import, and goes on while ClawManager is away.
        """

    def host_info(self) -> Mapping[str, Any]:
        """More fields for the registration."""
        return {}

    def health(self) -> Mapping[str, Any]:
        """More fields for each state report's `health`. Only look: work belongs in `maintain`.

        A field such as `{"status": "error", "reason": "..."}`, or a mapping of names to those,
        becomes one of its `problems`. It may be a `warning`, and may give a `code` and a `remedy`.
        """
        return {}

    def status_lines(self, health: Mapping[str, Any]) -> Mapping[str, str]:
        """More lines for the subcommand `status`, by label, from the last reported `health`."""
        return {}

    def llm_provider(self) -> str | None:
        """The address of the provider that its default model is at, or else that provider's name.

        ClawManager's governance page then shows whether that is its own gateway. None is unknown.
        """
        return None

    def summary(self) -> Mapping[str, Any]:
        """More fields for the heartbeat. The UI shows `channel_count` and `agent_count`."""
        return {}

    def apply(self, bootstrap: Bootstrap, deadline: Deadline) -> Applied:
        """Turn what was injected into the runtime's own configuration. Safe to repeat.

        It runs at start, after an import and on the config commands. The agent itself installs
        `bootstrap.skills`.
        """
        return Applied()

    def preview_apply(self, bootstrap: Bootstrap) -> Applied | None:
        """What `apply` would do, without doing it. None if you cannot tell.

        `apply --dry-run` and `doctor` use this.
        """
        return Applied() if type(self).apply is Runtime.apply else None

    def run_turn(self, turn: "Turn") -> str:
        """Have the model work on `turn.text` with `team.TOOLS`, and return what it said last.

        Only a call of `team_complete_task` delivers a result. An exception fails the assignment.
        """
        raise NotImplementedError

    def start(self, deadline: Deadline) -> None:
        """Start it, unless it runs. The agent then waits until `status` says `running`."""
        raise ClawManagerError(f"this agent does not control the {self.name} process")

    def stop(self, deadline: Deadline) -> None:
        """Stop it. The agent then waits until `status` shows no process."""
        raise ClawManagerError(f"this agent does not control the {self.name} process")

    def restart(self, deadline: Deadline) -> None:
        """By default, `stop` and then `start`."""
        self.stop(deadline)
        self.start(deadline)


def home_of(runtime: Runtime, persistent_dir: Path) -> Path:
    if runtime.import_folder in (None, persistent_dir.name):
        return persistent_dir
    return persistent_dir / str(runtime.import_folder)
