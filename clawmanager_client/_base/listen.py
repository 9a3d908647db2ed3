"""Starts an aiohttp server."""

import logging

from aiohttp import web

from clawmanager_client._base.errors import SettingsError


async def listen(
    app: web.Application, host: str, port: int, *, shutdown_seconds: float
) -> web.AppRunner:
    quiet = logging.getLogger("clawmanager.http")
    quiet.disabled = True  # aiohttp would log a malformed request whole, with its token.
    runner = web.AppRunner(app, access_log=None, logger=quiet, shutdown_timeout=shutdown_seconds)
    await runner.setup()
    try:
        await web.TCPSite(runner, host, port, backlog=512).start()
    except OSError as error:
        raise SettingsError(f"cannot listen on {host}:{port}: {error.strerror}") from None
    return runner
