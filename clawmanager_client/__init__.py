"""A client for ClawManager's Agent Control Plane.

`Client` and `AsyncClient` speak the protocol. For a whole agent, see `clawmanager_client.agent`.
"""

from clawmanager_client._client import AsyncClient, Client
from clawmanager_client._errors import (
    AuthenticationError,
    ClawManagerError,
    ProtocolError,
    RejectedError,
    SettingsError,
    UnavailableError,
)
from clawmanager_client._settings import Settings
from clawmanager_client._version import __version__
from clawmanager_client.skills._files import content_md5

__all__ = [
    "AsyncClient",
    "AuthenticationError",
    "ClawManagerError",
    "Client",
    "ProtocolError",
    "RejectedError",
    "Settings",
    "SettingsError",
    "UnavailableError",
    "__version__",
    "content_md5",
]
