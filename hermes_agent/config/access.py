"""Turns a channel's access rules into Hermes's variables, never granting more than the payload."""

import re
from dataclasses import dataclass, field
from typing import Any

from hermes_agent.config.fields import Fields, Unusable, as_text
from hermes_agent.config.platforms import Platform
from hermes_agent.config.senders import sender_id, why_unmatched

_NO_ROOM = "none"  # Hermes reads an empty list as "all", so this stands for an id that nobody has.
_NO_IDS = "its allowlist names no group by id, so it is silent in all"


@dataclass
class Access:
    everyone: bool = False
    senders: list[str] = field(default_factory=list)
    named: list[str] = field(default_factory=list)
    """Those who are listed, even on a bot that is open to everyone."""
    as_paired: bool = False
    """Whether `senders` are admitted as paired, and not by a variable."""
    unmatched: str = ""
    """Names the entries that can admit nobody."""
    may_pair: bool = False
    """Whether someone whom the user has paired counts as allowed."""
    variables: dict[str, str | None] = field(default_factory=dict)
    """None means that the variable must be absent."""
    reasons: list[str] = field(default_factory=list)
    unenforced: list[str] = field(default_factory=list)
    """The payload's limits that Hermes cannot apply."""


def map_access(platform: Platform, fields: Fields) -> Access:
    access = Access()
    _map_senders(platform, fields, access)
    _map_groups(platform, fields, access)
    if isinstance(fields.peek("requireMention"), bool) and platform.has_mentions:
        mention = as_text(fields.take("requireMention"))
        access.variables[f"{platform.prefix}_REQUIRE_MENTION"] = mention
    listed = _senders(fields, "groupAllowFrom groupAllowedUsers")
    in_groups = [sender_id(platform, entry) or entry for entry in listed]
    is_wider = access.everyone or not set(access.senders) <= set(in_groups)
    if in_groups and "*" not in in_groups and is_wider and platform.has_groups:
        access.unenforced.append("groupAllowFrom, since allowFrom counts in groups too")
    elif in_groups and not access.everyone and not set(in_groups) <= set(access.senders):
        access.reasons.append("groupAllowFrom is not used: allowFrom counts in groups too")
    return access


def _senders(fields: Fields, names: str) -> list[str]:
    listed = fields.take(names) or []
    if not isinstance(listed, list):
        raise Unusable(f"{names.split()[0]} is not a list")
    senders = list(filter(None, map(as_text, listed)))
    if any("," in sender for sender in senders):
        raise Unusable(f"an entry of {names.split()[0]} holds a comma; list each sender by itself")
    return senders


def _map_senders(platform: Platform, fields: Fields, access: Access) -> None:
    # Matrix and Yuanbao have these two inside `dm`, as Discord and Slack once had.
    nested = Fields(fields.take("dm") if isinstance(fields.peek("dm"), dict) else {})
    policy = fields.take("dmPolicy") or nested.take("policy")
    entries = _senders(fields, "allowFrom allowedUsers") or _senders(nested, "allowFrom")
    if fields.take("allowAllUsers") is True:
        entries.append("*")
    if nested.take("enabled") is False:
        policy = "disabled"
    if unused := nested.unused():
        access.reasons.append(f"Hermes has no use for dm.{', dm.'.join(unused)}")
    if policy not in (None, "open", "allowlist", "pairing", "disabled"):
        access.reasons.append("its dmPolicy is unknown, so nobody is admitted")
        policy, entries = "pairing", []
    if policy == "pairing" and "*" in entries:  # The server puts it there for an empty list.
        access.reasons.append("under dmPolicy: pairing, the * in allowFrom admits nobody")
    elif policy == "disabled":
        entries = []
    access.everyone = everyone = (policy != "pairing" and "*" in entries) or (
        policy == "open" and not entries
    )
    ids = {entry: sender_id(platform, entry) for entry in entries if entry != "*"}
    access.named = list(dict.fromkeys(filter(None, ids.values())))
    access.senders = senders = [] if everyone else access.named
    can_pair = platform.name not in ("discord", "email")
    access.as_paired = policy == "pairing" and can_pair and platform.knows_senders
    access.may_pair = policy in (None, "open", "pairing")
    if not platform.knows_senders:
        if (policy or entries) and not everyone:
            access.unenforced.append("a limit on senders: whoever has its key is admitted")
        return
    if not everyone and (unmatched := [entry for entry, found in ids.items() if not found]):
        access.unmatched = why_unmatched(platform, unmatched)
    in_variable = "" if access.as_paired else ",".join(senders)
    # Both are ours: a leftover allow-all would beat the list, and Feishu takes `*` literally.
    access.variables[f"{platform.prefix}_ALLOW_ALL_USERS"] = "true" if everyone else None
    access.variables[f"{platform.prefix}_ALLOWED_USERS"] = in_variable or None
    if platform.has_policies:
        # WhatsApp's own list has no variable. Under `pairing`, the gateway's list still counts.
        listed = "allowlist" if in_variable and platform.name != "whatsapp" else "pairing"
        implied = "disabled" if policy == "disabled" else "open" if everyone else listed
        access.variables[f"{platform.prefix}_DM_POLICY"] = implied
    if platform.name == "yuanbao":
        access.variables["YUANBAO_DM_ALLOW_FROM"] = in_variable or None
    if policy == "disabled":
        if not platform.has_policies:
            access.reasons.append("Hermes cannot shut direct messages here, so nobody is admitted")
    elif not everyone and not senders:
        until = "paired (hermes pairing approve)" if can_pair else "allowFrom lists someone"
        access.reasons.append(f"answers nobody until {until}")


def _map_groups(platform: Platform, fields: Fields, access: Access) -> None:
    if not platform.has_groups:
        return
    policy = fields.take("groupPolicy") or (fields.peek("allowedChannels") and "allowlist")
    if not policy:
        return
    if policy not in ("open", "allowlist", "disabled"):
        access.reasons.append("its groupPolicy is unknown, so groups are shut")
        policy = "disabled"
    allowed = [] if policy == "disabled" else _allowed_rooms(fields, access, policy)
    if platform.rooms:
        _map_rooms(platform, policy, allowed, access)
    elif platform.has_policies or platform.name == "feishu":
        if platform.has_policies and "*" in allowed:
            policy = "open"
        if policy == "open" and platform.has_policies and not access.everyone:
            access.reasons.append("Hermes opens its groups only to everyone, so they are shut")
            policy = "disabled"  # `open` here would abort the whole gateway.
        elif policy == "allowlist" and allowed and "*" not in allowed:
            access.reasons.append("Hermes cannot choose its groups by id here, so they are shut")
            policy = "disabled"
        elif policy == "allowlist" and platform.has_policies:  # Feishu's list is of senders.
            access.reasons.append(_NO_IDS)
        access.variables[f"{platform.prefix}_GROUP_POLICY"] = policy
    elif policy != "open":
        access.unenforced.append(f"groupPolicy: {policy}")


def _map_rooms(platform: Platform, policy: str, allowed: list[str], access: Access) -> None:
    if policy == "open" or "*" in allowed:
        if platform.name == "signal":  # Only here does an empty list mean "none".
            access.variables[platform.rooms] = "*"
        return
    ids = [name for name in allowed if re.fullmatch(platform.room_id, name)]
    access.variables[platform.rooms] = ",".join(ids) or _NO_ROOM
    if names := [name for name in allowed if name not in ids]:
        access.reasons.append(f"Hermes needs ids, so it is silent in {', '.join(names)}")
    elif policy == "allowlist" and not ids:
        access.reasons.append(_NO_IDS)


def _allowed_rooms(fields: Fields, access: Access, policy: str) -> list[str]:
    listed: Any = fields.take("channels groups rooms allowedChannels")
    rooms = dict.fromkeys(map(as_text, listed)) if isinstance(listed, list) else listed
    allowed, shut = [], []
    for name, room in rooms.items() if isinstance(rooms, dict) else ():
        settings = room if isinstance(room, dict) else {"allow": room}
        if settings.get("allow") is False or settings.get("enabled") is False:
            shut.append(name)
            continue
        allowed.append(name)
        if limits := [k for k in ("users", "allowFrom", "requireMention") if settings.get(k)]:
            access.unenforced.append(f"{limits[0]} for the one group {name}")
        elif rest := sorted(settings.keys() - {"allow", "enabled"}):
            access.reasons.append(f"not used for {name}: {', '.join(rest)}")
    if shut and (policy == "open" or "*" in allowed):
        access.unenforced.append(f"shutting {', '.join(shut)} while all other groups are open")
    return allowed
