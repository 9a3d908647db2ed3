"""What the server of July 2026 does in a Lite instance's home, before it tells the agent."""

import os
import shutil
import zipfile
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path

from mock_server.common import Refusal


@dataclass
class LiteHome:
    path: Path
    uid: int
    gid: int

    def write_skill(self, key: str, package: Path) -> None:
        """It replaces the folder whole, and leaves hidden files out."""
        staged, target = self.path / f"skills/.tmp/.tmp-skill-{key}", self.path / "skills" / key
        try:
            staged.mkdir(parents=True)
            with zipfile.ZipFile(package) as archive:
                for name in archive.namelist():
                    parts = [part for part in name.split("/")[1:] if part]
                    if parts and not any(part.startswith(".") for part in parts):
                        staged.joinpath(*parts[:-1]).mkdir(parents=True, exist_ok=True)
                        staged.joinpath(*parts).write_bytes(archive.read(name))
            shutil.rmtree(target, ignore_errors=True)
            staged.rename(target)
        except (OSError, zipfile.BadZipFile) as error:
            shutil.rmtree(staged, ignore_errors=True)
            raise Refusal(500, f"failed to install lite skill directory: {error}") from None
        self._reset_modes()

    def delete_skill(self, key: str) -> None:
        shutil.rmtree(self.path / "skills" / key, ignore_errors=True)
        self._reset_modes()

    def _reset_modes(self) -> None:
        for path in (*self.path.parents[:2], self.path, *self.path.rglob("*")):
            if not path.is_symlink():
                with suppress(OSError):  # It may have gone, and only root can give a file away.
                    path.chmod(0o750 if path.is_dir() else 0o640)
                    os.chown(path, self.uid, self.gid)
