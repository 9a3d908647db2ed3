"""Builds that must fail, with a message that says why."""

import pytest

pytestmark = pytest.mark.timeout(1800)


def test_a_misspelt_part(engine):
    with pytest.raises(AssertionError, match="LEAVE_OUT names chrome, but"):
        engine.build("programs", "misspelt", LEAVE_OUT="node,chrome")
