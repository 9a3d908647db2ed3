"""The agent as a program: its environment, its signals and its exit codes."""

import os
import re
import signal
import sys
import threading
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from typing import TYPE_CHECKING, NoReturn

from clawmanager_client._base.clock import Clock
from clawmanager_client._base.errors import SettingsError
from clawmanager_client._base.extras import require_extra
from clawmanager_client._base.terminal import print_error
from clawmanager_client._base.variables import Variables
from clawmanager_client.agent._config.bootstrap import RUNTIME_KINDS
from clawmanager_client.agent._core.faults import FaultLog
from clawmanager_client.agent._core.logs import configure_logging, restoring_logging
from clawmanager_client.agent._core.shared import Options, Shared
from clawmanager_client.agent._home.folder import AlreadyRunning
from clawmanager_client.agent._runtime import Runtime, home_of
from clawmanager_client.skills._model import check_lite_layout
from clawmanager_client.toolkit._secrets import hiding_own_memory

if TYPE_CHECKING:
    import httpx


class Agent:
    """Registers, reports, syncs skills and carries out commands on behalf of `runtime`.

    The keywords are for tests, and for a program that hosts the agent. `environ` takes the place
    of `os.environ`, `clock` that of real time, and `transport` that of the network.
    """

    def __init__(
        self,
        runtime: Runtime,
        *,
        environ: Mapping[str, str] | None = None,
        clock: Clock | None = None,
        transport: "httpx.BaseTransport | None" = None,
    ) -> None:
        check_runtime(runtime)
        self._runtime = runtime
        self._environ = environ
        self._clock = clock or Clock()
        self._transport = transport
        self._stop = threading.Event()

    def run(self) -> None:
        """Run until SIGTERM, SIGINT or `stop`. Afterwards, signals and logging are as before.

        It returns at once if the agent is not enabled. It raises `SystemExit` with code 2 if the
        environment is not usable, and with code 3 if another agent has the same folder.
        """
        with restoring_logging():
            self._run(Variables(self._environ))

    def stop(self) -> None:
        """Make `run` return. Any thread may call it."""
        self._stop.set()

    def _run(self, env: Variables) -> None:
        """`env` may hold problems with a runtime's own variables, to be named in one message."""
        known = len(env.problems)
        if not env.flag("CLAWMANAGER_AGENT_ENABLED") and len(env.problems) == known:
            print("The agent is disabled: CLAWMANAGER_AGENT_ENABLED is not true.", file=sys.stderr)
            return
        require_extra("agent")
        from clawmanager_client.agent._engine import Engine

        try:
            runtime, options = self._runtime, Options(env)
            persistent_dir = options.home
            runtime.home = options.home = home_of(runtime, persistent_dir)
            if options.in_lite_pod:
                pod_type = env.text("CLAWMANAGER_RUNTIME_TYPE", default=runtime.name)
                check_lite_layout(runtime.skill_layout(), pod_type, persistent_dir, "runtime")
            configure_logging(options.logging, runtime.state_dir / "logs", env.environ)
            faults = FaultLog(self._clock.now)
            shared = Shared(options, self._clock, self._stop, faults, self._clock.now())
            with hiding_own_memory(), self._stopping_on_signals():
                Engine(runtime, shared, self._transport).run()
        except SettingsError as error:
            _exit(2, error)
        except AlreadyRunning as error:
            _exit(3, error)

    @contextmanager
    def _stopping_on_signals(self) -> Iterator[None]:
        if threading.current_thread() is not threading.main_thread():
            yield
            return
        # Setting an Event inside a signal handler can deadlock, so a thread does it.
        reader, writer = os.pipe()

        def relay() -> None:
            while os.read(reader, 1):
                self.stop()
            os.close(reader)

        threading.Thread(target=relay, name="signals", daemon=True).start()
        earlier = {
            number: signal.signal(number, lambda *_: os.write(writer, b"."))
            for number in (signal.SIGTERM, signal.SIGINT)
        }
        try:
            yield
        finally:
            for number, handler in earlier.items():
                signal.signal(number, signal.SIG_DFL if handler is None else handler)
            os.close(writer)


def check_runtime(runtime: object) -> None:
    if not isinstance(runtime, Runtime):
        raise TypeError("Agent takes an instance of a Runtime, as in Agent(MyRuntime())")
    name = getattr(runtime, "name", None)
    if not (isinstance(name, str) and re.fullmatch(r"\w[\w.-]*", name, re.ASCII)):
        raise TypeError(f'{type(runtime).__name__} needs a one-word name, as in name = "mine"')
    if runtime.import_folder and not re.fullmatch(r"\.?\w[\w.-]*", runtime.import_folder):
        raise TypeError(f'{type(runtime).__name__}.import_folder must be one name, as in ".mine"')
    if not set(runtime.applies) <= set(RUNTIME_KINDS):
        raise TypeError(f"{type(runtime).__name__}.applies must be a list of {RUNTIME_KINDS}")


def _exit(code: int, error: Exception) -> NoReturn:
    print_error(error)
    raise SystemExit(code)
