"""What a runtime needs to be a Team's worker. Being one needs the `team` extra.

`TOOLS` lists the model's tools, each with a `name`, a `description` and its `parameters` as a JSON
Schema.
"""

from clawmanager_client.team._settings import socket_path
from clawmanager_client.team._turn_runner import TOOLS, Turn

__all__ = ["TOOLS", "Turn", "socket_path"]
