"""The one rule by which every source is synced.

New skills are installed and changed ones updated. What the user edited, deleted or made, and
what the platform installed or switched off, is left alone. A source that fails removes nothing.
"""

import hashlib
import os
from collections.abc import Callable, Collection, Iterator, Sequence
from contextlib import ExitStack, contextmanager
from dataclasses import dataclass, field, replace

from clawmanager_client._base.deadline import Deadline
from clawmanager_client._base.errors import ClawManagerError
from clawmanager_client._base.storage import file_lock, write_atomically
from clawmanager_client._base.text import decode_text
from clawmanager_client._base.variables import Variables
from clawmanager_client.skills._manifest import is_internal, why_not_text
from clawmanager_client.skills._model import PersonaFile, SkillError, describe_os_error
from clawmanager_client.skills._sources.base import Catalogue, Offer, Source
from clawmanager_client.skills._sources.hub import BuiltIn, Hub
from clawmanager_client.skills._sources.installer import EDITED, Installer, SyncEvent
from clawmanager_client.skills._sources.manifest import Adding, SourceManifest, Synced
from clawmanager_client.skills._sources.trust import scan
from clawmanager_client.skills._store.mover import own_error
from clawmanager_client.skills._store.store import SkillStore

MOST_SOUL_BYTES = 1 << 20


def why_no_persona(content: bytes, persona: PersonaFile | None) -> str:
    if len(content) > MOST_SOUL_BYTES:
        return "is over the limit of 1 MiB"
    if why := why_not_text(content):
        return why
    return persona.find_problem(decode_text(content, "replace")) if persona else ""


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
            offered: set[str] = set()
            listed: set[str] = set()
            failed: set[str] = set()
            clashed: dict[str, list[Offer]] = {}
            for source, names in self._with_added_hubs(sources):
                if (catalogue := self._catalogue(source, stack, names)) is None:
                    failed.add(source.name)
                    continue
                if self._has_lost_its_index(source, catalogue):
                    why = "its index of version 0.2 cannot be had; `skills add` takes what is there"
                    self._note(SyncEvent("error", source.name, "", why))
                    failed.add(source.name)
                    continue
                listed.add(source.name)
                offers = []
                for offer in catalogue.offers:
                    if offer.name not in offered and (names is None or offer.name in names):
                        offered.add(offer.name)
                        if self._may_take_over(source, offer.name, listed, failed):
                            offers.append(offer)
                clashed[source.name] = self._install(source.name, offers, will_retry=True)
                if catalogue.soul and self.store.layout.persona:
                    self._update_soul(source.name, catalogue.soul)
            for name in sorted(listed - failed):  # Two hubs may differ only in their query.
                self._withdraw(name, offered)
            for name, offers in clashed.items():  # What was in their way may have been withdrawn.
                self._install(name, offers)
            self._manifest.blocked = {
                n: b for n, b in self._manifest.blocked.items() if n in offered or failed
            }
        return self.events

    def add(self, hub: Hub, names: Sequence[str]) -> list[SyncEvent]:
        """Install from a hub, all or only `names`, and keep those in sync from now on."""
        with self._session() as stack:
            if catalogue := self._catalogue(hub, stack, set() if names else None):
                if names and "*" not in names:
                    offers = self._choose(hub, catalogue, names)
                else:
                    public = [offer for offer in catalogue.offers if not is_internal(offer.start())]
                    offers = public or catalogue.offers
                if self._has_lost_its_index(hub, catalogue):  # The user takes what is there now.
                    for entry in self._manifest.skills.values():
                        if entry.source == hub.name:
                            entry.files = {}
                for offer in offers:  # The user asks for it again.
                    self._manifest.blocked.pop(offer.name, None)
                    if not os.path.lexists(self.store.layout.roots[0] / offer.name):
                        self._manifest.skills.pop(offer.name, None)
                chosen = [offer.name for offer in offers]
                self._manifest.adding = Adding(hub.address, hub.name, hub.trust, chosen)
                self._install(hub.name, offers)
        return self.events

    def forget(self, name: str) -> None:
        """Stop following a skill that was added by hand."""
        with self._session():
            self._manifest.unfollow({name})

    @contextmanager
    def _session(self) -> Iterator[ExitStack]:
        with ExitStack() as stack:
            lock = self.store.state_dir / "sources.lock"
            try:
                stack.enter_context(file_lock(lock, timeout=self.deadline.remaining(), create=True))
                self.store.scan()
                self._manifest = SourceManifest(self.store)
                self._manifest.catch_up()
                yield stack
                if not self.dry_run:
                    # Those that failed are not to be taken for ones that the user has deleted.
                    self._manifest.installing = []
                    self._manifest.catch_up()
                    self._manifest.save()
                stack.close()
            except OSError as error:
                raise SkillError(describe_os_error(error)) from None

    def _with_added_hubs(self, sources: Sequence[Source]) -> list[tuple[Source, set[str] | None]]:
        chosen: list[tuple[Source, set[str] | None]] = [(source, None) for source in sources]
        configured = {source.name for source in sources}
        for address, added in self._manifest.added.items():
            try:
                hub = Hub(address, added.trust, self.env.environ)
            except SkillError:  # Only a folder's address can stop making sense.
                self._note(SyncEvent("error", address, "", "there is no such file or folder"))
                continue
            if hub.name not in configured:
                chosen.insert(0, (hub, set(added.names)))
        return chosen

    def _has_lost_its_index(self, source: Source, catalogue: Catalogue) -> bool:
        """A refusal or a challenge page leads on to the site's older index, which may be stale."""
        had_digests = any(
            entry.source == source.name and entry.files.get("SKILL.md", "").startswith("sha256:")
            for entry in self._manifest.skills.values()
        )
        return had_digests and not any(offer.fetch for offer in catalogue.offers)

    def _may_take_over(
        self, source: Source, name: str, listed: Collection[str], failed: Collection[str]
    ) -> bool:
        """A stronger source that is only out of reach keeps its place.

        The built-in folder is the weakest, so it never replaces what it cannot compare with.
        """
        entry = self._manifest.skills.get(name)
        if not entry or entry.source in listed:
            return True
        return entry.source not in failed and source.name != "builtin"

    def _catalogue(
        self, source: Source, stack: ExitStack, names: set[str] | None
    ) -> Catalogue | None:
        """Its warnings matter only if all of it is wanted, or one of `names` is missing."""
        try:
            scratch = stack.enter_context(self.store.scratch_folder())
            catalogue = source.catalogue(scratch, self.deadline)
        except (ClawManagerError, OSError) as error:
            self._note(SyncEvent("error", source.name, "", str(own_error(error))))
            return None
        offers = self._under_known_names(source, catalogue.offers)
        if names is None or names - {offer.name for offer in offers}:
            self._note(
                *(SyncEvent("skipped", source.name, "", text) for text in catalogue.warnings)
            )
        return replace(catalogue, offers=offers)

    def _under_known_names(self, source: Source, offers: list[Offer]) -> list[Offer]:
        """A source's only skill goes by its front matter. Once installed, it keeps its folder."""
        known = {n for n, entry in self._manifest.skills.items() if entry.source == source.name}
        orphans = known - {offer.name for offer in offers}
        for index, offer in enumerate(offers if isinstance(source, Hub | BuiltIn) else ()):
            if orphans and offer.name not in known:
                for name in sorted(orphans.intersection(offer.other_names()))[:1]:
                    offers[index] = replace(offer, name=name, aliases=(offer.name, *offer.aliases))
                    orphans.remove(name)
        return offers

    def _choose(self, hub: Hub, catalogue: Catalogue, names: Sequence[str]) -> list[Offer]:
        by_name, chosen = {offer.name: offer for offer in catalogue.offers}, {}
        for name in names:
            found = [by_name[name]] if name in by_name else []
            found = found or [offer for offer in catalogue.offers if offer.answers_to(name)]
            if len(found) == 1:
                chosen[found[0].name] = found[0]
                continue
            some = ", ".join([offer.name for offer in found or catalogue.offers][:20])
            more = ", and more" if len(found or by_name) > 20 else ""
            detail = f"choose one of {some}{more}" if found else f"it has only {some}{more}"
            self._note(SyncEvent("error", hub.name, name, detail, catalogue.warnings[:20]))
        return list(chosen.values())

    def _install(
        self, source: str, offers: list[Offer], *, will_retry: bool = False
    ) -> list[Offer]:
        """Returns those whose names clash."""
        if not offers:
            return []
        try:
            installer = Installer(self.store, self._manifest, source, self.deadline)
            events = installer.install(offers, dry_run=self.dry_run)
        except (ClawManagerError, OSError) as error:
            self._note(SyncEvent("error", source, "", str(own_error(error))))
            return []
        later = {offer.name for offer in installer.clashed if will_retry}
        self._note(*(event for event in events if event.skill not in later))
        return installer.clashed

    def _withdraw(self, source: str, offered: Collection[str]) -> None:
        entries, root = self._manifest.skills, self.store.layout.roots[0]
        gone = [n for n, entry in entries.items() if entry.source == source and n not in offered]
        present = {skill.path: skill for skill in self.store.scan(())} if gone else {}
        paths = []
        # One that is missing keeps its entry, so that it stays deleted if the source has it again.
        for skill in filter(None, (present.get(root / name) for name in gone)):
            if skill.source != source:
                del entries[skill.path.name]
            elif self.store.is_pristine(skill.path):
                paths.append(skill.path)
            else:
                entries[skill.path.name].user_modified = True
                self._note(SyncEvent("kept", source, skill.path.name, EDITED))
        if not paths or self.dry_run:
            self._note(*(SyncEvent("removed", source, path.name) for path in paths))
            return
        try:
            self._manifest.withdrawing += [path.name for path in paths]
            self._manifest.save()
            results = self.store.withdraw(paths, source)
        except (ClawManagerError, OSError) as error:
            results = dict.fromkeys(paths, own_error(error))
        for path, failure in results.items():
            self._note(
                SyncEvent("error" if failure else "removed", source, path.name, f"{failure or ''}")
            )

    def _update_soul(self, source: str, offer: Offer) -> None:
        try:
            outcome, detail, warnings = self._write_soul(source, offer)
        except (ClawManagerError, OSError) as error:
            outcome, detail, warnings = "error", str(own_error(error)), []
        self._note(SyncEvent(outcome, source, "SOUL.md", detail, warnings))

    def _write_soul(self, source: str, offer: Offer) -> tuple[str, str, list[str]]:
        persona, entry = self.store.layout.persona, self._manifest.soul
        assert persona is not None
        path = persona.path
        current = path.read_bytes() if path.exists() else None
        if entry is not None:
            untouched = current is not None and hashlib.sha256(current).hexdigest() == entry.hash
        else:
            stock = (b"", persona.stock_text().strip().encode())
            untouched = (current or b"").strip() in stock
        if not untouched:
            if entry:
                entry.user_modified = True
            return "kept", EDITED, []
        if entry and entry.files == offer.versions:
            return "unchanged", "", []
        if offer.size_bytes > MOST_SOUL_BYTES:
            raise SkillError("it is over the limit of 1 MiB")
        with self.store.scratch_folder() as scratch:
            offer.write_to(staged := scratch / "soul", self.deadline.check)
            warnings = [str(finding) for finding in scan(staged)]
            content = (staged / "SOUL.md").read_bytes()
        if why := why_no_persona(content, persona):
            return "skipped", f"it {why}", warnings
        if not self.dry_run:
            sha256 = hashlib.sha256(content).hexdigest()
            self._manifest.next_soul = Synced(source, sha256, dict(offer.versions))
            self._manifest.save()
            write_atomically(path, content)
        return "updated" if entry else "installed", "", warnings

    def _note(self, *events: SyncEvent) -> None:
        for event in events:
            self.events.append(event)
            self.progress(event)
