"""Applies a bootstrap to a Hermes home, or says what that would change."""

import shutil
from collections.abc import Callable, Sequence
from contextlib import nullcontext
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

from clawmanager_client.agent import Bootstrap
from clawmanager_client.toolkit import (
    FileError,
    ManagedKeys,
    ManagedValue,
    UserFile,
    YamlFile,
    file_lock,
)
from hermes_agent.config import wanted
from hermes_agent.config.channels import MappedChannel, map_channels
from hermes_agent.config.env_file import EnvFile, why_unfit
from hermes_agent.config.jobs_file import JobsFile
from hermes_agent.config.tasks import MappedTask, map_task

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
    state_dir: Path
    skill_roots: Sequence[Path]
    with_plugin: bool


def apply(target: Target, bootstrap: Bootstrap, *, dry_run: bool = False) -> Outcome:
    return _Run(target, bootstrap, dry_run).run()


def map_resources(bootstrap: Bootstrap) -> Outcome:
    """What Hermes would make of each resource, before any file is looked at."""
    return Outcome(
        map_channels(bootstrap.channels),
        {resource.key: map_task(resource) for resource in bootstrap.scheduled_tasks},
        {a.key: "applied" if wanted.prompt_of(a) else "stored" for a in bootstrap.agents},
    )


class _Run:
    def __init__(self, target: Target, bootstrap: Bootstrap, dry_run: bool) -> None:
        self._target = target
        self._bootstrap = bootstrap
        self._dry_run = dry_run
        self._keys = ManagedKeys(
            target.state_dir, bootstrap, dry_run=dry_run, keep=self._is_refused
        )
        self._provider_in_place = False
        self._outcome = map_resources(bootstrap)
        self._outcome.changes = self._keys.changes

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
        """One file that fails stops no other. Returns the problem."""
        try:
            step()
        except FileError as error:
            self._outcome.problems.append(str(error))
        except OSError as error:
            self._outcome.problems.append(f"cannot write the configuration: {error}")
        else:
            return None
        return self._outcome.problems[-1]

    def _is_refused(self, kind: str, key: str | None) -> bool:
        """A resource that we cannot map keeps what was applied for it before."""
        mapped = {"channels": self._outcome.channels, "scheduled_tasks": self._outcome.tasks}
        items: Any = mapped.get(kind, {})
        return key in items and items[key].status == "error"

    def _edit_config(self) -> None:
        config, llm = YamlFile(self._target.home / "config.yaml"), self._bootstrap.llm
        if llm and "${" in llm.base_url + "".join(llm.models):
            raise config.error("would expand the '${' in the LLM's address or a model's name")
        if llm and isinstance(model := config.get(("model",)), str) and model:
            config.put(("model",), {"default": model})  # The same to Hermes, with room for more.
        keys = {
            **(wanted.provider_settings(llm, config) if llm else {}),
            **wanted.root_settings(self._target.skill_roots, self._target.home),
            **(wanted.plugin_settings() if self._target.with_plugin else {}),
            **wanted.personality_settings(self._bootstrap.agents),
        }
        edited = self._keys.apply(config, keys)
        self._provider_in_place = llm is not None
        self._outcome.restart_needed |= any(key[0] == "plugins" for key in edited)

    def _edit_env(self) -> None:
        keys, llm = wanted.channel_variables(self._outcome.channels), self._bootstrap.llm
        if llm and (why := why_unfit(wanted.KEY_VARIABLE, llm.api_key)):
            self._outcome.problems.append(f"the LLM key holds {why}")
        elif llm and self._provider_in_place:
            keys[wanted.KEY_VARIABLE,] = ManagedValue(llm.api_key, ("llm", None), essential=True)
        edited = self._keys.apply(EnvFile(self._target.home / ".env"), keys, private=True)
        self._outcome.restart_needed |= bool(edited)
        self._outcome.llm_in_place = (wanted.KEY_VARIABLE,) in keys

    def _edit_jobs(self) -> None:
        tasks, records = self._outcome.tasks, self._keys.recall("jobs.json")
        if not records and not any(task.job for task in tasks.values()):
            return
        cron = self._target.home / "cron"
        lock = file_lock(cron / ".jobs.lock", timeout=10, create=True)
        with nullcontext() if self._dry_run else lock:
            file = JobsFile(cron / "jobs.json")
            records, changes = file.merge(tasks, records, self._keys.must_keep)
            if not self._dry_run:
                file.save(private=True)
        self._outcome.changes += changes
        self._keys.remember("jobs.json", records)

    def _install_plugin(self) -> None:
        folder = self._target.home / "plugins" / wanted.PLUGIN
        if not self._target.with_plugin:
            if (folder / "plugin.yaml").exists():
                self._outcome.changes.append("remove the usage plugin")
                if not self._dry_run:
                    folder.unlink() if folder.is_symlink() else shutil.rmtree(folder)
            return
        if self._bootstrap.after_import:
            (folder / "usage.json").unlink(missing_ok=True)  # These counts are not this instance's.
        texts = {name: (_PLUGIN_SOURCE / name).read_text("utf-8") for name in _PLUGIN_FILES}
        files = {name: UserFile(folder / name) for name in texts}
        if any(file.text != texts[name] for name, file in files.items()):
            for name, file in () if self._dry_run else files.items():
                file.text = texts[name]
                file.save()
            self._outcome.changes.append("install the usage plugin")
            self._outcome.restart_needed = True
