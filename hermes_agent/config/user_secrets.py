"""Has the user's own secrets masked too, since Hermes echoes them in its errors."""

import re
from pathlib import Path

from clawmanager_client.toolkit import CachedFile, register_secrets
from hermes_agent.config.values import read_json, read_setting, read_variables

# Long, of letters and digits, and neither a path nor an address: a key, whatever it is called.
_KEY = re.compile(r"(?=.*\d)(?=.*[a-zA-Z])\w[\w+/=.-]{19,}")


class UserSecrets:
    def __init__(self, home: Path) -> None:
        self._files = [
            *(CachedFile(home / name, _register_env) for name in (".env", ".op.env")),
            CachedFile(home / "auth.json", lambda path: register_secrets(read_json(path))),
            CachedFile(home / "gateway.json", lambda path: register_secrets(read_json(path))),
            CachedFile(home / "config.yaml", lambda path: register_secrets(read_setting(path))),
        ]

    def refresh(self) -> None:
        """Call it before any text of Hermes's is passed on."""
        for file in self._files:
            file.get()


def _register_env(path: Path) -> None:
    register_secrets(values := read_variables(path))
    unnamed = [v for k, v in values.items() if _KEY.fullmatch(v) and "MODEL" not in k]
    register_secrets(unnamed, secret=True)
