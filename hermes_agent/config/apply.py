"""Applies a bootstrap to a Hermes home, or says what that would change."""

import json
import os
import shutil
import time
from collections.abc import Callable, Mapping
from contextlib import nullcontext
from dataclasses import dataclass, field
from functools import partial
from pathlib import Path
from typing import Any

from clawmanager_client.agent import Bootstrap, Llm, Runtime
from clawmanager_client.toolkit import (
    EnvFile,
    FileError,
    JsonFile,
    ManagedKeys,
    ManagedValue,
    UserFile,
    Variables,
    YamlFile,
)
from hermes_agent.config import official_lite, wanted
from hermes_agent.config.channels import MappedChannel, map_channels
from hermes_agent.config.official import OfficialHome
from hermes_agent.config.overrides import Overrides
from hermes_agent.config.pairing import edit_approvals
from hermes_agent.config.platforms import PLATFORMS, Platform
from hermes_agent.config.values import read_setting, why_unfit
from hermes_agent.settings import HermesSettings
from hermes_agent.tasks.jobs_file import JobsFile, jobs_lock
from hermes_agent.tasks.mapping import MappedTask, map_task
from hermes_agent.tasks.timer import Zone

_PLUGIN_SOURCE = Path(__file__).parents[1] / "plugin"
_PLUGIN_FILES = (
    "plugin.yaml",
    "__init__.py",
    "team.py",
    "dashboard/manifest.json",
    "dashboard/index.js",
    "dashboard/hidden.html",
    "dashboard/login.py",
)


@dataclass
class AppliedConfig:
    channels: dict[str, MappedChannel]
    tasks: dict[str, MappedTask]
    agents: dict[str, str]
    llm: Llm | None
    changes: list[str] = field(default_factory=list)
    problems: list[str] = field(default_factory=list)
    warnings: list[str] = field(default_factory=list)
    restart_needed: bool = False
    llm_in_place: bool = False


def map_resources(bootstrap: Bootstrap) -> AppliedConfig:
    """What Hermes would make of each resource, before any file is looked at."""
    channels = map_channels(bootstrap.channels)
    platforms = [
        c.platform.name for c in channels.values() if c.platform and c.status == "configured"
    ]
    return AppliedConfig(
        channels,
        {resource.key: map_task(resource, platforms) for resource in bootstrap.scheduled_tasks},
        {a.key: "applied" if wanted.prompt_of(a) else "stored" for a in bootstrap.agents},
        bootstrap.llm,
    )


class ConfigWriter:
    def __init__(
        self, hermes: Runtime, settings: HermesSettings, bootstrap: Bootstrap, *, dry_run: bool
    ) -> None:
        self._home, self._skill_roots = hermes.home, hermes.skill_layout().roots
        self._settings = settings
        self._bootstrap = bootstrap
        self._dry_run = dry_run
        self._keys = ManagedKeys(
            hermes.state_dir, bootstrap, dry_run=dry_run, keep=self._is_refused
        )
        self._overrides = Overrides(Variables(settings.environ))
        self._official = OfficialHome.find(hermes.home) if bootstrap.is_present else None
        self._is_from_official_lite = bool(official_lite.written_for(hermes.home))
        self._llm = bootstrap.llm
        self._keeps_llm = False
        self._outcome = map_resources(bootstrap)
        self._outcome.changes, self._outcome.warnings = self._keys.changes, self._keys.overridden

    def run(self) -> AppliedConfig:
        outcome = self._outcome
        outcome.problems += self._overrides.problems
        for kind, mapped in (("channel", outcome.channels), ("task", outcome.tasks)):
            for key, item in mapped.items():
                if item.status == "error":
                    outcome.problems.append(f"{kind} {key}: {item.reasons[0]}")
        if self._llm and (why := _why_unfit(self._llm, self._overrides)):
            outcome.problems.append(why)
            self._llm, self._keeps_llm = None, True
        self._attempt(self._install_plugin)
        self._attempt(self._archive_official_skills)
        self._attempt(self._edit_gateway_settings)
        model_before = self._default_model()
        # The key goes first, since it means nothing to Hermes without the provider.
        if self._attempt(partial(self._edit, self._env, self._config)) is None:
            outcome.llm_in_place = self._llm is not None
            self._attempt(self._drop_official_records)
        else:  # The provider and its key both stay as they are, but the rest may still work.
            self._llm, self._keeps_llm = None, True
            if self._attempt(partial(self._edit, self._config)):
                outcome.agents = dict.fromkeys(outcome.agents, "error")
            _fail_all(outcome.channels, self._attempt(partial(self._edit, self._env)))
        for platform in PLATFORMS.values():
            on_it = {key: c for key, c in outcome.channels.items() if c.platform is platform}
            _fail_all(on_it, self._attempt(partial(self._edit_pairings, platform)))
        _fail_all(outcome.tasks, self._attempt(self._edit_jobs))
        self._attempt(partial(self._move_own_jobs, model_before))
        outcome.problems = list(dict.fromkeys(outcome.problems))
        return outcome

    def _archive_official_skills(self) -> None:
        """Config skills that are no longer injected go to Hermes's archive, with any edits."""
        bootstrap = self._bootstrap
        injected = {skill.key for skill in bootstrap.skills}
        for path in self._official.config_skills() if self._official else ():
            if path.name not in injected and not bootstrap.is_unreadable("skills", path.name):
                self._outcome.changes.append(f"move the config skill {path.name} to .archive")
                if not self._dry_run:
                    os.renames(path, path.parent / ".archive" / f"{path.name}-{time.time_ns()}")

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
        if kind in ("llm", "overrides"):
            return self._keeps_llm if kind == "llm" else bool(self._overrides.problems)
        mapped = {"channels": self._outcome.channels, "scheduled_tasks": self._outcome.tasks}
        items: Any = mapped.get(kind, {})
        return key in items and items[key].status == "error"

    def _edit(self, *readers: Callable[[], tuple[EnvFile | YamlFile, wanted.Settings]]) -> None:
        files = dict(read() for read in readers)
        private = [file for file in files if isinstance(file, EnvFile)]
        for file, edited in zip(
            files, self._keys.apply_together(*files.items(), private=private), strict=True
        ):
            # Hermes reads the model and the personalities anew for each session.
            live = () if file in private else ("model", "providers", "agent", "skills")
            self._outcome.restart_needed |= any(key[0] not in live for key in edited)

    def _config(self) -> tuple[YamlFile, wanted.Settings]:
        config, llm = YamlFile(self._home / "config.yaml"), self._llm
        theirs = self._official.keys_in_config(config) if self._official else {}
        if llm and self._is_from_official_lite:
            theirs |= dict.fromkeys(official_lite.keys_in_config(config, llm.base_url), wanted.LLM)
        if theirs or self._official:
            self._keys.adopt(config, theirs)
        if llm and isinstance(model := config.get("model"), str) and model:
            config.put("model", {"default": model})  # The same to Hermes, with room for more.
        urls = [config.get(("providers", name, "base_url")) for name in (wanted.PROVIDER, "custom")]
        twin = bool(self._official and urls[0] and urls[0] == urls[1])
        return config, {
            **(wanted.provider_settings(llm, self._overrides, config, twin=twin) if llm else {}),
            **wanted.key_settings(official_lite.providers(config, llm.base_url) if llm else ()),
            **wanted.root_settings(self._skill_roots, self._home),
            **wanted.skill_settings(self._overrides),
            **(wanted.plugin_settings() if self._settings.with_plugin else {}),
            **wanted.personality_settings(self._bootstrap.agents),
            **wanted.channel_settings(self._outcome.channels, config),
        }

    def _env(self) -> tuple[EnvFile, wanted.Settings]:
        env, keys = EnvFile(self._home / ".env"), wanted.channel_variables(self._outcome.channels)
        key = self._bootstrap.llm.api_key if self._bootstrap.llm else None
        theirs = self._official.keys_in_env(env, key) if self._official else {}
        if self._llm and self._is_from_official_lite:
            theirs |= dict.fromkeys(official_lite.keys_in_env(env), wanted.LLM)
        if theirs or self._official:
            self._keys.adopt(env, theirs)
        if self._llm:
            keys[wanted.KEY_VARIABLE,] = ManagedValue(self._llm.api_key, wanted.LLM, essential=True)
        return env, keys

    def _edit_gateway_settings(self) -> None:
        keys = wanted.nested_settings(self._overrides.gateway_config)
        if keys or self._keys.recall("gateway.json"):
            file = JsonFile(self._home / "gateway.json")
            self._outcome.restart_needed |= bool(self._keys.apply(file, keys, private=True))

    def _drop_official_records(self) -> None:
        """Once their values are ours to change, they are only more copies of each token."""
        for path in self._official.channel_records() if self._official else ():
            self._outcome.changes.append(f"remove the official image's {path.name}")
            if not self._dry_run:
                path.unlink()

    def _edit_pairings(self, platform: Platform) -> None:
        must_keep = partial(self._keys.must_keep, "channels")
        for file in edit_approvals(self._home, platform, self._outcome.channels, must_keep):
            self._outcome.changes.append(f"{file.path.name}: follow allowFrom")
            if not self._dry_run:
                file.save(private=True)

    def _default_model(self) -> tuple[Any, Any]:
        """The model and its provider. Only jobs need them, so a home with no jobs gives None."""
        has_jobs = (self._home / "cron/jobs.json").exists()
        model = read_setting(self._home / "config.yaml", "model") if has_jobs else None
        fields = model if isinstance(model, dict) else {"default": model}
        return fields.get("default"), fields.get("provider")

    def _move_own_jobs(self, before: tuple[Any, Any]) -> None:
        if before[0] and (now := self._default_model()) != before and now[0]:
            with jobs_lock(self._home, 10):
                file = JobsFile(self._home / "cron/jobs.json")
                moved = file.follow_model(
                    str(before[0]), str(now[0]), is_new_provider=now[1] != before[1]
                )
                if moved:
                    file.save()
            self._outcome.changes += moved

    def _edit_jobs(self) -> None:
        tasks, records = self._outcome.tasks, self._keys.recall("jobs.json")
        cron = self._home / "cron"
        may_have_official_jobs = self._official and (cron / "jobs.json").exists()
        if not (records or may_have_official_jobs or any(task.job for task in tasks.values())):
            return
        zone = Zone(self._home).get()
        with nullcontext() if self._dry_run else jobs_lock(self._home, 10):
            file = JobsFile(cron / "jobs.json")
            if self._official:
                records = {**file.records_for_official_jobs(tasks), **records}
            new_records, changes = file.merge(tasks, records, self._keys.must_keep, zone)
            if changes and not self._dry_run:
                # Noted first, so that a job that was written just before a kill can be removed.
                new_ids = {job_id: {"key": new_records[job_id]["key"]} for job_id in new_records}
                self._keys.remember("jobs.json", {**new_ids, **records})
                file.save()
        self._outcome.changes += changes
        self._keys.remember("jobs.json", new_records)

    def _install_plugin(self) -> None:
        folder = self._home / "plugins" / wanted.PLUGIN
        if not self._settings.with_plugin:
            if (folder / "plugin.yaml").exists():
                self._outcome.changes.append("remove the usage plugin")
                if not self._dry_run:
                    folder.unlink() if folder.is_symlink() else shutil.rmtree(folder)
            return
        if self._bootstrap.after_import:
            (folder / "usage.json").unlink(missing_ok=True)  # These counts are not this instance's.
        texts = {name: (_PLUGIN_SOURCE / name).read_text("utf-8") for name in _PLUGIN_FILES}
        if Variables(self._settings.environ).flag("CLAWMANAGER_TEAM_ENABLED"):
            from clawmanager_client.team import TOOLS

            texts["team_tools.json"] = json.dumps(TOOLS)
        files = {name: UserFile(folder / name) for name in texts}
        if any(file.text != texts[name] for name, file in files.items()):
            for name, file in () if self._dry_run else files.items():
                file.text = texts[name]
                file.save()
            self._outcome.changes.append("install the usage plugin")
            self._outcome.restart_needed = True


def _why_unfit(llm: Llm, overrides: Overrides) -> str | None:
    if "${" in "".join([llm.base_url, *llm.models, overrides.default_model]):
        return "Hermes would expand the '${' in the LLM's address or a model's name"
    why = why_unfit(wanted.KEY_VARIABLE, llm.api_key)
    return why and f"the LLM key holds {why}"


def _fail_all(items: Mapping[str, MappedChannel | MappedTask], problem: str | None) -> None:
    for item in items.values() if problem else ():
        if item.status in ("configured", "applied", "warning"):
            item.status, item.reasons = "error", [str(problem)]
