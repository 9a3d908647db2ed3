"""Knows what answers to each name, for a runtime that loads neither of two skills with one."""

import os
from collections import defaultdict
from collections.abc import Collection, Iterable, Sequence
from functools import cached_property
from pathlib import Path

from clawmanager_client.skills._discovery import discover, is_within
from clawmanager_client.skills._manifest import read_manifest
from clawmanager_client.skills._model import NameClash, Skill, SkillLayout, SkillManifest

_ADVICE = "the runtime loads neither of two skills with one name; rename or remove one of them"


class Names:
    def __init__(
        self,
        layout: SkillLayout,
        skills: Sequence[Skill],
        others: Iterable[tuple[str, Path]],
        yielding: Collection[str] = (),
    ) -> None:
        """The bundled skills named in `yielding` do not count, as they will be set aside."""
        self._layout = layout
        self._skills = skills
        self._listed: dict[str, list[str]] = defaultdict(list)
        """The skills that the runtime lists under each name."""
        self._answering: dict[str, list[str]] = defaultdict(list)
        """All that it finds when it opens that name."""
        if layout.other_names is None:
            return
        for skill in skills:
            if skill.manifest.file == "SKILL.md" and not skill.is_one_of(yielding):
                self._add(os.fspath(skill.path), skill.name, skill.names)
        for name, path in others:
            if path.name == "SKILL.md":
                self._add(os.fspath(path.parent), name, {name, path.parent.name})
            else:
                self._answering[name].append(os.fspath(path))

    def ambiguous(self) -> dict[str, str]:
        """By path: why the runtime cannot open that skill."""
        found = {}
        for name, paths in self._listed.items():
            if len(answering := self._answering[name]) > 1:
                # It counts a skill once, however many links lead there.
                by_real_path = {os.path.realpath(path): path for path in answering}
                for path in paths:
                    real = os.path.realpath(path)
                    if rival := next((p for key, p in by_real_path.items() if key != real), None):
                        found[path] = f"{rival} also answers to {name!r}, and {_ADVICE}"
        return found

    def claim(self, target: Path, staged: Path, manifest: SkillManifest) -> None:
        """Raise if the skill could not be opened at `target`, or would cost the user another."""
        if inner := self._categories.get(target):
            raise NameClash(f"{target} is a category, and holds the skill {inner}")
        if self._layout.other_names is None:
            return
        name = manifest.name or target.name
        inside = {other for other, _ in self._layout.other_names(staged)}
        for nested in discover(self._layout, under=str(staged)).skills.keys() - {str(staged)}:
            inside |= {Path(nested).name, read_manifest(Path(nested)).name}
        if name in inside:
            raise NameClash(f"a file or skill inside it also answers to {name!r}, and {_ADVICE}")
        claimed = {name, target.name, *inside}
        for shared in (name, *claimed):
            for other in (self._answering if shared == name else self._listed).get(shared, ()):
                if not is_within(os.path.realpath(other), os.path.realpath(target)):
                    raise NameClash(f"{other} also answers to {shared!r}, and {_ADVICE}")
        self._add(os.fspath(target), name, claimed)

    @cached_property
    def _categories(self) -> dict[Path, Path]:
        """Each folder that holds a skill, and is none itself."""
        paths = {skill.path for skill in self._skills}
        return {parent: path for path in paths for parent in path.parents if parent not in paths}

    def _add(self, path: str, name: str, names: set[str]) -> None:
        self._listed[name].append(path)
        for each in names:
            self._answering[each].append(path)
