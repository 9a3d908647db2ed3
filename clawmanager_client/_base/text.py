"""Makes text from outside safe to log and to send: no secrets, no forged lines, no surrogates."""

import json
import re
from collections.abc import Iterable, Iterator, Mapping
from pathlib import PurePath
from typing import Any
from urllib.parse import quote

MASK = "***"
_TOKEN_SHAPES = re.compile(
    r"(?:agt_boot_|agt_sess_|\bigt_)[\w-]+|(?<=://)[^/\s@]{1,512}(?=@)|(?<=Bearer )[\w.~+/=-]{12,}"
)
_SECRET_NAME = re.compile(
    r"token|secret|passw(or)?d|passphrase|webhook|credential|authorization|cookie"
    r"|(api|access|[_-])key$|(^|[_-])(pass|pat|pwd)$",
    re.IGNORECASE,
)
_SETTING_NAME = re.compile(r"(token_?type|webhook_?(host|mode|enabled))$", re.IGNORECASE)
_SHORTEST_SECRET = 6  # Masking a value such as "true" would only garble the text.
# Protocol words are never masked: others act on them, and a mask would reveal the secret.
_OWN_WORDS = {
    *("absent", "applied", "blocked", "configured", "connected", "disabled", "enabled", "expired"),
    *("failed", "installed", "mismatch", "quarantined", "removed", "running", "skipped"),
    *("starting", "stopped", "stored", "succeeded", "unchanged", "unknown", "unsupported"),
    *("updated", "uploaded", "warning", "offline", "online", "library", "config", "builtin"),
    *("active", "backup", "trusted", "community", "medium", "disable", "quarantine", "remove"),
    *("uninstall", "shutdown", "stop_instance"),
}
_known_secrets: tuple[str, ...] = ()


def is_secret_name(name: str) -> bool:
    # Every shell sets PWD to its folder. Masking that would garble each path below it.
    is_plain = name == "PWD" or _SETTING_NAME.search(name) is not None
    return not is_plain and _SECRET_NAME.search(name) is not None


def register_secrets(value: object, *, secret: bool = False) -> None:
    """From now on, mask every string in `value` that sits under a secret-sounding key.

    With `secret`, all of `value` counts. Strings of under six characters are never masked.
    """
    global _known_secrets
    if not (found := set(secrets_in(value, secret=secret))).issubset(_known_secrets):
        _known_secrets = longest_first({*_known_secrets, *found})


def secrets_in(value: object, *, secret: bool = False) -> Iterator[str]:
    """What `register_secrets` would mask."""
    if isinstance(value, Mapping):
        for name, inner in value.items():
            if not secret and isinstance(inner, Mapping) and _is_webhook_block(str(name)):
                yield from secrets_in(inner)
                yield from secrets_in(list(_addresses(inner)), secret=True)
            else:
                yield from secrets_in(inner, secret=secret or is_secret_name(str(name)))
    elif isinstance(value, list):
        for inner in value:
            yield from secrets_in(inner, secret=secret)
    elif secret and isinstance(value, str) and len(value.strip()) >= _SHORTEST_SECRET:
        yield (bare := re.sub(r"^(?:Basic|Bearer) +(?=\S{6})", "", value.strip()))
        yield quote(bare, safe="", errors="replace")  # As in a URL.


def longest_first(secrets: Iterable[str]) -> tuple[str, ...]:
    """The order in which to mask secrets, since one may contain another."""
    return tuple(sorted(set(secrets), key=len, reverse=True))


def _is_webhook_block(name: str) -> bool:
    """Its addresses are secrets. The rest are settings, unless their own names say otherwise."""
    return is_secret_name(name) and not is_secret_name(name.lower().replace("webhook", ""))


def _addresses(value: object) -> Iterator[str]:
    if isinstance(value, Mapping | list):
        for inner in value.values() if isinstance(value, Mapping) else value:
            yield from _addresses(inner)
    elif isinstance(value, str) and "://" in value:
        yield value


def register_own_word(word: str) -> None:
    """A value that is just this word is never masked."""
    _OWN_WORDS.add(word)


def mask_secrets(text: str, secrets: Iterable[str] = ()) -> str:
    """Replace with `***` the registered secrets, these `secrets`, and all that looks like a token.

    The agent does this to its logs, reports and results, so call it only for output of your own.
    """
    if text in _OWN_WORDS:
        return text
    for secret in (*secrets, *_known_secrets):
        if len(secret) >= _SHORTEST_SECRET:
            text = text.replace(secret, MASK)
    return _TOKEN_SHAPES.sub(MASK, text)


def decode_text(data: bytes, errors: str = "strict") -> str:
    """UTF-8 with or without a byte order mark, or UTF-16 as PowerShell's `>` writes it."""
    return data.decode(json.detect_encoding(data), errors)


def encodable(text: str) -> str:
    """Spell out what UTF-8 cannot carry, such as the stray bytes of a file name."""
    if text.isascii():
        return text
    return re.sub("[\ud800-\udfff]", lambda match: f"%{ord(match[0]) & 0xFF:02X}", text)


def one_line(text: str) -> str:
    """Escape line ends, terminal codes and invisible characters."""
    if text.isprintable():
        return text
    return "".join(char if char.isprintable() else ascii(char)[1:-1] for char in text)


def shorten(text: str, limit: int) -> str:
    return text if len(text) <= limit else text[: limit - 1] + "…"


def scrub(value: Any) -> Any:
    """A copy of a JSON-like value that is safe to report."""
    if isinstance(value, Mapping):
        return {
            encodable(_TOKEN_SHAPES.sub(MASK, str(key))): scrub(inner)
            for key, inner in value.items()
        }
    if isinstance(value, list | tuple):
        return [scrub(inner) for inner in value]
    if value is None or isinstance(value, int | float):
        return value
    # Field names and paths are our own, and must survive a password such as "hermes".
    return encodable(str(value) if isinstance(value, PurePath) else mask_secrets(str(value)))


def yaml_value(value: object) -> str:
    """JSON is YAML, once the characters that YAML takes for line ends are escaped too."""
    text = json.dumps(value, ensure_ascii=False)
    return "".join(char if char.isprintable() else f"\\U{ord(char):08x}" for char in text)
