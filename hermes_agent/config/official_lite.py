"""A home that the official Lite agent of late 2026 has written. It leaves a marker there."""

from pathlib import Path

from clawmanager_client.toolkit import EnvFile, YamlFile
from hermes_agent.config.values import read_json
from hermes_agent.process import installation

MARKER = ".clawmanager-hermes-workspace.json"
_LOGIN = "HERMES_DASHBOARD_BASIC_AUTH_"
_VARIABLES = (
    *("CLAWMANAGER_LLM_API_KEY", "CLAWMANAGER_LLM_BASE_URL", "OPENAI_API_KEY"),
    *("OPENAI_BASE_URL", "OPENAI_API_BASE", "CUSTOM_BASE_URL"),
    *(f"{_LOGIN}{name}" for name in ("USERNAME", "PASSWORD", "PASSWORD_HASH", "SECRET")),
)


def written_for(home: Path) -> str:
    """The version of Hermes that the marker names. Empty if there is none."""
    return str(read_json(home / MARKER).get("hermes_version") or "")


def why_not_upgraded(home: Path) -> str | None:
    """Hermes would convert the home for good, and the official image refuses that too."""
    old, new = written_for(home), installation.version() or ""
    if old.startswith(("0.1", "0.20.", "0.21.")) and not installation.is_before(0, 22):
        return (
            f"this home is from Hermes {old}, and {new} would convert it for good. "
            f"Back it up, and then delete {MARKER} in it"
        )
    return None


def providers(config: YamlFile, base_url: str) -> list[str]:
    """The providers that the official agent made. Old sessions and jobs refer to them."""
    listed = config.get("providers")
    return [
        name
        for name in (listed if isinstance(listed, dict) else ())
        if str(name).startswith("clawmanager")
        and config.get(("providers", name, "base_url")) == base_url
        and config.get(("providers", name, "api_key_env")) is not None
    ]


def keys_in_config(config: YamlFile, base_url: str) -> list[tuple[str, ...]]:
    names = providers(config, base_url)
    keys: list[tuple[str, ...]] = [
        ("providers", name, key) for name in names for key in ("key_env", "api_key_env")
    ]
    if config.get(("model", "provider")) in names:
        keys += [("model", key) for key in ("default", "provider", "base_url", "key_env")]
    return keys


def keys_in_env(env: EnvFile) -> list[tuple[str, ...]]:
    """The official agent rewrites these at each start, so none is the user's."""
    return [(name,) for name in _VARIABLES if name in env.names()]
