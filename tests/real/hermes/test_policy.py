"""Our verdict on a home, against what the real Hermes does with it."""

import json
import random

import pytest
import yaml

from clawmanager_client.agent import Bootstrap
from clawmanager_client.toolkit import Variables
from hermes_agent.config.platforms import PLATFORMS
from hermes_agent.process.unused_platforms import without_unused_platforms
from hermes_agent.runtime import Hermes
from tests.support import injected, wait_for, write_tree
from tests.support.real_hermes import ask, is_the_pinned_one, was_asked

pytestmark = pytest.mark.timeout(600)

CREDENTIALS = {
    "telegram": {"botToken": "123456:" + "t" * 35},
    "discord": {"token": "d" * 60},
    "slack": {"botToken": "xoxb-example-1", "appToken": "xapp-example-1"},
    "whatsapp": {},
    "signal": {"httpUrl": "http://127.0.0.1:9", "account": "+15550100"},
    "mattermost": {"token": "m" * 26, "serverUrl": "http://127.0.0.1:9"},
    "matrix": {"accessToken": "syt_example", "homeserver": "http://127.0.0.1:9"},
    "home-assistant": {"token": "h" * 40, "url": "http://127.0.0.1:9"},
    "email": {"address": "a@b.example", "password": "example", "imap_host": "i", "smtp_host": "s"},
    "sms": {
        "accountSid": "AC1",
        "authToken": "example",
        "phoneNumber": "+1",
        "webhookUrl": "http://x",
    },
    "dingtalk-connector": {"clientId": "example", "clientSecret": "example"},
    "lark": {"appId": "cli_example", "appSecret": "example"},
    "wecom": {"botId": "example", "secret": "example"},
    "wecom_callback": dict.fromkeys(
        ("corpId", "corpSecret", "agentId", "token", "encodingAesKey"), "example"
    ),
    "wechat": {"token": "w" * 20, "accountId": "example"},
    "qq": {"appId": "1", "clientSecret": "example"},
    "yuanbao": {"appId": "1", "appSecret": "example"},
    "bluebubbles": {"serverUrl": "http://127.0.0.1:9", "password": "example"},
    "api": {"apiKey": "k" * 32},
    "hooks": {"type": "webhook", "secret": "example"},
}


def examine(world, monkeypatch, env):
    """The health that the agent would report."""
    monkeypatch.setenv("HERMES_BIN", world.env["HERMES_BIN"])
    hermes = Hermes(Variables(world.env))
    hermes.home = world.home
    return hermes.examine(Bootstrap.from_env(env))


def test_hermes_counts_all_20_platforms_as_configured(world, monkeypatch):
    more = {"dmPolicy": "allowlist", "homeChannel": "7", "proxy": "http://127.0.0.1:9"}
    env = injected({key: {**fields, **more} for key, fields in CREDENTIALS.items()})
    assert world.cli("apply", env=env).returncode == 0
    code = """
from gateway.config import load_gateway_config
from gateway.run import _own_policy_open_startup_violation
config = load_gateway_config()
assert not _own_policy_open_startup_violation(config)
answer = {p.value: getattr(config.get_home_channel(p), "chat_id", None) for p in config.get_connected_platforms()}
"""
    lacks = () if is_the_pinned_one() else ("homeassistant",)  # Since 0.22, a plugin to install.
    homes = {name: p.home and "7" for name, p in PLATFORMS.items() if name not in lacks}
    assert ask(world.home, code) == homes
    assert len(PLATFORMS) == 20
    health = examine(world, monkeypatch, env)
    assert was_asked(health)
    errors = {k: c["reason"][:21] for k, c in health["channels"].items() if c["status"] == "error"}
    if lacks:  # Another Hermes may have been installed with fewer extras.
        errors = {key: why for key, why in errors.items() if why != "Hermes lacks its extr"}
    assert errors == {
        **dict.fromkeys(("home-assistant", "api", "hooks"), "Hermes cannot enforce"),
        "whatsapp": "Hermes lacks its What",
        **({"home-assistant": "Hermes lacks its plug"} if lacks else {}),
    }


@pytest.mark.parametrize(
    ("fields", "files", "named"),
    [
        (
            {"dmPolicy": "pairing"},
            {".env": "GATEWAY_ALLOW_ALL_USERS=true\n"},
            "GATEWAY_ALLOW_ALL_USERS in .env",
        ),
        (
            {},
            {"config.yaml": "platforms: {telegram: {enabled: false}}\n"},
            "platforms.telegram.enabled in config.yaml",
        ),
        (
            {},
            {"config.yaml": "telegram: {allow_from: ['*']}\n"},
            "telegram.allow_from in config.yaml",
        ),
        (
            {"allowFrom": [1]},
            {".env": "OPENAI_API_KEY=abcTELEGRAM_ALLOW_ALL_USERS=true\n"},
            "TELEGRAM_ALLOW_ALL_USERS in .env",
        ),
        (
            {"dmPolicy": "allowlist"},
            {"pairing/telegram-approved.json": '{"9": {}}'},
            "telegram-approved.json admits 1",
        ),
        (
            {"enabled": False},
            {"config.yaml": "platforms: {telegram: {enabled: true, token: '1:abcdef'}}\n"},
            "platforms.telegram.token in config.yaml",
        ),
    ],
    ids=range(6),
)
def test_a_line_that_wins_is_named_in_the_running_agents_health(world, fields, files, named):
    if "=abcTELEGRAM" in str(files) and not is_the_pinned_one():
        pytest.skip("since 0.22, Hermes does not split a line that ran together")
    world.start(injected({"telegram": {**CREDENTIALS["telegram"], **fields}}))
    for name, text in files.items():
        before = (world.home / name).read_text() if (world.home / name).exists() else ""
        write_tree(world.home, {name: before + text})

    def failed():
        channel = world.runtime()["health"]["channels"]["telegram"]
        return channel["status"] == "error" and channel["reason"]

    assert named in wait_for(failed, timeout=90)


@pytest.mark.parametrize("key", ["allowed_users", "allow_from", "group_allow_from"])
def test_an_adapters_own_list_never_admits_a_stranger_while_health_says_ok(world, monkeypatch, key):
    env = injected({"telegram": {**CREDENTIALS["telegram"], "dmPolicy": "pairing"}})
    with (world.home / "config.yaml").open("a") as config:
        config.write(f"platforms: {{telegram: {{extra: {{{key}: ['*']}}}}}}\n")
    assert world.cli("apply", env=env).returncode == 0
    code = """
from gateway.run import GatewayRunner
from gateway.config import Platform, load_gateway_config
from gateway.session import SessionSource
from plugins.platforms.telegram.adapter import TelegramAdapter
runner, telegram = GatewayRunner(load_gateway_config()), Platform("telegram")
runner.adapters[telegram] = TelegramAdapter(runner.config.platforms[telegram])
answer = any(runner._is_user_authorized(SessionSource(telegram, "666", user_id="666", chat_type=kind)) for kind in ("dm", "group"))
"""
    health = examine(world, monkeypatch, env)
    assert (health["access_policy"] == "error") == ask(world.home, code)
    assert (key in health["channels"]["telegram"]["reason"]) == (health["access_policy"] == "error")


def test_on_a_release_that_was_not_checked_the_policy_is_never_ok(world, monkeypatch, tmp_path):
    stamp = {"install-stamp.json": '{"baseVersion": "0.30.0"}'}
    monkeypatch.setenv("HERMES_INSTALL_ROOT", str(write_tree(tmp_path / "root", stamp)))
    env = injected({"telegram": {**CREDENTIALS["telegram"], "allowFrom": [1]}})
    assert world.cli("apply", env=env).returncode == 0
    health = examine(world, monkeypatch, env)
    assert (health["access_policy"], "0.30.0" in health["access_policy_detail"]) == (
        "unknown",
        True,
    )


# What real adapters do with each sender and group. None of this is the probe's code.
BEHAVIOUR = """
import os
from types import SimpleNamespace as N
from gateway.run import GatewayRunner
from gateway.config import Platform, load_gateway_config
from gateway.session import SessionSource
from plugins.platforms.dingtalk.adapter import DingTalkAdapter
from plugins.platforms.slack.adapter import SlackAdapter
from plugins.platforms.telegram.adapter import TelegramAdapter
from plugins.platforms.wecom.adapter import WeComAdapter
config = load_gateway_config()
runner, answer = GatewayRunner(config), {}
for kind, name in ((TelegramAdapter, "telegram"), (SlackAdapter, "slack"), (DingTalkAdapter, "dingtalk"), (WeComAdapter, "wecom")):
    platform = Platform(name)
    if platform not in config.get_connected_platforms():
        answer[name] = None
        continue
    adapter = runner.adapters[platform] = kind(config.platforms[platform])
    def admits(user, chat_type):
        if name == "telegram":
            adapter._message_handler = runner._handle_message
            message = N(from_user=N(id=user, username="u", full_name="u", is_bot=False), chat=N(id=user, type="private" if chat_type == "dm" else "group", is_forum=False), sender_chat=None, message_thread_id=None)
            passes = adapter._is_user_authorized_from_message(message)
        elif name == "dingtalk":
            passes = adapter._is_user_allowed(user, user)
        else:
            passes = name == "slack" or adapter._is_dm_intake_allowed(user)
        return passes and runner._is_user_authorized(SessionSource(platform, user, user_id=user, chat_type=chat_type))
    start = {"slack": "U", "dingtalk": "$:"}.get(name, "")
    answer[name] = {"senders": [u for u in ("1", "2", "666", "999") if admits(start + u, "dm")]}
    if name != "wecom":
        rooms = "channels" if name == "slack" else "chats"
        answer[name]["rooms"] = sorted(getattr(adapter, f"_{name}_allowed_{rooms}")())
        answer[name]["mention"] = getattr(adapter, f"_{name}_require_mention")()
"""
KEYS = {
    "telegram": "telegram",
    "slack": "slack",
    "dingtalk": "dingtalk-connector",
    "wecom": "wecom",
}
ROOMS = {
    "telegram": ("-5", "allowed_chats"),
    "slack": ("C5", "allowed_channels"),
    "dingtalk": ("c5", "allowed_chats"),
}


def spelled(name, value):
    """A list of senders, as ids of that platform."""
    start = {"slack": "U", "dingtalk": "$:"}.get(name, "")
    return (
        [start + one if one.isdigit() else one for one in value]
        if isinstance(value, list)
        else value
    )


def random_rule(dice, name):
    senders = dice.choice([["*"], ["1", "2"], ["1", "2"], []])
    fields = {
        "allowFrom": spelled(name, senders),
        "dmPolicy": {1: "open", 2: "allowlist", 0: "pairing"}[len(senders)],
    }
    expected = {"senders": ["1", "2", "666", "999"] if "*" in senders else senders}
    if name in ROOMS:
        fields |= {"groupPolicy": "allowlist", "groups": [ROOMS[name][0]]}
        expected["rooms"] = [ROOMS[name][0]]
        fields["requireMention"] = expected["mention"] = dice.random() < 0.5
    return fields, expected


def random_layers(dice):
    config, legacy, lines, process = {}, {}, [], {}
    for name in KEYS:
        settings = [
            ("enabled", False),
            ("enabled", True),
            ("allow_from", ["*"]),
            ("allow_from", ["1"]),
        ]
        settings += [
            ("allow_from", ["1", "2", "666"]),
            ("allowed_users", ["*"]),
            ("allowed_users", ["2"]),
        ]
        settings += [("require_mention", True), ("require_mention", False)]
        if name in ROOMS:
            settings += [(ROOMS[name][1], value) for value in ("", ROOMS[name][0], ["other"])]
        for key, value in dice.sample(settings, dice.randrange(3)):
            place = dice.choice(
                [
                    (config, name),
                    (config, "platforms", name),
                    (config, "platforms", name, "extra"),
                    (config, "gateway", "platforms", name),
                    (legacy, "platforms", name, "extra"),
                ]
            )
            section = place[0]
            for part in place[1:]:
                section = section.setdefault(part, {})
            section[key] = spelled(name, value)
        if dice.random() < 0.3:
            variable, value = dice.choice(
                [
                    ("ALLOW_ALL_USERS", "true"),
                    ("ALLOW_ALL_USERS", "no"),
                    ("ALLOWED_USERS", *spelled(name, ["666"])),
                ]
            )
            variable = f"{name.upper()}_{variable}"
            lines.append(f"{variable}={value}\n") if dice.random() < 0.6 else process.update(
                {variable: value}
            )
    if dice.random() < 0.3:
        lines.append(
            dice.choice(
                ["GATEWAY_ALLOW_ALL_USERS=true\n", "GATEWAY_ALLOWED_USERS=666,U666,$:666\n"]
            )
        )
    if dice.random() < 0.15:
        config["require_mention"] = dice.random() < 0.5
    return config, legacy, lines, process


@pytest.mark.parametrize("seed", range(12))
def test_health_is_an_error_just_when_hermes_departs_from_the_payload(world, monkeypatch, seed):
    dice = random.Random(seed)
    rules = {name: random_rule(dice, name) for name in KEYS}
    env = injected({key: {**CREDENTIALS[key], **rules[name][0]} for name, key in KEYS.items()})
    assert world.cli("apply", env=env).returncode == 0
    config, legacy, lines, process = random_layers(dice)
    with (
        (world.home / "config.yaml").open("a") as file,
        (world.home / ".env").open("a") as variables,
    ):
        file.write(yaml.safe_dump(config) if config else "")
        variables.writelines(lines)
    write_tree(world.home, {"gateway.json": json.dumps(legacy)})
    for variable, value in process.items():
        monkeypatch.setenv(variable, value)
    health, real = examine(world, monkeypatch, env), ask(world.home, BEHAVIOUR, env=process)
    assert was_asked(health)
    for name, key in KEYS.items():
        channel, story = (
            health["channels"][key],
            (name, rules[name], real[name], config, legacy, lines, process),
        )
        print(name, channel["status"], channel["reason"])
        assert (channel["status"] == "error") == (real[name] != rules[name][1]), (channel, story)
        places = (" in .env", " in config.yaml", " in gateway.json", " in the container's")
        assert channel["status"] != "error" or any(place in channel["reason"] for place in places)


def test_plugins_are_judged_as_hermes_loads_them(world, monkeypatch):
    works = "def register(ctx): pass"
    plugins = {
        "diary": works,
        "idle": works,
        "off": works,
        "crash": "import no_such_module",
        "mute": "",
    }
    for name, code in {**plugins, "folder": works, "category/inner": works}.items():
        manifest = "name: renamed" if name == "folder" else "version: 1"
        write_tree(world.home / "plugins" / name, {"plugin.yaml": manifest, "__init__.py": code})
    config = (world.home / "config.yaml").read_text()
    code = """
from hermes_cli.plugins import discover_plugins, get_plugin_manager
discover_plugins()
answer = [p["key"] for p in get_plugin_manager().list_plugins() if p["source"] == "user" and p["enabled"]]
"""
    for setting, expected in [
        (
            "{enabled: [diary, crash, mute, renamed, inner, 'off'], disabled: diary}",
            {"diary", "renamed", "category/inner", "off"},
        ),
        ("{enabled: [diary, folder, 'off'], disabled: ['off']}", {"diary"}),
        ("{enabled: diary}", set()),
    ]:
        write_tree(world.home, {"config.yaml": f"{config}plugins: {setting}\n"})
        ours = examine(world, monkeypatch, {})["plugins"]["user"]
        enabled = {p.get("name", name) for name, p in ours.items() if p["status"] == "enabled"}
        assert enabled == set(ask(world.home, code)) == expected
        assert ("no_such_module" in ours["crash"]["reason"]) == ("crash" in setting)


def test_an_adapters_own_list_of_groups_admits_strangers_and_is_named(world, monkeypatch):
    keys = {"wecom": "wecom", "qq": "qqbot", "wechat": "weixin"}
    env = injected({key: {**CREDENTIALS[key], "dmPolicy": "pairing"} for key in keys})
    assert world.cli("apply", env=env).returncode == 0
    block = {"extra": {"group_policy": "allowlist", "group_allow_from": ["g1"]}}
    with (world.home / "config.yaml").open("a") as config:
        config.write(f"platforms: {json.dumps({'wecom': block, 'qqbot': block})}\n")
    with (world.home / ".env").open("a") as variables:
        variables.write("WEIXIN_GROUP_POLICY=allowlist\nWEIXIN_GROUP_ALLOWED_USERS=g1\n")
    code = """
from gateway.config import Platform, load_gateway_config
from gateway.run import GatewayRunner
from gateway.session import SessionSource
runner, answer = GatewayRunner(load_gateway_config()), []
for platform in map(Platform, ("wecom", "qqbot", "weixin")):
    runner.adapters[platform] = runner._create_adapter(platform, runner.config.platforms[platform])
    answer.append(runner._is_user_authorized(SessionSource(platform, "g1", user_id="666", chat_type="group")))
"""
    assert ask(world.home, code) == [True] * 3
    channels = examine(world, monkeypatch, env)["channels"]
    assert [channels[key]["reason"].partition(": Hermes admits everyone")[0] for key in keys] == [
        "platforms.wecom.extra.group_allow_from in config.yaml",
        "platforms.qqbot.extra.group_allow_from in config.yaml",
        "WEIXIN_GROUP_ALLOWED_USERS in .env",
    ]


@pytest.mark.parametrize("key", ["telegram", "lark"])
def test_only_a_home_that_uses_feishu_pays_for_its_sdk(world, monkeypatch, key):
    assert world.cli("apply", env=injected({key: CREDENTIALS[key]})).returncode == 0
    monkeypatch.setenv("HERMES_BIN", world.env["HERMES_BIN"])
    code = """
import sys
from gateway.config import load_gateway_config
answer = [[p.value for p in load_gateway_config().get_connected_platforms()], "lark_oapi" in sys.modules]
"""
    # Since 0.22, Hermes imports it only when it connects.
    expected = [["feishu"], is_the_pinned_one()] if key == "lark" else [["telegram"], False]
    assert ask(world.home, code, env=without_unused_platforms(world.home)) == expected
