"""The official image's variables, with which an operator sets more of Hermes's config."""

import json
import re
from typing import Any

from clawmanager_client.toolkit import Variables, register_secrets

_API_MODES = ("chat_completions", "codex_responses", "anthropic_messages", "bedrock_converse")
_DEFAULT_MODEL = (
    "CLAWMANAGER_LLM_DEFAULT_MODEL",
    "CLAWMANAGER_DEFAULT_MODEL",
    "HERMES_DEFAULT_MODEL",
    "DEFAULT_MODEL",
)
_API_MODE = ("CLAWMANAGER_LLM_API_MODE", "HERMES_MODEL_API_MODE", "HERMES_API_MODE")
_DISABLED_SKILLS = ("CLAWMANAGER_DISABLED_SKILLS", "HERMES_DISABLED_SKILLS")
_SKILL_CONFIG = (
    "CLAWMANAGER_SKILL_CONFIG",
    "CLAWMANAGER_SKILLS_CONFIG",
    "HERMES_SKILL_CONFIG",
    "HERMES_SKILLS_CONFIG",
)
_GATEWAY_CONFIG = (
    "CLAWMANAGER_GATEWAY_CONFIG",
    "CLAWMANAGER_MESSAGING_CONFIG",
    "HERMES_GATEWAY_CONFIG",
)


class Overrides:
    def __init__(self, env: Variables) -> None:
        self.problems = env.problems
        self.api_mode = env.text(*_API_MODE, default="")
        if self.api_mode not in ("", *_API_MODES):
            env.problems.append(f"{_source(env, _API_MODE)} must be one of {', '.join(_API_MODES)}")
            self.api_mode = ""
        self.default_model = next(iter(_names(env, _DEFAULT_MODEL)), "")
        self.disabled_skills = _names(env, _DISABLED_SKILLS)
        self.skill_config = _object(env, _SKILL_CONFIG)
        self.gateway_config = _gateway_settings(_object(env, _GATEWAY_CONFIG))


def _source(env: Variables, names: tuple[str, ...]) -> str:
    return next(name for name in names if env.text(name, default=""))


def _names(env: Variables, names: tuple[str, ...]) -> list[str]:
    """A JSON list, or names with commas or semicolons between them."""
    text = env.text(*names, default="")
    try:
        items = json.loads(text) if text.startswith("[") else re.split("[,;]", text)
    except (ValueError, RecursionError):
        env.problems.append(f"{_source(env, names)} starts like a JSON list, but is none")
        return []
    return list(dict.fromkeys(filter(None, (str(item).strip() for item in items))))


def _object(env: Variables, names: tuple[str, ...]) -> dict[str, Any]:
    try:
        value = json.loads(env.text(*names, default="{}"))
    except (ValueError, RecursionError):
        value = None
    if not isinstance(value, dict):
        env.problems.append(f"{_source(env, names)} is not a JSON object")
        return {}
    register_secrets(value)
    return value


def _gateway_settings(given: dict[str, Any]) -> dict[str, Any]:
    inner, reset = given.pop("gateway", None), given.pop("session_reset", None)
    settings = dict(inner) if isinstance(inner, dict) else {}
    if isinstance(reset, dict):
        names_policies = any(k.startswith("reset_") or k == "default_reset_policy" for k in reset)
        settings |= reset if names_policies else {"default_reset_policy": reset}
    return settings | {k: v for k, v in given.items() if k not in ("channels", "skills")}
