"""Posts JSON to an address that a user gave."""

from collections.abc import Mapping
from typing import Any

import httpx

from clawmanager_client._base.errors import RejectedError, UnavailableError
from clawmanager_client._wire.outside import request_status


def post_webhook(url: str, body: Any, headers: Mapping[str, str] | None = None) -> None:
    """Post `body` as JSON, once, within 30 s, through the environment's proxy.

    Raises `UnavailableError` if it is worth trying again, and `RejectedError` if not. No redirect
    is followed, and no error holds the address, since that is often the secret.
    """
    try:
        status = request_status(httpx.Request("POST", url, json=body, headers=headers), 30)
    except (httpx.InvalidURL, UnicodeError):
        raise RejectedError("its address is not valid") from None
    if status >= 300:
        may_pass = status >= 500 or status in (408, 425, 429)
        raise (UnavailableError if may_pass else RejectedError)(f"it answered {status}")
