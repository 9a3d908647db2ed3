"""Keeps a process of Hermes's from importing the SDKs of platforms that the home does not use.

Hermes imports every platform in its folder of plugins. So that process gets a folder of links, with
those left out. The dashboard and the desktop's terminal still see them all, and can set one up.
"""

import hashlib
import os
import tempfile
from collections.abc import Iterator
from contextlib import suppress
from pathlib import Path

from clawmanager_client.toolkit import EnvFile, FileError, UserFile, YamlFile
from hermes_agent.config.platforms import PLATFORMS
from hermes_agent.policy.sources import overlay_folder
from hermes_agent.process import installation

_VARIABLE = "HERMES_BUNDLED_PLUGINS"
_PREFIX = "hermes-plugins-"


def without_unused_platforms(home: Path) -> dict[str, str]:
    """Variables for a Hermes process. Empty if we cannot tell which platforms are unused."""
    code = installation.code_folder()
    inherited = os.environ.get(_VARIABLE, "")
    given = (_PREFIX not in inherited and inherited) or (code and code / "plugins")
    with suppress(FileError, OSError):
        if given and (unused := sorted(_unused(home))):
            return {_VARIABLE: str(_linked_copy(Path(given), unused))}
    return {}


def _unused(home: Path) -> Iterator[str]:
    folders = home, overlay_folder()
    configs = [YamlFile(folder / "config.yaml") for folder in folders]
    # Credentials may then come from a vault, or from another profile.
    has_vault = any(_is_set(config.get(()), ("secrets", "*", "enabled")) for config in configs)
    if has_vault or (home / ".op.env").exists() or any(home.glob("profiles/*")):
        return
    envs = [EnvFile(folder / ".env") for folder in folders]
    variables = {*os.environ, *(name for env in envs for name in env.names() if env.get(name))}
    variables |= {str(key) for config in configs for key in config.get(()) or ()}
    blocks = [c.get(key) for c in configs for key in (("platforms",), ("gateway", "platforms"))]
    named = f"{blocks} {UserFile(home / 'gateway.json').text}"
    for name, platform in PLATFORMS.items():
        starts = f"{platform.prefix}_", *platform.credentials
        has_block = any(
            c.get((name, key)) for c in configs for key in ("enabled", "token", "extra")
        )
        if not (has_block or name in named or any(v.startswith(starts) for v in variables)):
            yield name


def _is_set(value: object, key: tuple[str, ...]) -> bool:
    if not (key and isinstance(value, dict)):
        return bool(value) and not key
    inner = value.values() if key[0] == "*" else [value.get(key[0])]
    return any(_is_set(one, key[1:]) for one in inner)


def _linked_copy(plugins: Path, unused: list[str]) -> Path:
    kept = [path for path in sorted(plugins.iterdir()) if path.name != "platforms"]
    kept += [path for path in sorted((plugins / "platforms").iterdir()) if path.name not in unused]
    digest = hashlib.sha256(repr((os.geteuid(), kept)).encode()).hexdigest()[:16]
    copy = Path(tempfile.gettempdir(), f"{_PREFIX}{digest}")
    (copy / "platforms").mkdir(mode=0o755, parents=True, exist_ok=True)
    if copy.lstat().st_uid != os.geteuid():
        raise PermissionError("another user has made it")
    copy.chmod(0o755)
    for path in kept:
        with suppress(FileExistsError):
            (copy / path.relative_to(plugins)).symlink_to(path)
    return copy
