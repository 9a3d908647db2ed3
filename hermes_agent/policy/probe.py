"""Runs in Hermes's own Python, and asks Hermes's loader what it makes of a home.

It reads a request from standard input, and prints the answer as JSON. The loader rewrites `.env`
and creates files, so it is given a copy of the home in `HERMES_HOME`.
"""

import importlib
import json
import os
import re
import shutil
import sys
from collections.abc import Iterator
from contextlib import suppress
from pathlib import Path
from types import SimpleNamespace
from typing import Any

_STRANGER = "1000000000042"
_ACCESS = re.compile(r"ALLOW|POLICY|MENTION|FREE_RESPONSE|GUEST_MODE", re.IGNORECASE)


def main() -> None:
    request = json.load(sys.stdin)
    output = os.fdopen(os.dup(1), "w")
    os.dup2(2, 1)  # Hermes and its plugins print.
    _copy_home(Path(request["home"]), Path(os.environ["HERMES_HOME"]), request["files"])
    try:
        answer = _ask(request["platforms"])
    except Exception as error:
        answer = {"error": f"{type(error).__name__}: {error}"}
    json.dump(answer, output, default=str)
    output.flush()
    os._exit(0)  # A plugin's threads would keep us alive.


def _copy_home(home: Path, copy: Path, patterns: list[str]) -> None:
    for path in (path for pattern in patterns for path in home.glob(pattern) if path.is_file()):
        (copy / path.relative_to(home)).parent.mkdir(parents=True, exist_ok=True)
        shutil.copyfile(path, copy / path.relative_to(home))
    with suppress(OSError):
        (copy / "plugins").symlink_to((home / "plugins").resolve(strict=True))


def _hermes(name: str) -> Any:
    module, _, attribute = name.rpartition(".")
    return getattr(importlib.import_module(module), attribute)


def _ask(rules: dict[str, Any]) -> dict[str, Any]:
    _hermes("hermes_cli.env_loader.load_hermes_dotenv")()
    # As in the gateway, this import comes first: it turns keys of config.yaml into variables.
    runner = object.__new__(_hermes("gateway.run.GatewayRunner")) if rules else None
    _hermes("hermes_cli.plugins.discover_plugins")()
    plugins = _hermes("hermes_cli.plugins.get_plugin_manager")().list_plugins()
    answer: dict[str, Any] = {
        "plugins": [plugin for plugin in plugins if plugin["source"] == "user"],
        "platforms": {},
    }
    if runner is not None:
        runner.config = _hermes("gateway.config.load_gateway_config")()
        runner.adapters, runner.pairing_store = {}, _hermes("gateway.pairing.PairingStore")()
        routes = getattr(runner.config, "profile_routes", None) or ()
        answer["has_routes"] = any(getattr(route, "enabled", True) for route in routes)
        answer["variables"] = {k: v for k, v in os.environ.items() if _ACCESS.search(k)}
        answer["platforms"] = {name: _platform(runner, name, rule) for name, rule in rules.items()}
    return answer


def _platform(runner: Any, name: str, rule: dict[str, Any]) -> dict[str, Any]:
    try:
        platform = _hermes("gateway.config.Platform")(name)
    except ValueError:  # Later releases have some only as plugins that the user installs.
        return {"is_missing": True}
    settings = runner.config.platforms.get(platform)
    extra = settings.extra if settings else {}
    paired = [entry["user_id"] for entry in runner.pairing_store.list_approved(name)]
    allowed = {*rule["listed"], *(paired if rule["may_pair"] else ())}
    return {
        "connected": platform in runner.config.get_connected_platforms(),
        "extra": {k: v for k, v in extra.items() if _ACCESS.search(str(k)) or k == "group_rules"},
        "paired_strangers": 0 if rule["everyone"] else len(set(paired) - allowed),
        "culprits": _culprits(runner, platform, rule, {*allowed, *paired}),
        "trusted_lists": dict(_trusted_lists(runner, platform, rule, extra, {*allowed, *paired})),
    }


def _trusted_lists(
    runner: Any, platform: Any, rule: dict[str, Any], extra: dict[str, Any], known: set[str]
) -> Iterator[tuple[str, str]]:
    """Each list of the adapter's own on whose word Hermes admits a stranger, and how.

    A real adapter would have to connect, so a stand-in carries the list.
    """
    for key in filter(extra.get, ("allow_from", "group_allow_from", "allowed_users")):
        listed = extra[key] if isinstance(extra[key], list) else str(extra[key]).split(",")
        strangers = {_STRANGER, *(str(user).strip() for user in listed)} - {"", "*"} - known
        without = set(_faults(runner, platform, rule, strangers, set()))
        runner.adapters = {
            platform: SimpleNamespace(config=SimpleNamespace(extra={key: extra[key]}))
        }
        faults = [
            how for how in _faults(runner, platform, rule, strangers, set()) if how not in without
        ]
        runner.adapters = {}
        yield from ((key, how) for how in faults[:1])


def _culprits(runner: Any, platform: Any, rule: dict[str, Any], known: set[str]) -> dict[str, str]:
    """Each variable that alone makes Hermes break the rule, and how."""
    names = [name for name in os.environ if name.startswith((rule["prefix"], "GATEWAY_"))]
    wanted = {name: rule["variables"].get(name) for name in [*names, *rule["variables"]]}
    actual = {
        n: os.environ.get(n) for n in wanted if "ALLOW" in n and os.environ.get(n) != wanted[n]
    }
    ids = {part.strip() for text in actual.values() for part in (text or "").split(",")}
    ids = (ids | {_STRANGER}) - {"", "*"}

    def fault(variables: dict[str, str | None]) -> str:
        for name in actual:
            value = variables.get(name, wanted[name])
            os.environ.pop(name, None) if value is None else os.environ.update({name: value})
        return next(_faults(runner, platform, rule, ids - known, ids), "")

    alone = {name: how for name in actual if (how := fault({name: actual[name]}))}
    together = fault(actual)  # This also puts the variables back.
    return (
        (alone or dict.fromkeys(actual or ([""] if rule["listed"] else []), together))
        if together
        else {}
    )


def _faults(
    runner: Any, platform: Any, rule: dict[str, Any], strangers: set[str], chats: set[str]
) -> Iterator[str]:
    def admits(user: str, chat: str, kind: str, **marks: bool) -> bool:
        source = _hermes("gateway.session.SessionSource")(platform, chat)
        vars(source).update(user_id=user, chat_type=kind, **marks)
        return bool(runner._is_user_authorized(source))  # noqa: SLF001

    if not rule["everyone"]:
        if any(admits(user, user, kind) for user in strangers for kind in ("dm", "group")):
            yield "admits someone whom the payload does not"
        if any(admits(_STRANGER, chat, "group") for chat in chats):
            yield "admits everyone in some groups"
        if not rule["bots"] and admits(_STRANGER, _STRANGER, "group", is_bot=True):
            yield "admits other bots"
        if os.environ.get(f"{rule['prefix']}ALLOWED_ROLES", "").strip():
            yield "admits everyone who has a role"
    senders = [_STRANGER] if rule["everyone"] else rule["senders"]
    if not all(admits(user, user, "dm") for user in senders):
        yield "refuses someone whom the payload admits"


if __name__ == "__main__":
    main()
