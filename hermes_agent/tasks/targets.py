"""Turns a chat as ClawManager's users spell it, which is OpenClaw's way, into Hermes's spelling."""

import re

from hermes_agent.config.fields import Unusable
from hermes_agent.config.platforms import Platform, platform_named

_KINDS = ("channel", "chat", "chat_id", "conversation", "dm", "group", "open_id", "room", "user")
_KEEPS_GROUP = ("signal", "yuanbao")  # On these, Hermes too says `group:`.


def chat_target(platform: Platform, to: str) -> str:
    """`channel:123`, `tg:123`, `<#123>` and `-100:topic:5` all name a chat by its id."""
    kinds = []
    while True:
        prefix, colon, rest = to.strip().partition(":")
        prefix = prefix.lower()
        if not (colon and (prefix in (*_KINDS, "tg") or platform_named(prefix) is platform)):
            break
        kinds.append(prefix)
        to = rest
    if mention := re.fullmatch(r"<([#@])!?(\w+)(\|[^>]*)?>", to := to.strip()):
        kinds.append("user" if mention[1] == "@" else "channel")
        to = mention[2]
    is_user = "user" in kinds or "dm" in kinds
    if not to or "," in to:  # Hermes would split it, and deliver to each part.
        raise Unusable("its delivery.to must name one chat")
    if is_user and platform.name == "discord":
        raise Unusable("Hermes cannot deliver to a Discord user; name a channel's id")
    if platform.name in _KEEPS_GROUP and "group" in kinds:
        return f"group:{to}"
    if platform.name == "yuanbao" and is_user:
        return f"direct:{to}"
    return re.sub(r":(topic|thread):", ":", to)
