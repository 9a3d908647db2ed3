"""The group bots of DingTalk, WeCom and Feishu take only a body of their own."""

import re
from collections.abc import Iterator
from typing import Any

_FEISHU = "/open-apis/bot/v2/hook/"
# By the path of the address, since private installations have hosts of their own. Feishu's limit of
# 20 KB is for the whole body, in which JSON may double a text's length.
_MOST_BYTES = {"/robot/send": 15_000, "/cgi-bin/webhook/send": 2048, _FEISHU: 9000}


def bot_messages(address: str, text: str) -> list[dict[str, Any]]:
    """The bodies to post, in order. There are none if it is no such bot."""
    path = re.sub(r"^\w+://[^/?#]*|[?#].*", "", address)
    path = _FEISHU if path.startswith(_FEISHU) else path
    parts = _split(text, _MOST_BYTES[path]) if path in _MOST_BYTES else ()
    if path == _FEISHU:
        return [{"msg_type": "text", "content": {"text": part}} for part in parts]
    return [{"msgtype": "text", "text": {"content": part}} for part in parts]


def _split(text: str, most_bytes: int) -> Iterator[str]:
    """At a line's end, where there is one in the second half."""
    start = 0
    while start < len(text):
        part = text[start : start + most_bytes].encode()[:most_bytes].decode(errors="ignore")
        if start + len(part) < len(text) and (end := part.rfind("\n")) > len(part) // 2:
            part = part[: end + 1]
        start += len(part)
        if part.strip():
            yield part
