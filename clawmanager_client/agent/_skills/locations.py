"""Tells the server where a skill is, so that a detach can delete no other folder.

A server that can reach the home deletes the folder itself, and finds it from the skill's record:

| Server | Deletes, below the skills root |
| --- | --- |
| July, in Lite | The key of the last part of `install_path` |
| Since August | `identifier` if that is a path, and else the last part of `install_path` |

We cannot tell which server we have, so each record has to be safe on both.
"""

import os
from collections.abc import Sequence
from pathlib import Path

from clawmanager_client._base.text import encodable
from clawmanager_client.skills._discovery import lineage
from clawmanager_client.skills._model import LIBRARY, Skill, server_path, skill_key
from clawmanager_client.skills._store.store import SkillStore

NO_PATH = "./"
"""Before an identifier, it keeps every server from reading that as a path. The key is the same."""

_MOST_PATH = 1024


class Locations:
    def __init__(self, store: SkillStore, *, in_lite_pod: bool) -> None:
        self._store = store
        self._root = os.fspath(store.layout.roots[0])
        self._in_lite_pod = in_lite_pod
        self._holders: set[str] = set()

    def follow(self, skills: Sequence[Skill]) -> None:
        """Note which folders hold other skills. What is inside a library skill is part of it."""
        self._holders = {above for s in skills for above in lineage(os.fspath(s.path.parent))}
        self._holders -= {os.fspath(skill.path) for skill in skills if skill.source == LIBRARY}

    def holds_skills(self, path: str) -> bool:
        return path in self._holders

    def identifier(self, name: str, path: Path) -> str:
        """`name`, marked as no path unless it is the skill's own."""
        read_as = server_path(name)
        return name if read_as in ("", self._reachable(path)) else NO_PATH + name

    def install_path(self, identifier: str, path: Path) -> str:
        """The folder's path. Where its last part would mislead, some slashes are backslashes."""
        below = self._below_root(path)
        if self._is_safe(identifier, path, path.name):
            return encodable(os.fspath(path))[-_MOST_PATH:]
        parent, last = self._root, below.replace("/", "\\")
        if not below:
            parent, last = os.fspath(path.parent), path.name
        if _reads_as_nameless(last):
            last = f"\\{last}"
        for _ in range(8):
            if self._is_safe(identifier, path, last):
                break
            last += f"\\..\\{path.name}"  # The same folder, in words that no server follows.
        return encodable(f"{parent}/{last}")[-_MOST_PATH:]

    def _is_safe(self, identifier: str, path: Path, last: str) -> bool:
        own, is_plain = self._reachable(path), last == path.name
        if _reads_as_nameless(last):  # Both servers then go by the row's key.
            last = skill_key(identifier)
            if not self._in_lite_pod and server_path(identifier):
                return True
            return last == own
        if not server_path(identifier) and server_path(last) not in (own, ""):
            return False
        key = skill_key(last)
        if not self._in_lite_pod or key in (own, ""):
            return True
        # A plain name may turn up at the top at any time, even while we are stopped.
        return not is_plain and not os.path.lexists(f"{self._root}/{key}")

    def _below_root(self, path: Path) -> str:
        text = os.fspath(path)
        return text[len(self._root) + 1 :] if text.startswith(f"{self._root}/") else ""

    def _reachable(self, path: Path) -> str:
        """The path by which a server may delete it: not behind a link, nor with others inside."""
        below, text = self._below_root(path), os.fspath(path)
        is_shared = text in self._holders or not self._store.links.isdisjoint(lineage(text)[1:])
        return below if server_path(below) == below and not is_shared else ""


def _reads_as_nameless(last: str) -> bool:
    """`skill-7` is what the servers themselves put for a row with no path."""
    return last.strip().startswith("skill-")
