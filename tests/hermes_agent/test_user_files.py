"""`config.yaml` and `.env` as people really have them."""

import itertools
import json
import os
import sys

import pytest
import yaml

from clawmanager_client.toolkit import Variables, _managed_keys
from hermes_agent.config.wanted import KEY_VARIABLE
from hermes_agent.runtime import Hermes
from tests.support import LLM_KEY, injected, llm_env, read_tree, write_tree

LLM = llm_env("http://127.0.0.1:9/llm")
BOT = injected({"telegram": {"botToken": "123456:new", "allowFrom": ["1"]}})


@pytest.mark.parametrize(
    "text",
    [
        "slack: &id001 {a: 1}\ntelegram: *id001",
        "notes: |\n  one\n  two",
        "notes: |+\n  one\n\n",
        "model:\n  notes: >\n    one\n    two",
        "defaults: &defaults {default: mine, size: 1}\nmodel:\n  <<: *defaults\n",
        "model: &model\n  default: mine\nfallback: *model\n",
        "base: &base {default: mine}\nmodel: *base\n",
        "providers:\n  clawmanager:\n    models: &m\n      old: {}\n  custom:\n    models: *m\n",
        "---\nmodel: {default: mine}\n...\n",
        "--- {since: 2026-01-01, emoji: 🙂}",
        "emoji: 🙂\rmodel:\r  default: mine\r",
        "model:\n  default: first\nmodel:\n  default: mine\n",
        "# Only a remark",
    ],
)
def test_whatever_hermes_can_read_can_be_edited_and_restored(home, text):
    write_tree(home.path, {"config.yaml": text})
    before = yaml.safe_load(text) or {}
    assert not home.apply(LLM).problems
    assert (home.config["model"]["provider"], home.config["model"]["default"]) == (
        "clawmanager",
        "auto",
    )
    others = {k: v for k, v in before.items() if k not in ("model", "providers")}
    assert home.config.items() >= others.items()
    assert not home.apply({}, HERMES_USAGE_PLUGIN="false").problems
    assert (home.config or {}) == before


@pytest.mark.parametrize(
    ("text", "limit"),
    [
        (
            "a0: &a0 [x]\n" + "".join(f"a{n + 1}: &a{n + 1} [*a{n}, *a{n}]\n" for n in range(40)),
            "1 MiB",
        ),
        ("a: " + "[" * 500, "100 levels"),
        (
            "a0: &a0 [x]\n" + "".join(f"a{n + 1}: &a{n + 1} [*a{n}]\n" for n in range(200)),
            "100 levels",
        ),
        ("#" * (5 << 20), "4 MiB"),
    ],
    ids=["aliases", "depth", "depth by aliases", "size"],
)
def test_a_config_past_a_limit_is_refused_by_name(home, text, limit):
    write_tree(home.path, {"config.yaml": text})
    assert limit in home.apply(LLM).problems[0]


@pytest.mark.parametrize(
    "content",
    [
        b"\xef\xbb\xbfTELEGRAM_BOT_TOKEN=old\nMINE=1\n",
        "MINE=1\r\nTELEGRAM_BOT_TOKEN=old\r\n".encode("utf-16"),
        b'MINE=1\nBROKEN="never closed\nTELEGRAM_BOT_TOKEN=old\n',
        b'BROKEN="a"b\nMINE=1\nTELEGRAM_BOT_TOKEN=old',
    ],
    ids=["bom", "utf-16", "open quote", "junk"],
)
def test_hermes_gets_our_token_from_any_env_file(home, content):
    write_tree(home.path, {".env": content})
    assert not home.apply({**LLM, **BOT}).problems
    assert (
        home.env.items()
        >= {"TELEGRAM_BOT_TOKEN": "123456:new", "MINE": "1", KEY_VARIABLE: LLM_KEY}.items()
    )
    home.apply({})
    assert home.env == {"TELEGRAM_BOT_TOKEN": "old", "MINE": "1"}


def test_without_its_key_the_provider_does_not_replace_the_users(home):
    write_tree(home.path, {"config.yaml": "model: {provider: theirs}\n", ".env/x": ""})
    assert "not a regular file" in home.apply(LLM).problems[0]
    assert home.config["model"] == {"provider": "theirs"}


@pytest.mark.parametrize("fault", ["unreadable", "unwritable"])
def test_without_its_provider_the_key_stays_as_it_was(home, monkeypatch, fault):
    def refuse_config(source, target, replace=os.replace):
        if str(target).endswith("config.yaml"):
            raise PermissionError(13, "Permission denied")
        replace(source, target)

    home.apply(LLM)
    if fault == "unreadable":
        write_tree(home.path, {"config.yaml": "a: ["})
    monkeypatch.setattr(os, "replace", refuse_config)
    moved = {**llm_env("http://127.0.0.1:9/moved"), "CLAWMANAGER_LLM_API_KEY": "another-key"}
    assert home.apply({**moved, **BOT}).problems
    assert (home.env[KEY_VARIABLE], home.env["TELEGRAM_BOT_TOKEN"]) == (LLM_KEY, "123456:new")


@pytest.mark.filterwarnings("ignore:This process:DeprecationWarning")
@pytest.mark.parametrize("resumed", [True, False])
def test_a_kill_at_any_rename_loses_no_displaced_value(home, resumed):
    def dies_at(step):
        if (pid := os.fork()) == 0:
            renames = itertools.count()
            sys.addaudithook(
                lambda e, _: e == "os.rename" and next(renames) == step and os._exit(9)
            )
            try:
                home.apply(env)
            finally:
                os._exit(0)
        return os.waitstatus_to_exitcode(os.waitpid(pid, 0)[1]) == 9

    task = {"schedule": {"kind": "every", "everyMs": 60_000}, "payload": {"message": "Hi"}}
    env, top = {**LLM, **BOT, **injected(scheduled_tasks={"t": task})}, home.path
    for step in itertools.count():
        files = {"config.yaml": "model: {default: mine}\n", ".env": "TELEGRAM_BOT_TOKEN=old\n"}
        home.path = write_tree(top / str(step), {**files, "cron/jobs.json": '{"jobs": []}'})
        if not dies_at(step):
            break
        assert KEY_VARIABLE in home.env or "providers" not in home.config, step
        if resumed:
            home.apply(env)
            assert (home.config["model"]["default"], len(home.jobs)) == ("auto", 1), step
        home.apply({}, HERMES_USAGE_PLUGIN="false")
        mine = {"model": {"default": "mine"}}, {"TELEGRAM_BOT_TOKEN": "old"}, []
        assert (home.config, home.env, home.jobs) == mine, step
    assert step > 6


def test_a_blank_list_of_groups_gives_way_to_the_injected_one(home):
    write_tree(home.path, {"config.yaml": "telegram:\n  allowed_chats: ''\n  reactions: false\n"})
    home.apply(
        injected({"telegram": {"botToken": "t", "groupPolicy": "allowlist", "groups": ["-1"]}})
    )
    assert (home.config["telegram"], home.env["TELEGRAM_ALLOWED_CHATS"]) == (
        {"reactions": False},
        "-1",
    )


def test_the_official_images_variables(home):
    write_tree(home.path, {"config.yaml": "skills: {config: {wx: {mine: 1}}}\n"})
    reset = {"mode": "idle"}
    variables = {
        "DEFAULT_MODEL": '["GPT 4.1", "x"]',
        "HERMES_API_MODE": "codex_responses",
        "CLAWMANAGER_DISABLED_SKILLS": "a; b",
        "HERMES_SKILLS_CONFIG": '{"wx": {"city": "Oslo"}}',
        "CLAWMANAGER_GATEWAY_CONFIG": json.dumps(
            {"gateway": {"x": 1}, "session_reset": reset, "channels": 1}
        ),
    }
    assert not home.apply(LLM, **variables).problems
    assert (
        home.config["model"].items()
        >= {"default": "GPT 4.1", "api_mode": "codex_responses"}.items()
    )
    assert home.config["providers"]["clawmanager"]["default_model"] == "GPT 4.1"
    assert home.config["skills"] == {
        "config": {"wx": {"mine": 1, "city": "Oslo"}},
        "disabled": ["a", "b"],
    }
    assert json.loads((home.path / "gateway.json").read_text()) == {
        "x": 1,
        "default_reset_policy": reset,
    }

    before = read_tree(home.path)
    (problem,) = home.apply(LLM, **{**variables, "HERMES_SKILLS_CONFIG": "{"}).problems
    assert problem == "HERMES_SKILLS_CONFIG is not a JSON object"
    assert read_tree(home.path)["config.yaml"] == before["config.yaml"]
    home.apply(LLM)
    assert home.config["skills"] == {"config": {"wx": {"mine": 1}}}


def test_the_users_own_bot_comes_back_whole(home):
    lines = (
        'TELEGRAM_BOT_TOKEN=mine\nTELEGRAM_ALLOWED_CHATS=-5\nTELEGRAM_HOME_CHANNEL_NAME="a\\t\\r"\n'
    )
    before = write_tree(home.path, {".env": lines}) and home.env
    ours = {"botToken": "t", "homeChannelName": "x", "groupPolicy": "allowlist", "groups": ["-5"]}
    home.apply(injected({"telegram": ours}))
    assert home.env["TELEGRAM_BOT_TOKEN"] == "t"
    home.apply(injected({}))
    assert home.env == before


def test_two_interrupted_runs_in_a_row_lose_no_displaced_value(home, monkeypatch):
    save_all = _managed_keys._save_all

    def dies(*arguments):
        if model == "one":
            save_all(*arguments)
        raise SystemExit

    write_tree(home.path, {"config.yaml": "model: {default: mine}\n"})
    with monkeypatch.context() as patch:
        patch.setattr(_managed_keys, "_save_all", dies)
        for model in ("one", "two"):
            with pytest.raises(SystemExit):
                home.apply(llm_env("http://127.0.0.1:9", [model]))
    assert home.config["model"]["default"] == "one"
    home.apply({})
    assert home.config["model"] == {"default": "mine"}


@pytest.mark.parametrize("text", ['"/x:/y"', "'/x': '/y'", ' "/x":"/y" ', "/x::/y:"])
def test_quotes_around_the_skill_folders_are_no_part_of_them(text, tmp_path):
    hermes = Hermes(Variables({"HERMES_SKILL_DIRS": text, "HERMES_HOME": str(tmp_path)}))
    assert list(map(str, hermes.skill_layout().roots)) == ["/x", "/y"]
