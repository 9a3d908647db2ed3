"""Hubs: the URL of a `SKILL.md` or a zip, a git repository, or a local folder or file."""

import os
import re
import shutil
import signal
import subprocess
import tempfile
import time
from collections.abc import Mapping
from contextlib import suppress
from pathlib import Path
from typing import IO
from urllib.parse import parse_qsl, unquote, urljoin, urlsplit

import httpx

from clawmanager_client._base.deadline import Deadline
from clawmanager_client._base.variables import Variables
from clawmanager_client._wire.proxy import proxy_for
from clawmanager_client._wire.settings import ca_file_for
from clawmanager_client._wire.transport import blocking_transport, deadline_at
from clawmanager_client.skills._archive import MAX_PACKED, is_zip, safe_parts, unpack
from clawmanager_client.skills._manifest import read_manifest
from clawmanager_client.skills._model import SkillError
from clawmanager_client.skills._sources.base import Catalogue, Source, offers_in

_GIT_PROTOCOLS = ("https", "http", "ssh", "file")
_TIMEOUTS = dict.fromkeys(("connect", "read", "write", "pool"), 30.0)
_MOST_REDIRECTS = 5


class Hub(Source):
    """`[git+]URL[#ref=REF&path=PATH]`. A URL that ends in `.git` needs no prefix."""

    def __init__(self, address: str, trust: str, environ: Mapping[str, str] | None = None) -> None:
        self._environ = environ
        location, _, fragment = address.partition("#")
        options = dict(parse_qsl(fragment.replace("+", "%2B")))
        self._is_git = location.startswith("git+") or location.rstrip("/").endswith(".git")
        location = location.removeprefix("git+")
        self._location = location if "://" in location else os.path.abspath(location)
        self._ref, self._path = options.pop("ref", "HEAD"), options.pop("path", "")
        self._trust = trust
        self.address = "git+" * self._is_git + self._location + (f"#{fragment}" if fragment else "")
        self.name = re.sub(r"\?[^#]*", "", self.address)  # A query may hold a signature.
        try:
            url = urlsplit(self._location)
        except ValueError:
            raise SkillError("a hub's address is not a URL") from None
        if url.password or (url.username and url.scheme != "ssh"):
            raise SkillError("a hub's URL must hold no login; use a git credential helper")
        if options or (fragment and "=" not in fragment):
            raise SkillError(f"{self.name}: only ref= and path= may follow the #")
        if url.scheme not in ("", *(_GIT_PROTOCOLS if self._is_git else ("https", "http"))):
            raise SkillError(f"{self.name}: use http, https, git+https, git+ssh or a local path")
        if address.removeprefix("git+").startswith("-") or url.netloc.startswith("-"):
            raise SkillError("a hub's address cannot begin with a dash")
        if not re.fullmatch(r"\w[\w./+@-]*", self._ref):
            raise SkillError(f"{self.name}: that is not the name of a branch, tag or commit")
        safe_parts(self._path)

    def catalogue(self, scratch: Path, deadline: Deadline) -> Catalogue:
        tree = scratch / "tree"
        if self._is_git:
            self._check_out(tree, deadline)
        elif os.path.isdir(self._location):
            tree = Path(self._location)
        else:
            with tempfile.TemporaryFile(dir=scratch) as file:
                self._read_into(file, deadline)
                _lay_out(file, tree, deadline)
        folder = tree.joinpath(*safe_parts(self._path))
        if not folder.is_dir() or not folder.resolve().is_relative_to(tree.resolve()):
            raise SkillError(f"it has no folder {self._path!r}")
        offers = offers_in(folder, self._trust, self._own_name(folder, scratch))
        if not offers:
            raise SkillError("it holds no SKILL.md")
        return Catalogue(offers)

    def _own_name(self, folder: Path, scratch: Path) -> str:
        if folder != scratch / "tree":
            return folder.name
        path = Path(unquote(urlsplit(self._location).path))
        return read_manifest(folder).name or (
            path.parent.name if path.name == "SKILL.md" else path.stem
        )

    def _read_into(self, file: IO[bytes], deadline: Deadline) -> None:
        if "://" not in self._location:
            if not os.path.isfile(self._location):
                raise SkillError("there is no such file or folder")
            with open(self._location, "rb") as local:
                return shutil.copyfileobj(local, file)
        url = self._location
        for _ in range(_MOST_REDIRECTS):
            try:
                target = _download(url, file, deadline, Variables(self._environ))
            except (httpx.HTTPError, httpx.InvalidURL, ValueError) as error:
                raise SkillError(f"cannot download it: {error or type(error).__name__}") from None
            if target is None:
                return None
            if url.startswith("https:") and not target.startswith("https:"):
                raise SkillError("it redirects from https to plain http")
            url = target
        raise SkillError("it redirects too often")

    def _check_out(self, tree: Path, deadline: Deadline) -> None:
        tree.mkdir()
        _git(tree, deadline, "init", "--quiet", "--template=")
        _git(tree, deadline, "fetch", "--quiet", "--depth=1", "--", self._location, self._ref)
        _git(tree, deadline, "-c", "core.symlinks=true", "checkout", "--quiet", "FETCH_HEAD", "--")


def _download(url: str, file: IO[bytes], deadline: Deadline, env: Variables) -> str | None:
    """Returns where it redirects to, if it does."""
    proxy, ca_file = proxy_for(url, env), ca_file_for(url, env)
    env.check()
    with (
        blocking_transport(url, proxy, ca_file) as transport,
        deadline_at(time.monotonic() + deadline.remaining()),
    ):
        headers = {"Accept-Encoding": "identity", "User-Agent": "clawmanager-client"}
        request = httpx.Request("GET", url, headers=headers, extensions={"timeout": _TIMEOUTS})
        response = transport.handle_request(request)
        if response.has_redirect_location:
            return urljoin(url, str(response.headers["Location"]))
        if response.status_code != 200:
            raise SkillError(f"its server answered {response.status_code}")
        for chunk in response.iter_raw():
            deadline.check()
            file.write(chunk)
            if file.tell() > MAX_PACKED:
                raise SkillError("the package is over the limit of 512 MiB packed")
        return None


def _lay_out(file: IO[bytes], tree: Path, deadline: Deadline) -> None:
    file.seek(0)
    start = file.read(512)
    if is_zip(file):
        unpack(file, tree, deadline.check, strip_top=False)
    elif not start.strip() or re.match(rb"\s*(<!doctype|<html|\{)", start, re.IGNORECASE):
        raise SkillError(
            "it is a web page or empty, not a SKILL.md or a zip; use the raw file's URL"
        )
    else:
        tree.mkdir()
        file.seek(0)
        with (tree / "SKILL.md").open("wb") as manifest:
            shutil.copyfileobj(file, manifest)


def _git(tree: Path, deadline: Deadline, *arguments: str) -> None:
    ours = ("CLAWMANAGER_", "MINIO_", "GIT_DIR", "GIT_WORK_TREE", "GIT_INDEX_FILE")
    env = {name: value for name, value in os.environ.items() if not name.startswith(ours)}
    env.update(GIT_TERMINAL_PROMPT="0", GIT_ALLOW_PROTOCOL=":".join(_GIT_PROTOCOLS))
    with tempfile.TemporaryFile(dir=tree.parent) as output:
        try:
            git = subprocess.Popen(
                ["git", *arguments],
                cwd=tree,
                env=env,
                stdin=subprocess.DEVNULL,
                stdout=output,
                stderr=output,
                start_new_session=True,
            )
        except FileNotFoundError:
            raise SkillError("git is not installed") from None
        try:
            while git.poll() is None:
                deadline.sleep(0.02, "waiting for git")
        except BaseException:
            with suppress(ProcessLookupError):
                os.killpg(git.pid, signal.SIGKILL)
            git.wait()
            raise
        if git.returncode:
            output.seek(0)
            raise SkillError(f"git failed: {output.readline(300).decode(errors='replace').strip()}")
