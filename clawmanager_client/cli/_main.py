"""Parses the command line, and imports next to nothing until it knows what to do."""

import argparse
import importlib
import os
import sys
from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import replace
from functools import partial
from pathlib import Path
from typing import TYPE_CHECKING, Any, NoReturn

from clawmanager_client._base.errors import SettingsError
from clawmanager_client._base.extras import require_extra
from clawmanager_client._base.terminal import exit_code_of, print_any_text
from clawmanager_client._base.variables import Variables
from clawmanager_client.cli import _arguments
from clawmanager_client.cli._context import Command, Context

if TYPE_CHECKING:
    from clawmanager_client.agent import Runtime
    from clawmanager_client.pod import Launcher
    from clawmanager_client.toolkit import Finding

Checks = Callable[[Context], Iterable["Finding"]]

_EXIT_CODES = (
    "exit codes: 0 fine, 1 a problem was found, 2 bad usage or settings, 3 already running"
)
_POD_COMMAND = "runtime-pod"
_ABOUT_POD = ("status", "doctor", "apply", "team")
_POD_TOKENS = (
    "RUNTIME_AGENT_CONTROL_TOKEN",
    "RUNTIME_AGENT_REPORT_TOKEN",
    "CLAWMANAGER_AGENT_CONTROL_TOKEN",
    "CLAWMANAGER_AGENT_REPORT_TOKEN",
)


def main(
    runtime: "Runtime | Callable[[Variables], Runtime]",
    argv: Sequence[str] | None = None,
    *,
    program: str | None = None,
    checks: Checks | None = None,
    details: Callable[[Context], Mapping[str, object]] | None = None,
    commands: Sequence[Command] = (),
    launcher: "Callable[[], Launcher] | None" = None,
) -> NoReturn:
    """Run the subcommand in `argv`, and exit. With none, it is `run`, the agent itself.

    `runtime` may be a function that makes one from the `Variables`. It is called only when needed,
    and bad values of your own variables are then named together with the agent's.

    `checks` yields more findings for `doctor`, and `details` returns more for its `--bundle`.
    `commands` are more subcommands. With a function that makes a `launcher` there is also
    `runtime-pod`, which is the default in a Lite pod.
    """
    every = [
        Command("run", "run the instance agent; this is the default", Context.run_agent),
        *(_pod_commands(launcher) if launcher else ()),
        *(
            Command(name, text, partial(_load, name, **more), getattr(_arguments, f"for_{name}"))
            for name, text, more in (
                ("apply", "write what ClawManager injected into the runtime's files", {}),
                ("status", "show how the agent is doing; exit 0 only if it is online", {}),
                ("doctor", "find out why it does not work", {"checks": checks, "details": details}),
                ("skills", "list, restore, add, sync, scan, publish and serve skills", {}),
                ("team", "list or cancel the work of a Team's member", {}),
            )
        ),
        # A desktop image's login profile runs this in place of ClawManager's export.
        Command("export-home", "", _export_home, _arguments.for_export),
        *commands,
    ]
    by_name = {command.name: command for command in every}
    program = program or os.path.basename(sys.argv[0])
    arguments = argparse.Namespace(command=None, version=False)
    words = sys.argv[1:] if argv is None else argv
    if words:
        arguments = _parser(program, by_name.values()).parse_args(words)
    if arguments.version:
        from clawmanager_client._version import __version__

        print(f"{program} {__version__}")
        sys.exit(0)
    name = arguments.command or (_POD_COMMAND if launcher and _is_in_pod() else "run")
    print_any_text()
    command, instance_id = by_name[name], getattr(arguments, "pod_instance", None)
    is_of_pod = name == _POD_COMMAND
    if launcher and name in _ABOUT_POD and instance_id is None and _is_in_pod():
        command, is_of_pod = replace(command, run=partial(_about_pod, name, launcher)), True
    require_extra("pod" if is_of_pod else "agent")
    make_runtime = runtime if callable(runtime) else lambda _: runtime

    def run() -> int:
        return exit_code_of(lambda: command.run(Context(make_runtime, arguments, program)))

    sys.exit(run() if instance_id is None else exit_code_of(partial(_as_tenant, instance_id, run)))


def _pod_commands(launcher: "Callable[[], Launcher]") -> list[Command]:
    return [
        Command(_POD_COMMAND, "run the agent of a Lite pod", partial(_run_pod, launcher)),
        # The image's login profile runs this in place of ClawManager's import or export.
        Command("pod-transfer", "", partial(_transfer, launcher), _arguments.for_transfer),
    ]


def _about_pod(name: str, launcher: "Callable[[], Launcher]", context: Context) -> int:
    from clawmanager_client.cli import _pod_status

    if not (run := {"status": _pod_status.status, "doctor": _pod_status.doctor}.get(name)):
        raise SettingsError(f"this is a Lite pod, so `{name}` needs --instance N")
    return run(context, launcher().name)


def _as_tenant(instance_id: int, run: Callable[[], int]) -> int:
    from clawmanager_client.pod._local import LocalPod

    return LocalPod(Variables()).tenant(instance_id).run(run)


def _export_home(context: Context) -> int:
    import tempfile

    from clawmanager_client.agent._home.export import export_home

    with tempfile.TemporaryDirectory() as scratch:
        return export_home(context.arguments.home, Path(scratch, "snapshot"))


def _transfer(launcher: "Callable[[], Launcher]", context: Context) -> int:
    from clawmanager_client.pod._local import LocalPod
    from clawmanager_client.pod._transfer import transfer

    return transfer(context.arguments.script, launcher().name, LocalPod(Variables()))


def _parser(program: str, commands: Iterable[Command]) -> argparse.ArgumentParser:
    description = "An agent for ClawManager. With no command, it runs as the agent."
    parser = argparse.ArgumentParser(prog=program, description=description, epilog=_EXIT_CODES)
    parser.add_argument("--version", action="store_true", help="print the version")
    subparsers = parser.add_subparsers(dest="command", metavar="COMMAND")
    for command in commands:
        texts: Any = {"help": command.help, "description": command.help} if command.help else {}
        subparser = subparsers.add_parser(command.name, **texts)
        if command.add_arguments:
            command.add_arguments(subparser)
    return parser


def _load(name: str, context: Context, /, **options: object) -> int:
    return int(importlib.import_module(f"clawmanager_client.cli._{name}").run(context, **options))


def _run_pod(launcher: "Callable[[], Launcher]", context: Context) -> int:
    from clawmanager_client.pod._agent import run_pod

    return run_pod(launcher())


def _is_in_pod() -> bool:
    """As the official agent decides: an instance's variables win over a pod's."""

    def is_set(name: str) -> bool:
        return bool(Variables().text(name, default=""))

    instance = ("CLAWMANAGER_AGENT_INSTANCE_ID", "CLAWMANAGER_AGENT_BOOTSTRAP_TOKEN")
    return any(map(is_set, _POD_TOKENS)) and not all(map(is_set, instance))
