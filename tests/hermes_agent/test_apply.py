"""`apply`, on real files."""

import json
import os

import pytest
import yaml

from clawmanager_client.agent import Bootstrap
from tests.support import LLM_KEY, cli, injected, llm_env, read_tree, write_skill, write_tree

LLM = llm_env("http://127.0.0.1:9/api/v1/gateway/llm")
TELEGRAM = {"botToken": "123456:telegram-secret", "allowFrom": ["1", 2]}
EVERYTHING = {
    **LLM,
    **injected(
        {"telegram": TELEGRAM, "pigeon": {"loft": 3}},
        skills={"off": {"prompt": "Help."}},
        agents={"Pirate": {"prompt": "Arr: ${HOME}\nand more"}, "blank": {}},
        scheduled_tasks={
            "daily": {
                "schedule": {"kind": "cron", "expr": "0 9 * * mon-fri"},
                "payload": {"message": "Hi"},
            }
        },
        session_templates={"plain": [1]},
        log_policies={"quiet": {}},
    ),
}


def test_everything_and_then_no_byte_more(home):
    dry = cli(home.path, "apply", "--dry-run", env=EVERYTHING)
    assert (dry.returncode, list(home.path.iterdir())) == (0, [])
    assert "set TELEGRAM_BOT_TOKEN = ***" in dry.stdout
    done = cli(home.path, "apply", "--json", env=EVERYTHING)
    assert len(json.loads(done.stdout)["changes"]) == len(dry.stdout.splitlines())
    assert not [
        secret for secret in (LLM_KEY, "telegram-secret") if secret in dry.stdout + done.stdout
    ]

    config = home.config
    assert config["model"] == {
        "default": "auto",
        "provider": "clawmanager",
    }
    provider = config["providers"]["clawmanager"]
    assert (provider["models"], home.env[provider["key_env"]]) == (
        {"auto": {"context_length": 128000}, "GPT 4.1": {"context_length": 128000}},
        LLM_KEY,
    )
    assert config["agent"]["personalities"] == {"pirate": "Arr: $ {HOME}\nand more"}
    assert LLM_KEY not in str(config)
    assert (
        yaml.safe_load((home.path / "skills/off/SKILL.md").read_text().split("---")[1])["name"]
        == "off"
    )
    assert json.loads((home.path / "skills/off/skill.json").read_text()) == {
        "schemaVersion": 1,
        "kind": "skill",
        "config": {"prompt": "Help."},
    }
    assert '"loft": 3' in (home.path / "hermes-agent/bootstrap/channels.json").read_text()
    assert (home.path / ".env").stat().st_mode & 0o777 == 0o600

    before = read_tree(home.path), [path.stat().st_mtime_ns for path in home.path.rglob("*.*")]
    assert "nothing to change" in cli(home.path, "apply", env=EVERYTHING).stdout
    assert (
        read_tree(home.path),
        [path.stat().st_mtime_ns for path in home.path.rglob("*.*")],
    ) == before


@pytest.mark.parametrize(
    "save",
    [str, lambda t: "\ufeff" + t, lambda t: t.replace("\n", "\r\n"), str.rstrip],
    ids=["plain", "bom", "crlf", "no line end"],
)
def test_the_users_files_come_back_as_they_were(home, save):
    config = "# Mine\nterminal:\n    cwd: ${HOME}/x   # why\n    flag: off\nplugins:\n  enabled:\n  - mine\n\n# End\n"
    env = "# Mine\nexport A=1 # why\nB='${A} b'\nC=\"two\nTELEGRAM_BOT_TOKEN=lines\"\n"
    files = {"config.yaml": save(config).encode(), ".env": save(env).encode()}
    write_tree(home.path, files)
    assert not home.apply(EVERYTHING).problems
    assert home.config["plugins"]["enabled"] == ["mine", "clawmanager"]
    assert home.env["TELEGRAM_BOT_TOKEN"] == TELEGRAM["botToken"]
    for name, content in files.items():
        now = (home.path / name).read_bytes()
        assert now.count(b"\r") in (0, now.count(b"\n"))
        assert now.startswith(content[:20])
    assert not home.apply({}, HERMES_USAGE_PLUGIN="false").problems
    assert {name: (home.path / name).read_bytes().rstrip() for name in files} == {
        n: c.rstrip() for n, c in files.items()
    }
    assert (home.jobs, read_tree(home.path / "skills"), read_tree(home.path / "plugins")) == (
        [],
        {},
        {},
    )


def test_a_value_that_the_user_changed_stays_until_the_injected_one_changes(home):
    home.apply(EVERYTHING)
    home.edit("config.yaml", 'default: "auto"', "default: GPT 4.1")
    home.edit(".env", '"1,2"', "1,2,3")
    home.edit("skills/off/SKILL.md", "Help.", "Help more.")
    assert not home.apply(EVERYTHING).changes
    changed = injected(
        {"telegram": {**TELEGRAM, "allowFrom": ["9"]}}, skills={"off": {"prompt": "New."}}
    )
    home.apply({**EVERYTHING, **changed, "CLAWMANAGER_LLM_MODEL": '["auto", "other"]'})
    assert (home.config["model"]["default"], home.env["TELEGRAM_ALLOWED_USERS"]) == ("GPT 4.1", "9")
    assert list(home.config["providers"]["clawmanager"]["models"]) == ["auto", "other"]
    assert "New." in (home.path / "skills/off/SKILL.md").read_text()
    assert b"Help more." in b"".join(read_tree(home.path / "hermes-agent/shelf").values())


def test_access_that_the_user_took_away_stays_away(home):
    env = injected({"telegram": {**TELEGRAM, "allowFrom": ["*"]}})
    home.apply(env)
    home.edit(".env", 'TELEGRAM_ALLOW_ALL_USERS="true"\n', "")
    assert not home.apply(env).changes


def test_what_we_displaced_comes_back(home):
    write_tree(
        home.path,
        {".env": "TELEGRAM_ALLOW_ALL_USERS=true\n", "config.yaml": "model: {default: mine}\n"},
    )
    home.apply(EVERYTHING)
    assert "TELEGRAM_ALLOW_ALL_USERS" not in home.env
    home.apply({})
    assert (home.env, home.config["model"]) == (
        {"TELEGRAM_ALLOW_ALL_USERS": "true"},
        {"default": "mine"},
    )


def test_a_model_given_as_one_name_comes_back_too(home):
    write_tree(home.path, {"config.yaml": "model: mine\n"})
    home.apply(LLM)
    home.apply({})
    assert home.config["model"] == {"default": "mine"}


def test_files_that_have_gone_come_back(home):
    home.apply(EVERYTHING)
    before = home.env, home.config, read_tree(home.path / "skills")
    for name in (".env", "config.yaml", "cron/jobs.json", "skills/off/SKILL.md"):
        (home.path / name).unlink()
    home.apply(EVERYTHING)
    assert (home.env, home.config, read_tree(home.path / "skills"), len(home.jobs)) == (*before, 1)


@pytest.mark.parametrize(
    "bad", ['{"hush-hush', "[]", '{"items": [{"key": "../hush-hush"}], "telegram": "hush-hush"}']
)
def test_a_bad_payload_keeps_what_was_applied(home, bad):
    home.apply(EVERYTHING)
    before = home.env, home.config, home.jobs, read_tree(home.path / "skills")
    names = [
        f"CLAWMANAGER_HERMES_{kind}_JSON"
        for kind in ("CHANNELS", "SKILLS", "AGENTS", "SCHEDULED_TASKS")
    ]
    problems = " ".join(home.apply({**EVERYTHING, **dict.fromkeys(names, bad)}).problems)
    assert all(name in problems for name in names)
    assert "hush" not in problems
    assert (home.env, home.config, home.jobs, read_tree(home.path / "skills")) == before


def test_the_first_prefix_that_is_not_empty_wins():
    env = {
        f"CLAWMANAGER_{p}_CHANNELS_JSON": text
        for p, text in (("HERMES", " "), ("RUNTIME", '{"a": {}}'), ("OPENCLAW", '{"b": {}}'))
    }
    assert list(Bootstrap.from_env(env).channels) == ["a"]


@pytest.mark.parametrize(
    ("text", "models"),
    [
        ('[{"id": "a"}, {"name": "b"}]', ["a", "b"]),
        ("GPT 4.1", ["GPT 4.1"]),
        ("[]", ["auto"]),
        ("", ["auto"]),
    ],
)
def test_forms_of_the_model_variable(text, models):
    assert Bootstrap.from_env({**LLM, "CLAWMANAGER_LLM_MODEL": text}).llm.models == models


@pytest.mark.parametrize(
    ("name", "text"),
    [
        ("config.yaml", "a: [hush"),
        ("config.yaml", "a: &a\n  hush: *a"),
        ("cron/jobs.json", "{hush"),
    ],
)
def test_a_file_that_cannot_be_parsed_is_untouched_and_stops_nothing_else(home, name, text):
    write_tree(home.path, {name: text})
    (problem,) = home.apply(EVERYTHING).problems
    assert f"{os.path.basename(name)} was left as it is" in problem
    assert "hush" not in problem
    assert (home.path / name).read_text() == text
    assert (home.path / "skills/off").is_dir()
    if name == "config.yaml":  # With no provider in place, Hermes must not get the key.
        assert list(home.env) == ["TELEGRAM_BOT_TOKEN", "TELEGRAM_ALLOWED_USERS"]


def test_extra_roots_and_a_config_skill_that_clashes(home, tmp_path):
    roots = f"{tmp_path}/extra:{home.path}/skills"
    write_skill(tmp_path / "extra/cat/off")
    assert (
        "extra/cat/off also answers to"
        in home.apply(EVERYTHING, HERMES_SKILL_DIRS=roots).problems[0]
    )
    assert home.config["skills"]["external_dirs"] == [f"{tmp_path}/extra"]


@pytest.mark.parametrize(
    ("key", "fields", "variables", "reason"),
    [
        ("telegram", {"dmPolicy": "open", "allowFrom": ["*"]}, {"ALLOW_ALL_USERS": "true"}, ""),
        ("telegram", {"dmPolicy": "open", "allowFrom": [7]}, {"ALLOWED_USERS": "7"}, ""),
        (
            "telegram",
            {"dmPolicy": "pairing", "allowFrom": ["*"]},
            {},
            "answers nobody until paired",
        ),
        ("telegram", {"dmPolicy": "disabled", "allowFrom": ["*"]}, {}, "nobody is admitted"),
        ("telegram", {"dmPolicy": "new", "allowFrom": ["*"]}, {}, "unknown"),
        (
            "telegram",
            {"groupPolicy": "disabled", "requireMention": True},
            {"ALLOWED_CHATS": "none", "REQUIRE_MENTION": "true"},
            "",
        ),
        (
            "slack",
            {"groupPolicy": "allowlist", "channels": {"#general": {"allow": True}}},
            {"ALLOWED_CHANNELS": "none"},
            "#general",
        ),
        (
            "slack",
            {"groupPolicy": "allowlist", "channels": {"C1": {}, "C2": {"allow": False}}},
            {"ALLOWED_CHANNELS": "C1"},
            "",
        ),
        (
            "feishu",
            {"domain": "lark", "groupPolicy": "open", "allowFrom": ["*"]},
            {"DOMAIN": "lark", "GROUP_POLICY": "open", "ALLOW_ALL_USERS": "true"},
            "",
        ),
        (
            "feishu",
            {"defaultAccount": "b", "accounts": {"a": {}, "b": {"allowFrom": ["x"]}}},
            {"ALLOWED_USERS": "x"},
            "unsupported: a",
        ),
        (
            "wecom",
            {"groupPolicy": "open", "allowFrom": ["x"]},
            {"DM_POLICY": "allowlist", "GROUP_POLICY": "disabled", "ALLOWED_USERS": "x"},
            "shut",
        ),
        ("wecom", {"dmPolicy": "open"}, {"DM_POLICY": "open", "ALLOW_ALL_USERS": "true"}, ""),
        ("discord", {}, {}, "answers nobody"),
        (
            "telegram",
            {"colour": "red", "streaming": False},
            {},
            "no use for appToken, appId, appSecret, botId, secret, colour, streaming",
        ),
        (
            "feishu",
            {"groupPolicy": "allowlist", "groups": ["oc_1"]},
            {"GROUP_POLICY": "disabled"},
            "shut",
        ),
        (
            "discord",
            {"groupPolicy": "allowlist", "guilds": {"1": {}}},
            {"ALLOWED_CHANNELS": "none"},
            "silent in all",
        ),
        ("slack", {"groupPolicy": "allowlist", "channels": ["C1"]}, {"ALLOWED_CHANNELS": "C1"}, ""),
        (
            "telegram",
            {"groupPolicy": "allowlist", "groups": {"*": {"enabled": False}}},
            {"ALLOWED_CHATS": "none"},
            "",
        ),
    ],
)
def test_access_is_never_wider_than_the_payloads(home, key, fields, variables, reason):
    credentials = dict.fromkeys(
        ("botToken", "appToken", "appId", "appSecret", "botId", "secret"), "credential"
    )
    assert not home.apply(injected({key: {**credentials, **fields}})).problems
    policy = {
        name.removeprefix(f"{key.upper()}_"): v for name, v in home.env.items() if v != "credential"
    }
    assert policy == variables
    assert reason in " ".join(home.outcome.channels[key].reasons)


@pytest.mark.parametrize(
    "token",
    ["a\nGATEWAY_ALLOW_ALL_USERS=true", "${HOME}", "ends\\", "xOPENAI_API_KEY=y", "tökén", ""],
)
def test_a_value_that_env_cannot_hold_is_refused_for_that_channel_alone(home, token):
    channels = {
        "discord": {"token": token},
        "telegram": TELEGRAM,
        "slack": {"enabled": False},
        "telegram-2": TELEGRAM,
    }
    (problem,) = home.apply(injected(channels)).problems
    assert problem.startswith("channel discord:")
    assert list(home.env) == ["TELEGRAM_BOT_TOKEN", "TELEGRAM_ALLOWED_USERS"]
    statuses = {key: channel.status for key, channel in home.outcome.channels.items()}
    assert statuses == {
        "discord": "error",
        "telegram": "configured",
        "slack": "disabled",
        "telegram-2": "unsupported",
    }


def task(schedule, message="Hi", **more):
    return injected(
        scheduled_tasks={"t": {"schedule": schedule, "payload": {"message": message}, **more}}
    )


def test_what_the_newest_server_sends(home):
    profile = {"format": "agent/clawmanager-profile@v1", "config": {"systemPrompt": "Review."}}
    newer = {
        "CLAWMANAGER_LLM_PROVIDER_MODELS": '["a/b"]',
        "CLAWMANAGER_LLM_CONTEXT_WINDOW": "32000",  # Hermes would refuse to start with it.
        "CLAWMANAGER_LLM_CONTEXT_WINDOWS": '{"auto": 0}',
        "CLAWMANAGER_HERMES_AGENTS_JSON": json.dumps(
            {"items": [{"id": 0, "type": "agent", "key": "reviewer", "content": profile}]}
        ),
    }
    delivery = {"mode": " Announce ", "channel": "telegram", "to": "7"}
    every = task({"kind": " EVERY ", "everyMs": 60_000}, delivery=delivery, sessionTarget="main")
    assert not home.apply({**LLM, **newer, **every}).problems
    assert (home.jobs[0]["schedule_display"], home.jobs[0]["deliver"]) == ("every 1m", "telegram:7")
    assert home.config["agent"]["personalities"] == {"reviewer": "Review."}
    assert home.config["providers"]["clawmanager"]["models"]["auto"] == {"context_length": 128000}
    home.apply(task({"kind": "Cron", "expr": "0 9 * * *"}, delivery={"mode": ""}))
    assert (home.jobs[0]["schedule_display"], home.jobs[0]["deliver"]) == ("0 9 * * *", "origin")


def test_a_shell_without_the_variables_removes_nothing(home):
    assert (
        cli(home.path, "apply", env={**EVERYTHING, "CLAWMANAGER_AGENT_INSTANCE_ID": "7"}).returncode
        == 0
    )
    before, refused = read_tree(home.path), cli(home.path, "apply")
    assert (refused.returncode, read_tree(home.path)) == (2, before)
    assert "lacks the container's" in refused.stderr


def test_a_disabled_channel_brings_no_displaced_token_back(home):
    write_tree(home.path, {".env": "TELEGRAM_BOT_TOKEN=older\n"})
    home.apply(injected({"telegram": TELEGRAM}))
    home.apply(injected({"telegram": {**TELEGRAM, "enabled": False}}))
    assert home.env == {}
