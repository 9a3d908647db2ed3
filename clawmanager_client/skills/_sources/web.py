"""Downloads a hub's files, and reads a `.well-known/skills` index into a tree."""

import json
import tempfile
import time
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from dataclasses import dataclass
from pathlib import Path
from typing import IO, Any
from urllib.parse import quote, urljoin, urlsplit

import httpx

from clawmanager_client._base.deadline import Deadline
from clawmanager_client._base.variables import Variables
from clawmanager_client._wire.proxy import proxy_for
from clawmanager_client._wire.settings import ca_file_for
from clawmanager_client._wire.transport import blocking_transport, deadline_at
from clawmanager_client.skills._archive import MAX_PACKED, check_limits, safe_parts
from clawmanager_client.skills._files import CHUNK, File
from clawmanager_client.skills._model import SkillError
from clawmanager_client.skills._sources.tree import Blobs, LeftOut, Tree

_TIMEOUTS = dict.fromkeys(("connect", "read", "write", "pool"), 30.0)
_MOST_REDIRECTS = 5
_MOST_INDEX_BYTES = 8 << 20


class _Unreachable(SkillError):
    pass


@dataclass(frozen=True)
class Download:
    file: IO[bytes]
    url: str
    """After redirects."""
    is_page: bool = False


class Web(ExitStack):
    """Keeps its connections until it is closed."""

    def __init__(self, scratch: Path, deadline: Deadline, env: Variables) -> None:
        super().__init__()
        self._scratch = scratch
        self._deadline = deadline
        self._env = env
        self._transports: dict[tuple[str, str], httpx.BaseTransport] = {}

    @contextmanager
    def get(self, url: str) -> Iterator[Download]:
        with tempfile.TemporaryFile(dir=self._scratch) as file:
            try:
                download = self._follow(url, file)
            except (httpx.HTTPError, httpx.InvalidURL, ValueError) as error:
                raise _Unreachable(f"cannot download it: {error or type(error).__name__}") from None
            file.seek(0)
            yield download

    def read_index(self, index: Download, only: str = "") -> Tree | None:
        """None if it is no index. A skill with a file that cannot be had is not offered in part."""
        if (skills := _parse_index(index.file)) is None:
            return None
        tree, blobs = Tree(""), Blobs(self._scratch)
        for name, paths in skills.items():
            if only not in ("", name):
                continue
            files: dict[tuple[str, ...], File | LeftOut] = {}
            for parts in paths:
                try:
                    url = urljoin(index.url, "./" + "/".join(map(quote, (name, *parts))))
                    files[parts] = self._keep(url, blobs)
                except _Unreachable:
                    raise
                except SkillError as error:
                    files = {("SKILL.md",): LeftOut(f"lacks {'/'.join(parts)}: {error}")}
                    break
            for parts, file in files.items():
                tree.add((name, *parts), file)
        return tree

    def _keep(self, url: str, blobs: Blobs) -> File:
        with self.get(url) as download:
            # Many sites answer every unknown path with their front page.
            if download.is_page and not url.lower().endswith((".html", ".htm", "/skill.md")):
                raise SkillError("its server answered with a web page")
            return blobs.add(iter(lambda: download.file.read(CHUNK), b""))

    def _follow(self, url: str, file: IO[bytes]) -> Download:
        headers = {"Accept-Encoding": "identity", "User-Agent": "clawmanager-client"}
        for _ in range(_MOST_REDIRECTS):
            request = httpx.Request("GET", url, headers=headers, extensions={"timeout": _TIMEOUTS})
            with deadline_at(time.monotonic() + self._deadline.remaining()):
                response = self._transport(url).handle_request(request)
                try:
                    if not response.has_redirect_location:
                        self._save(response, file)
                        kind = response.headers.get("Content-Type", "").lower()
                        return Download(file, url, kind.startswith("text/html"))
                finally:
                    response.close()
            target = urljoin(url, str(response.headers["Location"]))
            if url.startswith("https:") and not target.startswith("https:"):
                raise SkillError("it redirects from https to plain http")
            url = target
        raise SkillError("it redirects too often")

    def _save(self, response: httpx.Response, file: IO[bytes]) -> None:
        if response.status_code != 200:
            raise SkillError(f"its server answered {response.status_code}")
        for chunk in response.iter_raw():
            self._deadline.check()
            file.write(chunk)
            if file.tell() > MAX_PACKED:
                raise SkillError("the package is over the limit of 512 MiB packed")

    def _transport(self, url: str) -> httpx.BaseTransport:
        origin = urlsplit(url)[:2]
        if origin not in self._transports:
            proxy, ca_file = proxy_for(url, self._env), ca_file_for(url, self._env)
            self._env.check()
            self._transports[origin] = self.enter_context(blocking_transport(url, proxy, ca_file))
        return self._transports[origin]


def _parse_index(file: IO[bytes]) -> dict[str, list[tuple[str, ...]]] | None:
    file.seek(0)
    text = file.read(_MOST_INDEX_BYTES + 1)
    if not text.lstrip(b"\xef\xbb\xbf \t\r\n").startswith(b"{"):
        return None
    if len(text) > _MOST_INDEX_BYTES:
        raise SkillError("the index is over the limit of 8 MiB")
    try:
        entries = json.loads(text.decode("utf-8-sig"))["skills"]
        skills = dict(map(_parse_entry, entries))
    except json.JSONDecodeError as error:
        raise SkillError(f"it is no skill, and not JSON either (line {error.lineno})") from None
    except (ValueError, LookupError, TypeError, RecursionError):
        raise SkillError(
            'it is not an index of skills, which is JSON in UTF-8: {"skills": [{"name", "files"}]}'
        ) from None
    check_limits(sum(map(len, skills.values())), 0, 0)
    return skills


def _parse_entry(entry: Any) -> tuple[str, list[tuple[str, ...]]]:
    name, files = entry["name"], entry.get("files") or []
    if not isinstance(files, list) or not all(isinstance(text, str) for text in (name, *files)):
        raise TypeError
    if safe_parts(name) != (name,):
        raise SkillError(f"the index has a name that cannot be a folder's: {name!r}")
    return name, list(dict.fromkeys(filter(None, map(safe_parts, ("SKILL.md", *files)))))
