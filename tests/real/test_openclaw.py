"""The OpenClaw example with the real package, which must be on PATH."""

import subprocess

import pytest

from mock_server.launch import clean_environment
from tests.e2e.test_examples import drive_openclaw


@pytest.mark.timeout(900)
def test_the_example(world):
    # No announcements on the local network.
    drive_openclaw(world, {"OPENCLAW_DISABLE_BONJOUR": "1"}, timeout=200)
    print("version", version := world.runtime()["openclaw_version"])
    env = {**clean_environment(), "HOME": str(world.home), "OPENCLAW_LLM_KEY": "x"}

    def ask(*arguments):
        return subprocess.check_output(["openclaw", *arguments], env=env, text=True)

    assert version in ask("--version")
    assert "About wx" in ask("skills", "list", "--json")
    assert "auto/GPT 4.1" in ask("models", "list", "--json")
