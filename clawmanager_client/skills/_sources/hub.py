"""Hubs: a folder, an archive, a lone `SKILL.md`, a git repository or an index, local or not."""

import os
import re
from collections.abc import Mapping
from contextlib import suppress
from dataclasses import replace
from functools import partial
from pathlib import Path
from urllib.parse import urlsplit

from clawmanager_client._base.deadline import Deadline
from clawmanager_client._base.variables import Variables
from clawmanager_client.skills._files import CHUNK
from clawmanager_client.skills._manifest import parse_manifest, why_not_text
from clawmanager_client.skills._model import SkillError
from clawmanager_client.skills._sources.address import has_file_suffix, parse_address
from clawmanager_client.skills._sources.archives import read_archive
from clawmanager_client.skills._sources.base import Catalogue, Source
from clawmanager_client.skills._sources.git import read_repository
from clawmanager_client.skills._sources.index import SiteIndex, find_index, starts_as_json
from clawmanager_client.skills._sources.reader import by_status, catalogue_of
from clawmanager_client.skills._sources.tree import Tree, read_folder, read_lone_skill
from clawmanager_client.skills._sources.web import Download, Unreachable, Web

_WELL_KNOWN = re.compile(r"([^?]*/\.well-known/(?:agent-)?skills)(?:/([^/?]+))?/?")


class BuiltIn(Source):
    name = "builtin"

    def __init__(self, folder: Path) -> None:
        self._folder = folder

    def catalogue(self, scratch: Path, deadline: Deadline) -> Catalogue:
        offers = catalogue_of(read_folder(self._folder), "builtin", version=by_status)
        return replace(offers, offers=[replace(o, is_built_in=True) for o in offers.offers])


class Hub(Source):
    def __init__(self, address: str, trust: str, environ: Mapping[str, str] | None = None) -> None:
        self._address = parse_address(address)
        self._environ = environ
        self.trust = trust
        self.address, self.name = self._address.text, self._address.name

    def catalogue(self, scratch: Path, deadline: Deadline) -> Catalogue:
        catalogue, skill = self._read(scratch, deadline), self._address.skill
        if not catalogue.offers:
            raise SkillError("; ".join(["it holds no SKILL.md", *catalogue.warnings[:5]]))
        if skill and not (
            chosen := [offer for offer in catalogue.offers if offer.answers_to(skill)]
        ):
            raise SkillError(f"it has no skill called {skill!r}")
        return Catalogue(chosen) if skill else catalogue

    def _read(self, scratch: Path, deadline: Deadline) -> Catalogue:
        address = self._address
        if address.is_git:
            return self._skills_in(*read_repository(address, scratch, deadline))
        if address.is_url:
            return self._from_the_web(scratch, deadline)
        if os.path.isdir(address.location):
            return self._skills_in(read_folder(Path(address.location)), address.path)
        if not os.path.isfile(address.location):
            raise SkillError("there is no such file or folder")
        with open(address.location, "rb") as file:
            return self._from_a_file(Download(file, ""), scratch, deadline)

    def _from_the_web(self, scratch: Path, deadline: Deadline) -> Catalogue:
        url, only = self._address.location, self._address.path
        open_web = partial(Web, scratch, deadline, Variables(self._environ))
        known = _WELL_KNOWN.fullmatch(url)
        if known and not re.search(r"\.(json|zip|tgz|tar(\.gz)?)$", known[2] or ""):
            url, only = f"{known[1]}/index.json", known[2] or only
        may_be_site = "?" not in url and not has_file_suffix(urlsplit(url).path)
        with open_web() as web:
            try:
                index = find_index(web, url) if may_be_site else None
            except Unreachable:
                raise
            except SkillError as error:  # The address may be a download's, and no site's.
                with suppress(SkillError), web.get(url) as download:
                    return self._from_a_file(download, scratch, deadline)
                raise SkillError(f"its .well-known index cannot be read: {error}") from None
            if index is None:
                with web.get(url) as download:
                    if not (urlsplit(url).path.endswith(".json") or starts_as_json(download.file)):
                        return self._from_a_file(download, scratch, deadline)
                    index = SiteIndex.read(download)
            if not index.has_digests:
                return self._skills_in(index.tree(web, only), only)
        catalogue = index.catalogue(open_web, self.trust, only)
        if only and not catalogue.offers:
            raise SkillError(f"it has no skill called {only!r}")
        return catalogue

    def _from_a_file(self, download: Download, scratch: Path, deadline: Deadline) -> Catalogue:
        file, address = download.file, self._address
        if tree := read_archive(file, address.stem, scratch, deadline.check):
            return self._skills_in(tree, address.path)
        file.seek(0)
        manifest = parse_manifest("SKILL.md", start := file.read(CHUNK))
        is_described = bool(manifest.name or manifest.description)
        why = why_not_text(start)
        if download.is_page and not (why or is_described):
            why = "is a web page; use the raw file's URL"
        if why and download.is_page and not has_file_suffix(urlsplit(download.url).path):
            why += ", or a site that has .well-known/agent-skills/index.json"
        if why:
            raise SkillError(f"it is no skill and no zip or tarball: it {why}")
        is_so_named = address.location.partition("?")[0].lower().endswith("/skill.md")
        if not is_described and (not is_so_named or start.lstrip().startswith((b"{", b"<"))):
            raise SkillError("it is no skill: it has no front matter with a name or a description")
        tree = read_lone_skill(file, address.stem, scratch)
        offer = self._skills_in(tree, address.path).offers[0]
        return Catalogue([replace(offer, is_doubtful=not is_described)])

    def _skills_in(self, tree: Tree, path: str) -> Catalogue:
        return catalogue_of(tree, self.trust, re.sub(r"(^|/)SKILL\.md$", "", path))
