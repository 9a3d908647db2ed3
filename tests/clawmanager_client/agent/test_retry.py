from types import SimpleNamespace

import pytest

from clawmanager_client import ClawManagerError, UnavailableError
from clawmanager_client.agent._commands.job import Job


@pytest.mark.parametrize(
    ("status", "reasons", "tries"),
    [
        (500, ["no such column"], 12),
        (500, ["one fault", "another"], 30),
        (500, ["skill scanner failed: dial tcp 127.0.0.1:8000: connect: refused"], 30),
        (503, ["busy"], 30),
    ],
)
def test_the_same_500_ends_a_command_early_unless_it_may_pass(status, reasons, tries):
    calls = []

    def call(timeout):
        calls.append(timeout)
        if len(calls) == 30:
            raise ClawManagerError(f"the time is up: {reasons[0]}")
        raise UnavailableError(reasons[len(calls) % len(reasons)], status=status)

    command = SimpleNamespace(command_type="collect_skill_package", idempotency_key="")
    deadline = SimpleNamespace(remaining=lambda: 600, sleep=lambda *_: None)
    with pytest.raises(ClawManagerError, match=reasons[0]):
        Job(SimpleNamespace(command=command, notes={}), None, deadline).retry(call)
    assert len(calls) == tries
