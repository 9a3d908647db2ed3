"""The runtime-neutral part of applying a bootstrap: stored payloads, and config skills."""

import hashlib
import json
from collections.abc import Callable, Iterator
from dataclasses import replace
from functools import cache, partial
from pathlib import Path
from typing import Any

from clawmanager_client._base.deadline import Deadline
from clawmanager_client._base.errors import ClawManagerError
from clawmanager_client._base.state_file import StateFile
from clawmanager_client._base.storage import file_lock
from clawmanager_client._base.text import yaml_value
from clawmanager_client.agent._config.bootstrap import RESOURCE_KINDS, Bootstrap
from clawmanager_client.agent._runtime import Applied, Runtime
from clawmanager_client.models.bootstrap import Resource
from clawmanager_client.skills._archive import write_file
from clawmanager_client.skills._model import CONFIG, Origin, SkillError, describe_os_error
from clawmanager_client.skills._store.store import Install, SkillStore

_Step = tuple[str, Callable[[], object]]


def apply_bootstrap(
    runtime: Runtime, store: SkillStore, bootstrap: Bootstrap, deadline: Deadline
) -> Applied:
    """Apply all that can be applied. One part that fails stops no other."""
    changes: list[str] = []
    problems = list(bootstrap.problems)
    applied = Applied()
    try:
        with file_lock(runtime.state_dir / "apply.lock", timeout=deadline.remaining(), create=True):
            try:
                applied = runtime.apply(bootstrap, deadline)
            except ClawManagerError as error:
                applied = Applied(problems=[str(error)])
            changes += applied.changes
            problems += applied.problems
            for change, step in pending_steps(store, bootstrap, deadline):
                try:
                    step()
                    changes.append(change)
                except SkillError as error:
                    problems.append(f"cannot {change}: {error}")
    except OSError as error:
        problems.append(f"cannot write the configuration: {describe_os_error(error)}")
    warnings = [*applied.warnings, *unsupported_in_words(runtime, bootstrap)]
    return replace(applied, changes=changes, problems=problems, warnings=warnings)


def unsupported(runtime: Runtime, bootstrap: Bootstrap) -> dict[str, list[str]]:
    """The keys of what was injected and the runtime does not apply, by kind."""
    injected = {
        "llm": list(bootstrap.llm.models) if bootstrap.llm else [],
        "channels": list(bootstrap.channels),
        "agents": [agent.key for agent in bootstrap.agents],
        "scheduled_tasks": [task.key for task in bootstrap.scheduled_tasks],
    }
    return {kind: keys for kind, keys in injected.items() if keys and kind not in runtime.applies}


def unsupported_in_words(runtime: Runtime, bootstrap: Bootstrap) -> Iterator[str]:
    for kind, keys in unsupported(runtime, bootstrap).items():
        yield f"this agent applies no {kind}, so it ignores {', '.join(keys)}"


def pending_steps(store: SkillStore, bootstrap: Bootstrap, deadline: Deadline) -> Iterator[_Step]:
    """What is left to do, in words and as a function. Listing it changes nothing."""
    yield from _payload_steps(store, bootstrap)
    if bootstrap.skills or store.has_installed(CONFIG):
        yield from _skill_steps(store, bootstrap, deadline)


def _payload_steps(store: SkillStore, bootstrap: Bootstrap) -> Iterator[_Step]:
    """Keep each payload, unknown fields included."""
    for kind in ("manifest", "channels", *RESOURCE_KINDS):
        file = StateFile(store.state_dir / "bootstrap" / f"{kind}.json", store.owner)
        payload = bootstrap._payloads.get(kind)
        if kind == "channels" and payload:
            off = [key for key, channel in bootstrap.channels.items() if channel.enabled is False]
            payload = _without_disabled(payload | {key: {"enabled": False} for key in off})
        if payload is None and file.path.exists() and not bootstrap.is_unreadable(kind):
            yield f"drop the stored {kind}", file.delete
        elif payload is not None and file.load(dict) != payload:
            yield f"store the {kind} payload", partial(file.save, payload)


def _without_disabled(value: Any) -> Any:
    """A channel or account that is switched off must leave no credential, as in an export."""
    if not isinstance(value, dict):
        return value
    if value.get("enabled") is False:
        return {"enabled": False}
    return {name: _without_disabled(inner) for name, inner in value.items()}


def _skill_steps(store: SkillStore, bootstrap: Bootstrap, deadline: Deadline) -> Iterator[_Step]:
    """The first step of a kind does the work of all, since each change of the store scans it."""
    wanted = {resource.key: _skill_files(resource) for resource in bootstrap.skills}
    present = {skill.path: skill for skill in store.scan(())}
    dropped = [
        path
        for path, skill in present.items()
        if path.name not in wanted
        and not bootstrap.is_unreadable("skills", path.name)
        and skill.source == CONFIG
    ]
    withdraw_unedited = cache(partial(store.withdraw, dropped, CONFIG))

    def remove(path: Path) -> None:
        if path not in withdraw_unedited():
            store.remove(path)
        elif error := withdraw_unedited()[path]:
            raise error

    for path in dropped:
        yield f"remove the config skill {path.name}", partial(remove, path)

    is_switched_off, outdated = store.switched_off(), {}
    for key, files in wanted.items():
        path = store.layout.roots[0] / key
        if (known := present.get(path)) and known.origin == _origin(files):
            # The user's edits stay until the payload changes, but a file that has gone comes back.
            if all((path / name).exists() for name in files):
                continue
        elif not known and is_switched_off(path):
            continue
        outdated[key] = files
    install_all = cache(partial(_install_all, store, outdated, deadline))

    def install(key: str) -> None:
        if error := install_all().get(key):
            raise error

    for key in outdated:
        yield f"install the config skill {key}", partial(install, key)


def _origin(files: dict[str, str]) -> Origin:
    return Origin(CONFIG, skill_version=hashlib.sha256(json.dumps(files).encode()).hexdigest()[:12])


def _install_all(
    store: SkillStore, skills: dict[str, dict[str, str]], deadline: Deadline
) -> dict[str, ClawManagerError]:
    """Returns why each one failed that did."""

    def stage(files: dict[str, str], folder: Path) -> None:
        for name, text in files.items():
            write_file(folder / name, [text.encode()], deadline.check)

    present, installs = {skill.path: skill for skill in store.scan()}, []
    failures: dict[str, ClawManagerError] = {}
    for key, files in skills.items():
        try:
            target = store.target_for(key)
            if (known := present.get(target)) and known.source not in (CONFIG, "local"):
                raise SkillError(f"{target} holds a skill from the {known.source} source")
            installs.append(Install(target, _origin(files), partial(stage, files)))
        except SkillError as error:
            failures[key] = error
    try:
        results = store.install_all(installs)
    except SkillError as error:
        results = {install.target: error for install in installs}
    return failures | {p.name: r for p, r in results.items() if isinstance(r, ClawManagerError)}


def _skill_files(resource: Resource) -> dict[str, str]:
    """The raw content, and a `SKILL.md`, since no runtime loads `skill.json` alone."""
    config = resource.content.config
    fields = config if isinstance(config, dict) else {"prompt": config}
    texts = (fields.get(name) for name in ("prompt", "instructions", "content"))
    body = next((text for text in texts if isinstance(text, str) and text.strip()), None)
    if body is None:
        settings = json.dumps(config, indent=2, ensure_ascii=False)
        body = f"# {resource.name or resource.key}\n\nIts settings:\n\n```json\n{settings}\n```"
    description = fields.get("description")
    front_matter = {
        "name": resource.key,
        "description": description
        if isinstance(description, str)
        else resource.name or resource.key,
        "version": str(resource.version or 1),
        "tags": resource.tags or [],
    }
    lines = [f"{name}: {yaml_value(value)}" for name, value in front_matter.items()]
    content = resource.content.model_dump(mode="json", exclude_unset=True)
    return {
        "SKILL.md": "\n".join(["---", *lines, "---", "", body.rstrip("\n"), ""]),
        "skill.json": json.dumps(content, indent=2, ensure_ascii=False) + "\n",
    }
