"""Which of the user's plugins Hermes will load, and why not the others."""

from collections.abc import Iterator
from contextlib import suppress
from itertools import islice
from pathlib import Path
from typing import Any

import yaml

from clawmanager_client.toolkit import YamlFile

_MOST = 50


def describe_plugins(home: Path, config: YamlFile | None) -> dict[str, Any]:
    """`config` is None if it cannot be read, and Hermes then enables nothing."""
    provider = config and config.get(("memory", "provider"))
    described = {}
    with suppress(OSError):
        for name, path in islice(_candidates(home / "plugins"), _MOST):
            reason = _why_not_loaded(name, path, config, provider)
            described[name] = (
                {"status": "error", "reason": reason} if reason else {"status": "enabled"}
            )
    return {"user": described, "memory_provider": provider or None}


def _candidates(root: Path) -> Iterator[tuple[str, Path]]:
    for path in _visible(root):
        inner = [] if path.is_file() or _manifest(path) else list(filter(_manifest, _visible(path)))
        for plugin in inner or [path]:  # A folder of plugins is a category.
            yield str(plugin.relative_to(root)), plugin


def _visible(folder: Path) -> list[Path]:
    paths = (path for path in folder.iterdir() if not path.name.startswith((".", "__")))
    return sorted(path for path in paths if path.is_dir() or path.suffix == ".py")


def _manifest(folder: Path) -> Path | None:
    return next((f for f in (folder / "plugin.yaml", folder / "plugin.yml") if f.is_file()), None)


def _why_not_loaded(name: str, path: Path, config: YamlFile | None, provider: Any) -> str | None:
    if path.is_file():
        return "a flat .py file is never loaded; make it a folder with plugin.yaml and __init__.py"
    manifest = _manifest(path)
    if manifest is None and name != provider:
        return "it has no plugin.yaml manifest"
    if not (path / "__init__.py").is_file():
        return "it has no __init__.py"
    if manifest is None or name == provider:
        return None
    try:
        names = {name, str(yaml.safe_load(manifest.read_bytes()[:65536]).get("name") or name)}
    except (OSError, yaml.YAMLError, AttributeError, ValueError, RecursionError):
        return "its plugin.yaml is not a YAML mapping"

    def listed(section: str) -> bool:
        return bool(config and any(config.get(("plugins", section, "[]", n)) for n in names))

    if listed("disabled") or not listed("enabled"):
        return f"it is not enabled; run: hermes plugins enable {name}"
    return None
