"""The Hermes part of a state report's `health`."""

import shutil
import time
from collections.abc import Iterator, Mapping
from pathlib import Path
from typing import Any

from clawmanager_client.agent import Llm
from clawmanager_client.toolkit import CachedFile, FileError, YamlFile, is_listening, mask_secrets
from hermes_agent.config.apply import AppliedConfig
from hermes_agent.config.channels import MappedChannel
from hermes_agent.config.llm import model_warnings, provider_of
from hermes_agent.config.platforms import Platform
from hermes_agent.config.user_secrets import UserSecrets
from hermes_agent.config.values import read_variables
from hermes_agent.config.wanted import KEY_VARIABLE, PLUGIN, PROVIDER
from hermes_agent.health.plugins import describe_plugins, merge_loader_results
from hermes_agent.health.remedies import add_remedies, plugin_problems
from hermes_agent.policy.inspector import Inspector, PolicyCheck
from hermes_agent.process import installation
from hermes_agent.tasks.health import TaskHealth
from hermes_agent.tasks.timer import Timer
from hermes_agent.tasks.webhooks import Webhooks

_PLUGIN_SECONDS = 300  # For an edit inside a plugin. A new or removed one shows at once.
_CONNECT_SECONDS = 180
_Entry = dict[str, str]


class Health:
    def __init__(self, home: Path, desktop_port: int, secrets: UserSecrets, timer: Timer) -> None:
        self._home = home
        self._desktop_port = desktop_port
        self._secrets = secrets
        self._inspector = Inspector(home)
        self._config = CachedFile(home / "config.yaml", _read_config)
        self._variables = CachedFile(home / ".env", lambda path: set(read_variables(path)))
        self._tasks = TaskHealth(timer, self.quote)
        self._usage = CachedFile[dict[str, Any]](home / "plugins" / PLUGIN / "usage.json")
        self._plugin_folder = CachedFile(home / "plugins", lambda _: object())
        self._plugins: tuple[object, dict[str, Any]] = (None, {})
        self._complete: set[str] = set()
        self._waiting_since: dict[str, float] = {}

    def describe(
        self,
        outcome: AppliedConfig | None,
        live: Mapping[str, Any] | None,
        webhooks: Webhooks | None,
        *,
        gateway_pid: int | None = None,
        wait: bool = False,
    ) -> dict[str, Any]:
        """`live` is what a running gateway says of its platforms. `wait` is for the probe."""
        found = self._config.get()
        config = found if isinstance(found, YamlFile) else None
        plugins, usage = self._describe_plugins(config), self._usage.get().get("data", "")
        channels = outcome.channels if outcome else {}
        verdict = self._verdict(channels, plugins, gateway_pid, wait=wait)
        plugins = merge_loader_results(plugins, verdict.plugins, self.quote)
        health: dict[str, Any] = {
            "hermes_config": "ok" if config else str(found),
            "plugins": plugins,
            "config_file": "" if config else _entry("error", [str(found)]),
            "plugin_problems": _without_switched_off(plugin_problems(plugins["user"])) or "",
            "usage": usage,
            "approvals": _approvals(config),
        }
        if self._desktop_port:
            health["desktop"] = "ok" if is_listening(self._desktop_port) else "error"
            health["desktop_error"] = (
                "" if health["desktop"] == "ok" else "the desktop is not listening"
            )
        if outcome is None:
            add_remedies(health)
            return health
        health["channels"] = {
            key: self._channel(channel, live, verdict.broken.get(key, []))
            for key, channel in channels.items()
        }
        is_broken = any(
            verdict.broken.get(key)
            or channel.access.unenforced
            or channel.access.unmatched
            or self._keeps_old_rules(channel)
            for key, channel in channels.items()
        )
        if is_broken or any(channel.status == "configured" for channel in channels.values()):
            why = verdict.unknown or verdict.doubt
            health["access_policy"] = "error" if is_broken else "unknown" if why else "ok"
            health["access_policy_detail"] = why and self.quote(why)
        if outcome.llm:
            health["llm"] = self._llm(outcome.llm, config, usage)
        tasks = self._tasks.describe(outcome.tasks, webhooks)
        stalled = self._tasks.stalled_jobs(config and config.get(("model", "default")))
        health["own_jobs"] = stalled and _entry("warning", [stalled])
        health.update(scheduled_tasks=tasks or "", agents=outcome.agents or "")
        add_remedies(health)
        return health

    def llm_provider(self) -> str | None:
        config = self._config.get()
        return provider_of(config) if isinstance(config, YamlFile) else None

    def check_policy(self, channels: Mapping[str, MappedChannel]) -> None:
        config = self._config.get()
        plugins = self._describe_plugins(config if isinstance(config, YamlFile) else None)
        if _has_questions(channels, plugins):
            self._inspector.ask_if_due(channels)

    def _verdict(
        self,
        channels: Mapping[str, MappedChannel],
        plugins: Mapping[str, Any],
        pid: int | None,
        *,
        wait: bool,
    ) -> PolicyCheck:
        if not _has_questions(channels, plugins):
            return PolicyCheck()
        return self._inspector.ask(channels) if wait else self._inspector.latest(channels, pid)

    def _channel(
        self, channel: MappedChannel, live: Mapping[str, Any] | None, broken: list[str]
    ) -> _Entry:
        if self._keeps_old_rules(channel):
            return _entry("error", [*channel.reasons, "it runs on under its earlier rules"])
        if channel.status != "configured" or channel.platform is None:
            return _entry("error", broken) if broken else _entry(channel.status, channel.reasons)
        entry = (live or {}).get(channel.platform.name, {})
        credentials = channel.variables.keys() & set(channel.platform.credentials)
        if not credentials <= self._variables.get():
            broken = ["its credentials are not in .env"]  # Whatever else is wrong follows from it.
        errors = [*broken, *(f"Hermes cannot enforce {rule}" for rule in channel.access.unenforced)]
        errors += filter(None, [channel.access.unmatched])
        is_connected = entry.get("state") == "connected"
        if not is_connected:
            errors += self._missing_parts(channel.platform)
            if entry.get("error_message") or entry.get("state") in ("retrying", "fatal"):
                errors.append(self.quote(entry.get("error_message") or entry["state"]))
        if is_connected or live is None:
            self._waiting_since.pop(channel.platform.name, None)
        else:
            since = self._waiting_since.setdefault(channel.platform.name, time.monotonic())
            if not errors and time.monotonic() - since > _CONNECT_SECONDS:
                errors.append("the gateway has not connected it for minutes; see logs/gateway.log")
        if errors or is_connected:
            return _entry("error" if errors else "connected", [*errors, *channel.reasons])
        why = "is not running" if live is None else "has not connected it"
        return _entry("configured", [f"the gateway {why}", *channel.reasons])

    def _keeps_old_rules(self, channel: MappedChannel) -> bool:
        """What we could not apply leaves .env as it was, and that may be wider."""
        credentials = channel.platform.credentials if channel.platform else []
        return channel.status == "error" and not self._variables.get().isdisjoint(credentials)

    def _missing_parts(self, platform: Platform) -> list[str]:
        """Hermes only logs these, and then runs without the platform."""
        packages = platform.name not in self._complete and installation.site_packages()
        missing = list(_missing_parts(platform, packages, self._home)) if packages else []
        if not missing:
            self._complete.add(platform.name)
        return missing

    def _llm(self, llm: Llm, config: YamlFile | None, usage: Any) -> _Entry:
        if config is None:
            return _entry("unknown", ["config.yaml cannot be read"])
        provider = config.get(("model", "provider"))
        keys = [
            ("model", "provider"),
            *(("providers", PROVIDER, k) for k in ("base_url", "key_env")),
        ]
        missing = [f"{'.'.join(k)} in config.yaml" for k in keys if not config.get(k)]
        missing += [] if KEY_VARIABLE in self._variables.get() else [f"{KEY_VARIABLE} in .env"]
        if missing:
            return _entry(
                "error", [f"{', '.join(missing)} is missing", "reload_config puts it back"]
            )
        status = usage.get("last_api_status") if isinstance(usage, dict) else None
        if status in (401, 403):
            return _entry("error", [f"Hermes's last request to a model was refused with {status}"])
        if provider != PROVIDER:
            return _entry("ok", ["the user has chosen another provider"])
        warnings = list(model_warnings(llm, config))
        return _entry("warning" if warnings else "ok", warnings)

    def quote(self, text: object) -> str:
        """Masked before it is cut, since half a secret would not be recognised."""
        self._secrets.refresh()
        return mask_secrets(str(text))[:300]

    def _describe_plugins(self, config: YamlFile | None) -> dict[str, Any]:
        occasion = config, self._plugin_folder.get(), time.monotonic() // _PLUGIN_SECONDS
        if occasion != self._plugins[0]:
            self._plugins = occasion, describe_plugins(self._home, config)
        return self._plugins[1]


def _has_questions(channels: Mapping[str, MappedChannel], plugins: Mapping[str, Any]) -> bool:
    """Hermes is loaded only if there is a channel or a plugin of the user's to check."""
    return bool(plugins["user"].keys() - {PLUGIN}) or any(c.variables for c in channels.values())


def _missing_parts(platform: Platform, packages: Path, home: Path) -> Iterator[str]:
    if platform.package and not (packages / platform.package[0]).exists():
        yield f"Hermes lacks its extra: pip install 'hermes-agent[{platform.package[1]}]'"
    if platform.name == "whatsapp":
        folders = (home, installation.code_folder() or packages)
        if not any((folder / "scripts/whatsapp-bridge/bridge.js").exists() for folder in folders):
            yield f"Hermes lacks its WhatsApp bridge: put it in {home}/scripts/whatsapp-bridge"
        if not shutil.which("node"):
            yield "its bridge needs Node.js, which is not on PATH"


def _without_switched_off(plugins: Mapping[str, _Entry]) -> dict[str, _Entry]:
    """A plugin that the user has not enabled is no reason for an alert."""
    return {name: entry for name, entry in plugins.items() if "not enabled" not in entry["reason"]}


def _approvals(config: YamlFile | None) -> _Entry | str:
    if config is None or config.get(("approvals", "mode")) not in ("off", False):
        return ""
    return _entry("warning", ["approvals.mode is off, so dangerous commands run without asking"])


def _entry(status: str, reasons: list[str]) -> _Entry:
    return {"status": status, "reason": "; ".join(filter(None, reasons))}


def _read_config(path: Path) -> YamlFile | FileError:
    try:
        return YamlFile(path)
    except FileError as error:
        return error
