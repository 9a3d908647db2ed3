"""The fixtures under their first name, for `pytest -p mock_server.pytest_plugin`."""

from pytest_clawmanager import (
    clawmanager,
    clawmanager_agent,
    clawmanager_env,
    clawmanager_home,
    pytest_configure,
)

__all__ = [
    "clawmanager",
    "clawmanager_agent",
    "clawmanager_env",
    "clawmanager_home",
    "pytest_configure",
]
