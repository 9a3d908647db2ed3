"""The `skills tenant` subcommand, which an operator runs with a key to the whole bucket."""

import sys
import tempfile
from argparse import Namespace
from collections.abc import Iterator
from contextlib import AbstractContextManager, contextmanager
from dataclasses import asdict
from pathlib import Path
from typing import Any

from clawmanager_client._base.deadline import Deadline
from clawmanager_client._base.terminal import print_json, print_table, say
from clawmanager_client._base.text import decode_text, one_line
from clawmanager_client._base.variables import Variables
from clawmanager_client.agent._skills.source_sync import SYNC_SECONDS
from clawmanager_client.skills._model import SkillError, SkillLayout, describe_os_error
from clawmanager_client.skills._sources.bucket import Bucket
from clawmanager_client.skills._sources.installer import SyncEvent, count_outcomes
from clawmanager_client.skills._sources.provisioning import BuiltInSkills, policy_for, provision
from clawmanager_client.skills._sources.sync import why_no_persona
from clawmanager_client.skills._sources.tenant import (
    SOUL,
    TENANT_ID,
    BucketTenant,
    by_skill,
    tenants_in,
)
from clawmanager_client.skills._sources.tenant_manifest import NAME, Damaged

_BUILT_IN = "CLAWMANAGER_SKILLS_BUILTIN_DIR"
_PLAIN_SOUL = "You are a helpful assistant. Be accurate and brief, and say when you do not know.\n"


def run(layout: SkillLayout, arguments: Namespace) -> int:
    try:
        return int(getattr(_Actions(layout, arguments), f"run_{arguments.tenant_action}")())
    except OSError as error:
        raise SkillError(describe_os_error(error)) from None


class _Actions:
    def __init__(self, layout: SkillLayout, arguments: Namespace) -> None:
        self._layout = layout
        self._arguments = arguments
        self._env = Variables()
        self._bucket = Bucket(self._env)
        self._env.check()

    def run_create(self) -> int:
        """Standard output is the policy alone, so that it can go into a file."""
        tenant, soul = (
            self._tenant(self._arguments.id),
            read_soul(self._layout, self._arguments.soul),
        )
        with self._built_in() as skills:
            self._bucket.create_if_missing()
            events = provision(tenant, skills, soul, Deadline(SYNC_SECONDS))
        policy = policy_for(tenant)
        if self._arguments.json:
            print_json({"tenant": tenant.id, "events": list(map(asdict, events)), "policy": policy})
            return 0
        state = "written" if events[-1].outcome == "installed" else "left as it was"
        print(f"{tenant.id}: {count_outcomes(events[:-1])}; SOUL.md was {state}", file=sys.stderr)
        print("Attach this policy to the tenant's key:", file=sys.stderr)
        print_json(policy)
        return 0

    def run_sync(self) -> int:
        wanted, dry_run = self._arguments.id, self._arguments.dry_run
        if bool(wanted) == self._arguments.all:
            raise SkillError("give a tenant's id, or --all")
        tenants = [self._tenant(wanted)] if wanted else tenants_in(self._bucket)
        if wanted and not tenants[0].exists():
            raise SkillError(f"there is no tenant {wanted}; see `skills tenant list`")
        events: list[SyncEvent] = []
        with self._built_in() as skills:
            for tenant in tenants:
                try:
                    news = skills.sync(tenant, Deadline(SYNC_SECONDS), dry_run=dry_run)
                except SkillError as error:
                    news = [SyncEvent("error", tenant.id, detail=str(error))]
                events += news
                if not self._arguments.json:
                    _show(tenant, news, " (a dry run: nothing was changed)" if dry_run else "")
        if self._arguments.json:
            print_json({"dry_run": dry_run, "events": list(map(asdict, events))})
        elif not tenants:
            print("No tenants.")
        return int(any(event.outcome == "error" for event in events))

    def run_list(self) -> int:
        tenants = list(map(_describe, tenants_in(self._bucket)))
        if self._arguments.json:
            print_json({"tenants": tenants})
            return 0
        header = ["TENANT", "SKILLS", "BUILT-IN", "USER-MODIFIED", "SOUL", "MANIFEST"]
        rows = [list({**t, "soul": "yes" if t["soul"] else "no"}.values()) for t in tenants]
        print_table([header, *rows] if rows else [["No tenants."]])
        return 0

    def _tenant(self, tenant_id: str) -> BucketTenant:
        if not TENANT_ID.fullmatch(tenant_id):
            raise SkillError("a tenant's id may hold only letters, digits and ._-")
        return BucketTenant(self._bucket, tenant_id)

    def _built_in(self) -> AbstractContextManager[BuiltInSkills]:
        if not (folder := built_in_folder(self._layout, self._arguments.folder, self._env)):
            raise SkillError(f"the built-in skills were not found: give --from, or set {_BUILT_IN}")
        return copy_built_in(folder)


def read_soul(layout: SkillLayout, path: str | None) -> bytes:
    if not path:
        return ((layout.persona and layout.persona.stock_text()) or _PLAIN_SOUL).encode()
    content = Path(path).read_bytes()
    if why := why_no_persona(content, layout.persona):
        raise SkillError(f"{path} {why}")
    return decode_text(content, "replace").replace("\r\n", "\n").encode()


def built_in_folder(layout: SkillLayout, given: str | None, env: Variables) -> Path | None:
    given = given or env.text(_BUILT_IN, default="")
    return Path(given).expanduser() if given else layout.bundled_folder


@contextmanager
def copy_built_in(folder: Path) -> Iterator[BuiltInSkills]:
    with tempfile.TemporaryDirectory() as scratch:
        skills = BuiltInSkills(folder, Path(scratch), Deadline(SYNC_SECONDS))
        for warning in skills.warnings:
            print(f"warning: {one_line(warning)}", file=sys.stderr)
        yield skills


def _show(tenant: BucketTenant, events: list[SyncEvent], suffix: str) -> None:
    for event in events:
        if event.outcome != "unchanged":
            subject = tenant.prefix + event.skill
            say(event.outcome, subject + (f": {event.detail}" if event.detail else ""))
    say(f"{tenant.id}: {count_outcomes(events)}{suffix}")


def _describe(tenant: BucketTenant) -> dict[str, Any]:
    objects = tenant.objects(Deadline(SYNC_SECONDS))
    try:
        entries, state = tenant.entries(objects), "ok" if NAME in objects else "missing"
    except Damaged:
        entries, state = {}, "damaged"
    skills = [entries.get(folder.rpartition("/")[2], {}) for folder in by_skill(objects)]
    return {
        "tenant": tenant.id,
        "skills": len(skills),
        "built_in": sum(entry.get("source") == "builtin" for entry in skills),
        "user_modified": sum(bool(entry.get("user_modified")) for entry in skills),
        "soul": SOUL in objects,
        "manifest": state,
    }
