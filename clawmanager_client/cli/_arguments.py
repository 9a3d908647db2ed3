"""The options of the built-in subcommands."""

from argparse import SUPPRESS, ArgumentParser
from pathlib import Path
from typing import Any

_TRUST_LEVELS = ("community", "trusted", "builtin")


def _add_common(parser: ArgumentParser) -> ArgumentParser:
    parser.add_argument("--json", action="store_true", help="print JSON")
    return _add_instance(parser)


def _add_instance(parser: ArgumentParser) -> ArgumentParser:
    text = "in a Lite pod, do it as that tenant"
    # With a default, an action's parser would erase what was given before the action.
    parser.add_argument(
        "--instance", dest="pod_instance", type=int, metavar="N", default=SUPPRESS, help=text
    )
    return parser


def for_transfer(parser: ArgumentParser) -> None:
    parser.add_argument("script")


def for_export(parser: ArgumentParser) -> None:
    parser.add_argument("home", type=Path)


def for_team(team: ArgumentParser) -> None:
    actions = _add_instance(team).add_subparsers(dest="action", metavar="ACTION", required=True)
    _action(actions, "list", "show the open work, and what has ended lately")
    cancel = _action(actions, "cancel", "stop an assignment, and report it as failed")
    cancel.add_argument("id", metavar="ID", help="its id, or ROOT_TASK/ID if two share that")


def for_apply(parser: ArgumentParser) -> None:
    _add_dry_run(_add_common(parser))


def for_doctor(parser: ArgumentParser) -> None:
    _add_common(parser).add_argument(
        "--bundle", metavar="FILE", help="also write a report for a maintainer, with no secret"
    )


def for_status(parser: ArgumentParser) -> None:
    _add_common(parser).add_argument(
        "--alive", action="store_true", help="exit 0 if it runs or is disabled, even when offline"
    )


def for_skills(skills: ArgumentParser) -> None:
    actions = _add_instance(skills).add_subparsers(dest="action", metavar="ACTION", required=True)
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
        help="an optional skill's name, owner/repo, a repository's URL, a site with an index of "
        "skills, or the URL or path of a folder, zip, tarball or SKILL.md",
    )
    text = "a folder's or a skill's name; by default, all"
    add.add_argument("names", metavar="NAME", nargs="*", default=[], help=text)
    add.add_argument(
        "-s", "--skill", metavar="NAME", nargs="+", action="extend", default=[], help="the same"
    )
    search = _action(actions, "search", "search the sources by name, description and tag")
    search.add_argument("words", metavar="WORD", nargs="*", default=[])
    search.add_argument(
        "--hub", metavar="ADDRESS", action="append", default=[], help="search this one instead"
    )
    scan = _action(actions, "scan", "run the trust scan; exit 1 if it would block")
    scan.add_argument("path", metavar="PATH", help="a folder, a zip, a tarball or a text file")
    for parser, default in ((add, None), (scan, "community")):
        parser.add_argument(
            "--trust", choices=_TRUST_LEVELS, default=default, help="default: community"
        )
    text = "set up the tenants in the bucket, and keep them up to date"
    _for_tenant(actions.add_parser("tenant", help=text, description=text))
    text = "serve the Skills API, with which tenants manage their skills"
    _for_serve(actions.add_parser("serve", help=text, description=text))


def _for_serve(serve: ArgumentParser) -> None:
    text = "use a folder, by default a temporary one, and print commands to try"
    serve.add_argument("--try", dest="trial", metavar="FOLDER", nargs="?", const="", help=text)
    serve.add_argument("--listen", metavar="HOST:PORT", default="", help="default: 127.0.0.1:8080")
    serve.add_argument(
        "--trust", choices=_TRUST_LEVELS[:2], default="community", help="default: community"
    )
    _add_soul(_add_built_in(serve))


def _add_soul(parser: ArgumentParser) -> None:
    parser.add_argument("--soul", metavar="FILE", help="a new SOUL.md; default: the runtime's")


def _add_built_in(parser: ArgumentParser) -> ArgumentParser:
    text = "default: the built-in skills"
    parser.add_argument("--from", dest="folder", metavar="FOLDER", help=text)
    return parser


def _for_tenant(tenant: ArgumentParser) -> None:
    actions = tenant.add_subparsers(dest="tenant_action", metavar="ACTION", required=True)
    create = _action(actions, "create", "copy the built-in skills, and print a policy for its key")
    create.add_argument("id", metavar="ID")
    _add_soul(_add_built_in(create))
    sync = _add_dry_run(
        _action(actions, "sync", "update the built-in skills that it has not modified")
    )
    sync.add_argument("id", metavar="ID", nargs="?")
    sync.add_argument("--all", action="store_true", help="every tenant")
    _add_built_in(sync)
    _action(actions, "list", "show each tenant")


def _action(actions: Any, name: str, text: str) -> ArgumentParser:
    return _add_common(actions.add_parser(name, help=text, description=text))


def _add_dry_run(parser: ArgumentParser) -> ArgumentParser:
    parser.add_argument("--dry-run", action="store_true", help="only show what would change")
    return parser
