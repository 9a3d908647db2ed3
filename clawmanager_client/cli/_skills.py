"""The `skills` subcommand. Each action returns its exit code."""

import os
import re
import tempfile
from argparse import Namespace
from contextlib import nullcontext
from dataclasses import asdict
from pathlib import Path
from typing import Any

from clawmanager_client._base.deadline import Deadline
from clawmanager_client._base.errors import ClawManagerError
from clawmanager_client._base.extras import require_extra
from clawmanager_client._base.state_file import read_only_state
from clawmanager_client._base.terminal import print_json, print_table, say
from clawmanager_client._base.text import shorten
from clawmanager_client._base.variables import Variables
from clawmanager_client.agent._skills.request import SkillRequest
from clawmanager_client.agent._skills.source_sync import SYNC_SECONDS
from clawmanager_client.cli import _tenants
from clawmanager_client.cli._context import Context
from clawmanager_client.skills._archive import write_file
from clawmanager_client.skills._files import File, read_chunks
from clawmanager_client.skills._model import CONFIG, LIBRARY, Skill, SkillError
from clawmanager_client.skills._sources.archives import read_archive
from clawmanager_client.skills._sources.base import Offer, Source
from clawmanager_client.skills._sources.configured import configured_sources
from clawmanager_client.skills._sources.hub import Hub
from clawmanager_client.skills._sources.installer import SyncEvent, count_outcomes
from clawmanager_client.skills._sources.sync import Sync
from clawmanager_client.skills._sources.tenant import BucketTenant
from clawmanager_client.skills._sources.tree import Expander
from clawmanager_client.skills._sources.trust import ScanHit, blocks, scan, text_encoding
from clawmanager_client.skills._store.store import SkillStore


def run(context: Context) -> int:
    action = context.arguments.action
    if action == "tenant":
        return _tenants.run(context.runtime.skill_layout(), context.arguments)
    if action == "serve":
        require_extra("skills-api")
        from clawmanager_client.cli import _skills_api

        return _skills_api.run(context.runtime.skill_layout(), context.arguments)
    context._prepare_to_write()
    with read_only_state() if action == "list" else nullcontext():
        store = context._store(read_only=action == "list")
        return int(getattr(_Actions(store, context.arguments), f"run_{action}")())


class _Actions:
    def __init__(self, store: SkillStore, arguments: Namespace) -> None:
        self._store = store
        self._arguments = arguments
        self._deadline = Deadline(SYNC_SECONDS)

    def run_list(self) -> int:
        active = [_describe(skill) for skill in self._store.scan()]
        shelved = [
            {
                "name": item.original_path.name,
                "id": item.id,
                "state": item.reason,
                "since": item.shelved_at[:19] + "Z",
                "path": item.content,
            }
            for item in self._store.shelf.items()
        ]
        if self._arguments.json:
            print_json({"skills": active, "shelved": shelved, "problems": self._store.problems})
            return 0
        columns = ("name", "version", "source", "trust", "edited", "path")
        rows = [
            [{True: "yes", False: "no"}.get(s[c], s[c]) or "-" for c in columns] for s in active
        ]
        print_table([[column.upper() for column in columns], *rows] if rows else [["No skills."]])
        if shelved:
            print("\nSet aside. `skills restore NAME` or `skills restore ID` brings one back:")
            print_table(
                [[item[c] for c in ("name", "state", "since", "id")] for item in shelved], "  "
            )
        if self._store.problems:
            print("\nProblems:")
            print_table(self._store.problems.items(), "  ")
        return 0

    def run_restore(self) -> int:
        name = self._arguments.name
        items = [
            i for i in self._store.shelf.items() if name in (i.id, i.name, i.original_path.name)
        ]
        items = [item for item in items if item.reason != "backup"] or items
        if not items:
            raise SkillError(f"nothing called {name!r} is set aside; see `skills list`")
        if len({item.original_path for item in items}) > 1:
            raise SkillError(f"{name!r} is ambiguous; give one of {', '.join(i.id for i in items)}")
        restored = self._store.restore(items[0])
        return self._done(f"restored {restored.path}", restored.path, restored.backup)

    def run_remove(self) -> int:
        skill = self._installed(self._arguments.name)
        if skill.source in (LIBRARY, CONFIG):
            raise SkillError(f"{skill.identifier} is the platform's; take it off in ClawManager")
        backup = self._store.remove(skill.path)
        Sync(self._store, self._deadline).forget(skill.path.name)
        return self._done(f"removed {skill.path}", skill.path, backup)

    def run_sync(self) -> int:
        env = Variables()
        sources = configured_sources(env)
        env.check()
        return self._conclude(self._sync().run(sources), ("error",))

    def run_add(self) -> int:
        address, trust = self._arguments.address, self._arguments.trust
        names = [*self._arguments.names, *self._arguments.skill]
        if not re.fullmatch(r"\w[\w-]*", address) or os.path.lexists(address):
            hub = Hub(address, trust or "community")
        elif optional := self._optional_skills(trust or "builtin"):
            hub, names = optional, [address, *names]
        else:
            raise SkillError(
                f"there is no folder {address}, and the runtime has no optional skills"
            )
        return self._conclude(self._sync().add(hub, names), ("error", "blocked", "skipped", "kept"))

    def run_search(self) -> int:
        env = Variables()
        sources: list[Source] = [Hub(address, "community") for address in self._arguments.hub]
        sources = sources or [*configured_sources(env), *filter(None, [self._optional_skills()])]
        env.check()
        if not sources:
            raise SkillError(
                "there is nowhere to search: give --hub, or set CLAWMANAGER_SKILLS_HUBS"
            )
        words, found, failures = " ".join(self._arguments.words).lower().split(), [], []
        for source in sources:
            try:
                with self._store.scratch_folder() as scratch:
                    offers = source.catalogue(scratch, self._deadline).offers
                    entries = [_advertise(offer, source) for offer in offers if not offer.refusal]
            except ClawManagerError as error:
                failures.append(f"{source.name}: {error}")
                continue
            for entry in entries:
                text = " ".join([entry["name"], entry["description"], *entry["tags"]]).lower()
                found += [entry] if all(word in text for word in words) else []
        if self._arguments.json:
            print_json({"skills": found, "errors": failures})
        else:
            rows = [[e["name"], shorten(e["description"], 48), e["source"]] for e in found]
            print_table(rows or [["No skill matches."]])
            for failure in failures:
                say("error", failure)
        return 1 if failures else 0

    def run_scan(self) -> int:
        path, trust = Path(self._arguments.path), self._arguments.trust
        if not (path.is_dir() or path.is_file()):
            raise SkillError(f"{path} is not a file or a folder")
        findings = [] if trust == "builtin" else self._scan(path)
        verdict = "blocked" if blocks(findings, trust) else "warning" if findings else "ok"
        if self._arguments.json:
            print_json(
                {"verdict": verdict, "trust": trust, "findings": list(map(asdict, findings))}
            )
        else:
            words = {hit: "blocked" if blocks([hit], trust) else "warning" for hit in findings}
            print_table([words[f], f.rule, f.kind, f"{f.file}:{f.line}"] for f in findings)
            count = "not scanned" if trust == "builtin" else f"findings: {len(findings)}"
            say(verdict, f"at the {trust} level; {count}")
        return 1 if verdict == "blocked" else 0

    def run_publish(self) -> int:
        given = self._arguments.name
        folder = (
            Path(os.path.abspath(given)) if os.path.isdir(given) else self._installed(given).path
        )
        name = self._store.target_for(folder.name).name
        count, left_out = self._tenant().publish(folder, name, self._deadline)
        return self._done("; ".join([f"published {name} (files: {count})", *left_out]), folder)

    def run_unpublish(self) -> int:
        count = self._tenant().unpublish(self._arguments.name, self._deadline)
        return self._done(f"unpublished {self._arguments.name} (files: {count})")

    def _scan(self, path: Path) -> list[ScanHit]:
        if path.is_dir():
            return scan(path)
        with path.open("rb") as file, tempfile.TemporaryDirectory() as scratch:
            if tree := read_archive(file, "", Path(scratch), self._deadline.check):
                for name, node in Expander(tree).files(tree.root):
                    if isinstance(node, File):
                        copy = Path(scratch, "tree", name)
                        write_file(copy, read_chunks(node.path), self._deadline.check)
                Path(scratch, "tree").mkdir(exist_ok=True)
                return scan(Path(scratch, "tree"))
        if text_encoding(path) is None:
            raise SkillError(
                f"{path} is not text, a zip or a tarball; unpack it, and scan the folder"
            )
        return scan(path)

    def _optional_skills(self, trust: str = "builtin") -> Hub | None:
        folder = self._store.layout.optional_folder
        return Hub(str(folder), trust) if folder and folder.is_dir() else None

    def _tenant(self) -> BucketTenant:
        env = Variables()
        tenant = BucketTenant.from_env(env)
        env.check()
        return tenant

    def _installed(self, name: str) -> Skill:
        skills = self._store.scan()
        exact = [skill for skill in skills if name in (skill.identifier, str(skill.path))]
        skill = exact[0] if exact else SkillRequest(name=name).the_one(skills)
        if skill is None:
            raise SkillError(f"there is no skill called {name!r}; see `skills list`")
        return skill

    def _sync(self) -> Sync:
        def show(event: SyncEvent) -> None:
            if (event.outcome != "unchanged" or event.warnings) and not self._arguments.json:
                detail = f": {event.detail}" if event.detail else ""
                subject = f"{event.skill} ({event.source})" if event.skill else event.source
                say(event.outcome, subject + detail)
                for warning in event.warnings:
                    say("", "warning", warning)

        return Sync(self._store, self._deadline, self._arguments.dry_run, show)

    def _conclude(self, events: list[SyncEvent], failures: tuple[str, ...]) -> int:
        if self._arguments.json:
            print_json({"dry_run": self._arguments.dry_run, "events": list(map(asdict, events))})
        else:
            suffix = " (a dry run: nothing was changed)" if self._arguments.dry_run else ""
            print((count_outcomes(events) or "no source offers a skill") + suffix)
        # What a source has left out beside its skills is only worth knowing.
        judged = {event.outcome for event in events if event.skill or event.outcome == "error"}
        return 1 if judged & set(failures) else 0

    def _done(self, message: str, path: Path | None = None, backup: Path | None = None) -> int:
        if self._arguments.json:
            print_json({"message": message, "path": path, "backup_path": backup})
        else:
            say(message + (f"; what was there is kept in {backup}" if backup else ""))
        return 0


def _describe(skill: Skill) -> dict[str, Any]:
    return {
        "name": skill.identifier,
        "state": "active",
        "version": skill.manifest.version,
        "description": skill.manifest.description,
        "author": skill.manifest.author,
        "tags": skill.manifest.tags,
        "source": skill.source,
        "trust": skill.origin.trust if skill.origin else "",
        "edited": skill.edited,
        "content_md5": skill.content_md5,
        "path": str(skill.path),
    }


def _advertise(offer: Offer, source: Source) -> dict[str, Any]:
    manifest = offer.manifest()
    return {
        "name": offer.name,
        "description": manifest.description,
        "tags": manifest.tags,
        "source": source.name,
    }
