"""`doctor --bundle` writes what a maintainer would ask for. It holds no secret and no chat."""

import json
import os
import platform
import re
from collections.abc import Callable, Mapping, Sequence
from contextlib import suppress
from dataclasses import asdict
from pathlib import Path
from typing import Any

from clawmanager_client._base.text import scrub
from clawmanager_client._version import __version__
from clawmanager_client.agent._home.records import read_status
from clawmanager_client.cli._context import Context
from clawmanager_client.toolkit._finding import Finding

Details = Callable[[Context], Mapping[str, Any]]

_LOG_LINES = 500
_VARIABLES = re.compile(r"CLAWMANAGER_|MINIO_|OPENAI_|SSL_|\w+_proxy$", re.IGNORECASE)


def write(path: Path, context: Context, findings: Sequence[Finding], more: Details | None) -> None:
    runtime = context.runtime
    prefix = f"{runtime.name.upper()}_"
    store = context._scanned_store
    bundle = {
        "versions": {
            "agent": __version__,
            "runtime": f"{runtime.name} {runtime.status().version}",
            "python": platform.python_version(),
            "system": platform.platform(),
        },
        "findings": list(map(asdict, findings)),
        "status": read_status(runtime.state_dir),
        "variables_set": sorted(
            n for n in os.environ if _VARIABLES.match(n) or n.startswith(prefix)
        ),
        "skills": [
            {"path": s.path, "name": s.name, "problem": store.problems.get(s.identifier)}
            for s in store.skills
        ],
        "runtime": more(context) if more else {},
        "log": _log_lines(runtime.state_dir),
    }
    with open(path, "w", opener=lambda name, flags: os.open(name, flags, 0o600)) as file:
        print(json.dumps(scrub(bundle), indent=2), file=file)


def _log_lines(state_dir: Path) -> list[str]:
    with suppress(OSError):
        return (state_dir / "logs/agent.log").read_text(errors="replace").splitlines()[-_LOG_LINES:]
    return []
