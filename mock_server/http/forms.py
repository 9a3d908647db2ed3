"""Reads a multipart form, with its one file streamed to disk."""

from contextlib import suppress
from typing import IO

from aiohttp import BodyPartReader, web
from aiohttp.http_exceptions import BadHttpMessage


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
