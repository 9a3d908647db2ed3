"""Turns ClawManager's channels into Hermes's variables, never granting more than the payload."""

import re
from collections.abc import Mapping
from dataclasses import dataclass, field
from typing import Any

from clawmanager_client.models.bootstrap import Channel
from hermes_agent.config.env_file import why_unfit

# By platform: each variable, and the payload's fields that can fill it.
CREDENTIALS: dict[str, dict[str, tuple[str, ...]]] = {
    "telegram": {"TELEGRAM_BOT_TOKEN": ("botToken", "token")},
    "slack": {"SLACK_BOT_TOKEN": ("botToken",), "SLACK_APP_TOKEN": ("appToken",)},
    "feishu": {"FEISHU_APP_ID": ("appId",), "FEISHU_APP_SECRET": ("appSecret",)},
    "dingtalk": {"DINGTALK_CLIENT_ID": ("clientId",), "DINGTALK_CLIENT_SECRET": ("clientSecret",)},
    "wecom": {"WECOM_BOT_ID": ("botId",), "WECOM_SECRET": ("secret",)},
    "discord": {"DISCORD_BOT_TOKEN": ("token", "botToken")},
}
_ROOM_LISTS = {
    "telegram": "TELEGRAM_ALLOWED_CHATS",
    "slack": "SLACK_ALLOWED_CHANNELS",
    "dingtalk": "DINGTALK_ALLOWED_CHATS",
    "discord": "DISCORD_ALLOWED_CHANNELS",
}
_ROOM_IDS = {"slack": r"[CGD][A-Z0-9]+", "telegram": r"-?\d+", "discord": r"\d+"}
_NO_ROOM = "none"  # Hermes reads an empty list as "all", so this stands for an id that nobody has.
_DM_POLICIES = ("open", "allowlist", "pairing", "disabled")


@dataclass
class MappedChannel:
    platform: str | None
    status: str = "configured"
    reasons: list[str] = field(default_factory=list)
    variables: dict[str, str | None] = field(default_factory=dict)


class _Unusable(Exception):
    pass


def platform_of(key: str) -> str | None:
    first = re.split(r"[-_]", key.lower())[0]
    return "feishu" if first == "lark" else first if first in CREDENTIALS else None


def map_channels(channels: Mapping[str, Channel]) -> dict[str, MappedChannel]:
    mapped: dict[str, MappedChannel] = {}
    taken: dict[str, str] = {}
    # `feishu` goes before `feishu-ops`.
    for key in sorted(channels, key=lambda key: key not in (*CREDENTIALS, "dingtalk-connector")):
        channel, platform = channels[key], platform_of(key)
        if channel.enabled is False:
            mapped[key] = MappedChannel(platform, "disabled", ["switched off in ClawManager"])
        elif platform is None:
            mapped[key] = MappedChannel(
                None, "unsupported", ["there is no mapping to Hermes for it"]
            )
        elif platform in taken:
            reason = f"Hermes serves one {platform} account, and that is {taken[platform]}"
            mapped[key] = MappedChannel(platform, "unsupported", [reason])
        else:
            try:
                mapped[key] = _map(platform, channel.model_dump(mode="json", exclude_none=True))
                if mapped[key].status == "configured":
                    taken[platform] = key
            except _Unusable as unusable:
                mapped[key] = MappedChannel(platform, "error", [str(unusable)])
    for off in mapped.values():
        # Only the absence of its credentials keeps Hermes off some platforms.
        if off.status == "disabled" and off.platform and off.platform not in taken:
            off.variables = dict.fromkeys(CREDENTIALS[off.platform])
    return mapped


def _map(platform: str, fields: dict[str, Any]) -> MappedChannel:
    channel = MappedChannel(platform)
    fields = _with_account(fields, channel)
    if channel.status == "disabled":
        return channel
    for variable, names in CREDENTIALS[platform].items():
        value = next(filter(None, (_text(fields.get(name)) for name in names)), None)
        if value is None:
            raise _Unusable(f"{names[0]} is empty")
        channel.variables[variable] = value
    everyone = _map_senders(platform, fields, channel)
    _map_rooms(platform, fields, channel, everyone)
    if platform == "feishu" and (domain := _text(fields.get("domain"))):
        channel.variables["FEISHU_DOMAIN"] = "lark" if "lark" in domain.lower() else "feishu"
    if isinstance(fields.get("requireMention"), bool):
        if platform == "wecom":
            channel.reasons.append("Hermes has no requireMention for WeCom")
        else:
            mention = str(fields["requireMention"]).lower()
            channel.variables[f"{platform.upper()}_REQUIRE_MENTION"] = mention
    for variable, value in channel.variables.items():
        if why := why_unfit(variable, value or ""):
            raise _Unusable(f"the value for {variable} holds {why}")
    return channel


def _with_account(fields: dict[str, Any], channel: MappedChannel) -> dict[str, Any]:
    listed = fields.get("accounts")
    if not isinstance(listed, dict) or not listed:
        return fields
    accounts = {
        name: account
        for name, account in listed.items()
        if isinstance(account, dict) and account.get("enabled") is not False
    }
    if not accounts:
        channel.status, channel.reasons = "disabled", ["none of its accounts is enabled"]
        return fields
    default = _text(fields.get("defaultAccount"))
    chosen = default if default in accounts else next(iter(accounts))
    if others := [name for name in accounts if name != chosen]:
        channel.reasons.append(f"Hermes serves one account; unsupported: {', '.join(others)}")
    return {**fields, **accounts[chosen]}


def _map_senders(platform: str, fields: dict[str, Any], channel: MappedChannel) -> bool:
    """Returns whether everyone is admitted."""
    policy, listed = fields.get("dmPolicy"), fields.get("allowFrom") or []
    if not isinstance(listed, list):
        raise _Unusable("allowFrom is not a list")
    senders = [sender for item in listed if (sender := _text(item))]
    if any("," in sender for sender in senders):
        raise _Unusable("an entry of allowFrom holds a comma; list each sender by itself")
    if policy is not None and policy not in _DM_POLICIES:
        channel.reasons.append("its dmPolicy is unknown, so nobody is admitted")
        policy = "pairing"
    if policy in ("pairing", "disabled"):
        senders = []
    everyone = "*" in senders or (policy == "open" and not senders)
    prefix = platform.upper()
    # Both are ours: a leftover allow-all would beat the list, and Feishu takes `*` literally.
    channel.variables[f"{prefix}_ALLOW_ALL_USERS"] = "true" if everyone else None
    channel.variables[f"{prefix}_ALLOWED_USERS"] = None if everyone else ",".join(senders) or None
    if platform == "wecom":
        implied = "open" if everyone else "allowlist" if senders else "pairing"
        channel.variables["WECOM_DM_POLICY"] = "disabled" if policy == "disabled" else implied
    if policy == "disabled":
        if platform != "wecom":
            channel.reasons.append("Hermes cannot shut direct messages here, so nobody is admitted")
    elif not everyone and not senders:
        remedy = (
            "allowFrom lists someone"
            if platform == "discord"
            else "paired (hermes pairing approve)"
        )
        channel.reasons.append(f"answers nobody until {remedy}")
    return everyone


def _map_rooms(
    platform: str, fields: dict[str, Any], channel: MappedChannel, everyone: bool
) -> None:
    policy = fields.get("groupPolicy")
    if policy is None:
        return
    if policy not in ("open", "allowlist", "disabled"):
        channel.reasons.append("its groupPolicy is unknown, so groups are shut")
        policy = "disabled"
    if platform == "wecom" and policy == "open" and not everyone:
        channel.reasons.append("Hermes opens WeCom groups only to everyone, so they are shut")
        policy = "disabled"  # `open` here would abort the whole gateway.
    if platform not in _ROOM_LISTS:
        channel.variables[f"{platform.upper()}_GROUP_POLICY"] = policy
        return
    rooms = fields.get("channels", fields.get("groups"))
    rooms = dict.fromkeys(map(_text, rooms)) if isinstance(rooms, list) else rooms
    listed = rooms.items() if isinstance(rooms, dict) and policy == "allowlist" else ()
    allowed = [name for name, room in listed if _is_allowed(room)]
    if policy == "open" or "*" in allowed:
        return
    ids = [name for name in allowed if re.fullmatch(_ROOM_IDS.get(platform, r"[^,\s]+"), name)]
    channel.variables[_ROOM_LISTS[platform]] = ",".join(ids) or _NO_ROOM
    if names := [name for name in allowed if name not in ids]:
        channel.reasons.append(f"Hermes needs ids, so it is silent in {', '.join(names)}")
    elif policy == "allowlist" and not ids:
        channel.reasons.append("its allowlist names no group by id, so it is silent in all")


def _is_allowed(room: Any) -> bool:
    if isinstance(room, dict):
        return room.get("allow") is not False and room.get("enabled") is not False
    return room is not False


def _text(value: Any) -> str:
    return (
        str(value).strip() if isinstance(value, str | int) and not isinstance(value, bool) else ""
    )
