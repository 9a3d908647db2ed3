"""Hermes's 20 platforms, and which fields of a channel fill which of their variables.

Each string of fields lists alternatives, and the first that is set counts.
"""

import re
from collections.abc import Mapping
from dataclasses import dataclass, field

_TOKEN = "botToken token apiToken accessToken bearerToken"
_PROXY = "proxy proxyUrl"
_FREE = "freeResponseChats freeResponseChannels freeResponseRooms freeResponse"


@dataclass(frozen=True)
class Platform:
    name: str
    needs: Mapping[str, str] = field(default_factory=dict)
    """The variables without which it cannot connect."""
    one_of: Mapping[str, str] = field(default_factory=dict)
    optional: Mapping[str, str] = field(default_factory=dict)
    switch: str = ""
    """The variable that turns it on, where credentials do not."""
    own_prefix: str = ""
    own_home: str | None = ""
    """The variable for its home chat, if that is not the usual one. None if it has none."""
    package: tuple[str, str] | None = ("aiohttp", "messaging")
    """A module that it imports, and the extra of Hermes that brings it."""
    knows_senders: bool = True
    has_groups: bool = True
    has_mentions: bool = False
    rooms: str = ""
    """The variable that lists the groups in which it answers."""
    room_id: str = r"[^,\s]+"
    has_policies: bool = False
    """Whether it has `_DM_POLICY` and `_GROUP_POLICY`. An `open` one needs allow-all."""

    @property
    def prefix(self) -> str:
        return self.own_prefix or self.name.upper()

    @property
    def home(self) -> str | None:
        return f"{self.prefix}_HOME_CHANNEL" if self.own_home == "" else self.own_home

    @property
    def credentials(self) -> list[str]:
        return [*self.needs, *self.one_of, *filter(None, [self.switch])]

    def is_set_up(self, variables: Mapping[str, str]) -> bool:
        if self.switch:
            return is_true(variables.get(self.switch))
        has_one = not self.one_of or any(map(variables.get, self.one_of))
        return has_one and all(map(variables.get, self.needs))


def is_true(value: object) -> bool:
    return str(value).strip().lower() in ("true", "1", "yes", "on")


def _named(prefix: str, fields: str) -> dict[str, str]:
    """For fields that are named as their variables are."""
    return {f"{prefix}_{re.sub('(?=[A-Z])', '_', name).upper()}": name for name in fields.split()}


_TABLE = (
    Platform(
        "telegram",
        {"TELEGRAM_BOT_TOKEN": _TOKEN},
        optional={
            "TELEGRAM_PROXY": _PROXY,
            "TELEGRAM_FREE_RESPONSE_CHATS": _FREE,
            **_named("TELEGRAM", "webhookUrl webhookPort webhookSecret fallbackIps"),
            **_named("TELEGRAM", "ignoredThreads mentionPatterns replyToMode reactions"),
        },
        package=("telegram", "messaging"),
        has_mentions=True,
        rooms="TELEGRAM_ALLOWED_CHATS",
        room_id=r"-?\d+",
    ),
    Platform(
        "discord",
        {"DISCORD_BOT_TOKEN": _TOKEN},
        optional={
            "DISCORD_PROXY": _PROXY,
            "DISCORD_FREE_RESPONSE_CHANNELS": _FREE,
            **_named("DISCORD", "ignoredChannels noThreadChannels autoThread"),
            **_named("DISCORD", "replyToMode reactions"),
        },
        package=("discord", "messaging"),
        has_mentions=True,
        rooms="DISCORD_ALLOWED_CHANNELS",
        room_id=r"\d+",
    ),
    Platform(
        "slack",
        {"SLACK_BOT_TOKEN": _TOKEN, "SLACK_APP_TOKEN": "appToken appLevelToken socketToken"},
        optional={
            "SLACK_FREE_RESPONSE_CHANNELS": _FREE,
            **_named("SLACK", "strictMention mentionPatterns reactions allowBots"),
        },
        package=("slack_bolt", "messaging"),
        has_mentions=True,
        rooms="SLACK_ALLOWED_CHANNELS",
        room_id=r"[CGD][A-Z0-9]+",
    ),
    Platform(
        "whatsapp",
        switch="WHATSAPP_ENABLED",
        optional={"WHATSAPP_FREE_RESPONSE_CHATS": _FREE, **_named("WHATSAPP", "mentionPatterns")},
        has_mentions=True,
        has_policies=True,
    ),
    Platform(
        "signal",
        _named("SIGNAL", "httpUrl account"),
        package=None,
        has_mentions=True,
        rooms="SIGNAL_GROUP_ALLOWED_USERS",
    ),
    Platform(
        "mattermost",
        {"MATTERMOST_TOKEN": _TOKEN, "MATTERMOST_URL": "url serverUrl baseUrl"},
        optional={"MATTERMOST_PROXY": _PROXY, "MATTERMOST_FREE_RESPONSE_CHANNELS": _FREE},
        has_mentions=True,
        rooms="MATTERMOST_ALLOWED_CHANNELS",
    ),
    Platform(
        "matrix",
        _named("MATRIX", "homeserver"),
        one_of={"MATRIX_ACCESS_TOKEN": _TOKEN, "MATRIX_PASSWORD": "password"},
        optional={
            "MATRIX_PROXY": _PROXY,
            "MATRIX_FREE_RESPONSE_ROOMS": _FREE,
            **_named("MATRIX", "userId deviceId encryption autoThread reactions"),
        },
        own_home="MATRIX_HOME_ROOM",
        package=("mautrix", "matrix"),
        has_mentions=True,
        rooms="MATRIX_ALLOWED_ROOMS",
        room_id=r"![^,\s]+",
    ),
    Platform(
        "homeassistant",
        {"HASS_TOKEN": _TOKEN, "HASS_URL": "url serverUrl baseUrl"},
        own_prefix="HASS",
        own_home=None,
        knows_senders=False,
        has_groups=False,
    ),
    Platform(
        "email",
        _named("EMAIL", "address password imapHost smtpHost"),
        optional=_named("EMAIL", "imapPort smtpPort"),
        own_home="EMAIL_HOME_ADDRESS",
        package=None,
        has_groups=False,
    ),
    Platform(
        "sms",
        {**_named("TWILIO", "accountSid authToken phoneNumber"), **_named("SMS", "webhookUrl")},
        optional=_named("SMS", "webhookHost webhookPort"),
        has_groups=False,
    ),
    Platform(
        "dingtalk",
        _named("DINGTALK", "clientId clientSecret"),
        optional={"DINGTALK_FREE_RESPONSE_CHATS": _FREE, **_named("DINGTALK", "mentionPatterns")},
        package=("dingtalk_stream", "dingtalk"),
        has_mentions=True,
        rooms="DINGTALK_ALLOWED_CHATS",
    ),
    Platform(
        "feishu",
        _named("FEISHU", "appId appSecret"),
        optional={
            **_named("FEISHU", "domain connectionMode encryptKey verificationToken"),
            **_named("FEISHU", "webhookHost webhookPort webhookPath botOpenId botUserId botName"),
        },
        package=("lark_oapi", "feishu"),
        has_mentions=True,
    ),
    Platform(
        "wecom",
        _named("WECOM", "botId secret"),
        optional=_named("WECOM", "websocketUrl"),
        has_policies=True,
    ),
    Platform(
        "wecom_callback",
        _named("WECOM_CALLBACK", "corpId corpSecret agentId token encodingAesKey"),
        optional=_named("WECOM_CALLBACK", "host port"),
        own_home=None,
        package=("defusedxml", "wecom"),
        has_groups=False,
    ),
    Platform(
        "weixin",
        {"WEIXIN_TOKEN": _TOKEN, **_named("WEIXIN", "accountId")},
        optional=_named("WEIXIN", "baseUrl cdnBaseUrl splitMultilineMessages"),
        has_policies=True,
    ),
    Platform(
        "qqbot",
        {"QQ_APP_ID": "appId", "QQ_CLIENT_SECRET": "clientSecret secret appSecret"},
        own_prefix="QQ",
        own_home="QQBOT_HOME_CHANNEL",
        has_groups=False,  # Its groups are shut, and no variable opens them.
    ),
    Platform("yuanbao", _named("YUANBAO", "appId appSecret"), package=None, has_policies=True),
    Platform("bluebubbles", _named("BLUEBUBBLES", "serverUrl password"), has_mentions=True),
    Platform(
        "api_server",
        {"API_SERVER_KEY": f"apiKey key {_TOKEN}"},
        optional=_named("API_SERVER", "host port corsOrigins modelName"),
        own_home=None,
        knows_senders=False,
        has_groups=False,
    ),
    Platform(
        "webhook",
        {"WEBHOOK_SECRET": "secret webhookSecret"},
        optional=_named("WEBHOOK", "port"),
        switch="WEBHOOK_ENABLED",
        own_home=None,
        knows_senders=False,
        has_groups=False,
    ),
)
PLATFORMS = {platform.name: platform for platform in _TABLE}
_ALIASES = {
    "lark": "feishu",
    "wechat": "weixin",
    "enterprise_wechat": "wecom",
    "qq": "qqbot",
    "ha": "homeassistant",
    "home_assistant": "homeassistant",
    "api": "api_server",
    "blue_bubbles": "bluebubbles",
}


def platform_named(name: str) -> Platform | None:
    """Such as `Feishu`, `lark`, `dingtalk-connector` or `telegram-ops`. The longest match wins."""
    words = re.split(r"[-_\s]", name.strip().lower())
    starts = ("_".join(words[:count]) for count in (2, 1))
    return next(filter(None, (PLATFORMS.get(_ALIASES.get(s, s)) for s in starts)), None)
