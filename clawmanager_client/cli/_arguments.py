"""The options of the built-in subcommands."""

from argparse import ArgumentParser
from typing import Any

_TRUST_LEVELS = ("community", "trusted", "builtin")


def add_json(parser: ArgumentParser) -> ArgumentParser:
    parser.add_argument("--json", action="store_true", help="print JSON")
    return parser


def for_apply(parser: ArgumentParser) -> None:
    _add_dry_run(add_json(parser))


def for_doctor(parser: ArgumentParser) -> None:
    add_json(parser).add_argument(
        "--bundle", metavar="FILE", help="also write a report for a maintainer, with no secret"
    )


def for_status(parser: ArgumentParser) -> None:
    add_json(parser).add_argument(
        "--alive", action="store_true", help="exit 0 if it runs or is disabled, even when offline"
    )


def for_skills(skills: ArgumentParser) -> None:
    actions = skills.add_subparsers(dest="action", metavar="ACTION", required=True)
    _action(actions, "list", "show each skill, and what is set aside")
    for action, text in (
        ("restore", "bring back a disabled, quarantined or backed-up skill, by name or id"),
        ("remove", "take a skill out; the user's own work is kept as a backup"),
        ("publish", "put a skill, by name or folder, in the tenant's prefix"),
        ("unpublish", "take a skill out of the tenant's prefix"),
    ):
        _action(actions, action, text).add_argument("name", metavar="NAME")
    _add_dry_run(_action(actions, "sync", "sync every skill source now"))
    add = _add_dry_run(_action(actions, "add", "install from a hub, and keep it in sync"))
    add.add_argument(
        "address",
        metavar="ADDRESS",
        help="a SKILL.md or zip URL, git+URL#ref=REF&path=PATH, or a local folder",
    )
    add.add_argument("names", metavar="NAME", nargs="*", default=[], help="by default, all")
    search = _action(actions, "search", "search the sources by name, description and tag")
    search.add_argument("words", metavar="WORD", nargs="*", default=[])
    search.add_argument(
        "--hub", metavar="ADDRESS", action="append", default=[], help="search this one instead"
    )
    scan = _action(actions, "scan", "run the trust scan; exit 1 if it would block")
    scan.add_argument("path", metavar="PATH", help="a folder, a zip or a text file")
    for parser in (add, scan):
        parser.add_argument(
            "--trust", choices=_TRUST_LEVELS, default="community", help="default: community"
        )


def _action(actions: Any, name: str, text: str) -> ArgumentParser:
    return add_json(actions.add_parser(name, help=text, description=text))


def _add_dry_run(parser: ArgumentParser) -> ArgumentParser:
    parser.add_argument("--dry-run", action="store_true", help="only show what would change")
    return parser
