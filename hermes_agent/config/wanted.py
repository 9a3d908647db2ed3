"""Which keys of `config.yaml` and `.env` a bootstrap asks for."""

from collections.abc import Mapping, Sequence
from pathlib import Path

from clawmanager_client.agent import Llm
from clawmanager_client.models.bootstrap import Resource
from clawmanager_client.toolkit import ManagedValue, YamlFile
from hermes_agent.config.channels import MappedChannel

Key = tuple[str, ...]

PROVIDER = "clawmanager"
PLUGIN = "clawmanager"

# Not OPENAI_API_KEY: whenever the provider is missing, Hermes sends that one to OpenRouter.
# A name of this shape means nothing to Hermes without our provider, and Hermes keeps it out of
# the environment of the model's terminal.
KEY_VARIABLE = "AUXILIARY_CLAWMANAGER_API_KEY"

_POLICY = ("_USERS", "_CHATS", "_CHANNELS", "_POLICY", "_MENTION")
_CONTEXT_LENGTH = 128_000  # ClawManager sends none that we can use. Hermes would assume 256,000.


def provider_settings(llm: Llm, config: YamlFile) -> dict[Key, ManagedValue]:
    provider = ("providers", PROVIDER)
    essentials: dict[Key, object] = {
        ("model", "default"): llm.models[0],
        ("model", "provider"): PROVIDER,
        (*provider, "name"): "ClawManager",
        (*provider, "base_url"): llm.base_url,
        (*provider, "key_env"): KEY_VARIABLE,
        (*provider, "api_mode"): "chat_completions",
        **{(*provider, "models", model): {} for model in llm.models},
    }
    wanted = {
        key: ManagedValue(value, ("llm", None), essential=True, public=True)
        for key, value in essentials.items()
    }
    if config.get(("model", "context_length")) in (None, _CONTEXT_LENGTH):
        wanted["model", "context_length"] = ManagedValue(
            _CONTEXT_LENGTH, ("llm", None), public=True
        )
    return wanted


def root_settings(roots: Sequence[Path], home: Path) -> dict[Key, ManagedValue]:
    return {
        ("skills", "external_dirs", "[]", str(root)): ManagedValue(True, ("roots", None))
        for root in roots
        if root != home / "skills"
    }


def plugin_settings() -> dict[Key, ManagedValue]:
    return {("plugins", "enabled", "[]", PLUGIN): ManagedValue(True, ("plugin", None))}


def prompt_of(agent: Resource) -> str | None:
    config = agent.content.config
    fields = config if isinstance(config, dict) else {}
    texts = (
        fields.get(name) for name in ("prompt", "systemPrompt", "system_prompt", "instructions")
    )
    return next((text for text in texts if isinstance(text, str) and text.strip()), None)


def personality_settings(agents: Sequence[Resource]) -> dict[Key, ManagedValue]:
    # `/personality` lowers what the user types, and Hermes would expand ${NAME} to a secret.
    return {
        ("agent", "personalities", agent.key.lower()): ManagedValue(
            prompt.replace("${", "$ {"), ("agents", agent.key)
        )
        for agent in agents
        if (prompt := prompt_of(agent))
    }


def channel_variables(channels: Mapping[str, MappedChannel]) -> dict[Key, ManagedValue]:
    return {
        (name,): ManagedValue(value, ("channels", key), public=name.endswith(_POLICY))
        for key, channel in channels.items()
        for name, value in channel.variables.items()
    }
