"""A stand-in for ClawManager. It needs the `mock` extra, and only `MockServer` is public."""

from typing import TYPE_CHECKING

if TYPE_CHECKING:
    from mock_server.server import MockServer

__all__ = ["MockServer"]


def __getattr__(name: str) -> object:
    # Every pytest run loads our plugin, so importing this package has to cost nothing.
    if name != "MockServer":
        raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
    from clawmanager_client._extras import missing_extra

    if message := missing_extra("mock"):
        raise ImportError(message)
    from mock_server.server import MockServer

    return MockServer
