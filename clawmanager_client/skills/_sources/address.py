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
_SHORT = re.compile(
    r"(?P<repository>[A-Za-z0-9][A-Za-z0-9-]*/\w[\w.-]*?)(?:\.git)?(?:/(?P<path>.*)|@(?P<skill>.+))?",
    re.ASCII,
)
_GITHUB = re.compile(
    r"https://(?:www\.)?github\.com/(?P<repository>[\w-]+/[\w.-]+)"
    r"(?:/(?:tree|blob|commit|releases/tag)/(?P<place>[^?]+?))?/?(?:\?.*)?"
)
_GITLAB_PAGE = re.compile(r"(https?://[^?]+?)(?:\.git)?/-/(?:tree|blob)/([^?]+?)/?(?:\?.*)?")
_GITLAB = re.compile(
    r"(https://gitlab\.com/(?!api/|(?:.*/)?(?:-|snippets)/)[^/?]+/[^?]+?)(?:\.git)?/?"
)
_AZURE = re.compile(r"(https?://[^?]+/_git/[^/?]+)/?(?:\?(.*))?")


@dataclass(frozen=True)
class Address:
    text: str
    """The form to store. It means the same from any folder."""
    location: str
    is_git: bool = False
    ref: str = "HEAD"
    path: str = ""
    ref_and_path: str = ""
    """From a page's URL, where only the repository can tell a branch's slashes from a path's."""
    skill: str = ""
    """The only one that is wanted."""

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


def has_file_suffix(path: str) -> bool:
    return bool(_SUFFIX.search(path)) and not path.endswith(".git")


def parse_address(text: str) -> Address:
    """`[git+]LOCATION[#ref=REF&path=PATH&skill=NAME]`, or a form that `npx skills add` takes."""
    if text.removeprefix("git+").startswith("-"):
        raise SkillError("a hub's address cannot begin with a dash")
    location, _, fragment = (text, "", "") if os.path.exists(text) else text.partition("#")
    is_git = location.startswith("git+") or location.rstrip("/").endswith(".git")
    location, implied = _spell_out(location.removeprefix("git+"))
    repository, place = _on_a_forge(location)
    if repository and "=" not in fragment and (place or "?" in location or fragment == "readme"):
        fragment = ""  # It points at a line or a heading.
    given = [pair for part in fragment.split("&") if part for pair in _spell_out_option(part)]
    fragment = "&".join([*given, *(f"{k}={quote(v)}" for k, v in implied.items() if v)])
    is_git = is_git or bool(repository or _SCP.fullmatch(location))
    stored = ("git+" if is_git else "") + location + (f"#{fragment}" if fragment else "")
    options = dict(parse_qsl(fragment.replace("+", "%2B")))
    ref, path, skill = options.pop("ref", "HEAD"), options.pop("path", ""), options.pop("skill", "")
    address = Address(stored, repository or location, is_git, ref, path, place, skill)
    _check(address, has_other_options=bool(options))
    return address


def _spell_out(location: str) -> tuple[str, dict[str, str]]:
    """The whole location, and the options that a short form holds. What is on disk comes first."""
    if azure := _AZURE.fullmatch(location):
        query = dict(parse_qsl(azure[2] or ""))
        ref = re.sub("^G[BTC]", "", query.get("version", ""), flags=re.IGNORECASE)
        return azure[1], {"ref": ref, "path": query.get("path", "").strip("/")}
    if "://" in location:
        return location, {}
    if os.path.lexists(location):
        return os.path.abspath(location), {}
    if re.match(r"(www\.)?(github|gitlab)\.com/", location):
        return f"https://{location}", {}
    if location.startswith("gitlab:"):
        return location.replace("gitlab:", "https://gitlab.com/", 1), {}
    if _SCP.fullmatch(location):
        return location, {}
    # A mistyped file's name is not worth a request to GitHub, but repositories end in these too.
    may_be_repository = re.fullmatch(r"[^/]+/[^/]+\.(skill|md|json)|github:.*", location)
    is_file = has_file_suffix(location) and (
        not may_be_repository or os.path.isdir(location.partition("/")[0])
    )
    if not is_file and (short := _SHORT.fullmatch(location.removeprefix("github:"))):
        options = short.groupdict("")
        return f"https://github.com/{options.pop('repository')}", options
    return os.path.abspath(location), {}


def _spell_out_option(part: str) -> list[str]:
    """`REF` and `REF@SKILL` need no `=`."""
    ref, _, skill = part.partition("@")
    return [part] if "=" in part else [f"{k}={v}" for k, v in (("ref", ref), ("skill", skill)) if v]


def _on_a_forge(url: str) -> tuple[str, str]:
    """For a page of GitHub, GitLab or Azure Repos: its repository, and its ref and path."""
    if github := _GITHUB.fullmatch(url):
        return f"https://github.com/{github['repository']}", unquote(github["place"] or "")
    if page := _GITLAB_PAGE.fullmatch(url):
        return f"{page[1]}.git", unquote(page[2])
    if (gitlab := _GITLAB.fullmatch(url)) and not has_file_suffix(url):
        return f"{gitlab[1]}.git", ""
    return url if _AZURE.fullmatch(url) else "", ""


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
        raise SkillError(f"{address.name}: only ref=, path= and skill= may follow the #")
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
