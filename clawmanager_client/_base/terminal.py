"""Output for people: tables, and colour only on a terminal. Outside text cannot drive it."""

import io
import json
import os
import sys
from collections.abc import Callable, Iterable, Sequence
from typing import Any

from clawmanager_client._base.errors import ClawManagerError, SettingsError
from clawmanager_client._base.text import mask_secrets, one_line, scrub

_WORDS = {
    31: "error offline failed blocked quarantined",
    32: "ok online running ready connected succeeded passed active installed",
    33: "warning partial stale stopped starting unsupported disabled skipped",
}
_COLOURS = {word: colour for colour, words in _WORDS.items() for word in words.split()}


def print_any_text() -> None:
    """In an ASCII locale, spell out what cannot be shown, and do not crash."""
    if isinstance(sys.stdout, io.TextIOWrapper):
        sys.stdout.reconfigure(errors="backslashreplace")


def paint(word: str, width: int = 0) -> str:
    """A word that names a state gets its colour."""
    text = one_line(mask_secrets(word))
    padding = " " * (width - len(text))
    plain = (
        not sys.stdout.isatty() or os.environ.get("NO_COLOR") or os.environ.get("TERM") == "dumb"
    )
    if plain or word not in _COLOURS:
        return text + padding
    return f"\033[{_COLOURS[word]}m{text}\033[0m{padding}"


def say(*cells: object) -> None:
    print("  ".join(paint(str(cell)) for cell in cells), flush=True)


def print_table(rows: Iterable[Sequence[object]], indent: str = "") -> None:
    table = [[str(cell) for cell in row] for row in rows]
    widths = [min(max(map(len, column)), 48) for column in zip(*table, strict=True)]
    for row in table:
        print(indent + "  ".join(map(paint, row, widths)).rstrip())


def print_json(value: Any) -> None:
    print(json.dumps(scrub(value), indent=2))


def print_error(error: object) -> None:
    lines = mask_secrets(str(error)).split("\n  ")
    print("error: " + "\n  ".join(map(one_line, lines)), file=sys.stderr)


def exit_code_of(run: Callable[[], int], *, on_error: int = 1, on_closed_output: int = 0) -> int:
    """Run a command. Our own errors are printed, and bad settings give 2."""
    try:
        code = run()
        sys.stdout.flush()
    except BrokenPipeError:  # As in `skills list | head`.
        os.dup2(os.open(os.devnull, os.O_WRONLY), sys.stdout.fileno())
        return on_closed_output
    except (ClawManagerError, OSError) as error:
        print_error(error)
        return 2 if isinstance(error, SettingsError) else on_error
    except KeyboardInterrupt:
        return 130
    return code
