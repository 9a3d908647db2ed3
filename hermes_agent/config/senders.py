"""Turns a sender as OpenClaw's users spell it into the id that the platform gives Hermes."""

import re
from collections.abc import Callable
from dataclasses import dataclass

from hermes_agent.config.platforms import Platform, platform_named


@dataclass(frozen=True)
class _Ids:
    pattern: str
    described: str
    tidy: Callable[[str], str] = str
    prefixes: tuple[str, ...] = ()
    """Besides `user` and the platform's own names."""


def _phone(text: str) -> str:
    digits = re.sub(r"[\s().-]", "", text).removeprefix("+")
    return f"+{digits}" if digits.isdigit() else text.lower()


def _whatsapp(text: str) -> str:
    """The number of `15550100:7@s.whatsapp.net` is what Hermes compares."""
    return _phone(re.sub(r"(:\d+)?@(s\.whatsapp\.net|c\.us|lid)$", "", text)).removeprefix("+")


def _slack(text: str) -> str:
    # A user's id is the same in each workspace of an organisation.
    return re.sub(r"^TEAM:\w+:USER:", "", text.upper())


_PHONE, _MAIL = r"\+\d{5,15}", r"[^@\s]+@[^@\s]+"
_UUID = r"[\da-f]{8}(-[\da-f]{4}){3}-[\da-f]{12}"
_OPAQUE = _Ids(r"[^\s:@*][^\s:]*", "the user's id")
_IDS = {
    "telegram": _Ids(r"\d+", "the numeric user id", prefixes=("tg",)),
    "discord": _Ids(r"\d+", "the numeric user id"),
    "slack": _Ids(r"[UWB](?=.*\d)[A-Z\d]+", "the member id, such as U0123456789", _slack),
    "whatsapp": _Ids(r"\d{5,20}", "the number with its country code", _whatsapp),
    "signal": _Ids(f"{_PHONE}|{_UUID}", "the number or the uuid", _phone, ("uuid",)),
    "sms": _Ids(_PHONE, "the number with its country code", _phone, ("twilio-sms",)),
    "mattermost": _Ids(r"[a-z\d]{26}", "the user id of 26 characters", str.lower),
    "matrix": _Ids(r"@[^\s:]+:\S+", "the whole id, such as @ada:example.org"),
    "email": _Ids(_MAIL, "the whole address", str.lower, ("mailto",)),
    "bluebubbles": _Ids(f"{_PHONE}|{_MAIL}", "the number or address", _phone, ("imessage", "sms")),
    "feishu": _Ids(r"(?!on_|oc_)[\w-]+", "the open_id or user_id", str, ("open_id", "user_id")),
    "qqbot": _Ids(r"[A-Z\d_]+", "the openid", str.upper, ("c2c",)),
    # Hermes lets a staff id pass its adapter, and then refuses it.
    "dingtalk": _Ids(r"\$:\S+", "the senderId, which starts with $:", prefixes=("dd", "ding")),
}


def sender_id(platform: Platform, spelled: str) -> str | None:
    """None if Hermes could never match it, as with a display name or `accessGroup:staff`."""
    ids = _IDS.get(platform.name, _OPAQUE)
    prefix, colon, rest = spelled.partition(":")
    while colon and (
        prefix.lower() in ("user", *ids.prefixes) or platform_named(prefix) is platform
    ):
        spelled = rest.strip()
        prefix, colon, rest = spelled.partition(":")
    if mention := re.fullmatch(r"<@!?(\w+)(\|[^>]*)?>", spelled):
        spelled = mention[1]
    found = re.fullmatch(ids.pattern, ids.tidy(spelled), re.ASCII)
    return found[0] if found else None


def why_unmatched(platform: Platform, entries: list[str]) -> str:
    listed = ", ".join(entry[:60] for entry in entries[:10])
    return f"Hermes can never match {listed}; list {_IDS.get(platform.name, _OPAQUE).described}"
