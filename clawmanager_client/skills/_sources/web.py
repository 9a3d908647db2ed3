"""Downloads a hub's files."""

import re
import tempfile
import zlib
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path
from typing import IO
from urllib.parse import urljoin

import httpx

from clawmanager_client._base.deadline import Deadline
from clawmanager_client._base.variables import Variables
from clawmanager_client._wire.outside import Outside
from clawmanager_client.skills._archive import MAX_PACKED
from clawmanager_client.skills._files import CHUNK
from clawmanager_client.skills._model import SkillError

_MOST_REDIRECTS = 5


class Unreachable(SkillError):
    pass


class DownloadRefused(SkillError):
    """The server says that it has nothing there for us."""


@dataclass(frozen=True)
class Download:
    file: IO[bytes]
    url: str
    """After redirects."""
    is_page: bool = False


class Web(Outside):
    def __init__(self, scratch: Path, deadline: Deadline, env: Variables) -> None:
        super().__init__(env)
        self.scratch = scratch
        self.deadline = deadline

    @contextmanager
    def get(self, url: str, *, base: str = "") -> Iterator[Download]:
        with tempfile.TemporaryFile(dir=self.scratch) as file:
            try:
                download = self._follow(urljoin(base, url), file)
            except (httpx.HTTPError, httpx.InvalidURL, ValueError, zlib.error) as error:
                raise Unreachable(f"cannot download it: {error or type(error).__name__}") from None
            file.seek(0)
            yield download

    def _follow(self, url: str, file: IO[bytes]) -> Download:
        headers = {"Accept-Encoding": "identity", "User-Agent": "clawmanager-client"}
        for _ in range(_MOST_REDIRECTS):
            if not url.lower().startswith(("http://", "https://")):
                raise SkillError("it leads to an address that is not http or https")
            request = httpx.Request("GET", url, headers=headers)
            with self.open(request, self.deadline.remaining()) as response:
                if not response.has_redirect_location:
                    self._save(response, file)
                    kind = response.headers.get("Content-Type", "").lower()
                    return Download(file, url, kind.startswith("text/html"))
            target = urljoin(url, str(response.headers["Location"]))
            if url.startswith("https:") and not target.startswith("https:"):
                raise SkillError("it redirects from https to plain http")
            url = target
        raise SkillError("it redirects too often")

    def _save(self, response: httpx.Response, file: IO[bytes]) -> None:
        if (status := response.status_code) != 200:
            is_final = response.is_client_error and status not in (408, 425, 429)
            raise (DownloadRefused if is_final else SkillError)(f"its server answered {status}")
        for chunk in _decoded(response):
            self.deadline.check()
            file.write(chunk)
            if file.tell() > MAX_PACKED:
                raise SkillError("the package is over the limit of 512 MiB packed")


def _decoded(response: httpx.Response) -> Iterator[bytes]:
    """Some servers compress unasked. httpx would unpack a thousandfold at once, in memory."""
    encoding = response.headers.get("Content-Encoding", "").lower()
    if encoding not in ("gzip", "x-gzip", "deflate"):
        if re.search(r"gzip|deflate|compress|zstd|\bbr\b", encoding):
            raise SkillError(f"its server sent it in the encoding {encoding[:40]!r}, unasked")
        yield from response.iter_raw()
        return
    decoder = zlib.decompressobj(zlib.MAX_WBITS | 32)  # With either header.
    for chunk in response.iter_raw():
        while chunk:
            yield decoder.decompress(chunk, CHUNK)
            if decoder.unused_data:
                raise zlib.error("more follows its compressed content")
            chunk = decoder.unconsumed_tail
    yield decoder.flush()
    if not decoder.eof:
        raise zlib.error("its compressed content is cut short")
