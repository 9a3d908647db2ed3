"""Senders who are listed under `dmPolicy: pairing` are written down as paired.

With a list of users in `.env`, Hermes would offer no stranger a pairing code.
"""

from collections.abc import Callable, Iterator, Mapping
from contextlib import suppress
from pathlib import Path

from clawmanager_client.toolkit import JsonFile, UserFile
from hermes_agent.config.channels import MappedChannel
from hermes_agent.config.platforms import Platform

_FOLDERS = ("pairing", "platforms/pairing")
_CHANNEL = "clawmanager_channel"


def approved_file(home: Path, platform: Platform) -> Path:
    """Hermes keeps to the older folder for as long as that has anything in it."""
    name = f"{platform.name}-approved.json"
    with suppress(OSError):
        if any((home / "pairing").iterdir()):
            return home / "pairing" / name
    return home / "platforms/pairing" / name


def edit_approvals(
    home: Path,
    platform: Platform,
    channels: Mapping[str, MappedChannel],
    must_keep: Callable[[str], bool],
) -> Iterator[JsonFile]:
    """Yields the files that have changed, unsaved. Each entry of ours names its channel."""
    wanted = {
        sender: key
        for key, channel in channels.items()
        if channel.platform is platform and channel.access.as_paired
        for sender in channel.access.senders
    }
    in_use = approved_file(home, platform)
    for path in (home / folder / in_use.name for folder in _FOLDERS):  # Hermes merges the two.
        missing = dict(wanted) if path == in_use else {}
        if not (missing or (path.exists() and _CHANNEL in UserFile(path).text)):
            continue
        file = JsonFile(path)
        before = file.text
        for sender, entry in list((file.get(()) or {}).items()):
            missing.pop(sender, None)
            key = entry.get(_CHANNEL) if isinstance(entry, dict) else None
            if key and sender not in wanted and not must_keep(str(key)):
                file.put(sender, None)
        for sender, key in missing.items():
            file.put(sender, {"user_name": "listed in ClawManager", _CHANNEL: key})
        if file.text != before:
            yield file
