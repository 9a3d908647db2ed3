"""Which of the user's plugins Hermes will load, and why not the others."""

from collections.abc import Callable, Iterator, Mapping
from contextlib import suppress
from itertools import islice
from pathlib import Path
from typing import Any

from clawmanager_client.toolkit import FileError, YamlFile

_MOST = 50
_ENABLED = {"status": "enabled"}


def describe_plugins(home: Path, config: YamlFile | None) -> dict[str, Any]:
    """`config` is None if it cannot be read, and Hermes then enables nothing."""
    provider = config and config.get(("memory", "provider"))
    described = {}
    with suppress(OSError):
        for name, path in islice(_candidates(home / "plugins"), _MOST):
            reason, own_name = _why_not_loaded(name, path, config, provider), _own_name(path)
            entry = {"status": "error", "reason": reason} if reason else _ENABLED
            is_renamed = own_name not in (None, name) and "/" not in name
            described[name] = {**entry, "name": own_name} if is_renamed else entry
    return {"user": described, "memory_provider": provider or None}


def merge_loader_results(
    described: dict[str, Any], loaded: list[dict[str, Any]] | None, quote: Callable[[object], str]
) -> dict[str, Any]:
    """Only Hermes's own loader can tell whether a plugin's code runs."""
    if not loaded:
        return described
    by_key = {plugin["key"]: plugin for plugin in loaded}
    plugins: dict[str, Mapping[str, str]] = dict(described["user"])
    for name, entry in plugins.items():
        plugin = by_key.get(entry.get("name", name))
        if plugin is None or plugin["kind"] == "exclusive":  # A memory provider loads elsewhere.
            continue
        if plugin["enabled"]:
            plugins[name] = {key: entry[key] for key in entry.keys() - {"reason"}} | _ENABLED
        elif entry["status"] == "enabled":
            reason = f"Hermes cannot load it: {quote(plugin['error'])}"
            plugins[name] = {**entry, "status": "error", "reason": reason}
    return {**described, "user": plugins}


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
    if (own_name := _own_name(path)) is None:
        return "its plugin.yaml is not a YAML mapping"
    # Hermes knows it by the name in its manifest, or in a category by its path too.
    key = name if "/" in name else own_name

    def listed(section: str) -> bool:
        names = config and config.get(("plugins", section))
        return isinstance(names, list) and (key in names or own_name in names)

    if listed("disabled") or not listed("enabled"):
        return f"it is not enabled; run: hermes plugins enable {key}"
    return None


def _own_name(folder: Path) -> str | None:
    with suppress(FileError):
        manifest = folder.is_dir() and _manifest(folder)
        return str(YamlFile(manifest).get("name") or folder.name) if manifest else None
    return None
