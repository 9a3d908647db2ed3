"""Keeps the agent's secrets from the runtime, whose model can run any command."""

from collections.abc import Iterator, Mapping
from contextlib import contextmanager

from clawmanager_client._base.libc import GET_DUMPABLE, SET_DUMPABLE, prctl
from clawmanager_client._base.variables import Variables

LLM_KEY_NAMES = ("CLAWMANAGER_LLM_API_KEY", "CLAWMANAGER_INSTANCE_TOKEN", "OPENAI_API_KEY")
_AGENT_ONLY = ("CLAWMANAGER_", "MINIO_", "RUNTIME_AGENT_")


def runtime_environment(environ: Mapping[str, str] | None = None) -> dict[str, str]:
    """The environment without the agent's secrets, since a model's tools can read it.

    The LLM key goes too, under any name. Hand it over once its provider is configured.
    """
    env = Variables(environ)
    keys = _platform_keys(env)
    return {
        name: value
        for name, value in env.environ.items()
        if not name.startswith(_AGENT_ONLY) and env.text(name, default="") not in keys
    }


def _platform_keys(env: Variables) -> set[str]:
    """`OPENAI_API_KEY` is the user's own, unless it is the only key for the platform's LLM."""
    *ours, openai = (env.text(name, default="") for name in LLM_KEY_NAMES)
    stands_in = not any(ours) and env.text("CLAWMANAGER_LLM_BASE_URL", default="")
    return ({openai} if stands_in else set(ours)) - {""}


@contextmanager
def hiding_own_memory() -> Iterator[None]:
    """Keep the same user's other programs out of our /proc/<pid>/environ and memory."""
    before = prctl(GET_DUMPABLE)
    prctl(SET_DUMPABLE, 0)
    try:
        yield
    finally:
        prctl(SET_DUMPABLE, before)
