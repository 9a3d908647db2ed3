"""What ClawManager says of each model, and what it is told of the provider in use."""

import json

import pytest

from tests.support import LLM_KEY, llm_env, wait_for

URL = "http://127.0.0.1:9/api/v1/gateway/llm"


def described(models=("auto", "big", "small"), **facts):
    variables = {f"CLAWMANAGER_LLM_{name.upper()}": json.dumps(v) for name, v in facts.items()}
    return {**llm_env(URL, models), **variables}


def models(home):
    return home.config["providers"]["clawmanager"]["models"]


def test_each_models_facts_reach_hermes_and_a_withdrawn_one_goes(home):
    facts = {
        "context_windows": {"auto": 0, "big": 1_000_000, "small": 100_000, "clawmanager/big": 7},
        "vision": {"big": True, "small": False},
        "reasoning": {"auto": False, "big": True, "small": False},
        "reasoning_control": {"auto": "", "big": "deepseek-thinking", "small": "deepseek-thinking"},
    }
    assert not home.apply(described(**facts)).problems
    assert models(home) == {
        "auto": {"context_length": 128_000},
        "big": {"context_length": 1_000_000, "supports_vision": True},
        "small": {"context_length": 100_000, "supports_vision": False},
    }
    # Where the gateway cannot switch reasoning, it would pass the parameter on to be refused.
    assert home.config["agent"] == {"reasoning_overrides": {"small": "none"}}
    assert home.hermes.health()["llm"] == {"status": "ok", "reason": ""}

    home.edit("config.yaml", 'default: "auto"', "default: small")
    home.apply(described(("auto", "big"), **facts))
    assert (list(models(home)), "agent" in home.config) == (["auto", "big"], False)
    assert "does not offer the default model, small" in home.hermes.health()["llm"]["reason"]


def test_a_window_that_is_overstated_is_named(home):
    home.apply(described(context_windows={"auto": 100_000, "small": 32_000}))
    assert models(home)["small"] == {"context_length": 64_000}
    health = home.hermes.health()["llm"]
    assert (health["status"], "small has a context window of 32000" in health["reason"]) == (
        "warning",
        True,
    )
    home.edit("config.yaml", "  default:", "  context_length: 200000\n  default:")
    assert "gives auto a context_length of 200000" in home.hermes.health()["llm"]["reason"]


def test_the_users_own_window_beats_our_guess_but_not_the_servers_figure(home):
    mine = "providers: {clawmanager: {models: {auto: {context_length: 90000}}}}"
    (home.path / "config.yaml").write_text(mine)
    home.apply(described())
    assert models(home)["auto"] == {"context_length": 90_000}
    home.apply(described(context_windows={"auto": 70_000}))
    assert models(home)["auto"] == {"context_length": 70_000}


@pytest.mark.parametrize("text", ["{", "[1]", '{"auto": "200k"}', '{"auto": true}'])
def test_a_bad_description_is_named_and_the_gateway_is_used(home, text):
    (problem,) = home.apply({**described(), "CLAWMANAGER_LLM_CONTEXT_WINDOWS": text}).problems
    assert problem.startswith("CLAWMANAGER_LLM_CONTEXT_WINDOWS")
    assert models(home)["auto"] == {"context_length": 128_000}


@pytest.mark.clawmanager(dialect="2026-08")
def test_the_governance_page_learns_of_the_users_own_provider(world):
    def reported(status, url):
        def matches():
            info = world.runtime()["system_info"]
            return (info.get("llm_config_status"), info.get("llm_provider_base_url")) == (
                status,
                url,
            )

        world.health()
        wait_for(matches, f"{status} at {url}")
        return world.runtime()["system_info"]["llm_config_fingerprint"]

    world.start(llm_env(URL))
    fingerprints = {reported("gateway", URL)}
    own = "https://me:hunter2@llm.example:8443/key-in-path/v1?key=hunter2"
    for text, url in (
        ("model: {provider: anthropic}", None),
        (f"model: {{provider: custom, base_url: '{own}'}}", "https://llm.example:8443"),
        (
            "model: {provider: clawmanager}\nproviders: {clawmanager: {base_url: 'http://mine/v1'}}",
            "http://mine",
        ),
    ):
        (world.home / "config.yaml").write_text(text)
        fingerprints.add(reported("external", url))
    assert len(fingerprints) == 4
    sent = str(world.mock.requests("reportState"))
    assert not [secret for secret in ("hunter2", "key-in-path", LLM_KEY) if secret in sent]
