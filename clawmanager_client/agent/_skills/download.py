"""Stages a package from the platform's library."""

import tempfile
from collections.abc import Callable
from pathlib import Path
from typing import IO

from clawmanager_client.agent._core.connection import Connection
from clawmanager_client.skills._archive import unpack
from clawmanager_client.skills._files import fingerprint, visible_files


def download(connection: Connection, version: str, package: IO[bytes], timeout: float) -> None:
    with connection.calling(quick=False) as client:
        client.download_skill(version, package, timeout=timeout)


def stage_package(
    folder: Path, fetch: Callable[[IO[bytes]], object], content_md5: str, check: Callable[[], None]
) -> None:
    with tempfile.TemporaryFile(dir=folder.parent) as package:
        fetch(package)
        unpack(package, folder, check)
    # The server packs a Lite tenant's `office/travel` with both folders, but hashes only the skill.
    entries = list(folder.iterdir())
    is_category = len(entries) == 1 and (entries[0] / "SKILL.md").is_file()
    if is_category and fingerprint(visible_files(entries[0])) == content_md5:
        entries[0].rename(folder.with_name(f"{folder.name}.inner")).replace(folder)
