"""Which keys of `config.yaml`, `.env` and `gateway.json` a bootstrap asks for."""

from collections.abc import Iterator, Mapping, Sequence
from pathlib import Path
from typing import Any

from clawmanager_client.agent import Llm
from clawmanager_client.models.bootstrap import Resource
from clawmanager_client.toolkit import ManagedValue, YamlFile
from hermes_agent.config.channels import MappedChannel
from hermes_agent.config.overrides import Overrides

Key = tuple[str, ...]
Settings = dict[Key, ManagedValue]

PROVIDER = "clawmanager"
PLUGIN = "clawmanager"
LLM, OVERRIDES = ("llm", None), ("overrides", None)

# Not OPENAI_API_KEY: whenever the provider is missing, Hermes sends that one to OpenRouter.
# A name of this shape means nothing to Hermes without our provider, and Hermes keeps it out of
# the environment of the model's terminal.
KEY_VARIABLE = "AUXILIARY_CLAWMANAGER_API_KEY"

_POLICY = ("_USERS", "_CHATS", "_CHANNELS", "_POLICY", "_MENTION")
_GUESSED_WINDOW = 128_000  # Where ClawManager names none. Hermes would assume 256,000.
LEAST_WINDOW = 64_000  # Hermes refuses a model with less.


def provider_settings(llm: Llm, overrides: Overrides, config: YamlFile, *, twin: bool) -> Settings:
    """With `twin`, the official image's copy is kept in step, since old sessions name it."""
    default = overrides.default_model or llm.models[0]
    essentials: dict[Key, object] = {("model", "default"): default, ("model", "provider"): PROVIDER}
    if overrides.api_mode:
        essentials["model", "api_mode"] = overrides.api_mode
    providers = (PROVIDER, "custom") if twin else (PROVIDER,)
    for provider in providers:
        section = ("providers", provider)
        essentials[*section, "name"] = "ClawManager" if provider == PROVIDER else provider
        essentials[*section, "base_url"] = llm.base_url
        essentials[*section, "key_env"] = KEY_VARIABLE
        essentials[*section, "api_mode"] = overrides.api_mode or "chat_completions"
        if overrides.default_model or twin:
            essentials[*section, "default_model"] = default
    wanted = {k: ManagedValue(v, LLM, essential=True, public=True) for k, v in essentials.items()}
    for provider in providers:
        for model in dict.fromkeys((*llm.models, default)):
            for name, value in _model_settings(llm, model).items():
                wanted["providers", provider, "models", model, name] = value
    # It would hold for every model. Earlier releases wrote our guess there.
    if config.get(("model", "context_length")) in (None, _GUESSED_WINDOW):
        wanted["model", "context_length"] = ManagedValue(None, LLM, public=True)
    for model, may_reason in llm.reasoning.items():
        if not may_reason:  # Hermes lets every other model reason, at the user's own effort.
            wanted["agent", "reasoning_overrides", model] = ManagedValue("none", LLM, public=True)
    return wanted


def key_settings(providers: Sequence[str]) -> Settings:
    """For providers at the LLM gateway that another agent has made."""
    ours = ManagedValue(KEY_VARIABLE, LLM, essential=True, public=True)
    return {
        ("providers", name, key): ours for name in providers for key in ("key_env", "api_key_env")
    }


def _model_settings(llm: Llm, model: str) -> dict[str, ManagedValue]:
    """A window that is too small is raised, or Hermes would not run at all. Health says so."""
    known = llm.context_windows.get(model)
    window = max(known or _GUESSED_WINDOW, LEAST_WINDOW)
    settings = {
        "context_length": ManagedValue(window, LLM, essential=True, public=True, is_guess=not known)
    }
    if model in llm.vision:
        settings["supports_vision"] = ManagedValue(llm.vision[model], LLM, public=True)
    return settings


def root_settings(roots: Sequence[Path], home: Path) -> Settings:
    return {
        ("skills", "external_dirs", "[]", str(root)): ManagedValue(True, ("roots", None))
        for root in roots
        if root != home / "skills"
    }


def skill_settings(overrides: Overrides) -> Settings:
    wanted = nested_settings(overrides.skill_config, ("skills", "config"))
    if overrides.disabled_skills:
        wanted["skills", "disabled"] = ManagedValue(overrides.disabled_skills, OVERRIDES)
    return wanted


def nested_settings(values: Mapping[str, Any], section: Key = ()) -> Settings:
    """One key for each value, so that the user's own keys beside them stay."""

    def leaves(value: Any, key: Key) -> Iterator[tuple[Key, ManagedValue]]:
        if isinstance(value, Mapping):
            for name, inner in value.items():
                yield from leaves(inner, (*key, name))
        else:
            yield key, ManagedValue(value, OVERRIDES)

    return dict(leaves(values, section))


def plugin_settings() -> Settings:
    return {("plugins", "enabled", "[]", PLUGIN): ManagedValue(True, ("plugin", None))}


def prompt_of(agent: Resource) -> str | None:
    config = agent.content.config
    fields = config if isinstance(config, dict) else {}
    texts = (
        fields.get(name) for name in ("prompt", "systemPrompt", "system_prompt", "instructions")
    )
    return next((text for text in texts if isinstance(text, str) and text.strip()), None)


def personality_settings(agents: Sequence[Resource]) -> Settings:
    # `/personality` lowers what the user types, and Hermes would expand ${NAME} to a secret.
    return {
        ("agent", "personalities", agent.key.lower()): ManagedValue(
            prompt.replace("${", "$ {"), ("agents", agent.key)
        )
        for agent in agents
        if (prompt := prompt_of(agent))
    }


def channel_settings(channels: Mapping[str, MappedChannel], config: YamlFile) -> Settings:
    """A stock config has a blank list of Telegram groups, which beats ours and lets all in."""
    key = ("telegram", "allowed_chats")
    for name, channel in channels.items():
        if "TELEGRAM_ALLOWED_CHATS" in channel.variables and not config.get(key):
            return {key: ManagedValue(None, ("channels", name))}
    return {}


def channel_variables(channels: Mapping[str, MappedChannel]) -> Settings:
    return {
        (name,): ManagedValue(value, ("channels", key), public=name.endswith(_POLICY))
        for key, channel in channels.items()
        for name, value in channel.variables.items()
    }
