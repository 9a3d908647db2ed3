"""What the server does in a Lite instance's home, since July 2026."""

import os
import shutil
import zipfile
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path

from mock_server.common import Refusal
from mock_server.packages import Package


def relative_path(text: str) -> str:
    """The path below `skills/` that the server reads in a name since August, if any."""
    text = text.strip().replace("\\", "/").strip("/")
    parts = [part.strip() for part in text.split("/")]
    if ".." in text or len(parts) > 2 or any(part[:1] in ("", ".") for part in parts):
        return ""
    return "/".join(parts)


@dataclass
class LiteHome:
    path: Path
    uid: int
    gid: int

    @property
    def _skills(self) -> Path:
        return self.path / ("workspace/skills" if self.path.name == ".openclaw" else "skills")

    def write_skill(self, key: str, package: Package) -> None:
        """It replaces the folder whole, and leaves hidden files out."""
        staged, target = self._skills / f".tmp/.tmp-skill-{key}", self._skills / key
        try:
            staged.mkdir(parents=True)
            with zipfile.ZipFile(package.file) as archive:
                for name in archive.namelist():
                    parts = [part for part in name.removeprefix(package.top).split("/") if part]
                    if parts and not any(part.startswith(".") for part in parts):
                        staged.joinpath(*parts[:-1]).mkdir(parents=True, exist_ok=True)
                        staged.joinpath(*parts).write_bytes(archive.read(name))
            shutil.rmtree(target, ignore_errors=True)
            staged.rename(target)
        except (OSError, zipfile.BadZipFile) as error:
            shutil.rmtree(staged, ignore_errors=True)
            raise Refusal(500, f"failed to install lite skill directory: {error}") from None
        self._reset_modes()

    def delete_skill(self, path: str) -> None:
        """Whatever is there goes, be it a category."""
        if not path:
            return
        target = self._skills / path
        with suppress(OSError):
            target.unlink()
        shutil.rmtree(target, ignore_errors=True)
        self._reset_modes()

    def read_skill(self, path: str) -> dict[str, bytes]:
        """Its visible files, or none if it is no skill."""
        folder, files = self._skills / path, {}
        with suppress(OSError):
            for file in folder.rglob("*") if (folder / "SKILL.md").is_file() else ():
                name = str(file.relative_to(folder))
                if file.is_file() and not file.is_symlink() and "/." not in f"/{name}":
                    files[name] = file.read_bytes()
        return files

    def find_skills(self) -> list[str]:
        """The server looks two levels deep, and not inside a skill."""
        root = self._skills
        top = [file.parent for file in root.glob("*/SKILL.md")]
        inner = [f.parent for f in root.glob("*/*/SKILL.md") if f.parent.parent not in top]
        paths = (relative_path(str(folder.relative_to(root))) for folder in (*top, *inner))
        return sorted(filter(None, paths))

    def _reset_modes(self) -> None:
        for path in (*self.path.parents[:2], self.path, *self.path.rglob("*")):
            if not path.is_symlink():
                with suppress(OSError):  # It may have gone, and only root can give a file away.
                    path.chmod(0o750 if path.is_dir() else 0o640)
                    os.chown(path, self.uid, self.gid)
