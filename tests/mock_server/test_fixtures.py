import sys

import pytest


def test_a_crashed_agent_fails_a_wait_at_once_with_its_output(clawmanager, clawmanager_agent):
    clawmanager_agent([sys.executable, "-c", "import missing_module"])
    with pytest.raises(pytest.fail.Exception, match=r"code 1:[\s\S]*missing_module"):
        clawmanager.wait_until_online(timeout=600)


def test_an_unknown_kind_cannot_be_injected(clawmanager):
    with pytest.raises(ValueError, match="tasks is not one of"):
        clawmanager.injected(tasks={})
