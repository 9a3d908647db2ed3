"""The one rule by which every source is synced.

New skills are installed and changed ones updated. What the user edited, deleted or made, and
what the platform installed or switched off, is left alone. A source that fails removes nothing.
"""

import hashlib
import json
import os
from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import ExitStack, contextmanager
from dataclasses import dataclass, field
from pathlib import Path
from typing import TypeVar

from clawmanager_client._base.deadline import Deadline
from clawmanager_client._base.errors import ClawManagerError
from clawmanager_client._base.storage import file_lock, write_atomically
from clawmanager_client._base.variables import Variables
from clawmanager_client.skills._archive import check_limits, safe_parts, write_file
from clawmanager_client.skills._files import read_chunks
from clawmanager_client.skills._model import (
    CONFIG,
    LIBRARY,
    NameClash,
    Origin,
    Provenance,
    Skill,
    SkillError,
    describe_os_error,
)
from clawmanager_client.skills._sources.base import Catalogue, Offer, Source
from clawmanager_client.skills._sources.hub import Hub
from clawmanager_client.skills._sources.manifest import Added, Entry, SourceManifest
from clawmanager_client.skills._sources.trust import Finding, blocks, scan
from clawmanager_client.skills._store.store import SkillStore

T = TypeVar("T")
_SOUL_BYTES = 1 << 20


@dataclass(frozen=True)
class SyncEvent:
    outcome: str
    """`installed`, `updated`, `removed`, `unchanged`, `kept`, `skipped`, `blocked` or `error`."""
    source: str
    skill: str = ""
    detail: str = ""
    warnings: Sequence[str] = ()


@dataclass
class Sync:
    store: SkillStore
    deadline: Deadline
    dry_run: bool = False
    progress: Callable[[SyncEvent], None] = lambda event: None
    env: Variables = field(default_factory=Variables)
    events: list[SyncEvent] = field(default_factory=list)

    def run(self, sources: Sequence[Source]) -> list[SyncEvent]:
        """Sync `sources`, strongest first, and the hubs that were added by hand."""
        with self._session() as stack:
            chosen: list[tuple[Source, list[str] | None]] = [(source, None) for source in sources]
            for address, added in self._manifest.added.items():
                if (hub := Hub(address, added.trust, self.env.environ)).name not in {
                    s.name for s in sources
                }:
                    chosen.insert(0, (hub, added.names))
            offered: dict[str, str] = {}
            listed: set[str] = set()
            failed: set[str] = set()
            for source, names in chosen:
                catalogue = self._catalogue(source, stack)
                (listed if catalogue else failed).add(source.name)
                for offer in catalogue.offers if catalogue else ():
                    entry = self._manifest.skills.get(offer.name)
                    if names is not None and offer.name not in names:
                        continue
                    if offered.get(offer.name) == source.name:
                        self._note(
                            "skipped", source.name, offer.name, "the source has two of that name"
                        )
                    elif offer.name not in offered:
                        offered[offer.name] = source.name
                        # A stronger source that is only out of reach keeps its place.
                        if (
                            not entry
                            or entry.source in listed
                            or self._may_take_over(source, entry, failed)
                        ):
                            self._try(source.name, offer.name, self._install_or_update, offer)
                if catalogue and catalogue.soul and self.store.layout.soul:
                    self._try(source.name, "SOUL.md", self._update_soul, catalogue.soul)
            for name, entry in list(self._manifest.skills.items()):
                if name not in offered and entry.source in listed:
                    self._try(entry.source, name, self._drop, name)
            self._manifest.blocked = {
                n: b for n, b in self._manifest.blocked.items() if n in offered or failed
            }
        return self.events

    def add(self, hub: Hub, trust: str, names: Sequence[str]) -> list[SyncEvent]:
        """Install from a hub, all or only `names`, and keep those in sync from now on."""
        with self._session() as stack:
            catalogue = self._catalogue(hub, stack)
            offers = {offer.name: offer for offer in catalogue.offers} if catalogue else {}
            for name in (names or offers) if catalogue else ():
                if name not in offers:
                    self._note(
                        "error", hub.name, name, f"it has only {', '.join(list(offers)[:20])}"
                    )
                    continue
                entry = self._manifest.skills.get(name)
                if entry and not os.path.lexists(self.store.layout.roots[0] / name):
                    del self._manifest.skills[name]  # The user asks for it again.
                self._manifest.blocked.pop(name, None)
                self._try(hub.name, name, self._install_or_update, offers[name])
                if (entry := self._manifest.skills.get(name)) and entry.source == hub.name:
                    self._unfollow(name)
                    added = self._manifest.added.get(hub.address, Added(trust, []))
                    self._manifest.added[hub.address] = Added(trust, sorted({*added.names, name}))
        return self.events

    def forget(self, name: str) -> None:
        """Stop following a skill that was added by hand, and its hub with the last one."""
        with self._session():
            self._unfollow(name)

    def _unfollow(self, name: str) -> None:
        for address, added in list(self._manifest.added.items()):
            added.names = [other for other in added.names if other != name]
            if not added.names:
                del self._manifest.added[address]

    @staticmethod
    def _may_take_over(source: Source, entry: Entry, failed: set[str]) -> bool:
        """The built-in folder is the weakest, so it never replaces what it cannot compare with."""
        return entry.source not in failed and source.name != "builtin"

    @contextmanager
    def _session(self) -> Iterator[ExitStack]:
        with ExitStack() as stack:
            lock = self.store.state_dir / "sources.lock"
            try:
                stack.enter_context(file_lock(lock, timeout=self.deadline.remaining(), create=True))
                self._manifest = SourceManifest(self.store)
                self._present = {skill.path: skill for skill in self.store.scan()}
                self._bundled = self.store.layout.bundled_names()
                if not self.dry_run:
                    stack.callback(self._manifest.save)
                yield stack
                stack.close()
            except OSError as error:
                raise SkillError(describe_os_error(error)) from None

    def _catalogue(self, source: Source, stack: ExitStack) -> Catalogue | None:
        try:
            scratch = stack.enter_context(self.store.scratch_folder())
            catalogue = source.catalogue(scratch, self.deadline)
        except (ClawManagerError, OSError) as error:
            self._note("error", source.name, "", _reason(error))
            return None
        for warning in catalogue.warnings:
            self._note("skipped", source.name, "", warning)
        return catalogue

    def _try(self, source: str, name: str, step: Callable[[str, T], None], subject: T) -> None:
        try:
            step(source, subject)
        except (ClawManagerError, OSError) as error:
            self._note(
                "skipped" if isinstance(error, NameClash) else "error", source, name, _reason(error)
            )

    def _install_or_update(self, source: str, offer: Offer) -> None:
        target = self.store.target_for(offer.name)
        entry, skill = self._manifest.skills.get(offer.name), self._present.get(target)
        if obstacle := self._reason_to_skip(source, offer, target, entry, skill):
            return self._note(obstacle[0], source, offer.name, obstacle[1])
        versions = dict(offer.versions)
        if entry and (entry.source, entry.files) == (source, versions):
            return self._note("unchanged", source, offer.name)
        if skill and not self.store.is_pristine(target):  # This sees hidden files too.
            return self._keep_edited(source, offer.name, entry)
        digest = hashlib.sha256(json.dumps([offer.trust, versions]).encode()).hexdigest()
        if self._manifest.blocked.get(offer.name, [""])[0] == digest:
            return self._note("blocked", source, offer.name, self._manifest.blocked[offer.name][1])
        new = Entry(source, "", versions)
        findings: list[Finding] = []

        def stage(folder: Path) -> None:
            self._stage(
                offer, folder, target, entry.files if entry and entry.source == source else {}
            )
            if offer.trust != "builtin":
                findings.extend(scan(folder, self.deadline.check))

        def approve(record: Provenance) -> bool:
            new.hash = record.tree_sha256
            is_same = entry and (entry.source, entry.hash) == (source, new.hash)
            return not (is_same or blocks(findings, offer.trust))

        origin = Origin(source, trust=offer.trust)
        # The platform may install a skill of that name while the download runs.
        if not self.store.install(
            target, origin, stage, approve=approve, replacing=skill, dry_run=self.dry_run
        ):
            if blocks(findings, offer.trust):
                why = "; ".join([str(finding) for finding in findings if finding.blocking][:5])
                self._manifest.blocked[offer.name] = [digest, why]
                return self._note("blocked", source, offer.name, why)
            assert entry is not None
            entry.files = versions
            return self._note("unchanged", source, offer.name)
        self._manifest.skills[offer.name] = new
        self._manifest.blocked.pop(offer.name, None)
        warnings = [str(finding) for finding in findings[:20]]
        detail = (
            f"it replaces the one from {skill.source}" if skill and skill.source != source else ""
        )
        return self._note("updated" if skill else "installed", source, offer.name, detail, warnings)

    def _reason_to_skip(
        self, source: str, offer: Offer, target: Path, entry: Entry | None, skill: Skill | None
    ) -> tuple[str, str] | None:
        if skill and skill.source in (LIBRARY, CONFIG):
            return "skipped", "the platform installed a skill of that name"
        if skill and skill.origin:
            if entry:
                entry.user_modified = skill.edited
            return ("kept", "it was edited here") if skill.edited else None
        if offer.name in self._bundled:
            return (
                "kept" if source == "builtin" else "skipped",
                "the runtime bundles one of that name",
            )
        if os.path.lexists(target):
            return "skipped", f"{target} is the user's own"
        if self.store.is_switched_off(target):
            return "kept", "it is disabled or quarantined"
        if entry:
            entry.user_modified = True
            return "kept", "it was deleted here"
        return None

    def _stage(self, offer: Offer, folder: Path, installed: Path, reusable: dict[str, str]) -> None:
        paths = {name: safe_parts(name) for name in offer.versions}
        levels = max(map(len, paths.values()), default=0)
        check_limits(len(paths), offer.size_bytes, levels, folder.parent)
        received = 0

        def counted(chunks: Iterable[bytes]) -> Iterator[bytes]:
            nonlocal received
            for chunk in chunks:
                received += len(chunk)
                check_limits(0, received, 0)
                yield chunk

        folder.mkdir()
        for name, parts in paths.items():
            same = reusable.get(name) == offer.versions[name]
            chunks = read_chunks(installed.joinpath(*parts)) if same else offer.read(name)
            write_file(folder.joinpath(*parts), counted(chunks), self.deadline.check)

    def _drop(self, source: str, name: str) -> None:
        skill, entry = self._present.get(self.store.target_for(name)), self._manifest.skills[name]
        if skill is None:
            return (
                None  # The entry stays, so that the skill stays deleted if the source has it again.
            )
        if skill.source == source:
            if not self.store.is_pristine(skill.path):
                return self._keep_edited(source, name, entry)
            if not self.dry_run:
                self.store.remove(skill.path)
            self._note("removed", source, name)
        del self._manifest.skills[name]
        return None

    def _update_soul(self, source: str, offer: Offer) -> None:
        path, entry = self.store.layout.soul, self._manifest.soul
        assert path is not None
        current = path.read_bytes() if path.exists() else None
        if entry is not None:
            untouched = current is not None and hashlib.sha256(current).hexdigest() == entry.hash
        else:
            stock = (b"", self.store.layout.stock_soul().strip().encode())
            untouched = (current or b"").strip() in stock
        if not untouched:
            return self._keep_edited(source, "SOUL.md", entry)
        if entry and entry.files == offer.versions:
            return self._note("unchanged", source, "SOUL.md")
        if offer.size_bytes > _SOUL_BYTES:
            raise SkillError("it is over the limit of 1 MiB")
        with self.store.scratch_folder() as scratch:
            self._stage(offer, staged := scratch / "soul", path.parent, {})
            warnings = [str(finding) for finding in scan(staged)]
            content = (staged / "SOUL.md").read_bytes()
        if not self.dry_run:
            write_atomically(path, content)
        self._manifest.soul = Entry(
            source, hashlib.sha256(content).hexdigest(), dict(offer.versions)
        )
        return self._note("updated" if entry else "installed", source, "SOUL.md", warnings=warnings)

    def _keep_edited(self, source: str, name: str, entry: Entry | None) -> None:
        if entry:
            entry.user_modified = True
        self._note("kept", source, name, "it was edited here")

    def _note(
        self, outcome: str, source: str, skill: str, detail: str = "", warnings: Sequence[str] = ()
    ) -> None:
        self.events.append(SyncEvent(outcome, source, skill, detail, warnings))
        self.progress(self.events[-1])


def _reason(error: ClawManagerError | OSError) -> str:
    return describe_os_error(error) if isinstance(error, OSError) else str(error)
