"""Which problems follow from a report's health."""

import pytest

from clawmanager_client._wire.verdict import problems_in, verdict_of
from mock_server.contract import schema_breaches

REFUSED = {"status": "error", "reason": "the token was refused"}
TYPO = "config.yaml is not YAML, at line 3"


@pytest.mark.parametrize(
    ("health", "expected"),
    [
        ({"agent": "ok", "channels": {"a": {"status": "connected"}}, "x_process": "starting"}, []),
        ({"x_process": "stopped", "desired_power_state": "stopped"}, []),
        (
            {
                "channels": {"a": {"status": "error", "reason": "botToken is empty; it runs on"}},
                "bootstrap_config": "error",
                "bootstrap_errors": ["channel a: botToken is empty"],
            },
            ["error channel_failed channel a"],
        ),
        ({"skills": "error"}, ["error skills_not_reported skills"]),
        ({"x_process": "stopped"}, ["warning runtime_stopped gateway"]),
        (
            {"channels": {"a": REFUSED, "b": REFUSED}, "access_policy": "error"},
            ["error channel_failed channel a", "error channel_failed channel b"],
        ),
        (
            {
                "x_process": "error",
                "x_process_detail": f"invalid configuration: {TYPO}",
                "bootstrap_config": "error",
                "bootstrap_errors": [f"nothing was applied: {TYPO}", "a payload is not JSON"],
                "config_file": {"status": "error", "reason": TYPO},
            },
            ["error config_file_broken config", "error config_not_applied config"],
        ),
        (
            {"skills": "warning", "skill_problems": {"x": "no name"}, "queue": REFUSED},
            ["error queue queue", "warning skill_broken skill x"],
        ),
        ({"Odd Name": "error", "list": [{}], "team": {"status": {}}}, ["error other Odd Name"]),
        ({"channels": {"a": {"status": "unsupported"}}}, ["warning channel_failed channel a"]),
        (
            {"channels": dict.fromkeys(range(99), REFUSED)},
            [f"error channel_failed channel {n}" for n in range(20)],
        ),
    ],
)
def test_problems(health, expected):
    verdict = verdict_of(problems_in(health))
    assert [f"{p['severity']} {p['code']} {p['subject']}" for p in verdict["problems"]] == expected
    assert verdict["status"] == (expected[0].split()[0] if expected else "ok")
    assert schema_breaches("agent", "HealthVerdict", verdict) == []
