"""Hermes's part of `doctor --bundle`. Its logs stay out, since they hold conversations."""

import re
from typing import Any

from clawmanager_client.cli import Context
from clawmanager_client.toolkit import EnvFile, FileError, YamlFile
from hermes_agent.config.values import read_json
from hermes_agent.process import installation

# A secret may stand under any name, so only the text under these is shown.
_HARMLESS = {
    *("provider", "default", "default_model", "api_mode", "key_env", "backend", "timezone"),
    *("enabled", "disabled", "external_dirs", "dm_policy", "group_policy", "mode", "cron_mode"),
    *("gateway_state", "state", "error_code", "updated_at", "id", "kind", "expr", "last_status"),
    *("last_run_at", "next_run_at"),
}
# A secret may be a name too, as in a table of tokens.
_SETTING, _VARIABLE = r"[a-z_-]{1,40}", r"[A-Z][A-Z\d_]*"


def hermes_details(context: Context) -> dict[str, Any]:
    home = context.runtime.home
    details: dict[str, Any] = {"executable": installation.executable()}
    try:
        details["config.yaml"] = _outline(YamlFile(home / "config.yaml").get(()))
    except FileError as error:
        details["config.yaml"] = str(error)
    try:
        names = EnvFile(home / ".env").names()  # A key that runs over two lines ends in a "name".
        details["names in .env"] = [name for name in names if re.fullmatch(_VARIABLE, name)]
    except FileError as error:
        details["names in .env"] = str(error)
    for name in ("gateway_state.json", "cron/jobs.json"):
        details[name] = _outline(read_json(home / name))
    return details


def _outline(value: Any, name: str = "") -> Any:
    if isinstance(value, dict):
        names = (
            key if re.fullmatch(_SETTING, key) else f"<left out {number}>"
            for number, key in enumerate(map(str, value), 1)
        )
        return {key: _outline(v, key) for key, v in zip(names, value.values(), strict=True)}
    if isinstance(value, list):
        return [_outline(inner, name) for inner in value]
    is_small_number = isinstance(value, int | float) and abs(value) < 1000
    return value if not value or is_small_number or name in _HARMLESS else "<left out>"
