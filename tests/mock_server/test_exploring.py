"""What someone meets who tries the mock by hand."""

import re

import httpx
import pytest

from mock_server.launch import AgentProcess, clean_environment
from tests.support import MOCK, fake_hermes, wait_for
from tests.support.pod import ids_of
from tests.support.shared_python import open_folder


def test_an_action_must_be_posted(clawmanager):
    reply = httpx.get(f"{clawmanager.url}/_mock/inspect", trust_env=False)
    assert (reply.status_code, reply.headers["Allow"]) == (405, "POST")


def test_an_unknown_fault_lists_the_known_ones(clawmanager):
    with pytest.raises(ValueError, match=r'"bogus" is not one of status, .*drop_after'):
        clawmanager.fault("bogus")


def test_run_hosts_a_lite_pod(tenant_python):
    python, env = tenant_python
    with open_folder() as folder:
        hermes = fake_hermes(folder / "fake", python)
        command = [*MOCK, "run", "--pod", "--", str(python), "-P", "-m", "hermes_agent"]
        env = {**clean_environment(), **env, "HERMES_BIN": str(hermes), "TMPDIR": str(folder)}
        with AgentProcess(command, env, folder / "log") as run:
            url = wait_for(lambda: re.search(r"http://\S+", run.output()))[0]
            fields = {"instance_id": 7, **ids_of(7)}
            httpx.post(
                f"{url}/_mock/start_gateway", json=fields, trust_env=False
            ).raise_for_status()
            wait_for(lambda: "gw-7-1 is running" in run.output(), "the gateway")
            assert run.stop(patience=30) == 0
        assert not list(folder.glob("clawmanager-run-*"))
