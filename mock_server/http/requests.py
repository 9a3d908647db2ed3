"""Reads the parts of a request: its JSON, an id in its path, or a form with one file."""

import re
from contextlib import suppress
from typing import IO

from aiohttp import BodyPartReader, web
from aiohttp.http_exceptions import BadHttpMessage

from mock_server import go_json
from mock_server.common import Json, Refusal
from mock_server.contract import Operation

OPERATION = web.RequestKey("operation", Operation)


async def read_body(request: web.Request) -> Json:
    return go_json.decode(await request.read(), request[OPERATION].request_schema or {})


def path_id(request: web.Request, message: str, name: str = "id") -> int:
    text = request.match_info[name]
    if not re.fullmatch(r"[+-]?[0-9]{1,19}", text) or not -(2**63) <= int(text) < 2**63:
        raise Refusal(400, message)
    return int(text)


async def read_form(request: web.Request, file: IO[bytes]) -> tuple[dict[str, str], str | None]:
    """Returns the text fields, and the name of the `file` part if there was a whole one."""
    form: dict[str, str] = {}
    filename = None
    with suppress(AssertionError, BadHttpMessage, KeyError, RuntimeError, ValueError):
        async for part in await request.multipart():
            if not isinstance(part, BodyPartReader):
                continue
            if part.filename and part.name == "file" and not filename:
                filename = part.filename
                while chunk := await part.read_chunk(1 << 20):
                    file.write(chunk)
            elif part.name and not part.filename:
                form.setdefault(part.name, (await part.read()).decode(errors="replace"))
        return form, filename
    return form, None
