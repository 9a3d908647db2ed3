"""One request to another process of ours: a line of JSON, answered by another."""

import json
import socket
from collections.abc import Mapping
from typing import Any


def ask_over_socket(address: str, request: Mapping[str, object], seconds: float) -> dict[str, Any]:
    """Raises `OSError`, or `ValueError` if no whole answer comes."""
    with socket.socket(socket.AF_UNIX) as connection:
        connection.settimeout(seconds)
        connection.connect(address)
        connection.sendall(f"{json.dumps(request)}\n".encode())
        with connection.makefile("rb") as lines:
            return dict(json.loads(lines.readline()))
