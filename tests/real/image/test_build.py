"""Builds that must fail, with a message that says why."""

import pytest

pytestmark = pytest.mark.timeout(1800)


@pytest.mark.variant
def test_a_hermes_in_which_our_plugin_does_not_work(engine, repository):
    with pytest.raises(AssertionError, match="in this Hermes: Hermes never calls post_api_request"):
        engine.build("hermes", "incompatible", HERMES_SOURCE=f"{repository}#incompatible")


def test_a_misspelt_part(engine):
    with pytest.raises(AssertionError, match="LEAVE_OUT names chrome, but"):
        engine.build("programs", "misspelt", LEAVE_OUT="node,chrome")
