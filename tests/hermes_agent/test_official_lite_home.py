"""Taking over a home that the official Lite agent of late 2026 wrote."""

import json

import pytest
import yaml

from hermes_agent.config import official_lite
from hermes_agent.config.wanted import KEY_VARIABLE
from tests.support import LLM_KEY, fake_hermes, llm_env, write_tree
from tests.support.official_home import URL


def marker(version):
    return {official_lite.MARKER: json.dumps({"schema_version": 1, "hermes_version": version})}


def test_its_providers_get_our_key_and_its_copies_of_the_token_go(home):
    theirs = {"base_url": URL, "key_env": "OPENAI_API_KEY", "api_key_env": "OPENAI_API_KEY"}
    own = {"base_url": "http://127.0.0.1:9", "key_env": "MY_KEY"}
    model = {"default": "old", "provider": "clawmanager-auto", "key_env": "OPENAI_API_KEY"}
    config = {"model": model, "providers": {"clawmanager-auto": theirs, "clawmanager-mine": own}}
    copies = "OPENAI_API_KEY", "CLAWMANAGER_LLM_API_KEY", "HERMES_DASHBOARD_BASIC_AUTH_PASSWORD"
    variables = "".join(f"{name}={LLM_KEY}\n" for name in copies) + "MY_KEY=mine\n"
    write_tree(home.path, {"config.yaml": yaml.dump(config), ".env": variables} | marker("0.22.5"))
    for _ in range(2):
        assert not home.apply(llm_env(URL)).problems
        providers = home.config["providers"]
        assert set(providers["clawmanager-auto"].values()) == {URL, KEY_VARIABLE}
        assert providers["clawmanager-mine"] == own
        assert home.config["model"] == {"default": "auto", "provider": "clawmanager"}
        assert home.env == {"MY_KEY": "mine", KEY_VARIABLE: LLM_KEY}


@pytest.mark.parametrize(
    ("written_for", "installed", "is_refused"),
    [("0.21.0", "0.22.5", True), ("0.22.5", "0.22.5", False), ("0.21.0", "0.21.0", False)],
)
def test_it_is_not_converted_unasked(tmp_path, monkeypatch, written_for, installed, is_refused):
    monkeypatch.setenv("HERMES_BIN", str(fake_hermes(tmp_path / "hermes", version=installed)))
    why = official_lite.why_not_upgraded(write_tree(tmp_path, marker(written_for)))
    assert bool(why and "Back it up" in why) == is_refused
