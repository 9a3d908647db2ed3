"""The Hermes part of a state report's `health`."""

import time
from collections.abc import Mapping
from pathlib import Path
from typing import Any

from clawmanager_client.toolkit import CachedFile, FileError, YamlFile, is_listening
from hermes_agent.config.apply import Outcome
from hermes_agent.config.channels import CREDENTIALS, MappedChannel
from hermes_agent.config.env_file import EnvFile
from hermes_agent.config.wanted import PLUGIN
from hermes_agent.plugins import describe_plugins

_PLUGIN_SECONDS = 60


class Health:
    def __init__(self, home: Path, desktop_port: int) -> None:
        self._home = home
        self._desktop_port = desktop_port
        self._config = CachedFile(home / "config.yaml", _read_config)
        self._credentials = CachedFile(home / ".env", _platforms_with_credentials)
        self._usage = CachedFile[dict[str, Any]](home / "plugins" / PLUGIN / "usage.json")
        self._plugin_folder = CachedFile(home / "plugins", lambda _: object())
        self._plugins: tuple[object, dict[str, Any]] = (None, {})

    def describe(self, outcome: Outcome | None, live: Mapping[str, Any] | None) -> dict[str, Any]:
        """`live` is what a running gateway says of its platforms."""
        config = self._config.get()
        health: dict[str, Any] = {
            "hermes_config": str(config) if isinstance(config, FileError) else "ok",
            "plugins": self._describe_plugins(config if isinstance(config, YamlFile) else None),
            "usage": self._usage.get().get("data", ""),
        }
        if self._desktop_port:
            health["desktop"] = "ok" if is_listening(self._desktop_port) else "error"
        if outcome is not None:
            health["channels"] = {
                key: self._channel(channel, live) for key, channel in outcome.channels.items()
            }
            tasks = {key: _entry(task.status, task.reasons) for key, task in outcome.tasks.items()}
            health.update(scheduled_tasks=tasks or "", agents=outcome.agents or "")
        return health

    def _channel(self, channel: MappedChannel, live: Mapping[str, Any] | None) -> dict[str, str]:
        if channel.status != "configured":
            return _entry(channel.status, channel.reasons)
        entry = (live or {}).get(channel.platform or "", {})
        if channel.platform not in self._credentials.get():
            status, reason = "error", "its credentials are no longer in .env"
        elif entry.get("state") == "connected":
            status, reason = "connected", ""
        elif entry.get("error_message") or entry.get("state") in ("retrying", "fatal"):
            status, reason = "error", str(entry.get("error_message") or entry["state"])[:300]
        elif live is None:
            status, reason = "configured", "the gateway is not running"
        else:
            status, reason = "configured", "the gateway has not connected it"
        return _entry(status, [reason, *channel.reasons])

    def _describe_plugins(self, config: YamlFile | None) -> dict[str, Any]:
        occasion = config, self._plugin_folder.get(), time.monotonic() // _PLUGIN_SECONDS
        if occasion != self._plugins[0]:
            self._plugins = occasion, describe_plugins(self._home, config)
        return self._plugins[1]


def _entry(status: str, reasons: list[str]) -> dict[str, str]:
    return {"status": status, "reason": "; ".join(filter(None, reasons))}


def _read_config(path: Path) -> YamlFile | FileError:
    try:
        return YamlFile(path)
    except FileError as error:
        return error


def _platforms_with_credentials(path: Path) -> set[str]:
    try:
        env = EnvFile(path)
    except FileError:
        return set()
    return {name for name, needed in CREDENTIALS.items() if all(env.get((v,)) for v in needed)}
