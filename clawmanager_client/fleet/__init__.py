"""`clawmanager-fleet`, which finds the sick instances through ClawManager's own API."""

import sys
from collections.abc import Sequence
from typing import NoReturn

from clawmanager_client._base.terminal import exit_code_of, print_any_text
from clawmanager_client.fleet._options import parse

__all__ = ["main"]


def main(argv: Sequence[str] | None = None) -> NoReturn:
    """Run the command in `argv`, and exit."""
    options = parse(sys.argv[1:] if argv is None else argv)
    from clawmanager_client.fleet._commands import run

    print_any_text()
    sys.exit(exit_code_of(lambda: run(options), on_error=3, on_closed_output=141))
