"""A client for ClawManager's Agent Control Plane.

`Client` and `AsyncClient` speak the protocol. For a whole agent, see `clawmanager_client.agent`.
"""

from typing import TYPE_CHECKING

from clawmanager_client._base.lazy import lazy_exports

if TYPE_CHECKING:
    from clawmanager_client._base.errors import (
        AuthenticationError,
        ClawManagerError,
        ProtocolError,
        RejectedError,
        SettingsError,
        UnavailableError,
    )
    from clawmanager_client._version import __version__
    from clawmanager_client._wire.client import AsyncClient, Client
    from clawmanager_client._wire.payloads import payload_of
    from clawmanager_client._wire.settings import Settings
    from clawmanager_client.skills._files import content_md5
else:
    __getattr__ = lazy_exports(
        __name__,
        {
            "_base.errors": "AuthenticationError ClawManagerError ProtocolError RejectedError "
            "SettingsError UnavailableError",
            "_version": "__version__",
            "_wire.client": "AsyncClient Client",
            "_wire.payloads": "payload_of",
            "_wire.settings": "Settings",
            "models": "models",
            "skills._files": "content_md5",
        },
    )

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
    "payload_of",
]
