"""The pod agent as a program."""

from contextlib import ExitStack

from clawmanager_client._base.errors import SettingsError
from clawmanager_client._base.extras import require_extra
from clawmanager_client._base.storage import file_lock
from clawmanager_client._base.terminal import print_error
from clawmanager_client._base.variables import Variables
from clawmanager_client.agent._core.logs import configure_logging
from clawmanager_client.pod._launcher import Launcher
from clawmanager_client.toolkit._secrets import hiding_own_memory


class PodAgent:
    """Hosts the gateways that ClawManager schedules on this pod, each under its own uid."""

    def __init__(self, launcher: Launcher) -> None:
        self._launcher = launcher

    def run(self) -> None:
        """Run until SIGTERM or SIGINT, configured by the environment.

        It raises `SystemExit` with code 2 if the environment is not usable, and with code 3 if
        another pod agent has the same data folder.
        """
        require_extra("pod")
        import asyncio  # A tenant's start imports this module too, and needs none of these.

        from clawmanager_client.pod._output import relayed_output
        from clawmanager_client.pod._server import PodServer
        from clawmanager_client.pod._settings import PodSettings

        async def serve() -> None:
            await PodServer(settings, self._launcher).run()

        with ExitStack() as stack:
            try:
                settings = PodSettings(Variables(), self._launcher.name, self._launcher.ports)
                configure_logging(settings.logging)
                stack.enter_context(hiding_own_memory())
                try:
                    stack.enter_context(
                        file_lock(settings.data_dir / "lock", timeout=0, create=True)
                    )
                except TimeoutError:
                    print_error(f"another pod agent is already running in {settings.data_dir}")
                    raise SystemExit(3) from None
                except OSError as error:
                    raise SettingsError(f"RUNTIME_AGENT_DATA_DIR is not usable: {error}") from None
                with relayed_output():
                    asyncio.run(serve())
            except SettingsError as error:
                print_error(error)
                raise SystemExit(2) from None
