"""A worker on a Team's bus, for any runtime. `TeamWorker` needs the `team` extra."""

from typing import TYPE_CHECKING

from clawmanager_client._base.lazy import lazy_exports

if TYPE_CHECKING:
    from clawmanager_client.team._settings import socket_path
    from clawmanager_client.team._worker import TeamWorker
else:
    __getattr__ = lazy_exports(
        __name__, {"team._settings": "socket_path", "team._worker": "TeamWorker"}
    )

__all__ = ["TeamWorker", "socket_path"]
