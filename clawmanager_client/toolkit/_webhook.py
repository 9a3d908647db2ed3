"""Posts JSON to an address that a user gave."""

import json
import re
from collections.abc import Mapping
from typing import Any

import httpx

from clawmanager_client._base.errors import RejectedError, SettingsError, UnavailableError
from clawmanager_client._wire.outside import send

# WeCom is busy or over its rate, and then the same for DingTalk and Feishu.
_PASSING_CODES = {-1, 45009, 45033, 130101, 410100, 11232}


def post_webhook(url: str, body: Any, headers: Mapping[str, str] | None = None) -> None:
    """Post `body` as JSON, once, within 30 s, through the environment's proxy.

    Raises `UnavailableError` if it is worth trying again, and `RejectedError` if not. A 200 whose
    JSON reports a failure, as chat bots answer, counts as one. No redirect is followed, and no
    error holds the address, since that is often the secret.
    """
    try:
        request = httpx.Request("POST", url, json=body, headers=headers)
        response, reply = send(request, 30)
    except SettingsError as error:
        raise UnavailableError(error.reason) from None
    except (httpx.InvalidURL, UnicodeError):
        raise RejectedError("its address is not valid") from None
    if (status := response.status_code) >= 300:
        may_pass = status >= 500 or status in (408, 425, 429)
        raise (UnavailableError if may_pass else RejectedError)(f"it answered {status}")
    _check_reply(reply, to_feishu=isinstance(body, Mapping) and "msg_type" in body)


def _check_reply(reply: bytes, *, to_feishu: bool) -> None:
    try:
        fields = json.loads(reply)
    except (ValueError, RecursionError):
        return
    if not isinstance(fields, dict):
        return
    for name in ("errcode", "code"):
        text = str(fields.get(name))
        code = int(text) if re.fullmatch(r"-?[0-9]{1,18}", text) else 0
        # Other services mean success by a `code` of 1, 200 or 20000.
        if code and (name == "errcode" or to_feishu or 400 <= code < 600):
            may_pass = code in _PASSING_CODES or (name == "code" and 500 <= code < 600)
            raise (UnavailableError if may_pass else RejectedError)(f"it answered {name} {code}")
    for name in ("ok", "success"):
        if fields.get(name) is False:
            raise RejectedError(f"it answered {name}: false")
