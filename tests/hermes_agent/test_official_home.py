"""Taking over a home that the official image's script wrote."""

import os

import pytest

from hermes_agent.config.wanted import KEY_VARIABLE
from tests.support import LLM_KEY, injected, llm_env, write_tree
from tests.support.official_home import CHANNELS, OWN_LINES, URL, lay_out


@pytest.fixture
def home(home, tmp_path):
    lay_out(home.path, tmp_path / "second")
    return home


def test_a_model_is_added_a_channel_changed_and_one_deleted(home):
    env = {**llm_env(URL, ["auto", "New"]), **injected(CHANNELS)}
    assert not home.apply(env).problems
    for provider in home.config["providers"].values():
        assert (list(provider["models"]), provider["key_env"]) == (["auto", "New"], KEY_VARIABLE)
    assert (home.env[KEY_VARIABLE], "OPENAI_API_KEY" in home.env) == (LLM_KEY, False)

    wecom = {**CHANNELS["wecom"], "dmPolicy": "allowlist", "allowFrom": ["1"]}
    home.apply({**env, **injected({"wecom": wecom})})
    assert home.env == {
        **OWN_LINES,
        KEY_VARIABLE: LLM_KEY,
        "WECOM_BOT_ID": "bot",
        "WECOM_SECRET": "a b",
        "WECOM_ALLOWED_USERS": "1",
        "WECOM_DM_POLICY": "allowlist",
    }
    assert home.config["platforms"] == {"telegram": {"reply_prefix": "mine"}}
    assert home.config["approvals"] == {"mode": "off"}


@pytest.mark.parametrize("is_broken_at_first", [False, True])
def test_what_was_deleted_along_with_the_change_of_image_goes(home, is_broken_at_first):
    if is_broken_at_first:
        config = (home.path / "config.yaml").read_text()
        write_tree(home.path, {"config.yaml": "a: ["})
        home.apply(llm_env(URL))
        assert home.env["OPENAI_API_KEY"] == LLM_KEY
        write_tree(home.path, {"config.yaml": config})
    assert not home.apply(llm_env(URL)).problems
    assert home.env == {**OWN_LINES, KEY_VARIABLE: LLM_KEY}
    assert list(home.config["platforms"]) == ["telegram"]
    assert (home.jobs, os.listdir(home.path / "skills")) == ([{"id": "mine"}], [".archive"])
    (archived,) = home.path.glob("skills/.archive/helper-*")
    assert (archived / "skill.json").exists()
    archived.rename(home.path / "skills/helper")  # As if it came back from the library.
    home.apply(llm_env(URL))
    assert (home.path / "skills/helper").exists()


def test_a_shell_without_the_variables_takes_nothing_over(home):
    before = home.env
    home.apply({})
    assert (home.env, len(home.jobs), (home.path / "skills/helper").exists()) == (before, 2, True)


def test_its_state_is_not_damaged_and_its_second_folder_is_listed(home, world, clawmanager_env):
    env = {**llm_env(URL), **injected(CHANNELS, skills={"helper": {"prompt": "Help."}})}
    agent = world.start(env)
    world.wait_listed("notes", "helper")
    assert ("damaged" in agent.output(), list(home.path.rglob("*.damaged"))) == (False, [])
    assert "The official image sets that" in world.cli("doctor", env=clawmanager_env | env).stdout


def test_the_users_own_key_and_the_job_of_a_task_that_we_refuse_stay(home):
    home.edit(".env", f"OPENAI_API_KEY={LLM_KEY}", "OPENAI_API_KEY=sk-my-own")
    home.edit("cron/jobs.json", "cm-st-9", "cm-st-1")
    applied = home.apply({**llm_env(URL), **injected(scheduled_tasks={"t": {"schedule": 1}})})
    assert "task t" in applied.problems[0]
    assert (home.env["OPENAI_API_KEY"], home.jobs[0]) == ("sk-my-own", {"id": "cm-st-1"})


def test_a_takeover_keeps_those_admitted_and_no_token_of_a_channel_that_has_gone(home):
    def holders(token):
        return [p for p in home.path.rglob("*") if p.is_file() and token in p.read_text()]

    telegram = {**CHANNELS["telegram"], "dmPolicy": "pairing", "allowFrom": ["42"]}
    assert not home.apply({**llm_env(URL), **injected({"telegram": telegram})}).problems
    assert "42" in (home.path / "platforms/pairing/telegram-approved.json").read_text()
    assert "without asking" in home.hermes.health()["approvals"]["reason"]
    assert (holders("a b"), bool(holders("123456:official"))) == ([], True)
    home.apply({**llm_env(URL), **injected({"telegram": {**telegram, "enabled": "false"}})})
    assert holders("123456:official") == []
