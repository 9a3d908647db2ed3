"""Names the file and key from which Hermes takes a setting."""

import os
import re
from collections.abc import Iterator
from contextlib import suppress
from pathlib import Path

from clawmanager_client.toolkit import FileError, JsonFile, UserFile, Variables, YamlFile
from hermes_agent.config.platforms import Platform

_OTHER_NAMES = {"allowed_users": "allow_from", "group_allowed_users": "group_allow_from"}


def overlay_folder() -> Path:
    """An administrator's files here beat the user's."""
    return Variables().path("HERMES_MANAGED_DIR", default="/etc/hermes")


class Sources:
    """Each list here has the strongest first."""

    def __init__(self, home: Path) -> None:
        self._configs: dict[str, YamlFile | JsonFile] = {}
        self._envs: dict[str, str] = {}
        for folder, label in ((overlay_folder(), f"{overlay_folder()}/"), (home, "")):
            with suppress(FileError):
                self._configs[f"{label}config.yaml"] = YamlFile(folder / "config.yaml")
            with suppress(FileError):
                self._envs[f"{label}.env"] = UserFile(folder / ".env").text
        with suppress(FileError):
            self._configs["gateway.json"] = JsonFile(home / "gateway.json")

    def of_key(self, platform: Platform, key: str) -> str | None:
        return next(self._places(platform, key), None)

    def of_variable(self, platform: Platform, name: str) -> str:
        # Not at the start of a line only: Hermes splits two entries that were glued together.
        entry = re.compile(rf"""^[^#\r\n]*{name}[ \t]*=[ \t]*["']?[^\s"']""", re.MULTILINE)
        for label, text in self._envs.items():
            if entry.search(text):
                return f"{name} in {label}"
        if os.environ.get(name):
            return f"{name} in the container's environment"
        key = name.removeprefix(f"{platform.prefix}_").lower()
        places = (self.of_key(platform, k) for k in (key, _OTHER_NAMES.get(key, key), name))
        return next(filter(None, places), f"the lack of {name} in .env")

    def _places(self, platform: Platform, key: str) -> Iterator[str]:
        blocks = [
            (platform.name,),
            ("platforms", platform.name),
            ("gateway", "platforms", platform.name),
        ]
        paths = [(*block, *extra, key) for extra in ((), ("extra",)) for block in blocks]
        for label, file in self._configs.items():
            for path in [*paths, (key,)] if key == "require_mention" or key.isupper() else paths:
                if file.get(path) is not None and not (key == "enabled" and file.get(path)):
                    yield f"{'.'.join(path)} in {label}"
