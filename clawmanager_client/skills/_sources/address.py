"""Makes sense of a hub's address, as people type or paste it."""

import os
import re
from dataclasses import dataclass
from urllib.parse import parse_qsl, quote, unquote, urlsplit

from clawmanager_client.skills._archive import safe_parts
from clawmanager_client.skills._model import SkillError

GIT_PROTOCOLS = ("https", "http", "ssh", "file")
_SUFFIX = re.compile(r"\.(git|zip|md|json|skill|tar|tgz|tar\.(gz|bz2|xz))$", re.IGNORECASE)
_SCP = re.compile(r"(\w[\w.-]*@\w[\w.-]*|\w[\w-]*(\.[\w-]+)+):(?!//)[^@]+")
_SHORT = re.compile(r"([A-Za-z0-9][A-Za-z0-9-]*/\w[\w.-]*?)(?:\.git)?(?:/(.*))?", re.ASCII)
_GITHUB = re.compile(
    r"https://(?:www\.)?github\.com/(?P<repository>[\w-]+/[\w.-]+)"
    r"(?:/(?:tree|blob|commit|releases/tag)/(?P<place>[^?]+?))?/?(?:\?.*)?"
)


@dataclass(frozen=True)
class Address:
    text: str
    """The form to store. It means the same from any folder."""
    location: str
    is_git: bool = False
    ref: str = "HEAD"
    path: str = ""
    ref_and_path: str = ""
    """From a GitHub URL, where only the repository can tell a branch's slashes from a path's."""

    @property
    def name(self) -> str:
        return re.sub(r"\?[^#]*", "", self.text)  # A query may hold a signature.

    @property
    def is_url(self) -> bool:
        return "://" in self.location

    @property
    def stem(self) -> str:
        """The name for a skill that is all of the source, and gives itself none."""
        path = unquote(urlsplit(self.location).path) if self.is_url else self.location
        return _SUFFIX.sub("", re.split("[/:]", path.removesuffix("/SKILL.md").rstrip("/"))[-1])


def parse_address(text: str) -> Address:
    """`[git+]LOCATION[#ref=REF&path=PATH]`. What exists on disk is never taken for a repository."""
    if text.removeprefix("git+").startswith("-"):
        raise SkillError("a hub's address cannot begin with a dash")
    location, _, fragment = (text, "", "") if os.path.exists(text) else text.partition("#")
    is_git = location.startswith("git+") or location.rstrip("/").endswith(".git")
    location = location.removeprefix("git+")
    if "://" not in location:
        is_local = os.path.lexists(location)
        if not is_local and re.match(r"(www\.)?github\.com/", location):
            location = f"https://{location}"
        elif not is_local and _SCP.fullmatch(location):
            is_git = True
        elif not is_local and (short := _SHORT.fullmatch(location)) and not _is_file(location):
            location, is_git = f"https://github.com/{short[1]}", True
            fragment = "&".join(filter(None, (fragment, short[2] and f"path={quote(short[2])}")))
        else:
            location = os.path.abspath(location)
    github = _GITHUB.fullmatch(location)
    if github and "=" not in fragment and text.startswith("https://"):
        fragment = ""  # It points at a line or a heading.
    fragment = "&".join(p if "=" in p else f"ref={p}" for p in fragment.split("&") if p)
    is_git = is_git or bool(github)
    stored = "git+" * is_git + location + (f"#{fragment}" if fragment else "")
    if github:
        location = f"https://github.com/{github['repository']}"
    options = dict(parse_qsl(fragment.replace("+", "%2B")))
    ref = options.pop("ref", "HEAD")
    place = unquote(github["place"] or "") if github else ""
    address = Address(stored, location, is_git, ref, options.pop("path", ""), place)
    _check(address, has_other_options=bool(options))
    return address


def _is_file(location: str) -> bool:
    """A mistyped file name is not worth a request to GitHub."""
    return bool(_SUFFIX.search(location)) and not location.endswith(".git")


def _check(address: Address, *, has_other_options: bool) -> None:
    try:
        url = urlsplit(address.location if address.is_url else "")
    except ValueError:
        raise SkillError("a hub's address is not a URL") from None
    if url.password or (url.username and url.scheme != "ssh"):
        raise SkillError("a hub's URL must hold no login; use a git credential helper")
    if url.netloc.startswith("-"):
        raise SkillError("a hub's address cannot begin with a dash")
    if has_other_options:
        raise SkillError(f"{address.name}: only ref= and path= may follow the #")
    if address.is_url and url.scheme not in (
        GIT_PROTOCOLS if address.is_git else ("https", "http")
    ):
        if url.scheme == "ssh":
            raise SkillError(f"{address.name}: put git+ before it, or .git after it")
        raise SkillError(f"{address.name}: use http, https, git+https, git+ssh or a local path")
    for ref in (address.ref, address.ref_and_path.partition("/")[0] or "HEAD"):
        if not re.fullmatch(r"\w[\w./+@-]*", ref):
            raise SkillError(f"{address.name}: that is not the name of a branch, tag or commit")
    safe_parts(address.path)
    safe_parts(address.ref_and_path)
