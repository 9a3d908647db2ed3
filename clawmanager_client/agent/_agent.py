"""The agent as a program: its environment, its signals and its exit codes."""

import logging
import os
import re
import signal
import sys
import threading
from typing import NoReturn

from clawmanager_client._environ import EnvReader
from clawmanager_client._errors import SettingsError
from clawmanager_client._extras import require_extra
from clawmanager_client._terminal import print_error
from clawmanager_client.agent._home import AlreadyRunning
from clawmanager_client.agent._logging import configure_logging
from clawmanager_client.agent._options import Options
from clawmanager_client.agent._runtime import Runtime

log = logging.getLogger("clawmanager")


class Agent:
    """Registers, reports, syncs skills and carries out commands on behalf of `runtime`."""

    def __init__(self, runtime: Runtime) -> None:
        if not isinstance(runtime, Runtime):
            raise TypeError("Agent takes an instance of a Runtime, as in Agent(MyRuntime())")
        name = getattr(runtime, "name", None)
        if not (isinstance(name, str) and re.fullmatch(r"\w[\w.-]*", name, re.ASCII)):
            raise TypeError(f'{type(runtime).__name__} needs a one-word name, as in name = "mine"')
        self._runtime = runtime
        self._stop = threading.Event()

    def run(self) -> None:
        """Run until SIGTERM, SIGINT or `stop`, configured by the environment.

        It returns at once if the agent is not enabled. It raises `SystemExit` with code 2 if the
        environment is not usable, and with code 3 if another agent has the same folder.
        """
        self._run(EnvReader())

    def _run(self, env: EnvReader) -> None:
        """`env` may hold problems with a runtime's own variables, to be named in one message."""
        known = len(env.problems)
        if not env.flag("CLAWMANAGER_AGENT_ENABLED") and len(env.problems) == known:
            print("The agent is disabled: CLAWMANAGER_AGENT_ENABLED is not true.", file=sys.stderr)
            return
        require_extra("agent")
        from clawmanager_client.agent._engine import Engine

        try:
            options = Options.read(env)
            self._runtime.home = options.home
            self._stop_on_signals()
            configure_logging(options.logging, self._runtime.state_dir / "logs")
            Engine(self._runtime, options, self._stop).run()
        except SettingsError as error:
            _exit(2, error)
        except AlreadyRunning as error:
            _exit(3, error)

    def stop(self) -> None:
        """Make `run` return. Any thread may call it."""
        self._stop.set()

    def _stop_on_signals(self) -> None:
        if threading.current_thread() is not threading.main_thread():
            return
        # Setting an Event inside a signal handler can deadlock, so a thread does it.
        reader, writer = os.pipe()

        def relay() -> None:
            os.read(reader, 1)
            self.stop()

        threading.Thread(target=relay, name="signals", daemon=True).start()
        for number in (signal.SIGTERM, signal.SIGINT):
            signal.signal(number, lambda *_: os.write(writer, b"."))


def _exit(code: int, error: Exception) -> NoReturn:
    print_error(error)
    raise SystemExit(code)
