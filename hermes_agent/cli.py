"""`clawmanager-hermes`. Each part is imported only when a subcommand needs it."""

from collections.abc import Iterable, Mapping, Sequence
from functools import partial
from typing import TYPE_CHECKING, NoReturn

from clawmanager_client import cli
from clawmanager_client.toolkit import Finding, Variables

if TYPE_CHECKING:
    from clawmanager_client.agent import Runtime
    from clawmanager_client.pod import Launcher


def main(argv: Sequence[str] | None = None) -> NoReturn:
    commands = [
        cli.Command("instance", "the same as run", cli.Context.run_agent),
        cli.Command(
            "gateway", "become the Hermes gateway; exit 78 if it is to stay down", _gateway
        ),
        cli.Command(
            "check-page", "try the calls of November's Lite page on this Hermes", _check_page
        ),
        cli.Command("check-home", "", _check_home),  # The image's `hermes` asks first.
        # The pod agent runs these as a tenant.
        cli.Command("tenant", "", partial(_in_lite, "become_dashboard")),
        cli.Command("tenant-messaging", "", partial(_in_lite, "become_messaging_gateway")),
        cli.Command("tenant-jobs", "", partial(_in_lite, "become_job_runner")),
    ]
    cli.main(
        _hermes,
        argv,
        program="clawmanager-hermes",
        checks=_checks,
        details=_details,
        commands=commands,
        launcher=_launcher,
    )


def _hermes(variables: Variables) -> "Runtime":
    from hermes_agent.runtime import Hermes

    return Hermes(variables)


def _launcher() -> "Launcher":
    from hermes_agent.lite import HermesLite

    return HermesLite()


def _checks(context: cli.Context) -> Iterable[Finding]:
    from hermes_agent.health.checks import check_hermes

    return check_hermes(context)


def _details(context: cli.Context) -> Mapping[str, object]:
    from hermes_agent.health.bundle import hermes_details

    return hermes_details(context)


def _gateway(context: cli.Context) -> int:
    from hermes_agent.process.gateway import become_gateway

    return become_gateway(context)


def _check_home(context: cli.Context) -> int:
    from hermes_agent.config.newer_home import REMEDY, why_too_new

    if why := why_too_new(context.runtime.home):
        context.warn(f"{why}. {REMEDY}")
    return 78 if why else 0


def _check_page(context: cli.Context) -> int:
    from hermes_agent.process.desktop_web import try_calls

    try_calls(Variables())
    print("Hermes has accepted the login, given a ticket and opened the WebSocket.")
    return 0


def _in_lite(name: str, context: cli.Context) -> int:
    from hermes_agent import lite

    return int(getattr(lite, name)(context))
