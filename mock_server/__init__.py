"""A stand-in for ClawManager. It needs the `mock` extra, and only `MockServer` is public."""

from typing import TYPE_CHECKING

if TYPE_CHECKING:
    from mock_server.server import MockServer

__all__ = ["MockServer"]


def __getattr__(name: str) -> object:
    # Loaded late, so that `--help` starts at once and a missing extra gets a message.
    if name != "MockServer":
        raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
    from clawmanager_client._base.extras import missing_extra

    if message := missing_extra("mock"):
        raise ImportError(message)
    from mock_server.server import MockServer

    return MockServer
