"""What `doctor` checks for Hermes, beyond the library's own checks."""

from collections import defaultdict
from collections.abc import Iterator, Sequence
from pathlib import Path

import yaml

from clawmanager_client.cli import Context, SkillInfo
from clawmanager_client.toolkit import Finding
from hermes_agent import installation
from hermes_agent.config.apply import Outcome, map_resources
from hermes_agent.health import Health

# By platform: the module that its adapter needs, and the extra that brings it.
_EXTRAS = {
    "telegram": ("telegram", "messaging"),
    "slack": ("slack_bolt", "messaging"),
    "discord": ("discord", "messaging"),
    "feishu": ("lark_oapi", "feishu"),
    "dingtalk": ("dingtalk_stream", "dingtalk"),
    "wecom": ("aiohttp", "messaging"),
}


def check_hermes(context: Context) -> Iterator[Finding]:
    plan = map_resources(context.bootstrap)
    yield from _check_mapping(plan)
    yield from _check_installation(plan)
    yield from _check_skills(context.skills())
    yield from _check_plugins(context.runtime.home)


def _check_mapping(plan: Outcome) -> Iterator[Finding]:
    for kind, mapped in (("channel", plan.channels), ("task", plan.tasks)):
        for key, item in mapped.items():
            if item.reasons and item.status in ("configured", "applied", "unsupported"):
                detail = f"{key}: {'; '.join(item.reasons)}"
                yield Finding(
                    kind, "warning", detail, "If that is not meant, change it in ClawManager."
                )


def _check_plugins(home: Path) -> Iterator[Finding]:
    plugins = Health(home, 0).describe(None, None)["plugins"]["user"]
    broken = {name: plugin["reason"] for name, plugin in plugins.items() if "reason" in plugin}
    for name, reason in broken.items():
        cause, _, remedy = reason.partition("; ")
        yield Finding("plugins", "warning", f"{name}: {cause}", remedy or "Add or mend that file.")
    if not broken:
        yield Finding("plugins", "ok", ", ".join(plugins) or "none")


def _check_installation(plan: Outcome) -> Iterator[Finding]:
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


def _check_skills(skills: Sequence[SkillInfo]) -> Iterator[Finding]:
    answering: dict[str, list[Path]] = defaultdict(list)
    for skill in skills:
        if reason := _why_not_loaded(skill):
            yield Finding("skills", "error", f"{skill.path}: {reason[0]}", reason[1])
        for name in {skill.name, skill.path.name} if skill.manifest == "SKILL.md" else ():
            answering[name].append(skill.path)
    for name in sorted({skill.name for skill in skills}):
        if len({path.resolve() for path in answering[name]}) > 1:
            detail = f"{' and '.join(map(str, answering[name]))} share the name {name}"
            yield Finding("skills", "error", detail, "Rename or remove one of them.")


def _why_not_loaded(skill: SkillInfo) -> tuple[str, str] | None:
    if skill.manifest != "SKILL.md":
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
