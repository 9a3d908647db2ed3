"""Runs the probe when Hermes's files have changed, and keeps its verdict."""

import json
import math
import os
import subprocess
import tempfile
import threading
import time
from collections.abc import Mapping
from contextlib import suppress
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import Any

from hermes_agent.config.channels import MappedChannel
from hermes_agent.policy.rules import broken_rules
from hermes_agent.policy.sources import Sources, overlay_folder
from hermes_agent.process import installation
from hermes_agent.process.gateway import launch_environment
from hermes_agent.process.unused_platforms import without_unused_platforms

_FILES = (
    "config.yaml",
    ".env",
    ".op.env",
    "gateway.json",
    "pairing/*-approved.json",
    "platforms/pairing/*-approved.json",
)
_PLUGIN_FILES = (
    "plugins/*/plugin.y*ml",
    "plugins/*/*.py",
    "plugins/*/*/plugin.y*ml",
    "plugins/*/*/__init__.py",
)
_AS_PRESENTED = {"whatsapp": "@s.whatsapp.net"}
# Tests compare our verdict with what its real adapters do. Those of 0.22 differ in places.
_CHECKED_VERSION = "0.19.0"
_SECONDS = 90
_FIRST_PAUSE, _LONGEST_PAUSE = 5, 3600


@dataclass(frozen=True)
class PolicyCheck:
    unknown: str = ""
    """Why Hermes could not be asked."""
    broken: Mapping[str, list[str]] = field(default_factory=dict)
    """By channel: each rule that is not in force, and what beats it."""
    plugins: list[dict[str, Any]] | None = None
    doubt: str = ""
    """Why Hermes may admit more than it has told us. Asking again would not help."""


class Inspector:
    def __init__(self, home: Path) -> None:
        self._home = home
        self._known: tuple[object, PolicyCheck] = (None, PolicyCheck())
        self._thread = threading.Thread()
        self._retry_at, self._pause = math.inf, _FIRST_PAUSE
        # A gateway's pid, and by channel the broken rules that it has seen in its files.
        self._seen: tuple[int | None, dict[str, list[str]]] = (None, {})

    def ask_if_due(self, channels: Mapping[str, MappedChannel]) -> None:
        """This never waits. Hermes takes seconds to load, so it is asked on a thread."""
        occasion = self._stamps(), channels
        is_new = occasion != self._known[0]
        if self._thread.is_alive() or not (is_new or time.monotonic() >= self._retry_at):
            return

        def ask() -> None:
            verdict = self.ask(channels)
            self._pause = _FIRST_PAUSE if is_new else min(self._pause * 2, _LONGEST_PAUSE)
            self._retry_at = time.monotonic() + self._pause if verdict.unknown else math.inf
            self._known = occasion, verdict

        self._thread = threading.Thread(target=ask, name="hermes probe", daemon=True)
        self._thread.start()

    def latest(self, channels: Mapping[str, MappedChannel], gateway_pid: int | None) -> PolicyCheck:
        occasion, (asked_on, verdict) = (self._stamps(), channels), self._known
        if gateway_pid is None or gateway_pid != self._seen[0]:
            self._seen = gateway_pid, {}
        seen = self._seen[1]
        outlived = {
            key: [f"until it is restarted, the gateway obeys what was removed ({'; '.join(rules)})"]
            for key, rules in seen.items()
            if not verdict.broken.get(key)
        }
        broken = {**verdict.broken, **outlived}
        if occasion == asked_on:
            for key, rules in verdict.broken.items():
                # Hermes reads its pairings for each message, but never forgets a setting.
                if settings := [rule for rule in rules if not rule.startswith("pairing/")]:
                    seen[key] = settings
            return replace(verdict, broken=broken)
        # What was wrong a moment ago is still the best guess.
        return PolicyCheck("Hermes is being asked", broken, verdict.plugins)

    def ask(self, channels: Mapping[str, MappedChannel]) -> PolicyCheck:
        python = installation.python()
        if python is None:
            return PolicyCheck("Hermes's Python was not found")
        judged = {k: c for k, c in channels.items() if c.platform and c.variables}
        rules = {c.platform.name: _rule(c) for c in judged.values() if c.platform}
        try:
            answer = self._run(
                python, {"home": str(self._home), "files": _FILES, "platforms": rules}
            )
            if "error" in answer:
                return PolicyCheck(f"Hermes's loader failed: {answer['error']}")
            sources = Sources(self._home)
            broken = {key: list(broken_rules(c, answer, sources)) for key, c in judged.items()}
        except subprocess.TimeoutExpired:
            return PolicyCheck(f"Hermes's loader took over {_SECONDS} s")
        except (OSError, ValueError, LookupError, TypeError) as error:
            return PolicyCheck(f"Hermes's loader gave no usable answer: {type(error).__name__}")
        return PolicyCheck("", broken, answer["plugins"], _doubt(answer))

    def _run(self, python: Path, request: Mapping[str, Any]) -> Any:
        # The probe runs the user's plugins, so under `kubectl exec` it must not be root.
        owner = self._home.stat()
        identity: dict[str, Any] = {}
        with tempfile.TemporaryDirectory(
            prefix="hermes-probe-", ignore_cleanup_errors=True
        ) as copy:
            if os.geteuid() == 0 and owner.st_uid:
                os.chown(copy, owner.st_uid, owner.st_gid)
                identity = {"user": owner.st_uid, "group": owner.st_gid, "extra_groups": []}
            env = {**launch_environment(Path(copy)), "HERMES_DISABLE_LAZY_INSTALLS": "1"}
            env |= {"HOME": copy, "HERMES_LAZY_INSTALL_TARGET": ""}
            env |= without_unused_platforms(self._home)
            done = subprocess.run(
                [python, "-B", "-c", Path(__file__).with_name("probe.py").read_text("utf-8")],
                input=json.dumps(request).encode(),
                stdout=subprocess.PIPE,
                stderr=subprocess.DEVNULL,
                env=env,
                cwd=copy,
                timeout=_SECONDS,
                **identity,
            )
        return json.loads(done.stdout)

    def _stamps(self) -> list[object]:
        paths = [overlay_folder() / name for name in ("config.yaml", ".env")]
        stamps: list[object] = []
        with suppress(OSError):
            paths += [
                path for pattern in (*_FILES, *_PLUGIN_FILES) for path in self._home.glob(pattern)
            ]
        for path in paths:
            with suppress(OSError):
                stamps.append((path, (status := path.stat()).st_ctime_ns, status.st_size))
        return stamps


def _doubt(answer: Mapping[str, Any]) -> str:
    if (version := installation.version()) != _CHECKED_VERSION:
        return f"we know the rules of Hermes {_CHECKED_VERSION}, and this is {version or 'another'}"
    if answer.get("has_routes"):
        return "profile_routes sends chats to other profiles, which have rules of their own"
    return ""


def _rule(channel: MappedChannel) -> dict[str, Any]:
    assert channel.platform is not None
    access, is_judged = channel.access, channel.platform.knows_senders
    bots = {name: value for name, value in channel.variables.items() if "ALLOW_BOTS" in name}
    return {
        "prefix": f"{channel.platform.prefix}_",
        "everyone": access.everyone or not is_judged,
        "senders": [
            f"{sender}{_AS_PRESENTED.get(channel.platform.name, '')}" for sender in access.senders
        ],
        "listed": access.senders,
        "may_pair": access.may_pair,
        "bots": any(value in ("all", "mentions") for value in bots.values()),
        "variables": {**access.variables, **bots},
    }
