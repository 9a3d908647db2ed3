"""What a subcommand or a check is given. It loads the rest of the library only when asked."""

import gc
from argparse import ArgumentParser, Namespace
from collections.abc import Callable
from dataclasses import dataclass
from functools import cached_property
from typing import TYPE_CHECKING

from clawmanager_client._base.errors import SettingsError
from clawmanager_client._base.variables import Variables

if TYPE_CHECKING:
    from clawmanager_client.agent import Applied, Bootstrap, Runtime, Status
    from clawmanager_client.skills._store.store import SkillStore

_APPLY_SECONDS = 120


@dataclass(frozen=True)
class Command:
    """A subcommand of your own, for `main`."""

    name: str
    """What the user types."""
    help: str
    """One line for `--help`. If it is empty, the command is not listed."""
    run: Callable[["Context"], int]
    """Returns the exit code. A `ClawManagerError` is printed, and gives exit code 1."""
    add_arguments: Callable[[ArgumentParser], object] | None = None
    """Adds its options. They arrive in `Context.arguments`."""


class Context:
    """What `main` gives to your subcommands and checks. You never make one yourself."""

    arguments: Namespace
    """The parsed command line."""
    program: str
    """The command's name, for messages."""

    def __init__(
        self, make_runtime: Callable[[Variables], "Runtime"], arguments: Namespace, program: str
    ) -> None:
        self.arguments = arguments
        self.program = program
        self._make_runtime = make_runtime
        self._env = Variables()

    @cached_property
    def runtime(self) -> "Runtime":
        """Your runtime, with its `home` set."""
        from clawmanager_client.agent._agent import check_runtime
        from clawmanager_client.agent._core.logs import LogOptions, configure_logging
        from clawmanager_client.agent._runtime import home_of

        configure_logging(LogOptions("warning"))
        check_runtime(runtime := self._make_runtime(self._env))
        # A desktop's terminal may have none of the container's variables.
        default = str(getattr(runtime, "home", f"~/.{runtime.name}"))
        persistent_dir = self._env.path("CLAWMANAGER_AGENT_PERSISTENT_DIR", default=default)
        runtime.home = home_of(runtime, persistent_dir)
        return runtime

    @cached_property
    def bootstrap(self) -> "Bootstrap":
        """What ClawManager injected."""
        from clawmanager_client.agent import Bootstrap

        return Bootstrap.from_env()

    @property
    def is_stopped(self) -> bool:
        """Whether a command has stopped the runtime. A service script should then not start it."""
        from clawmanager_client.agent._config.control import was_stopped

        return was_stopped(self.runtime.state_dir, self._instance_id)

    def run_agent(self) -> int:
        """Do what the subcommand `run` does, and return its exit code."""
        gc.disable()  # What imports make stays for good, and searching it is a fifth of their time.
        from clawmanager_client.agent import Agent, _engine  # noqa: F401

        agent = Agent(self.runtime)
        gc.freeze()
        gc.enable()
        agent._run(self._env)
        return 0

    def apply(self) -> "Applied":
        """Do what the subcommand `apply` does, without printing."""
        from clawmanager_client.agent import Deadline
        from clawmanager_client.agent._config.apply import apply_bootstrap

        self._prepare_to_write()
        self._require_instance_variables()
        store = self._store(read_only=False)
        return apply_bootstrap(self.runtime, store, self.bootstrap, Deadline(_APPLY_SECONDS))

    def warn(self, text: str) -> None:
        """Print to standard error, with secrets masked and control characters escaped."""
        from clawmanager_client._base.terminal import print_error

        print_error(text)

    def _runtime_status(self) -> "Status":
        """Only the running agent can tell a crash from a stop, or a stall from a start."""
        from clawmanager_client.agent import Status
        from clawmanager_client.agent._home.records import read_status

        status, agent = self.runtime.status(), read_status(self.runtime.state_dir)
        seen = agent["runtime"] if agent["running"] else {}
        if seen.get("state") == "error" and seen["pid"] == status.pid:
            return Status("error", status.pid, status.version, seen["detail"])
        return status

    @property
    def _instance_id(self) -> int | None:
        return Variables().integer("CLAWMANAGER_AGENT_INSTANCE_ID", default=0) or None

    @cached_property
    def _scanned_store(self) -> "SkillStore":
        store = self._store(read_only=True)
        store.scan()
        return store

    def _store(self, *, read_only: bool) -> "SkillStore":
        from clawmanager_client.skills._store.store import SkillStore

        layout, state_dir = self.runtime.skill_layout(), self.runtime.state_dir
        return SkillStore(layout, state_dir, self._instance_id, read_only=read_only)

    def _prepare_to_write(self) -> None:
        from clawmanager_client.agent._home.folder import become_owner

        home = self.runtime.home
        self._env.check()
        become_owner(home)

    def _require_instance_variables(self) -> None:
        from clawmanager_client._base.state_file import has_owner

        records = (self.runtime.state_dir / "bootstrap").glob("*.json")
        if self._instance_id is None and any(map(has_owner, records)):
            raise SettingsError(
                "this shell lacks the container's CLAWMANAGER_* variables, so applying here would "
                "remove all that was injected; use kubectl exec, or the reload_config command"
            )
