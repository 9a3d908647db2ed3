"""A skill that has been written beside its root, and is yet to be put in place."""

from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path

from clawmanager_client.skills._files import (
    Tree,
    fingerprint,
    is_litter,
    portable_files,
    read_tree,
    tree_sha256,
    visible_files,
)
from clawmanager_client.skills._manifest import read_manifest
from clawmanager_client.skills._model import Origin, Provenance, Skill, SkillError, SkillManifest


@dataclass(frozen=True)
class Staged:
    folder: Path
    slot: str
    tree: Tree
    record: Provenance
    manifest: SkillManifest

    def sha256_if_twin(self, skill: Skill) -> str:
        """The digest of `skill` if it equals the staged skill, with or without hidden files."""
        if skill.content_md5 in (self.record.portable_md5, self.record.package_md5):
            visible = [(name, file) for name, file in self.tree if "/." not in f"/{name}"]
            with suppress(OSError):
                found = tree_sha256(skill.path)
                return found if found in (self.record.tree_sha256, tree_sha256(visible)) else ""
        return ""


def read_staged(folder: Path, slot: str, origin: Origin, expected_md5: str) -> Staged:
    tree = read_tree(folder)
    return Staged(
        folder, slot, tree, _provenance(tree, origin, expected_md5), read_manifest(folder)
    )


def _provenance(staged: Tree, origin: Origin, expected_md5: str) -> Provenance:
    visible, portable = visible_files(staged), portable_files(staged)
    package_md5 = fingerprint(visible)
    portable_md5 = package_md5 if visible.keys() == portable.keys() else fingerprint(portable)
    expected_md5 = expected_md5.lower()
    # Later servers leave some litter out of the hash.
    if expected_md5 and expected_md5 not in (package_md5, portable_md5):
        raise SkillError(f"content_md5 mismatch: the package has {package_md5}, not {expected_md5}")
    package_md5 = expected_md5 or package_md5
    litter = [] if package_md5 == portable_md5 else [name for name in visible if is_litter(name)]
    return Provenance(origin, package_md5, portable_md5, tree_sha256(staged), litter)
