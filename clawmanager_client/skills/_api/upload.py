"""Checks and scans the body of a `PUT`, as a skill from any other source is."""

from dataclasses import dataclass
from pathlib import Path
from typing import IO

from clawmanager_client._base.deadline import Deadline
from clawmanager_client.skills._files import portable_files, read_tree
from clawmanager_client.skills._model import SkillError, SkillManifest
from clawmanager_client.skills._sources.archives import read_archive
from clawmanager_client.skills._sources.reader import by_status, catalogue_of
from clawmanager_client.skills._sources.tree import read_lone_skill
from clawmanager_client.skills._sources.trust import blocks, scan

MOST_BODY_BYTES = 16 << 20
_MOST_BYTES, _MOST_FILES = 32 << 20, 1000


class TooLarge(SkillError):
    pass


@dataclass(frozen=True)
class Upload:
    folder: Path
    is_archive: bool
    manifest: SkillManifest
    warnings: list[str]


def read_upload(
    body: IO[bytes], name: str, trust: str, scratch: Path, deadline: Deadline
) -> Upload:
    archive = read_archive(body, name, scratch, deadline.check, _check_size)
    is_archive, tree = archive is not None, archive or read_lone_skill(body, name, scratch)
    catalogue = catalogue_of(tree, trust, version=by_status)
    for refusal in filter(None, (offer.refusal for offer in catalogue.offers)):
        raise SkillError(refusal)
    if len(catalogue.offers) != 1 or catalogue.warnings:
        count = f"the archive must hold one skill, and has {len(catalogue.offers)}"
        raise SkillError("; ".join(catalogue.warnings[:5]) or count)
    (offer,) = catalogue.offers
    _check_size(len(offer.versions), offer.size_bytes)  # Links count as what they lead to.
    for path in map(str.encode, offer.versions):  # S3 takes 1,024 bytes, with the tenant's prefix.
        if len(path) > 700 or max(map(len, path.split(b"/"))) > 255:
            raise SkillError("a file's name is over 255 bytes, or its path over 700")
    manifest = offer.manifest()
    if manifest.problem or not (manifest.name and manifest.description):
        why = manifest.problem or "SKILL.md needs a name and a description in its front matter"
        if not is_archive and b"\n" not in offer.start():
            why += "; curl's -d @FILE drops line ends, so use --data-binary"
        raise SkillError(why)
    offer.write_to(folder := scratch / "skill", deadline.check)
    findings = scan(folder, deadline.check)
    if blocks(findings, trust):
        reasons = [str(finding) for finding in findings if finding.blocking]
        raise SkillError(f"the trust scan blocks it: {'; '.join(reasons[:5])}")
    stored = {file.path for file in portable_files(folder).values()}
    hidden = [
        f"left out: {n} is hidden" for n, file in read_tree(folder) if file.path not in stored
    ]
    other_name = [f"its front matter calls it {manifest.name}"] if manifest.name != name else []
    warnings = [*other_name, *map(str, findings[:20]), *offer.left_out[:20], *hidden[:20]]
    return Upload(folder, is_archive, manifest, warnings)


def _check_size(files: int, size: int) -> None:
    if files > _MOST_FILES or size > _MOST_BYTES:
        raise TooLarge("the archive is over the limit of 1,000 files, or of 32 MiB unpacked")
