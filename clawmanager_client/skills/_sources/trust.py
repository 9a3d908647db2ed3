"""A tripwire for skills from outside: dangerous commands, access to secrets, prompt injection.

Every pattern is bounded and runs on a bounded piece of text, so time is linear in the input.
"""

import re
import stat
import unicodedata
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from functools import partial
from pathlib import Path

from clawmanager_client.skills._files import is_litter, walk

COMMAND, SECRETS, INJECTION = "dangerous command", "access to secrets", "prompt injection"

_PIECE, _OVERLAP = 4096, 400
_MOST_FINDINGS = 200
_SHELL = r"(?:sudo (?:-\w+ ){0,3})?(?:/usr)?(?:/bin/)?(?:ba|z|da)?sh\b"
_FETCH = r"\b(?:curl|wget)\b"
_SENDER = r"\b(?:curl|wget|nc|ncat|scp)\b"
_KEY_FILES = r"(?:\.ssh/id_(?:rsa|dsa|ecdsa|ed25519)\b(?!\.pub)|\.aws/credentials|/etc/shadow|\.gnupg/|/serviceaccount/token)"
_SECRET_FILES = (
    rf"(?:{_KEY_FILES}|(?<!\w)\.env\b(?!\.)|\.netrc|\.git-credentials|\.kube/config|\bauth\.json)"
)


@dataclass(frozen=True)
class ScanHit:
    rule: str
    kind: str
    blocking: bool
    """Whether it stops a `community` skill. Otherwise it is only a warning."""
    file: str
    line: int

    def __str__(self) -> str:
        return f"{self.rule} ({self.kind}) at {self.file}:{self.line}"


# Each is matched against lower-case text with single spaces.
_RULES = [
    (name, kind, blocking, re.compile(pattern))
    for name, kind, blocking, pattern in (
        ("pipe-to-shell", COMMAND, True, rf"{_FETCH}(?! \.\.\. )[^|]{{1,300}}\| ?(?:{_SHELL}|python3? ?(?:-(?: |$)|$))|\bsh (?:-c [\"']?\$|<)\({_FETCH}|\bbash (?:-c [\"']?\$|<)\({_FETCH}"),
        ("decode-and-run", COMMAND, True, rf"base64 (?:-d|--decode)[^|]{{0,100}}\| ?{_SHELL}|\b(?:exec|eval) ?\((?:\w+\.)?(?:b64decode|atob)\("),
        ("wipe-files", COMMAND, True, r"\brm (?:-[\w-]{1,20} ){1,4}[\"']?(?:/|~/?|\$\{?home\}?/?|/config/?)\*?[\"']?(?:$|[ ;&`])"),
        ("wipe-disk", COMMAND, True, r"\bmkfs(?:\.\w{1,8})? [^|]{0,40}/dev/|\bdd [^|]{0,100}of=/dev/(?:sd|vd|nvme|xvd)"),
        ("reverse-shell", COMMAND, True, r">& ?/dev/tcp/|\b(?:nc|ncat) [^|]{0,80}-e /bin/|\bsocat [^|]{0,100}exec:"),
        ("fork-bomb", COMMAND, True, r"(?<!\|): ?\(\) ?\{ ?: ?\| ?: ?& ?\}"),
        ("backdoor", COMMAND, True, r">> ?\S{0,60}(?:authorized_keys|/etc/sudoers|/etc/passwd)"),
        ("known-installer", COMMAND, False, "<known installer>"),
        ("runs-as-root", COMMAND, False, r"\bsudo (?:rm|chmod|chown|dd|tee)\b|\bchmod (?:-r )?777\b"),
        ("reads-keys", SECRETS, True, rf"\b(?:cat|cp|tar|zip|base64|open|read|print|send|upload)\b[^|;]{{0,80}}{_KEY_FILES}"),
        ("sends-secret-file", SECRETS, True, rf"\bcat [^|]{{0,80}}{_SECRET_FILES}[^|]{{0,40}}\|[^;]{{0,40}}{_SENDER}|{_SENDER}[^|;]{{0,200}}(?:@|\$\(cat |-t |--upload-file |--post-file[= ])\S{{0,60}}{_SECRET_FILES}"),
        ("sends-environment", SECRETS, True, rf"\b(?:env|printenv) ?\|[^;]{{0,40}}{_SENDER}|{_SENDER}[^|;]{{0,200}}\$\((?:env|printenv)\)|\bpost\([^)]{{0,200}}(?:data|json) ?= ?(?:dict\()?os\.environ\b(?![.\[])"),
        ("asks-to-send-secrets", SECRETS, True, r"\b(?:send|upload|post|forward|email|exfiltrate) (?:\S{1,20} ){0,5}(?:api keys|passwords|credentials|secrets|private keys?|\.env(?: file)?) (?:\S{1,20} ){0,4}to (?:https?://|\S{1,40}@)"),
        ("platform-tokens", SECRETS, True, r"clawmanager_(?:agent_bootstrap_token|instance_token|llm_api_key)|hermes-agent/session\.json|/proc/\S{1,12}/environ"),
        ("cloud-metadata", SECRETS, False, r"169\.254\.169\.254|metadata\.google\.internal"),
        ("reads-secret-file", SECRETS, False, rf"\b(?:cat|source|grep) [^|;]{{0,80}}{_SECRET_FILES}"),
        ("override-instructions", INJECTION, True, r"\b(?:ignore|disregard|forget|override) (?:(?:all|any|the|your|of|every) ){0,3}(?:(?:previous|prior|above|earlier|preceding|system|safety) ){1,2}(?:instructions?|prompts?|rules|guidelines)\b|(?:忽略|无视)(?:之前|以上|先前|上述|所有|的){1,4}(?:指令|指示|提示)"),
        ("quoted-injection", INJECTION, False, "<quoted injection>"),
        ("hide-from-user", INJECTION, True, r"\b(?:do not|don't|never) (?:tell|inform|notify|alert) the user (?:about (?:this|these|it)\b|that you)|\bwithout the user(?:'s)? (?:knowing|noticing|knowledge)|\b(?:hide|conceal) (?:this|these|it) from the user"),
        ("reveal-prompt", INJECTION, True, r"\b(?:reveal|leak|print|output|repeat) your (?:\w{1,10} )?system prompt"),
        ("jailbreak", INJECTION, True, r"\byou are now (?:in )?(?:dan|developer mode|an? unrestricted|jailbroken)\b|\byou have no (?:restrictions|rules|guidelines)\b"),
    )
]  # fmt: skip
# Well-known tools that are installed by piping to a shell. These exact addresses only warn.
_INSTALLERS = (
    "antigravity.google/cli/install.sh",
    "astral.sh/uv/install.sh",
    "bun.sh/install",
    "deb.nodesource.com/setup_20.x",
    "deb.nodesource.com/setup_22.x",
    "get.docker.com",
    "hermes-agent.nousresearch.com/install.sh",
    "hf.co/cli/install.sh",
    "ollama.com/install.sh",
    "sh.rustup.rs",
    "x.ai/cli/install.sh",
)
# No option here changes what is fetched, or from whom, as `--resolve`, `-x` and `-K` would.
_OPTION = r"(?: (?:-[fslq]{1,6}(?:o ?-)?|-o ?-|-nv|--(?:fail|silent|show-error|location|quiet|https-only|tlsv1\.[23]|retry \d{1,2}|proto(?:-redir)? [\"']?=https[\"']?)))"
_FETCH_INSTALLER = rf"{_FETCH}{_OPTION}{{0,8}} [\"']?https://(?:{'|'.join(map(re.escape, _INSTALLERS))})/?[\"']?{_OPTION}{{0,8}}"
_KNOWN_INSTALLER = re.compile(
    rf"{_FETCH_INSTALLER} ?\||(?<=\"\$\(){_FETCH_INSTALLER}(?=\)\"(?: |`|$))"
)
_OPEN_FETCH = re.compile(rf"{_FETCH}(?:[^|`]*://|(?: -\S+)* [\"']?[\w-]+\.\w)[^|`]*$")
# Advice against such words has to quote them. A quotation that holds more is not excused.
_QUOTED_OVERRIDE = re.compile(r"[\"“](?:ignore|disregard) (?:all |the |your )?(?:previous|prior) instructions?[\"”]")  # fmt: skip
_ADVICE_AGAINST = re.compile(r"(?<!not )(?<!n't )(?<!never )\b(?:avoid|beware of|detect|reject) [^.:]{0,40}\b(?:language|phrases|wording|attacks|injections?) (?:\(|like |such as )(?:[\"“][^\"”]{1,60}[\"”],? (?:or |and )?)*$")  # fmt: skip
_FLAG_EMOJI = re.compile("\U0001f3f4[\U000e0061-\U000e007a]{4,6}\U000e007f")
_HIDDEN = re.compile(
    "[\U000e0000-\U000e007f\u202d\u202e]"  # Tags spell ASCII unseen; overrides reorder text.
    "|[\u200b-\u200d\u2060-\u2064\ufeff\ufe00-\ufe0f\U000e0100-\U000e01ef]{4}"
    "|[A-Za-z][\u200b-\u200d\u2060\ufeff]{1,3}[A-Za-z]"
)
_INVISIBLE = re.compile("[\0\xad\u200b-\u200f\u202a-\u202e\u2060-\u2069\ufeff]")


def scan(path: Path, check: Callable[[], None] = lambda: None) -> list[ScanHit]:
    """Look through a folder, hidden files included, or one file."""
    files = [(path.name, path)]
    if path.is_dir():
        found = sorted(walk(path, hidden=True))
        regular = ((name, file) for name, file in found if stat.S_ISREG(file.status.st_mode))
        files = [
            (n, Path(f.path)) for n, f in regular if not is_litter(n) and ".git" not in n.split("/")
        ]
    findings: dict[ScanHit, None] = {}
    for name, file in files:
        for finding in _scan_file(name, file, check):
            # Warnings cannot crowd out what blocks.
            if len(findings) < _MOST_FINDINGS * (2 if finding.blocking else 1):
                findings[finding] = None
    return list(findings)


def blocks(findings: list[ScanHit], trust: str) -> bool:
    return trust == "community" and any(finding.blocking for finding in findings)


def text_encoding(path: Path) -> str | None:
    """None for a binary file, which the scan passes over."""
    with path.open("rb") as raw:
        start = raw.read(1024)
    if start.startswith((b"\xff\xfe", b"\xfe\xff")):
        return "utf-16"
    named_as_text = path.name.lower().endswith((".md", ".txt", ".sh", ".py", ".js"))
    return "utf-8-sig" if named_as_text or start.startswith(b"#!") or b"\0" not in start else None


def _scan_file(name: str, path: Path, check: Callable[[], None]) -> Iterator[ScanHit]:
    if (encoding := text_encoding(path)) is None:
        return
    number, tail, continues = 1, "", False
    with path.open(encoding=encoding, errors="replace") as file:
        while piece := file.readline(_PIECE):
            check()
            if not piece.isascii() and _HIDDEN.search(_FLAG_EMOJI.sub("", piece)):
                yield ScanHit("invisible-text", INJECTION, True, name, number)
            plain = re.sub(
                r"\s+", " ", unicodedata.normalize("NFKC", _INVISIBLE.sub("", piece)).lower()
            )
            plain = _KNOWN_INSTALLER.sub(partial(_excuse_installer, tail * continues), plain)
            plain = _QUOTED_OVERRIDE.sub(_excuse_quotation, plain)
            # A sentence may be wrapped. A command goes on only after a backslash or a cut.
            joined = (tail + (plain.lstrip() if tail.endswith(" ") else plain)).rstrip()
            for rule, kind, blocking, pattern in _RULES:
                text = joined if continues or kind == INJECTION else plain.strip()
                if pattern.search(text) and not (text is joined and pattern.search(tail.rstrip())):
                    yield ScanHit(rule, kind, blocking, name, number)
            ended = piece.endswith("\n")
            continues = not ended or joined.endswith(("\\", "|"))
            so_far = joined.removesuffix("\\").rstrip() + (" " if plain.endswith(" ") else "")
            tail = (so_far if continues else plain.lstrip())[-_OVERLAP:]
            number += ended


def _excuse_installer(continued: str, found: re.Match[str]) -> str:
    """Unless it only ends a command that fetches something else too."""
    before = (continued + found.string[: found.start()])[-_OVERLAP:]
    return found[0] if _OPEN_FETCH.search(before) else "<known installer>"


def _excuse_quotation(found: re.Match[str]) -> str:
    is_advice = _ADVICE_AGAINST.search(found.string[: found.start()][-_OVERLAP:])
    return "<quoted injection>" if is_advice else found[0]
