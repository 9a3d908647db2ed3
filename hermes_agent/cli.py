"""`clawmanager-hermes`. It imports next to nothing until it knows what to do."""

import argparse
import gc
import importlib
import os
import sys
from collections.abc import Sequence
from typing import Any, NoReturn

_EXIT_CODES = (
    "exit codes: 0 fine, 1 a problem was found, 2 bad usage or settings, 3 already running, "
    "78 the gateway is to stay down"
)
_POD_TOKENS = (
    "RUNTIME_AGENT_CONTROL_TOKEN",
    "RUNTIME_AGENT_REPORT_TOKEN",
    "CLAWMANAGER_AGENT_CONTROL_TOKEN",
    "CLAWMANAGER_AGENT_REPORT_TOKEN",
)
_TRUST_LEVELS = ("community", "trusted", "builtin")


def main(argv: Sequence[str] | None = None) -> NoReturn:
    arguments = _parser().parse_args(argv)
    if arguments.version:
        from importlib.metadata import version

        print(f"clawmanager-hermes {version('clawmanager-client')}")
        sys.exit(0)
    command = arguments.command or _mode_from_environment()

    gc.disable()  # What imports make stays for good, and searching it is a fifth of their time.
    from clawmanager_client import ClawManagerError, SettingsError
    from clawmanager_client._extras import require_extra
    from clawmanager_client._terminal import print_any_text, print_error

    print_any_text()
    require_extra("pod" if command == "runtime-pod" else "agent")
    module = importlib.import_module(f"hermes_agent.commands.{command.replace('-', '_')}")
    gc.freeze()
    gc.enable()
    try:
        code = module.run(arguments)
        sys.stdout.flush()
    except BrokenPipeError:  # As in `skills list | head`.
        os.dup2(os.open(os.devnull, os.O_WRONLY), sys.stdout.fileno())
        code = 0
    except (ClawManagerError, OSError) as error:
        print_error(error)
        code = 2 if isinstance(error, SettingsError) else 1
    except KeyboardInterrupt:
        code = 130
    sys.exit(code)


def _mode_from_environment() -> str:
    """As the official agent decides: an instance's variables win over a pod's."""

    def is_set(name: str) -> bool:
        return bool(os.environ.get(name, "").strip())

    instance = is_set("CLAWMANAGER_AGENT_INSTANCE_ID") and is_set(
        "CLAWMANAGER_AGENT_BOOTSTRAP_TOKEN"
    )
    return "runtime-pod" if any(map(is_set, _POD_TOKENS)) and not instance else "instance"


def _parser() -> argparse.ArgumentParser:
    parser = argparse.ArgumentParser(
        prog="clawmanager-hermes",
        description="The ClawManager agent for Hermes. With no command, it runs as the "
        "instance agent, or as the pod agent if only a pod's tokens are set.",
        epilog=_EXIT_CODES,
    )
    parser.add_argument("--version", action="store_true", help="print the version")
    commands = parser.add_subparsers(dest="command", metavar="COMMAND")
    commands.add_parser("instance", help="run the instance agent")
    commands.add_parser("runtime-pod", help="run the pod agent (Hermes Lite)")
    commands.add_parser("gateway", help="become the Hermes gateway, for a service script")
    commands.add_parser("tenant")  # The pod agent's own way of starting a gateway.
    _dry_run(_tool(commands, "apply", "write what ClawManager injected into Hermes's files"))
    status = _tool(commands, "status", "show how the agent is doing; exit 0 only if it is online")
    status.add_argument(
        "--alive", action="store_true", help="exit 0 if it runs or is disabled, even when offline"
    )
    _tool(commands, "doctor", "find out why it does not work")
    skills = commands.add_parser("skills", help="list, restore, add, sync, scan and publish skills")
    _add_skill_actions(skills.add_subparsers(dest="action", metavar="ACTION", required=True))
    return parser


def _add_skill_actions(actions: Any) -> None:
    _tool(actions, "list", "show each skill, and what is set aside")
    for action, text in (
        ("restore", "bring back a disabled, quarantined or backed-up skill, by name or id"),
        ("remove", "take a skill out; the user's own work is kept as a backup"),
        ("publish", "put a skill, by name or folder, in the tenant's prefix"),
        ("unpublish", "take a skill out of the tenant's prefix"),
    ):
        _tool(actions, action, text).add_argument("name", metavar="NAME")
    _dry_run(_tool(actions, "sync", "sync every skill source now"))
    add = _dry_run(_tool(actions, "add", "install from a hub, and keep it in sync"))
    add.add_argument(
        "address",
        metavar="ADDRESS",
        help="a SKILL.md or zip URL, git+URL#ref=REF&path=PATH, or a local folder",
    )
    add.add_argument("names", metavar="NAME", nargs="*", default=[], help="by default, all")
    search = _tool(actions, "search", "search the sources by name, description and tag")
    search.add_argument("words", metavar="WORD", nargs="*", default=[])
    search.add_argument(
        "--hub", metavar="ADDRESS", action="append", default=[], help="search this one instead"
    )
    scan = _tool(actions, "scan", "run the trust scan; exit 1 if it would block")
    scan.add_argument("path", metavar="PATH", help="a folder, a zip or a text file")
    for parser in (add, scan):
        parser.add_argument(
            "--trust", choices=_TRUST_LEVELS, default="community", help="default: community"
        )


def _tool(commands: Any, name: str, text: str) -> argparse.ArgumentParser:
    parser: argparse.ArgumentParser = commands.add_parser(name, help=text, description=text)
    parser.add_argument("--json", action="store_true", help="print JSON")
    return parser


def _dry_run(parser: argparse.ArgumentParser) -> argparse.ArgumentParser:
    parser.add_argument("--dry-run", action="store_true", help="only show what would change")
    return parser
