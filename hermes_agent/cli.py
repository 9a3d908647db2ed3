"""`clawmanager-hermes`. Each part is imported only when a subcommand needs it."""

import pkgutil
from collections.abc import Callable, Sequence
from typing import Any, NoReturn

from clawmanager_client import cli

_COMMANDS = (
    ("gateway", "become Hermes's gateway; exit 78 to stay down", "process.gateway:become_gateway"),
    ("check-page", "try November's Lite page on this Hermes", "process.desktop_web:check_page"),
    ("check-home", "", "config.newer_home:check_home"),  # The image's `hermes` asks first.
    # The pod agent runs these as a tenant.
    ("tenant", "", "lite:become_dashboard"),
    ("tenant-messaging", "", "lite:become_messaging_gateway"),
    ("tenant-jobs", "", "lite:become_job_runner"),
)


def main(argv: Sequence[str] | None = None) -> NoReturn:
    commands = [cli.Command(name, text, _lazy(target)) for name, text, target in _COMMANDS]
    cli.main(
        _lazy("runtime:Hermes"),
        argv,
        program="clawmanager-hermes",
        checks=_lazy("health.checks:check_hermes"),
        details=_lazy("health.bundle:hermes_details"),
        commands=[cli.Command("instance", "the same as run", cli.Context.run_agent), *commands],
        launcher=_lazy("lite:HermesLite"),
    )


def _lazy(target: str) -> Callable[..., Any]:
    return lambda *arguments: pkgutil.resolve_name(f"hermes_agent.{target}")(*arguments)
