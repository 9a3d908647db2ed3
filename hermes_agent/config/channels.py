"""Turns ClawManager's channels into Hermes's variables, and names what it has to leave out."""

import json
from collections.abc import Mapping
from dataclasses import dataclass, field
from typing import Any

from clawmanager_client.models.bootstrap import Channel
from hermes_agent.config.access import Access, map_access
from hermes_agent.config.fields import Fields, Unusable, as_text
from hermes_agent.config.platforms import Platform, platform_named
from hermes_agent.config.values import why_unfit

HOME_FIELDS = "homeChannel homeChannelId channelId chatId roomId room conversationId recipient"
_SHORTEST_API_KEY = 16


@dataclass
class MappedChannel:
    platform: Platform | None
    status: str = "configured"
    reasons: list[str] = field(default_factory=list)
    variables: dict[str, str | None] = field(default_factory=dict)
    access: Access = field(default_factory=Access)


def map_channels(channels: Mapping[str, Channel]) -> dict[str, MappedChannel]:
    mapped: dict[str, MappedChannel] = {}
    taken: dict[str, str] = {}
    # `feishu` goes before `feishu-ops`.
    for key in sorted(channels, key=lambda key: not _is_plain_name(key)):
        values = channels[key].model_dump(mode="json", exclude_none=True)
        platform = platform_of(key, Fields(values))
        if channels[key].enabled is False:
            mapped[key] = MappedChannel(platform, "disabled", ["switched off in ClawManager"])
        elif platform is None:
            mapped[key] = MappedChannel(None, "unsupported", ["Hermes has no such platform"])
        elif platform.name in taken:
            reason = (
                f"Hermes serves one {platform.name} account, and that is {taken[platform.name]}"
            )
            mapped[key] = MappedChannel(platform, "unsupported", [reason])
        else:
            try:
                mapped[key] = _map(key, platform, values)
                if mapped[key].status == "configured":
                    taken[platform.name] = key
            except Unusable as unusable:
                mapped[key] = MappedChannel(platform, "error", [str(unusable)])
    for off in mapped.values():
        # Only the absence of its credentials keeps Hermes off some platforms.
        if off.status == "disabled" and off.platform and off.platform.name not in taken:
            off.variables = dict.fromkeys(off.platform.credentials)
    return mapped


def platform_of(key: str, fields: Fields) -> Platform | None:
    for name in ("platform", "type", "provider", "channel", "kind"):
        if platform := platform_named(as_text(fields.peek(name))):
            fields.take(name)
            return platform
    return platform_named(key) or platform_named(as_text(fields.peek("domain")))


def with_account(values: Mapping[str, Any]) -> tuple[Fields | None, list[str]]:
    """Its fields with those of the chosen account, if any is enabled, and the other accounts."""
    listed = values.get("accounts")
    if not isinstance(listed, dict) or not listed:
        return Fields(values), []
    accounts = {
        name: account
        for name, account in listed.items()
        if isinstance(account, dict) and account.get("enabled") is not False
    }
    if not accounts:
        return None, []
    default = as_text(Fields(values).peek("defaultAccount"))
    chosen = default if default in accounts else next(iter(accounts))
    fields = Fields({**values, **accounts[chosen]})
    fields.take("accounts")
    fields.take("defaultAccount")
    return fields, [name for name in accounts if name != chosen]


def _is_plain_name(key: str) -> bool:
    platform = platform_named(key)
    return platform is not None and key.removesuffix("-connector") == platform.name


def _map(key: str, platform: Platform, values: Mapping[str, Any]) -> MappedChannel:
    fields, others = with_account(values)
    if fields is None:
        return MappedChannel(platform, "disabled", ["none of its accounts is enabled"])
    platform_of(key, fields)
    fields.take("enabled")
    variables, access = _settings(platform, fields), map_access(platform, fields)
    channel = MappedChannel(platform, variables={**variables, **access.variables}, access=access)
    if others:
        channel.reasons.append(f"Hermes serves one account; unsupported: {', '.join(others)}")
    channel.reasons += access.reasons
    if unused := fields.unused():
        channel.reasons.append(f"Hermes has no use for {', '.join(unused)}")
    for variable, value in channel.variables.items():
        if why := why_unfit(variable, value or ""):
            raise Unusable(f"the value for {variable} holds {why}")
    return channel


def _settings(platform: Platform, fields: Fields) -> dict[str, str]:
    sources = {**platform.needs, **platform.one_of, **platform.optional}
    if platform.home:
        sources |= {platform.home: HOME_FIELDS, f"{platform.home}_NAME": "homeChannelName"}
    variables = {platform.switch: "true"} if platform.switch else {}
    for variable, names in sources.items():
        value = fields.take(names)
        # A pattern may hold a comma, so Hermes takes these as JSON.
        is_patterns = variable.endswith("_PATTERNS") and isinstance(value, list)
        if text := json.dumps(value, ensure_ascii=False) if is_patterns else as_text(value):
            variables[variable] = text
        elif variable in platform.needs:
            raise Unusable(f"{names.split()[0]} is empty")
    if platform.one_of and variables.keys().isdisjoint(platform.one_of):
        raise Unusable(f"it needs {' or '.join(n.split()[0] for n in platform.one_of.values())}")
    if domain := variables.get("FEISHU_DOMAIN"):
        variables["FEISHU_DOMAIN"] = "lark" if "lark" in domain.lower() else "feishu"
    if 0 < len(variables.get("API_SERVER_KEY", "")) < _SHORTEST_API_KEY:
        raise Unusable(f"Hermes wants an apiKey of at least {_SHORTEST_API_KEY} characters")
    return variables
