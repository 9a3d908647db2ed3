"""A client for ClawManager's Agent Control Plane.

`Client` and `AsyncClient` speak the protocol. For a whole agent, see `clawmanager_client.agent`.
"""

from typing import TYPE_CHECKING

from clawmanager_client._base.lazy import lazy_exports

if TYPE_CHECKING:
    from clawmanager_client._base.errors import AuthenticationError as AuthenticationError
    from clawmanager_client._base.errors import ClawManagerError as ClawManagerError
    from clawmanager_client._base.errors import ProtocolError as ProtocolError
    from clawmanager_client._base.errors import RejectedError as RejectedError
    from clawmanager_client._base.errors import SettingsError as SettingsError
    from clawmanager_client._base.errors import UnavailableError as UnavailableError
    from clawmanager_client._version import __version__ as __version__
    from clawmanager_client._wire.client import AsyncClient as AsyncClient
    from clawmanager_client._wire.client import Client as Client
    from clawmanager_client._wire.payloads import payload_of as payload_of
    from clawmanager_client._wire.settings import Settings as Settings
    from clawmanager_client.skills._files import content_md5 as content_md5
else:
    __all__, __getattr__ = lazy_exports(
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
