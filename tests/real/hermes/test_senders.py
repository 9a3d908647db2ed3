"""Each spelling of a sender, against the real Hermes's decision."""

import json

import pytest

from hermes_agent.config.platforms import PLATFORMS, platform_named
from tests.hermes_agent.conftest import Home
from tests.real.hermes.test_policy import CREDENTIALS
from tests.support import injected
from tests.support.real_hermes import ask

pytestmark = pytest.mark.timeout(600)

UUID = "0a1b2c3d-0000-4000-8000-0123456789ab"
MATTERMOST = "a1" * 13
# A sender as Hermes's adapter names them, their spellings, and some that name nobody.
SENDERS = {
    "telegram": ("42", [42, " 42 ", "tg:42", "Telegram:42"], ["@ada", "ada", "-10042", "+42"]),
    "discord": ("42", ["42", "discord:42", "user:42", "<@42>", "<@!42>"], ["ada", "ada#1234"]),
    "slack": (
        "U0123456789",
        ["u0123456789", "slack:U0123456789", "<@U0123456789>", "team:T01:user:U0123456789"],
        ["@ada", "ursula", "ada@example.org"],
    ),
    "whatsapp": (
        "15550100123@s.whatsapp.net",
        ["+15550100123", "whatsapp:+1 (555) 010-0123", "15550100123:7@s.whatsapp.net"],
        ["Ada", "120363000000@g.us"],
    ),
    "signal": ("+15550100123", ["+15550100123", "signal:+1 555 0100123"], ["ada.01", "group:abc="]),
    "signal-uuid": (UUID, [f"uuid:{UUID}", f"signal:uuid:{UUID.upper()}"], []),
    "sms": ("+15550100123", ["sms:+15550100123", "twilio-sms:15550100123"], ["Ada"]),
    "mattermost": (MATTERMOST, [f"user:{MATTERMOST}", f"mattermost:{MATTERMOST}"], ["@ada"]),
    "matrix": (
        "@ada:example.org",
        ["@ada:example.org", "matrix:@ada:example.org"],
        ["Ada", "@ada"],
    ),
    "email": ("ada@example.org", ["Ada@Example.org", "mailto:ada@example.org"], ["ada"]),
    "bluebubbles": ("+15550100123", ["+1 555 010 0123", "imessage:+15550100123"], ["chat_id:5"]),
    "bluebubbles-mail": ("ada@example.org", ["bluebubbles:Ada@example.org"], ["ada"]),
    "feishu": ("ou_abc1", ["ou_abc1", "feishu:ou_abc1", "lark:user:ou_abc1"], ["on_abc1", "张三"]),
    "dingtalk": ("$:LWCP_v1:$aB", ["$:LWCP_v1:$aB", "dingtalk:$:LWCP_v1:$aB"], ["manager1234"]),
    "qqbot": ("A1B2", ["A1B2", "qqbot:a1b2", "qqbot:c2c:A1B2"], ["@ada"]),
    **{
        name: ("Ada1", ["Ada1", f"{name}:Ada1", "user:Ada1"], ["Ada Lovelace"])
        for name in ("wecom", "wecom_callback", "weixin", "yuanbao")
    },
}
DECIDE = """
import os
from pathlib import Path
from dotenv import dotenv_values
from gateway import pairing
from gateway.config import Platform
from gateway.run import GatewayRunner
from gateway.session import SessionSource
runner, answer = object.__new__(GatewayRunner), []
runner.adapters = {}
for home, name, sender in json.loads(Path(os.environ["CASES"]).read_text()):
    os.environ.update(variables := dotenv_values(f"{home}/.env"))
    pairing.PAIRING_DIR = Path(home, "platforms/pairing")
    runner.pairing_store = pairing.PairingStore()
    sources = (SessionSource(Platform(name), user, user_id=user, chat_type="dm") for user in (sender, "666"))
    answer.append([runner._is_user_authorized(source) for source in sources])
    for variable in variables:
        del os.environ[variable]
"""


def test_each_spelling_admits_its_sender_or_is_named(world, tmp_path):
    credentials = {p.name: CREDENTIALS[key] for key in CREDENTIALS if (p := platform_named(key))}
    cases, expected = [], []
    for key, (sender, spellings, others) in SENDERS.items():
        platform = platform_named(key)
        for spelled in (*spellings, *others, "accessGroup:staff"):
            for policy in ("allowlist", "pairing"):
                home = Home(tmp_path / str(len(cases)))
                rules = {"dmPolicy": policy, "allowFrom": [spelled]}
                assert not home.apply(
                    injected({key: {**credentials[platform.name], **rules}})
                ).problems
                is_named = "never match" in home.hermes.health()["channels"][key]["reason"]
                assert is_named == (spelled not in spellings), (key, spelled)
                cases.append([str(home.path), platform.name, sender])
                expected.append((key, spelled, policy, [not is_named, False]))
    (file := tmp_path / "cases.json").write_text(json.dumps(cases))
    decisions = ask(world.home, DECIDE, env={"CASES": str(file)})
    assert [e for e, found in zip(expected, decisions, strict=True) if e[3] != found] == []
    assert {case[1] for case in cases} == {n for n, p in PLATFORMS.items() if p.knows_senders}
