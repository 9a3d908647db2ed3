"""What a runtime, and so its model, may see of the agent's environment."""

import pytest

from clawmanager_client.agent import runtime_environment

GATEWAY = {"CLAWMANAGER_LLM_BASE_URL": "http://127.0.0.1:9/llm"}


@pytest.mark.parametrize(
    "name", ["CLAWMANAGER_LLM_API_KEY", "CLAWMANAGER_INSTANCE_TOKEN", "OPENAI_API_KEY"]
)
def test_the_platforms_key_goes_whatever_it_is_called(name):
    environ = {**GATEWAY, name: "the-key", "ITS_COPY": "the-key", "PATH": "/bin", "EMPTY": ""}
    assert runtime_environment(environ) == {"PATH": "/bin", "EMPTY": ""}


@pytest.mark.parametrize("platform", [{}, {**GATEWAY, "CLAWMANAGER_LLM_API_KEY": "the-key"}])
def test_the_users_own_openai_key_stays(platform):
    assert runtime_environment({**platform, "OPENAI_API_KEY": "mine"}) == {"OPENAI_API_KEY": "mine"}
