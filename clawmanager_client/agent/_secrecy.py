"""Keeps the agent's secrets from the runtime, whose model can run any command."""

import os
from collections.abc import Mapping

_AGENT_ONLY = ("CLAWMANAGER_", "MINIO_", "RUNTIME_AGENT_")
_KEY_ALIASES = ("CLAWMANAGER_LLM_API_KEY", "CLAWMANAGER_INSTANCE_TOKEN")
_PR_SET_DUMPABLE = 4


def runtime_environment(environ: Mapping[str, str] | None = None) -> dict[str, str]:
    """The environment without the agent's secrets, since a model's tools can read it.

    The LLM key goes too, under any name. Hand it over once its provider is configured.
    """
    environ = os.environ if environ is None else environ
    keys = {environ.get(name, "").strip() for name in _KEY_ALIASES} - {""}
    return {
        name: value
        for name, value in environ.items()
        if not name.startswith(_AGENT_ONLY) and value.strip() not in keys
    }


def hide_own_memory() -> None:
    """Keep the same user's other programs out of our /proc/<pid>/environ and memory."""
    import ctypes

    if prctl := getattr(ctypes.CDLL(None), "prctl", None):
        prctl(_PR_SET_DUMPABLE, 0, 0, 0, 0)
