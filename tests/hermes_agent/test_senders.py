"""Whom `allowFrom` admits. `tests/real/hermes/test_senders.py` asks Hermes itself."""

import json

import pytest

from tests.support import injected, write_tree


def telegram(**rules):
    return injected({"telegram": {"botToken": "t", **rules}})


@pytest.mark.parametrize("policy", ["allowlist", "open"])
def test_an_entry_that_can_never_match_is_named_and_opens_nothing(home, policy):
    home.apply(telegram(dmPolicy=policy, allowFrom=["@ada", "accessGroup:staff"]))
    health = home.hermes.health()
    assert "never match @ada, accessGroup:staff; list" in health["channels"]["telegram"]["reason"]
    assert (health["access_policy"], list(home.env)) == ("error", ["TELEGRAM_BOT_TOKEN"])


@pytest.mark.parametrize("folder", ["platforms/pairing", "pairing"])
def test_under_pairing_those_listed_come_and_go_beside_those_paired(home, folder):
    file = home.path / folder / "telegram-approved.json"
    write_tree(file.parent, {file.name: json.dumps({"7": {"user_name": "Ada"}})})
    home.apply(telegram(dmPolicy="pairing", allowFrom=["tg:42", 7, "*"]))
    assert (set(json.loads(file.read_text())), list(home.env)) == (
        {"7", "42"},
        ["TELEGRAM_BOT_TOKEN"],
    )
    (home.path / "hermes-agent/bootstrap/applied-state.json").unlink()
    write_tree(home.path, {"pairing/telegram-pending.json": "{}"})  # Hermes now uses this folder.
    home.apply({})
    assert json.loads(file.read_text()) == {"7": {"user_name": "Ada"}}


def test_the_rules_may_stand_inside_dm(home):
    home.apply(telegram(dm={"policy": "allowlist", "allowFrom": ["42"]}))
    assert home.env["TELEGRAM_ALLOWED_USERS"] == "42"
