"""Which provider and model Hermes uses, as its `config.yaml` has it."""

from collections.abc import Iterator

from clawmanager_client.agent import Llm
from clawmanager_client.toolkit import YamlFile
from hermes_agent.config.wanted import LEAST_WINDOW, PROVIDER


def provider_of(config: YamlFile) -> str | None:
    """The address of the default model's provider, or its name if Hermes has that built in."""
    name = str(config.get(("model", "provider")) or "").removeprefix("custom:")
    address = config.get(("providers", name, "base_url"))
    listed = config.get("custom_providers")
    for entry in listed if isinstance(listed, list) else ():
        if isinstance(entry, dict) and str(entry.get("name")).lower() == name.lower():
            address = address or entry.get("base_url")
    if name in ("", "auto", "custom"):
        return str(config.get(("model", "base_url")) or address or "") or None
    return str(address or name)


def model_warnings(llm: Llm, config: YamlFile) -> Iterator[str]:
    default = config.get(("model", "default"))
    if not config.get(("providers", PROVIDER, "models", str(default))):
        yield f"ClawManager does not offer the default model, {default}"
    for model, window in llm.context_windows.items():
        for_all = config.get(("model", "context_length"))
        told = for_all or config.get(("providers", PROVIDER, "models", model, "context_length"))
        if window < LEAST_WINDOW:
            yield (
                f"{model} has a context window of {window} tokens, and Hermes needs "
                f"{LEAST_WINDOW}, so long chats with it will fail"
            )
        elif isinstance(told, int) and told > window:
            yield f"config.yaml gives {model} a context_length of {told}, but it has {window}"
