"""Says which extra to install, in place of an ImportError from deep inside."""

import sys
from importlib.util import find_spec

_MODULES = {
    "agent": ("dotenv", "psutil", "yaml"),
    "fleet": ("prometheus_client",),
    "mock": ("aiohttp", "jsonschema_rs", "markdown_it", "psutil", "yaml"),
    "pod": ("aiohttp", "prometheus_client", "psutil", "yaml"),
    "s3": ("minio",),
    "skills-api": ("aiohttp", "minio", "psutil", "yaml"),
    "team": ("redis",),
}


def missing_extra(extra: str) -> str | None:
    """A message, if a package of the extra is absent."""
    for module in _MODULES[extra]:
        try:
            found = find_spec(module) is not None
        except ImportError:
            found = False
        if not found:
            return (
                f"this needs the '{extra}' extra ({module} is missing): install "
                f"clawmanager-client[{extra}], for example with pip install '.[{extra}]' in a clone"
            )
    return None


def require_extra(extra: str) -> None:
    if message := missing_extra(extra):
        print(f"error: {message}", file=sys.stderr)
        raise SystemExit(2)
