"""The pod agent as a program."""

import asyncio
import os
from contextlib import ExitStack
from pathlib import Path

from clawmanager_client._base.errors import SettingsError
from clawmanager_client._base.storage import file_lock
from clawmanager_client._base.terminal import print_error
from clawmanager_client._base.variables import Variables
from clawmanager_client.agent._core.logs import configure_logging
from clawmanager_client.pod._launcher import Launcher
from clawmanager_client.pod._output import relayed_output
from clawmanager_client.pod._server import PodServer
from clawmanager_client.pod._settings import PodSettings
from clawmanager_client.skills._model import check_lite_layout
from clawmanager_client.toolkit._secrets import hiding_own_memory


def run_pod(launcher: Launcher) -> int:
    """Host the gateways that ClawManager schedules on this pod, until SIGTERM or SIGINT."""

    async def serve() -> None:
        await PodServer(settings, launcher).run()

    settings = PodSettings(Variables(), launcher.name, launcher.ports)
    home = Path(os.devnull)
    check_lite_layout(launcher.skill_layout(home), launcher.name, home, "launcher")
    configure_logging(settings.logging)
    with hiding_own_memory(), ExitStack() as stack:
        try:
            stack.enter_context(file_lock(settings.data_dir / "lock", timeout=0, create=True))
        except TimeoutError:
            print_error(f"another pod agent is already running in {settings.data_dir}")
            return 3
        except OSError as error:
            raise SettingsError(f"RUNTIME_AGENT_DATA_DIR is not usable: {error}") from None
        with relayed_output():
            asyncio.run(serve())
    return 0
