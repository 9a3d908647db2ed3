"""A home as the official image's script leaves it."""

import hashlib
import json

import yaml

from tests.support import LLM_KEY, write_skill, write_tree

URL = "http://127.0.0.1:9/llm"
CHANNELS = {
    "telegram": {"botToken": "123456:official", "dmPolicy": "open", "allowFrom": ["*"]},
    "wecom": {"botId": "bot", "secret": "a b", "dmPolicy": "open", "allowFrom": ["*"]},
}
OWN_LINES = {"MY_KEY": "abc", "TELEGRAM_REACTIONS": "true", "TELEGRAM_HOME_CHANNEL": "5"}


def lay_out(home, second_root, seen_at=str):
    """`seen_at` gives a folder's path as the script saw it."""
    provider = {"base_url": URL, "key_env": "OPENAI_API_KEY", "models": {"auto": {}}}
    roots = [seen_at(write_skill(second_root / "notes").parent), seen_at(home / "skills")]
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
    write_tree(home, {name: json.dumps(record) for name, record in records.items()})
    env = "".join(f"{name}={value}\n" for name, value in variables.items())
    write_tree(home, {"config.yaml": yaml.safe_dump(config), ".env": env})
    write_skill(home / "skills/helper")
