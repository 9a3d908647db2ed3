"""The library's checks, and those that are particular to Hermes."""

from argparse import Namespace
from collections import defaultdict
from collections.abc import Iterator
from pathlib import Path

import yaml

from clawmanager_client import SettingsError
from clawmanager_client._environ import EnvReader
from clawmanager_client.agent import Bootstrap
from clawmanager_client.agent._tools.doctor import Finding, examine
from clawmanager_client.skills._model import Skill
from clawmanager_client.skills._store import SkillStore
from hermes_agent import installation
from hermes_agent.commands.offline import find_hermes
from hermes_agent.config.apply import Outcome
from hermes_agent.health import Health
from hermes_agent.runtime import Hermes

# By platform: the module that its adapter needs, and the extra that brings it.
_EXTRAS = {
    "telegram": ("telegram", "messaging"),
    "slack": ("slack_bolt", "messaging"),
    "discord": ("discord", "messaging"),
    "feishu": ("lark_oapi", "feishu"),
    "dingtalk": ("dingtalk_stream", "dingtalk"),
    "wecom": ("aiohttp", "messaging"),
}


def run(arguments: Namespace) -> int:
    env = EnvReader()
    hermes = find_hermes(env)
    return 0 if examine(hermes, env, _check_hermes(hermes), as_json=arguments.json) else 1


def _check_hermes(hermes: Hermes) -> Iterator[Finding]:
    try:
        plan = hermes.map_config(Bootstrap.from_env(), dry_run=True)
    except SettingsError:
        detail = "not checked, since this shell lacks the container's variables"
        yield Finding("config", "warning", detail, "Run doctor through kubectl exec.")
        plan = Outcome({}, {}, {})
    else:
        yield from _check_config(plan)
    yield from _check_installation(hermes, plan)
    yield from _check_skills(hermes)
    yield from _check_plugins(hermes)


def _check_config(plan: Outcome) -> Iterator[Finding]:
    for problem in plan.problems:
        yield Finding("config", "error", problem, "Mend that, then run `clawmanager-hermes apply`.")
    if plan.changes:
        detail = f"{len(plan.changes)} changes are not applied yet"
        yield Finding("config", "warning", detail, "See `clawmanager-hermes apply --dry-run`.")
    elif not plan.problems:
        yield Finding("config", "ok", "all that was injected is applied")
    for kind, mapped in (("channel", plan.channels), ("task", plan.tasks)):
        for key, item in mapped.items():
            if item.reasons and item.status in ("configured", "applied", "unsupported"):
                detail = f"{key}: {'; '.join(item.reasons)}"
                yield Finding(
                    kind, "warning", detail, "If that is not meant, change it in ClawManager."
                )


def _check_plugins(hermes: Hermes) -> Iterator[Finding]:
    plugins = Health(hermes.home, 0).describe(None, None)["plugins"]["user"]
    broken = {name: plugin["reason"] for name, plugin in plugins.items() if "reason" in plugin}
    for name, reason in broken.items():
        cause, _, remedy = reason.partition("; ")
        yield Finding("plugins", "warning", f"{name}: {cause}", remedy or "Add or mend that file.")
    if not broken:
        yield Finding("plugins", "ok", ", ".join(plugins) or "none")


def _check_installation(hermes: Hermes, plan: Outcome) -> Iterator[Finding]:
    script, packages = installation.executable(), installation.site_packages()
    if script is None:
        remedy = "Install hermes-agent in a venv of its own, and link `hermes` or set HERMES_BIN."
        yield Finding("hermes", "error", "Hermes is not installed: no `hermes` on PATH", remedy)
        return
    yield Finding("hermes", "ok", f"version {installation.version() or 'unknown'} at {script}")
    for key, channel in plan.channels.items():
        module, extra = _EXTRAS.get(channel.platform or "", ("", ""))
        if packages and channel.status == "configured" and not (packages / module).exists():
            remedy = f"In Hermes's venv: pip install 'hermes-agent[{extra}]'"
            yield Finding("extras", "error", f"{key} needs Hermes's {extra} extra", remedy)
    status = hermes.status()
    if status.state == "running":
        yield Finding("gateway", "ok", f"running, pid {status.pid}")
    else:
        detail = f"the gateway is not running ({status.detail or status.state})"
        remedy = f"Start it from ClawManager, and read {hermes.home}/logs/gateway.log."
        yield Finding("gateway", "error" if status.state == "error" else "warning", detail, remedy)


def _check_skills(hermes: Hermes) -> Iterator[Finding]:
    store = SkillStore(hermes.skill_layout(), hermes.state_dir, hermes.instance_id)
    store.read_only = True
    skills, findings = store.scan(), []
    answering: dict[str, list[Path]] = defaultdict(list)
    for skill in skills:
        if reason := _why_not_loaded(skill):
            findings.append(Finding("skills", "error", f"{skill.path}: {reason[0]}", reason[1]))
        elif problem := store.problems.get(skill.identifier):
            findings.append(
                Finding("skills", "warning", f"{skill.path}: {problem}", "Mend the file.")
            )
        for name in {skill.name, skill.path.name} if skill.manifest.file == "SKILL.md" else ():
            answering[name].append(skill.path)
    for name in sorted({skill.name for skill in skills}):
        if len({path.resolve() for path in answering[name]}) > 1:
            detail = f"{' and '.join(map(str, answering[name]))} share the name {name}"
            findings.append(Finding("skills", "error", detail, "Rename or remove one of them."))
    for where in store.problems.keys() - {skill.identifier for skill in skills}:
        findings.append(Finding("skills", "error", store.problems[where], "Mend its permissions."))
    yield from findings or [Finding("skills", "ok", f"{len(skills)} found")]


def _why_not_loaded(skill: Skill) -> tuple[str, str] | None:
    if skill.manifest.file != "SKILL.md":
        return "Hermes loads only folders with a SKILL.md", "Add one, with exactly that name."
    try:
        text = (skill.path / "SKILL.md").read_text(encoding="utf-8-sig")[:4000]
        fields = yaml.safe_load(text.split("\n---")[0]) if text.startswith("---") else {}
    except UnicodeError:
        return "its SKILL.md is not UTF-8", "Save it as UTF-8."
    except (OSError, yaml.YAMLError, ValueError, RecursionError):
        return None
    if isinstance(fields, dict) and not isinstance(fields.get("name", ""), str):
        return "YAML reads its name as a number or a flag", "Put the name in quotes."
    return None
