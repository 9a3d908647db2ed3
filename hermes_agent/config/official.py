"""Finds what the official image's script wrote in a home, so that it becomes ours to change.

A value counts as the script's only if the script's own records say that it wrote that value.
"""

import hashlib
import re
from collections.abc import Iterator
from pathlib import Path
from typing import Any, Self

from clawmanager_client.toolkit import EnvFile, YamlFile
from hermes_agent.config.channels import platform_of, with_account
from hermes_agent.config.fields import Fields, as_text
from hermes_agent.config.platforms import Platform
from hermes_agent.config.values import read_json

_Owners = dict[tuple[str, ...], tuple[str, str | None]]

_LLM = ("llm", None)
_PROVIDER_KEYS = ("name", "base_url", "default_model", "transport", "api_mode", "key_env")
# The keys of `config.yaml` that repeat a channel's fields.
_COPIES = {
    "allowed_users": "allowFrom allowedUsers",
    "group_allowed_users": "groupAllowFrom groupAllowedUsers",
    **{name: name for name in ("require_mention", "dm_policy", "group_policy", "reply_to_mode")},
    **{name: name for name in ("mention_patterns", "proxy_url", "reactions", "allow_bots")},
}


class OfficialHome:
    def __init__(self, home: Path, record: dict[str, Any]) -> None:
        self._home = home
        self._record = record

    @classmethod
    def find(cls, home: Path) -> Self | None:
        """The record is renamed when the agent saves its own in that place."""
        for name in ("applied-state.json", "applied-state.json.foreign"):
            record = read_json(home / "hermes-agent/bootstrap" / name)
            if "redis_team" in record or "base_url_sha256" in _section(record, "model"):
                return cls(home, record)
        return None

    def skill_roots(self) -> list[Path]:
        listed = _section(self._record, "skills").get("external_dirs")
        paths = [Path(str(text)) for text in listed] if isinstance(listed, list) else []
        return [path for path in paths if path.is_absolute() and path.is_dir()]

    def config_skills(self) -> list[Path]:
        """Only until the agent has its own record. Later, such a folder may be a library skill."""
        if (self._home / "hermes-agent/bootstrap/applied-state.json.foreign").exists():
            return []
        folders = (mark.parent for mark in self._home.glob("skills/*/clawmanager-content.json"))
        return [
            f
            for f in folders
            if read_json(f / "skill.json").get("source") == "injected_by_clawmanager"
        ]

    def channel_records(self) -> list[Path]:
        """The script's copies of the channels, with tokens. It rewrites them at each start."""
        stored = self._home / "hermes-agent/bootstrap/channels.json"
        paths = self._home / "channels.json", stored, stored.with_suffix(".json.foreign")
        return [path for path in paths if "parsed" in read_json(path)]

    def keys_in_config(self, config: YamlFile) -> _Owners:
        owners: _Owners = {}
        for provider in ("clawmanager", "custom"):
            section = ("providers", provider)
            if self._is_its_url(config.get((*section, "base_url"))):
                models = config.get((*section, "models"))
                owners |= {(*section, name): _LLM for name in _PROVIDER_KEYS}
                for model in models if isinstance(models, dict) else ():
                    owners |= {(*section, "models", model): _LLM} if models[model] == {} else {}
        model = _section(self._record, "model")
        for name, recorded in (("default", "default_model"), ("provider", "provider")):
            if owners and config.get(("model", name)) == model.get(recorded):
                owners["model", name] = _LLM
        for key, platform, fields in self._channels():
            block = ("platforms", platform.name)
            if config.get((*block, "extra", "clawmanager_channel_id")) is None:
                continue
            keys: list[tuple[str, ...]] = [
                (*block, "extra", "clawmanager_channel_id"),
                (*block, "extra", "home_channel_name"),
            ]
            keys += [(*block, "enabled")] if config.get((*block, "enabled")) is True else []
            if _section(config.get(block), "home_channel").get("chat_id") in _texts(fields):
                keys.append((*block, "home_channel"))
            for name, sources in _COPIES.items():
                places = ((*block, name), (platform.name, name))
                keys += [place for place in places if config.get(place) == fields.take(sources)]
            owners |= dict.fromkeys(keys, ("channels", key))
        return owners

    def keys_in_env(self, env: EnvFile, llm_key: str | None) -> _Owners:
        owners: _Owners = {}
        for name in ("OPENAI_BASE_URL", "CUSTOM_BASE_URL"):
            if self._is_its_url(env.get(name)):
                owners[name,] = _LLM
        found = env.get("OPENAI_API_KEY") or ""
        if found == llm_key or found.startswith("igt_"):  # Any other may be the user's own.
            owners["OPENAI_API_KEY",] = _LLM
        for key, platform, fields in self._channels():
            texts = _texts(fields)
            for name in env.names():
                value, flag = _unquoted(env.get(name) or ""), _flag_for(name, platform, fields)
                if _is_mapped(name, platform) and (value in texts or value == flag):
                    owners[name,] = ("channels", key)
        return owners

    def _is_its_url(self, url: Any) -> bool:
        digest = hashlib.sha256(str(url).rstrip("/").encode(errors="replace")).hexdigest()
        return digest == _section(self._record, "model").get("base_url_sha256")

    def _channels(self) -> Iterator[tuple[str, Platform, Fields]]:
        """The channels of the last payload that the script applied."""
        for key, values in _section(read_json(self._home / "channels.json"), "parsed").items():
            fields = with_account(values)[0] if isinstance(values, dict) else None
            if fields and (platform := platform_of(key, fields)):
                yield key, platform, fields


def _is_mapped(name: str, platform: Platform) -> bool:
    """A variable for which we have no field stays, so that nothing changes for the user."""
    access = ["ALLOW_ALL_USERS", "ALLOWED_USERS", "REQUIRE_MENTION", "DM_POLICY", "GROUP_POLICY"]
    own = {*platform.credentials, *platform.optional, platform.rooms}
    own |= {f"{platform.prefix}_{ending}" for ending in access}
    own |= {platform.home or "", f"{platform.home}_NAME"}
    # The script gives QQ's variables a prefix that Hermes does not read.
    return name in own or name.replace("QQBOT_", "QQ_") in own


def _flag_for(name: str, platform: Platform, fields: Fields) -> str | None:
    """`true` could be anyone's, so it counts only in the variable that a field fills."""
    ending = name.removeprefix(f"{platform.name.upper()}_")
    senders = fields.take("allowFrom allowedUsers")
    is_open = ending == "ALLOW_ALL_USERS" and isinstance(senders, list) and "*" in senders
    value = is_open or name == platform.switch or fields.peek(ending)
    return str(value).lower() if isinstance(value, bool) else None


def _texts(fields: Fields) -> set[str]:
    return {as_text(value) for value in fields.values() if not isinstance(value, bool)} - {""}


def _unquoted(value: str) -> str:
    """Each run of the script wraps a quoted value in one more layer of quotes."""
    while len(value) > 1 and value[0] == value[-1] == '"':
        value = re.sub(r'\\([\\"])', r"\1", value[1:-1])
    return value


def _section(record: Any, name: str) -> dict[str, Any]:
    value = record.get(name) if isinstance(record, dict) else None
    return value if isinstance(value, dict) else {}
