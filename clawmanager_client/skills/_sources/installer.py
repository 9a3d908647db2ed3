"""Installs or updates what one source offers, and leaves alone what is somebody else's."""

import hashlib
import json
import os
from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass, field
from pathlib import Path

from clawmanager_client._base.deadline import Deadline
from clawmanager_client._base.errors import ClawManagerError
from clawmanager_client.skills._files import read_chunks
from clawmanager_client.skills._manifest import why_not_text
from clawmanager_client.skills._model import (
    CONFIG,
    LIBRARY,
    TENANT,
    NameClash,
    Origin,
    Provenance,
    Skill,
    SkillError,
)
from clawmanager_client.skills._sources.base import Offer
from clawmanager_client.skills._sources.manifest import SourceManifest, Synced
from clawmanager_client.skills._sources.trust import ScanHit, blocks, scan
from clawmanager_client.skills._store.store import Install, Installed, SkillStore

EDITED = "it was edited here"


@dataclass(frozen=True)
class SyncEvent:
    outcome: str
    """`installed`, `updated`, `removed`, `unchanged`, `kept`, `skipped`, `blocked` or `error`."""
    source: str
    skill: str = ""
    detail: str = ""
    warnings: Sequence[str] = ()


def count_outcomes(events: Sequence[SyncEvent]) -> str:
    """As in "2 installed, 1 kept"."""
    return ", ".join(f"{n} {outcome}" for outcome, n in Counter(e.outcome for e in events).items())


@dataclass
class _Change:
    offer: Offer
    target: Path
    skill: Skill | None
    entry: Synced | None
    """None unless this source gave us what is there."""
    sha256: str = ""
    findings: list[ScanHit] = field(default_factory=list)


class Installer:
    def __init__(
        self, store: SkillStore, manifest: SourceManifest, source: str, deadline: Deadline
    ) -> None:
        self._store = store
        self._manifest = manifest
        self._source = source
        self._deadline = deadline
        self._present = {skill.path: skill for skill in store.scan(())}
        self._bundled = store.layout.bundled_names()
        self._is_switched_off = store.switched_off()
        self.clashed: list[Offer] = []
        """Those that another skill's name is in the way of."""

    def install(self, offers: Sequence[Offer], *, dry_run: bool) -> list[SyncEvent]:
        plans = [self._plan(offer) for offer in offers]
        changes = [plan for plan in plans if isinstance(plan, _Change)]
        if changes and not dry_run:
            self._manifest.installing += [change.offer.name for change in changes]
            self._manifest.save()
        results = self._store.install_all(list(map(self._request, changes)), dry_run=dry_run)
        problems = {s.path: self._store.problems.get(s.identifier) for s in self._store.skills}
        return [
            self._conclude(plan, results.get(plan.target), problems.get(plan.target))
            if isinstance(plan, _Change)
            else plan
            for plan in plans
        ]

    def _plan(self, offer: Offer) -> _Change | SyncEvent:
        entry = self._manifest.skills.get(offer.name)
        ours = entry if entry and entry.source == self._source else None
        if offer.refusal:
            return self._event("error" if ours else "skipped", offer, offer.refusal)
        try:
            target = self._store.target_for(offer.name)
        except SkillError as error:
            return self._event("error", offer, str(error))
        skill = self._present.get(target)
        if obstacle := self._obstacle(offer, target, entry, skill):
            return self._event(obstacle[0], offer, obstacle[1])
        if ours and ours.files == offer.versions:
            return self._event("unchanged", offer, "", offer.left_out)
        # This sees hidden files too. One with no origin is a bundled one, which is set aside.
        if skill and skill.origin and not self._store.is_pristine(target):
            if entry:
                entry.user_modified = True
            return self._event("kept", offer, EDITED)
        if skill and offer.is_doubtful and (skill.manifest.name or skill.manifest.description):
            return self._event("error", offer, "it has lost its front matter, so it is no update")
        if (blocked := self._manifest.blocked.get(offer.name)) and blocked[0] == _digest(offer):
            return self._event("blocked", offer, blocked[1])
        return _Change(offer, target, skill, ours)

    def _obstacle(
        self, offer: Offer, target: Path, entry: Synced | None, skill: Skill | None
    ) -> tuple[str, str] | None:
        if skill and skill.source in (LIBRARY, CONFIG):
            return "skipped", "the platform installed a skill of that name"
        if skill and skill.origin:
            if entry:
                entry.user_modified = skill.edited
            return ("kept", EDITED) if skill.edited else None
        is_bundled = offer.name in self._bundled
        is_tenants_own = self._source == TENANT and not offer.is_built_in
        if is_bundled and not (is_tenants_own and self._store.layout.other_names):
            return (
                "kept" if offer.is_built_in else "skipped",
                "the runtime bundles one of that name",
            )
        if os.path.lexists(target) and not (is_bundled and skill):
            return "skipped", f"{target} is the user's own"
        if self._is_switched_off(target):
            return "kept", "it is disabled or quarantined"
        if entry:
            entry.user_modified = True
            return "kept", "it was deleted here"
        return None

    def _request(self, change: _Change) -> Install:
        offer, entry, check = change.offer, change.entry, self._deadline.check

        def stage(folder: Path) -> None:
            had = entry.files if entry else {}
            same = (name for name, version in offer.versions.items() if had.get(name) == version)
            offer.write_to(folder, check, {name: change.target / name for name in same})
            if why := why_not_text(next(read_chunks(folder / "SKILL.md"), b"")):
                raise SkillError(f"SKILL.md {why}")
            if offer.trust != "builtin":
                change.findings = scan(folder, check)

        def approve(record: Provenance) -> bool:
            change.sha256 = record.tree_sha256
            is_same = entry and entry.hash == change.sha256
            return not (is_same or blocks(change.findings, offer.trust))

        # The platform may install a skill of that name while the download runs.
        origin = Origin(self._source, trust=offer.trust)
        return Install(change.target, origin, stage, approve=approve, replacing=change.skill)

    def _conclude(
        self, change: _Change, result: Installed | ClawManagerError | None, problem: str | None
    ) -> SyncEvent:
        offer, skill = change.offer, change.skill
        if isinstance(result, NameClash):
            self.clashed.append(offer)
            return self._event("skipped", offer, str(result))
        if isinstance(result, ClawManagerError):
            return self._event("error", offer, str(result))
        if result is None and blocks(change.findings, offer.trust):
            why = "; ".join([str(finding) for finding in change.findings if finding.blocking][:5])
            self._manifest.blocked[offer.name] = [_digest(offer), why]
            return self._event("blocked", offer, why)
        self._manifest.blocked.pop(offer.name, None)
        if result is None:
            assert change.entry is not None
            change.entry.files = dict(offer.versions)
            return self._event("unchanged", offer, "", offer.left_out)
        self._manifest.skills[offer.name] = Synced(
            self._source, change.sha256, dict(offer.versions)
        )
        other = skill.source if skill and skill.source != self._source else ""
        warnings = [*filter(None, [problem]), *offer.left_out, *map(str, change.findings[:20])]
        detail = other and f"it replaces the one from {other}"
        return self._event("updated" if skill else "installed", offer, detail, warnings)

    def _event(
        self, outcome: str, offer: Offer, detail: str = "", warnings: Sequence[str] = ()
    ) -> SyncEvent:
        return SyncEvent(outcome, self._source, offer.name, detail, warnings)


def _digest(offer: Offer) -> str:
    return hashlib.sha256(json.dumps([offer.trust, dict(offer.versions)]).encode()).hexdigest()
