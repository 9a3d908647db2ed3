"""Which keys of `config.yaml` and `.env` a bootstrap asks for."""

from collections.abc import Mapping, Sequence
from pathlib import Path

from clawmanager_client.agent import Llm
from clawmanager_client.agent._merge import Key, Wanted
from clawmanager_client.models.bootstrap import Resource
from hermes_agent.config.channels import MappedChannel
from hermes_agent.config.yaml_file import MEMBER, YamlFile

PROVIDER = "clawmanager"
PLUGIN = "clawmanager"

# Not OPENAI_API_KEY: whenever the provider is missing, Hermes sends that one to OpenRouter.
# A name of this shape means nothing to Hermes without our provider, and Hermes keeps it out of
# the environment of the model's terminal.
KEY_VARIABLE = "AUXILIARY_CLAWMANAGER_API_KEY"

_CONTEXT_LENGTH = 128_000  # ClawManager sends none that we can use. Hermes would assume 256,000.


def provider_settings(llm: Llm, config: YamlFile) -> dict[Key, Wanted]:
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
        key: Wanted(value, ("llm", None), essential=True) for key, value in essentials.items()
    }
    if config.get(("model", "context_length")) in (None, _CONTEXT_LENGTH):
        wanted["model", "context_length"] = Wanted(_CONTEXT_LENGTH, ("llm", None))
    return wanted


def root_settings(roots: Sequence[Path], home: Path) -> dict[Key, Wanted]:
    return {
        ("skills", "external_dirs", MEMBER, str(root)): Wanted(True, ("roots", None))
        for root in roots
        if root != home / "skills"
    }


def plugin_settings() -> dict[Key, Wanted]:
    return {("plugins", "enabled", MEMBER, PLUGIN): Wanted(True, ("plugin", None))}


def prompt_of(agent: Resource) -> str | None:
    config = agent.content.config
    fields = config if isinstance(config, dict) else {}
    texts = (
        fields.get(name) for name in ("prompt", "systemPrompt", "system_prompt", "instructions")
    )
    return next((text for text in texts if isinstance(text, str) and text.strip()), None)


def personality_settings(agents: Sequence[Resource]) -> dict[Key, Wanted]:
    # `/personality` lowers what the user types, and Hermes would expand ${NAME} to a secret.
    return {
        ("agent", "personalities", agent.key.lower()): Wanted(
            prompt.replace("${", "$ {"), ("agents", agent.key)
        )
        for agent in agents
        if (prompt := prompt_of(agent))
    }


def channel_variables(channels: Mapping[str, MappedChannel]) -> dict[Key, Wanted]:
    return {
        (name,): Wanted(value, ("channels", key))
        for key, channel in channels.items()
        for name, value in channel.variables.items()
    }
