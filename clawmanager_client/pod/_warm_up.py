"""Fills Python's caches in the fork server, so that all tenants share them."""

import logging
import os
import tempfile
import threading
from collections.abc import Callable

import httpx

from clawmanager_client._base.variables import Variables
from clawmanager_client.agent._runtime import Runtime
from clawmanager_client.toolkit._pod_gateway import POD_SOCKET

_NEVER = "2100-01-01T00:00:00Z"
_ANY_REPLY = {
    "session_token": "none",
    "session_expires_at": _NEVER,
    "heartbeat_interval_seconds": 15,
    "command_poll_interval_seconds": 5,
    "server_time": _NEVER,
    "has_pending_command": False,
    "desired_power_state": "running",
    "command": None,
}


def warm_up(runtime: Callable[[Variables], Runtime]) -> None:
    """Run the agent once, in a scratch home and with no network. Call it in a `preload` module.

    A first run compiles patterns and fills Python's caches, which writes to pages all over the
    heap. Doing that before the fork saves each tenant 0.8 MB. `runtime` gets made-up variables.
    """
    logger = logging.getLogger("clawmanager")
    environ, handlers, level = dict(os.environ), logger.handlers, logger.level
    try:
        with tempfile.TemporaryDirectory() as home:
            # We are root, so the run must find neither the real runtime nor a folder of the pod's.
            os.environ.clear()
            os.environ["PATH"] = ""
            _run_once(runtime, home)
    except Exception as error:  # Tenants can do without it.
        logger.error("the warm-up failed, so each tenant takes more memory: %s", error)
    finally:
        os.environ.clear()
        os.environ.update(environ)
        logger.handlers = handlers
        logger.setLevel(level)


def _run_once(runtime: Callable[[Variables], Runtime], home: str) -> None:
    from clawmanager_client.agent._agent import Agent  # The pod agent has no use for it.

    environ = {
        "CLAWMANAGER_AGENT_ENABLED": "true",
        "CLAWMANAGER_AGENT_BASE_URL": "http://localhost",
        "CLAWMANAGER_AGENT_BOOTSTRAP_TOKEN": "none",
        "CLAWMANAGER_AGENT_INSTANCE_ID": "1",
        "CLAWMANAGER_AGENT_PERSISTENT_DIR": home,
        "CLAWMANAGER_AGENT_LOG_LEVEL": "error",
        POD_SOCKET: f"{home}/pod.sock",
        "CLAWMANAGER_LLM_BASE_URL": "http://localhost",
        "CLAWMANAGER_LLM_API_KEY": "igt_none",
        "CLAWMANAGER_LLM_MODEL": '["auto"]',
    }
    awaited = {"report", "inventory"}

    def answer(request: httpx.Request) -> httpx.Response:
        awaited.discard(request.url.path.rpartition("/")[2])
        if not awaited:
            agent.stop()
        return httpx.Response(200, json={"success": True, "message": "", "data": _ANY_REPLY})

    agent = Agent(
        runtime(Variables(environ)), environ=environ, transport=httpx.MockTransport(answer)
    )
    limit = threading.Timer(3, agent.stop)
    limit.start()
    agent.run()
    limit.cancel()
