"""Keeps a Lite tenant's own skills from the server, which replaces or deletes a folder unasked.

Nothing warns of that, so each such skill has a copy at all times. It is made of hard links, and
takes next to no space. If the skill's files go and the server has been at work, the copy becomes a
backup on the shelf. The server changes the mode of every file in the home whenever it acts, so the
ctime of the copy's `item.json` tells, also after a restart.
"""

import filecmp
import logging
import os
import shutil
import time
from collections.abc import Iterable
from contextlib import suppress
from pathlib import Path

from clawmanager_client._base.storage import make_folder, remove_tree
from clawmanager_client.skills._files import File, is_litter, walk
from clawmanager_client.skills._model import Skill
from clawmanager_client.skills._store.mover import root_of
from clawmanager_client.skills._store.shelf import Shelf, Shelved
from clawmanager_client.skills._store.store import SkillStore

log = logging.getLogger("clawmanager")

GRACE_SECONDS = 60
"""For so long a copy outlives what its user seems to have deleted, in case it was the server."""


class SkillCopies:
    def __init__(self, store: SkillStore) -> None:
        self._store = store
        instance_id = store.owner["instance_id"] if store.owner else None
        self._copies = Shelf(store.state_dir / "copies" / "skills", instance_id, ())

    def update(self, skills: Iterable[Skill]) -> bool:
        """Returns whether a copy is in its grace period. Raises `OSError`."""
        wanted = {skill.path: skill for skill in skills if self._is_own_work(skill)}
        is_waiting = False
        self._copies.drop_unused()
        for copy in self._copies.items():
            mark = copy.folder / "item.json"
            server_has_acted = mark.stat().st_ctime_ns != mark.stat().st_mtime_ns
            held, live = _files(copy.content), _files(copy.original_path)
            if server_has_acted and not _lost(held, live):
                os.utime(mark)
                live = _files(copy.original_path)  # It may have acted again just before that.
            if not any(map(_is_last_link, _lost(held, live))):
                is_current = held.keys() == live.keys() and not _lost(held, live)
                if is_current and copy.original_path in wanted:
                    del wanted[copy.original_path]
                else:
                    remove_tree(copy.folder)
            elif server_has_acted:
                self._shelve(copy)
            else:
                is_waiting |= _wait_or_drop(copy)
        for skill in wanted.values():
            with suppress(
                FileNotFoundError
            ):  # The skill is changing, which triggers another update.
                self._make(skill)
        return is_waiting

    def _is_own_work(self, skill: Skill) -> bool:
        """Any other skill can be restored from the library, a source or the runtime."""
        if skill.path.is_symlink():  # The server would remove only the link.
            return False
        if skill.origin:
            # A hidden file, such as `.env`, is no edit to the hash.
            has_hidden = any("/." in f"/{name}" for name in _files(skill.path))
            return skill.edited or (has_hidden and not self._store.is_pristine(skill.path))
        shipped = self._store.layout.bundled_folder
        if shipped is None:
            return True
        original = shipped / skill.path.relative_to(root_of(self._store.layout, skill.path))
        files = _files(skill.path)
        return len(filecmp.cmpfiles(skill.path, original, files)[0]) < len(files)

    def _make(self, skill: Skill) -> None:
        copy = self._copies.reserve(skill.path, skill.name, "backup", None)
        os.utime(copy.folder / "item.json")
        for name, file in _files(skill.path).items():
            make_folder((target := copy.content / name).parent)
            try:
                os.link(file.path, target, follow_symlinks=False)
            except OSError:  # It is another user's, or the volume has no hard links.
                with suppress(PermissionError, shutil.SpecialFileError):
                    shutil.copy2(file.path, target, follow_symlinks=False)

    def _shelve(self, copy: Shelved) -> None:
        (copy.folder / "missed").unlink(missing_ok=True)
        self._store.shelf.take_over(copy)
        log.info("ClawManager has replaced or deleted %s; its backup is %s", copy.name, copy.id)


def _wait_or_drop(copy: Shelved) -> bool:
    missed = copy.folder / "missed"
    if not missed.exists():
        missed.touch()
    elif time.time() - missed.stat().st_mtime >= GRACE_SECONDS:
        remove_tree(copy.folder)
        return False
    return True


def _files(folder: Path) -> dict[str, File]:
    files = {}
    with suppress(OSError):
        for name, file in walk(folder, hidden=True):
            if not is_litter(name):
                files[name] = file
    return files


def _lost(held: dict[str, File], live: dict[str, File]) -> list[File]:
    def stamp(file: File | None) -> object:
        return file and (file.status.st_size, file.status.st_mtime_ns)

    return [file for name, file in held.items() if stamp(file) != stamp(live.get(name))]


def _is_last_link(file: File) -> bool:
    """A file with another link has only moved. It is opened to bypass NFS's cache."""
    with suppress(OSError), open(os.open(file.path, os.O_NONBLOCK | os.O_NOFOLLOW), "rb") as opened:
        return os.fstat(opened.fileno()).st_nlink == 1
    return True
