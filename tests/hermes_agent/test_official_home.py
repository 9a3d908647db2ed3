"""A home as the official image's script leaves it."""

import hashlib
import json

import pytest
import yaml

from hermes_agent.config.wanted import KEY_VARIABLE
from tests.support import LLM_KEY, injected, llm_env, read_tree, write_skill, write_tree

URL = "http://127.0.0.1:9/llm"
CHANNELS = {
    "telegram": {"botToken": "123456:official", "dmPolicy": "open", "allowFrom": ["*"]},
    "wecom": {"botId": "bot", "secret": "a b", "dmPolicy": "open", "allowFrom": ["*"]},
}
OWN_LINES = {"MY_KEY": "abc", "TELEGRAM_REACTIONS": "true", "TELEGRAM_HOME_CHANNEL": "5"}


@pytest.fixture
def home(home, tmp_path):
    provider = {"base_url": URL, "key_env": "OPENAI_API_KEY", "models": {"auto": {}}}
    roots = [str(write_skill(tmp_path / "second/notes").parent), str(home.path / "skills")]
    copies = {"enabled": True, "allowed_users": ["*"], "dm_policy": "open"}
    config = {
        "approvals": {"mode": "off"},
        "model": {"default": "auto", "provider": "clawmanager"},
        "providers": {name: {**provider, "name": name} for name in ("clawmanager", "custom")},
        "skills": {"external_dirs": roots},
        "platforms": {k: {**copies, "extra": {"clawmanager_channel_id": k}} for k in CHANNELS},
    }
    config["platforms"]["telegram"]["reply_prefix"] = "mine"
    variables = {
        **OWN_LINES,
        "OPENAI_API_KEY": LLM_KEY,
        "OPENAI_BASE_URL": URL,
        "TELEGRAM_BOT_TOKEN": "123456:official",
        "WECOM_BOT_ID": "bot",
        "WECOM_SECRET": r'"\"a b\""',
        **{f"{key.upper()}_ALLOWED_USERS": "*" for key in CHANNELS},
        **{f"{key.upper()}_ALLOW_ALL_USERS": "true" for key in CHANNELS},
    }
    model = {"default_model": "auto", "provider": "clawmanager"}
    model["base_url_sha256"] = hashlib.sha256(URL.encode()).hexdigest()
    records = {
        "channels.json": {"parsed": CHANNELS},
        "hermes-agent/bootstrap/channels.json": {"parsed": CHANNELS},
        "hermes-agent/bootstrap/applied-state.json": {"model": model, "skills": config["skills"]},
        "hermes-agent/session.json": {"agent_id": "theirs", "session_token": "agt_sess_theirs"},
        "skills/helper/skill.json": {"source": "injected_by_clawmanager"},
        "skills/helper/clawmanager-content.json": {},
        "cron/jobs.json": {"jobs": [{"id": "cm-st-9"}, {"id": "mine"}]},
    }
    write_tree(home.path, {name: json.dumps(record) for name, record in records.items()})
    env = "".join(f"{name}={value}\n" for name, value in variables.items())
    write_tree(home.path, {"config.yaml": yaml.safe_dump(config), ".env": env})
    write_skill(home.path / "skills/helper")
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
    assert (home.jobs, read_tree(home.path / "skills")) == ([{"id": "mine"}], {})


def test_a_shell_without_the_variables_takes_nothing_over(home):
    before = home.env
    home.apply({})
    assert (home.env, len(home.jobs), (home.path / "skills/helper").exists()) == (before, 2, True)


def test_its_state_is_not_damaged_and_its_second_folder_is_listed(home, world, clawmanager_env):
    env = {**llm_env(URL), **injected(CHANNELS, skills={"helper": {"prompt": "Help."}})}
    agent = world.start(env)
    world.wait_listed("notes", "helper")
    assert ("damaged" in agent.output(), list(home.path.rglob("*.damaged"))) == (False, [])
    assert "as the official image set it" in world.cli("doctor", env=clawmanager_env | env).stdout


def test_the_users_own_key_and_the_job_of_a_task_that_we_refuse_stay(home):
    home.edit(".env", f"OPENAI_API_KEY={LLM_KEY}", "OPENAI_API_KEY=sk-my-own")
    home.edit("cron/jobs.json", "cm-st-9", "cm-st-1")
    applied = home.apply({**llm_env(URL), **injected(scheduled_tasks={"t": {"schedule": 1}})})
    assert "task t" in applied.problems[0]
    assert (home.env["OPENAI_API_KEY"], home.jobs[0]) == ("sk-my-own", {"id": "cm-st-1"})
