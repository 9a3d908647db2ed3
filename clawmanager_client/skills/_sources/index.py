"""A site's index of skills, by version 0.2 of Agent Skills Discovery, or by 0.1.

The specification is https://github.com/cloudflare/agent-skills-discovery-rfc, at 1bd1167.
"""

import hashlib
import json
import re
import tempfile
from collections.abc import Callable
from dataclasses import dataclass, replace
from functools import partial
from pathlib import Path
from typing import IO, Any
from urllib.parse import quote, urljoin

from clawmanager_client._base.text import encodable, shorten
from clawmanager_client.skills._archive import check_limits, safe_parts
from clawmanager_client.skills._files import CHUNK, File, chunks_of
from clawmanager_client.skills._model import SkillError, SkillManifest
from clawmanager_client.skills._sources.archives import read_archive
from clawmanager_client.skills._sources.base import Catalogue, Offer
from clawmanager_client.skills._sources.reader import by_status, catalogue_of
from clawmanager_client.skills._sources.tree import Blobs, LeftOut, Tree, read_lone_skill
from clawmanager_client.skills._sources.web import Download, DownloadRefused, Unreachable, Web

_SCHEMA = "https://schemas.agentskills.io/discovery/0.2.0/schema.json"
_OLDER_SCHEMA = "https://schemas.agentskills.io/discovery/0.1.0/schema.json"
_MOST_BYTES = 8 << 20
_NAME = re.compile(r"(?=.{1,64}$)[a-z0-9]+(-[a-z0-9]+)*")
_DIGEST = re.compile(r"sha256:[0-9a-f]{64}")


def starts_as_json(file: IO[bytes]) -> bool:
    """With a comment too, so that the error can name it."""
    file.seek(0)
    return file.read(CHUNK).lstrip(b"\xef\xbb\xbf \t\r\n").startswith((b"{", b"//", b"/*"))


def find_index(web: Web, site: str) -> "SiteIndex | None":
    """Only a clear "no" leads on, since the next place may have fewer skills."""
    for folder in ("agent-skills", "skills"):
        try:
            with web.get(f"{site.rstrip('/')}/.well-known/{folder}/index.json") as download:
                # Many servers answer every unknown path with a page, or with an error in JSON.
                if b'"skills"' in download.file.read(_MOST_BYTES) and starts_as_json(download.file):
                    return SiteIndex.read(download)
        except DownloadRefused:
            continue
    return None


@dataclass(frozen=True)
class SiteIndex:
    url: str
    """After redirects. Its entries' addresses are relative to it."""
    entries: list[Any]
    has_digests: bool

    @classmethod
    def read(cls, download: Download) -> "SiteIndex":
        download.file.seek(0)
        if len(text := download.file.read(_MOST_BYTES + 1)) > _MOST_BYTES:
            raise SkillError("the index is over the limit of 8 MiB")
        try:
            document = json.loads(text)
        except json.JSONDecodeError as error:
            is_comment = error.doc.startswith(("//", "/*", "#"), error.pos)
            why = "JSON has no comments" if is_comment else error.msg
            why = "it is a web page" if download.is_page else f"line {error.lineno}: {why}"
            raise SkillError(f"the index is not JSON ({why})") from None
        except (ValueError, RecursionError):
            raise SkillError("the index is not JSON in UTF-8") from None
        fields = document if isinstance(document, dict) else {}
        if (schema := fields.get("$schema")) not in (None, _OLDER_SCHEMA, _SCHEMA):
            raise SkillError(f"the index has the unknown $schema {shorten(ascii(schema), 200)}")
        if not isinstance(entries := fields.get("skills"), list):
            raise SkillError('it is not an index of skills, which has a list called "skills"')
        check_limits(len(entries), 0, 0)
        if schema != _SCHEMA and any(map(_is_of_later_version, entries)):
            # Read as 0.1, it would give half of each skill, unverified.
            raise SkillError(f'the index has entries of version 0.2, but no "$schema": "{_SCHEMA}"')
        return cls(download.url, entries, has_digests=schema == _SCHEMA)

    def catalogue(self, web: Callable[[], Web], trust: str, only: str) -> Catalogue:
        """Of version 0.2. Nothing is downloaded until an offer is fetched."""
        offers: dict[str, Offer] = {}
        warnings = []
        for number, entry in enumerate(self.entries, 1):
            name = entry.get("name") if isinstance(entry, dict) else None
            if not (isinstance(name, str) and name and name.isprintable()):
                warnings.append(f"entry {number} is left out: it has no name")
            elif name in offers:
                warnings.append(f"entry {number} is left out: another is called {name}")
            elif only in ("", name):
                description = encodable(shorten(str(entry.get("description") or ""), 1024))
                offers[name] = Offer(
                    name,
                    trust,
                    versions={"SKILL.md": str(entry.get("digest"))},
                    size_bytes=0,
                    read=lambda _: (),
                    refusal=_why_unusable(entry),
                    listed=SkillManifest(name=name, description=description),
                    fetch=partial(self._fetch, web, entry, trust),
                )
        return Catalogue(list(offers.values()), warnings=warnings)

    def _fetch(self, open_web: Callable[[], Web], entry: dict[str, Any], trust: str) -> Offer:
        with open_web() as web, web.get(entry["url"], base=self.url) as download:
            hashed = hashlib.sha256()
            for chunk in chunks_of(download.file):
                hashed.update(chunk)
            if (digest := f"sha256:{hashed.hexdigest()}") != entry["digest"]:
                raise SkillError(f"it has the digest {digest}, and the index gives another")
            scratch = Path(tempfile.mkdtemp(dir=web.scratch))
            if entry["type"] == "skill-md":
                tree = read_lone_skill(download.file, entry["name"], scratch)
            elif archive := read_archive(download.file, entry["name"], scratch, web.deadline.check):
                tree = archive
            else:
                raise SkillError("its archive is no zip and no tarball")
        if not isinstance(tree.root.entries.get("SKILL.md"), File):
            raise SkillError("its archive has no file SKILL.md at the top")
        offer = catalogue_of(tree, trust, version=by_status).offers[0]
        for reason in filter(None, (offer.refusal, *offer.left_out)):
            raise SkillError(reason.removeprefix("left out: "))
        return replace(offer, name=entry["name"])

    def tree(self, web: Web, only: str) -> Tree:
        """Of version 0.1. A skill with a file that cannot be had is not offered in part."""
        try:
            skills = dict(map(_parse_files, self.entries))
        except (LookupError, TypeError):
            raise SkillError(
                'with no $schema, each entry of the index needs a "name" and a list of "files"'
            ) from None
        check_limits(sum(map(len, skills.values())), 0, 0)
        tree, blobs = Tree(""), Blobs(web.scratch)
        for name, paths in skills.items():
            if only not in ("", name):
                continue
            files: dict[tuple[str, ...], File | LeftOut] = {}
            for parts in paths:
                try:
                    url = urljoin(self.url, "./" + "/".join(map(quote, (name, *parts))))
                    files[parts] = _keep(web, url, blobs)
                except Unreachable:
                    raise
                except SkillError as error:
                    files = {("SKILL.md",): LeftOut(f"lacks {'/'.join(parts)}: {error}")}
                    break
            for parts, file in files.items():
                tree.add((name, *parts), file)
        return tree


def _is_of_later_version(entry: Any) -> bool:
    return isinstance(entry, dict) and "files" not in entry and {"type", "digest"} <= entry.keys()


def _why_unusable(entry: dict[str, Any]) -> str:
    if not _NAME.fullmatch(entry["name"]):
        return "a name in an index is up to 64 of a-z and 0-9, with single hyphens between"
    if entry.get("type") not in ("skill-md", "archive"):
        return f"the index gives it the unknown type {shorten(ascii(entry.get('type')), 64)}"
    if not isinstance(entry.get("url"), str) or not entry["url"]:
        return "the index gives it no url"
    if not _DIGEST.fullmatch(str(entry.get("digest"))):
        return "the index gives it no digest of sha256: and 64 lower-case hex digits"
    return ""


def _keep(web: Web, url: str, blobs: Blobs) -> File:
    with web.get(url) as download:
        # Many sites answer every unknown path with their front page.
        if download.is_page and not url.lower().endswith((".html", ".htm", "/skill.md")):
            raise SkillError("its server answered with a web page")
        return blobs.add(chunks_of(download.file))


def _parse_files(entry: Any) -> tuple[str, list[tuple[str, ...]]]:
    name, files = entry["name"], entry.get("files") or []
    if not isinstance(files, list) or not all(isinstance(text, str) for text in (name, *files)):
        raise TypeError
    if safe_parts(name) != (name,):
        raise SkillError(f"the index has a name that cannot be a folder's: {name!r}")
    return name, list(dict.fromkeys(filter(None, map(safe_parts, ("SKILL.md", *files)))))
