"""`clawmanager-mock`: its arguments. The work is in the modules that it loads when asked."""

import argparse
import importlib
import json
import signal
import sys
from collections.abc import Sequence
from typing import Any, NoReturn

from mock_server.dialects import RULES

_MODULES = {
    "serve": "cli.serve",
    "run": "cli.serve",
    "check": "grader.command",
    "fleet": "cli.fleet",
}


def main(argv: Sequence[str] | None = None) -> NoReturn:
    parser = _parser()
    arguments = parser.parse_args(argv)
    if arguments.version:
        from importlib.metadata import version

        print(f"clawmanager-mock {version('clawmanager-client')}")
        sys.exit(0)
    if arguments.command is None:
        parser.error("give a command")

    from clawmanager_client._base.extras import require_extra
    from clawmanager_client._base.terminal import print_any_text, print_error

    print_any_text()
    require_extra("mock")
    for number in (signal.SIGINT, signal.SIGTERM, signal.SIGHUP):
        signal.signal(number, _interrupt)
    module = importlib.import_module(f"mock_server.{_MODULES[arguments.command]}")
    try:
        sys.exit(getattr(module, arguments.command)(arguments))
    except (OSError, ValueError) as error:
        print_error(error)
        sys.exit(2)
    except KeyboardInterrupt:
        sys.exit(130)


def _interrupt(*_: object) -> None:
    for number in (signal.SIGINT, signal.SIGTERM, signal.SIGHUP):
        signal.signal(number, lambda *_: None)  # A second Ctrl-C must not cut the clean-up short.
    raise KeyboardInterrupt


def _parser() -> argparse.ArgumentParser:
    parser = argparse.ArgumentParser(prog="clawmanager-mock", description="A stand-in ClawManager.")
    parser.add_argument("--version", action="store_true", help="print the version")
    commands = parser.add_subparsers(dest="command", metavar="COMMAND")

    def add(name: str, text: str, *, agent: str | None = None) -> argparse.ArgumentParser:
        command = commands.add_parser(name, help=text, description=text)
        command.add_argument(
            "--dialect",
            choices=list(RULES),
            default="recorded",
            help="which server version to be (default: recorded)",
        )
        if agent:
            command.add_argument("agent", metavar="CMD", nargs=agent, help="the agent, after --")
        return command

    serve = add("serve", "serve the API and the live page")
    run = add("run", "run an agent against a fresh mock, in a scratch home", agent="+")
    _add_server_options(serve, port=9001)
    _add_server_options(run, port=0)
    run.add_argument("--home", metavar="DIR", help="use and keep this persistent directory")
    run.add_argument("--pod", action="store_true", help="give it a Lite pod's variables instead")
    _add_check_options(add("check", "grade an agent; exit 1 if a required case fails", agent="*"))

    fleet = add("fleet", "simulate many agents, and report latencies and how they reconnect")
    fleet.add_argument("--agents", type=_positive, default=100, metavar="N", help="default: 100")
    fleet.add_argument(
        "--seconds", type=_positive, default=30, metavar="S", help="before the outage (default: 30)"
    )
    fleet.add_argument(
        "--outage", type=float, default=10, metavar="S", help="0 for none (default: 10)"
    )
    fleet.add_argument("--json", action="store_true", help="print JSON")
    _add_intervals(fleet)
    return parser


def _add_server_options(parser: argparse.ArgumentParser, port: int) -> None:
    parser.add_argument("--host", default="127.0.0.1", help="default: 127.0.0.1")
    parser.add_argument("--port", type=_port, default=port, help=f"0 for any (default: {port})")
    parser.add_argument(
        "--instance",
        type=_instance,
        action="append",
        default=[],
        metavar="ID:TOKEN",
        help="an instance and its made-up bootstrap token (default: 123, with a random one)",
    )
    parser.add_argument(
        "--fault",
        type=_fault,
        action="append",
        default=[],
        metavar="KIND[,FIELD=VALUE...]",
        help="such as status,route=finish,status=503,rate=0.2; see /openapi/mock.yaml",
    )
    _add_intervals(parser)


def _add_intervals(parser: argparse.ArgumentParser) -> None:
    for name, default in (("heartbeat", 15), ("poll", 5)):
        parser.add_argument(
            f"--{name}-interval", type=int, default=default, metavar="S", help=f"default: {default}"
        )


def _add_check_options(check: argparse.ArgumentParser) -> None:
    def repeatable(flag: str, metavar: str, text: str) -> None:
        check.add_argument(flag, action="append", default=[], metavar=metavar, help=text)

    check.add_argument("--list", action="store_true", help="show the cases and their rules")
    repeatable("--only", "PATTERN", "run these cases: a group, a name or a glob; may be repeated")
    check.add_argument("--level", choices=("required", "recommended"), help="run only those cases")
    repeatable("--skip", "PATTERN", "leave these cases out")
    repeatable("--env", "NAME=VALUE", "for the agent; {home} and {skills} are filled in")
    check.add_argument("--known-failures", metavar="FILE", help="case names, one on each line")
    check.add_argument("--strict", action="store_true", help="recommended cases count too")
    check.add_argument("--json", metavar="FILE", nargs="?", const="-", help="write results as JSON")
    check.add_argument("--junit", metavar="FILE", help="write results as JUnit XML")
    check.add_argument(
        "--skills-dir",
        default="skills",
        metavar="PATH",
        help="the skills root, below the persistent directory (default: skills)",
    )
    check.add_argument("--jobs", type=_positive, default=6, metavar="N", help="default: 6")
    check.add_argument(
        "--patience", type=_positive, default=30, metavar="S", help="for each wait (default: 30)"
    )


def _positive(text: str) -> int:
    if not text.isdecimal() or int(text) < 1:
        raise argparse.ArgumentTypeError("must be a whole number above 0")
    return int(text)


def _port(text: str) -> int:
    if not text.isdecimal() or int(text) > 65535:
        raise argparse.ArgumentTypeError("must be from 0 to 65535")
    return int(text)


def _instance(text: str) -> tuple[int, str]:
    number, _, token = text.partition(":")
    if not (number.isdecimal() and int(number) and token):
        raise argparse.ArgumentTypeError("must look like 123:agt_boot_example")
    return int(number), token


def _fault(text: str) -> dict[str, Any]:
    kind, *pairs = text.split(",")
    fields: dict[str, Any] = {"kind": kind}
    for name, _, value in (pair.partition("=") for pair in pairs):
        try:
            fields[name] = json.loads(value)
        except ValueError:
            fields[name] = value
    return fields
