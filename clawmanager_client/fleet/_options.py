"""The fleet command's command line. It loads nothing heavy."""

from argparse import SUPPRESS, ArgumentParser, Namespace, RawDescriptionHelpFormatter
from collections.abc import Sequence

from clawmanager_client._version import __version__

_DESCRIPTION = """\
Find the sick instances of a ClawManager. It only reads.

The password comes from --password-file, from CLAWMANAGER_PASSWORD, or from the terminal."""
_EXIT_CODES = """\
exit codes:
  0  no instance that is shown has a problem
  1  one has, or could not be read
  2  bad usage or settings, or the login was refused
  3  the server could not be asked"""
_OPTIONS = (
    *("command", "url", "username", "password_file", "listen", "interval", "json"),
    *("sick", "status", "problem", "mode", "name", "with_version", "group_by"),
)
STATUSES = ("error", "warning", "unknown", "starting", "ok", "stopped")
"""Worst first."""


def parse(words: Sequence[str]) -> Namespace:
    parser = ArgumentParser(
        "clawmanager-fleet",
        description=_DESCRIPTION,
        epilog=_EXIT_CODES,
        formatter_class=RawDescriptionHelpFormatter,
        argument_default=SUPPRESS,
        allow_abbrev=False,  # Or `--password SECRET` would pass for `--password-file`.
    )
    parser.add_argument("--version", action="version", version=f"%(prog)s {__version__}")
    commands = parser.add_subparsers(dest="command", metavar="COMMAND")

    def command(name: str, text: str) -> ArgumentParser:
        return commands.add_parser(
            name, help=text, description=text, argument_default=SUPPRESS, allow_abbrev=False
        )

    listing = command("list", "list the instances, worst first; this is the default")
    show = command("show", "show one instance in full")
    show.add_argument("id", type=int, metavar="ID")
    serve = command("serve", "serve the same as Prometheus metrics")
    serve.add_argument("--listen", metavar="HOST:PORT", help="default: 127.0.0.1:9465")
    serve.add_argument("--interval", metavar="TIME", help="the pause after a survey; default: 60s")
    for one in (parser, listing, show, serve):
        one.add_argument("--url", help="ClawManager's address; default: $CLAWMANAGER_URL")
        one.add_argument("--username", help="default: $CLAWMANAGER_USERNAME, or admin")
        one.add_argument("--password-file", metavar="FILE", help="a file with the password")
    for one in (parser, listing, show):
        one.add_argument("--json", action="store_true", help="print JSON")
    for one in (parser, listing):
        _add_filters(one)
    if any(word.partition("=")[0] == "--password" for word in words):  # argparse would print it.
        parser.error(
            "a password is never an argument; set CLAWMANAGER_PASSWORD, or --password-file"
        )
    # Without defaults of their own, options may stand before the command or after it.
    return Namespace(**{**dict.fromkeys(_OPTIONS, ""), **vars(parser.parse_args(words))})


def _add_filters(parser: ArgumentParser) -> None:
    add = parser.add_argument
    add("--sick", action="store_true", help="only those with a problem")
    add("--status", action="append", choices=STATUSES, help="only these; may be repeated")
    add("--problem", action="append", metavar="CODE", help="only those with such a problem")
    add("--mode", choices=("lite", "pro"), help="only this mode")
    add("--name", metavar="TEXT", help="only those with this in their name")
    add("--with-version", metavar="TEXT", help="only those with this in a version")
    add("--group-by", choices=("problem", "version"), help="count them, in place of a list")
