"""Applies a bootstrap to a Hermes home, or says what that would change."""

from collections.abc import Callable, Sequence
from contextlib import nullcontext
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

from clawmanager_client._state_file import StateFile
from clawmanager_client._storage import locked, remove_tree, write_atomically
from clawmanager_client._text import MASK, is_secret_name, shorten
from clawmanager_client.agent import Bootstrap
from clawmanager_client.agent._merge import Key, Memory, Wanted, merge
from clawmanager_client.agent._user_file import Untouchable
from hermes_agent.config import wanted
from hermes_agent.config.channels import MappedChannel, map_channels
from hermes_agent.config.env_file import EnvFile, why_unfit
from hermes_agent.config.jobs_file import JobsFile
from hermes_agent.config.tasks import MappedTask, map_task
from hermes_agent.config.yaml_file import MEMBER, YamlFile

_PLUGIN_SOURCE = Path(__file__).parents[1] / "plugin"
_PLUGIN_FILES = ("plugin.yaml", "__init__.py")


@dataclass
class Outcome:
    channels: dict[str, MappedChannel]
    tasks: dict[str, MappedTask]
    agents: dict[str, str]
    changes: list[str] = field(default_factory=list)
    problems: list[str] = field(default_factory=list)
    restart_needed: bool = False
    llm_in_place: bool = False

    def mark_unserved(self, reason: str) -> None:
        """The files are written, but no process acts on their channels and tasks."""
        for channel in self.channels.values():
            if channel.status == "configured":
                channel.status, channel.reasons = "unsupported", [reason]
        for task in self.tasks.values():
            if task.status == "applied":
                task.status, task.reasons = "stored", [reason]


@dataclass(frozen=True)
class Target:
    home: Path
    memory: StateFile
    skill_roots: Sequence[Path]
    with_plugin: bool


def apply(target: Target, bootstrap: Bootstrap, *, dry_run: bool = False) -> Outcome:
    return _Run(target, bootstrap, dry_run).run()


class _Run:
    def __init__(self, target: Target, bootstrap: Bootstrap, dry_run: bool) -> None:
        self._target = target
        self._bootstrap = bootstrap
        self._dry_run = dry_run
        self._stored = target.memory.load(_parse_memory) or {}
        # What came with this instance's own export describes the files that came with it.
        outdated = bootstrap.after_import and not target.memory.copied
        self._memory = {} if outdated else dict(self._stored)
        self._provider_in_place = False
        self._outcome = Outcome(
            map_channels(bootstrap.channels),
            {resource.key: map_task(resource) for resource in bootstrap.scheduled_tasks},
            {a.key: "applied" if wanted.prompt_of(a) else "stored" for a in bootstrap.agents},
        )

    def run(self) -> Outcome:
        outcome = self._outcome
        for kind, mapped in (("channel", outcome.channels), ("task", outcome.tasks)):
            for key, item in mapped.items():
                if item.status == "error":
                    outcome.problems.append(f"{kind} {key}: {item.reasons[0]}")
        self._attempt(self._install_plugin)
        if self._attempt(self._edit_config):
            outcome.agents = dict.fromkeys(outcome.agents, "error")
        for step, items in ((self._edit_env, outcome.channels), (self._edit_jobs, outcome.tasks)):
            if problem := self._attempt(step):
                for item in items.values():
                    if item.status in ("configured", "applied"):
                        item.status, item.reasons = "error", [problem]
        return outcome

    def _attempt(self, step: Callable[[], None]) -> str | None:
        """One file that fails stops no other. What was done is remembered straight away."""
        try:
            step()
            if not self._dry_run and self._memory != self._stored:
                self._target.memory.save(self._memory)
                self._stored = dict(self._memory)
        except Untouchable as error:
            self._outcome.problems.append(str(error))
        except OSError as error:
            self._outcome.problems.append(f"cannot write the configuration: {error}")
        else:
            return None
        return self._outcome.problems[-1]

    def _is_in_doubt(self, kind: str, key: str | None) -> bool:
        mapped = {"channels": self._outcome.channels, "scheduled_tasks": self._outcome.tasks}
        items: Any = mapped.get(kind, {})
        refused = key in items and items[key].status == "error"
        return refused or self._bootstrap.is_unreadable(kind, key)

    def _edit_config(self) -> None:
        config, llm = YamlFile(self._target.home / "config.yaml"), self._bootstrap.llm
        if llm and "${" in llm.base_url + "".join(llm.models):
            raise config.refusal("would expand the '${' in the LLM's address or a model's name")
        if llm and isinstance(model := config.get(("model",)), str) and model:
            config.put(("model",), {"default": model})  # The same to Hermes, with room for more.
        keys = {
            **(wanted.provider_settings(llm, config) if llm else {}),
            **wanted.root_settings(self._target.skill_roots, self._target.home),
            **(wanted.plugin_settings() if self._target.with_plugin else {}),
            **wanted.personality_settings(self._bootstrap.agents),
        }
        edited = self._merge(config, keys)
        self._provider_in_place = llm is not None
        self._outcome.restart_needed |= any(key[0] == "plugins" for key in edited)

    def _edit_env(self) -> None:
        keys, llm = wanted.channel_variables(self._outcome.channels), self._bootstrap.llm
        if llm and (why := why_unfit(wanted.KEY_VARIABLE, llm.api_key)):
            self._outcome.problems.append(f"the LLM key holds {why}")
        elif llm and self._provider_in_place:
            keys[wanted.KEY_VARIABLE,] = Wanted(llm.api_key, ("llm", None), essential=True)
        self._outcome.restart_needed |= bool(self._merge(EnvFile(self._target.home / ".env"), keys))
        self._outcome.llm_in_place = (wanted.KEY_VARIABLE,) in keys

    def _merge(self, file: YamlFile | EnvFile, keys: dict[Key, Wanted]) -> list[Key]:
        name = file.path.name
        memory, edits = merge(file, keys, self._memory.get(name, {}), self._is_in_doubt)
        if not self._dry_run:
            file.save(private=isinstance(file, EnvFile))
        self._memory[name] = memory
        self._outcome.changes += [f"{name}: {_describe(key, value)}" for key, value in edits]
        return [key for key, _ in edits]

    def _edit_jobs(self) -> None:
        tasks, memory = self._outcome.tasks, self._memory.get("jobs.json", {})
        if not memory and not any(task.job for task in tasks.values()):
            return
        cron = self._target.home / "cron"
        with (
            nullcontext() if self._dry_run else locked(cron / ".jobs.lock", timeout=10, create=True)
        ):
            file = JobsFile(cron / "jobs.json")
            memory, changes = file.merge(tasks, memory, self._is_in_doubt)
            if not self._dry_run:
                file.save(private=True)
        self._memory["jobs.json"] = memory
        self._outcome.changes += changes

    def _install_plugin(self) -> None:
        folder = self._target.home / "plugins" / wanted.PLUGIN
        if not self._target.with_plugin:
            if (folder / "plugin.yaml").exists():
                self._outcome.changes.append("remove the usage plugin")
                if not self._dry_run:
                    remove_tree(folder)
            return
        if self._bootstrap.after_import:
            (folder / "usage.json").unlink(missing_ok=True)  # These counts are not this instance's.
        contents = {folder / name: (_PLUGIN_SOURCE / name).read_bytes() for name in _PLUGIN_FILES}
        stale = [
            path
            for path, text in contents.items()
            if not path.is_file() or path.read_bytes() != text
        ]
        if stale:
            for path in [] if self._dry_run else stale:
                write_atomically(path, contents[path])
            self._outcome.changes.append("install the usage plugin")
            self._outcome.restart_needed = True


def _describe(key: Key, value: Any) -> str:
    if key[-2:-1] == (MEMBER,):
        return f"{'add' if value else 'remove'} {key[-1]} in {'.'.join(key[:-2])}"
    if value is None:
        return f"remove {'.'.join(key)}"
    private = is_secret_name(key[-1]) or key[0] == "agent"
    return f"set {'.'.join(key)} = {MASK if private else shorten(str(value), 80)}"


def _parse_memory(data: Any) -> dict[str, Memory]:
    for name, entries in data.items():
        needed = {"key", "fields"} if name == "jobs.json" else {"digest", "owner", "displaced"}
        if not all(entry.keys() >= needed for entry in entries.values()):
            raise ValueError("an entry is incomplete")
    return dict(data)
