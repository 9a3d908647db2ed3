"""The `serve` and `run` commands."""

import os
import shlex
import signal
import tempfile
import time
from argparse import Namespace
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager, suppress
from pathlib import Path
from typing import Any

from clawmanager_client._base.terminal import say
from mock_server.http.traffic import describe, is_routine
from mock_server.launch import (
    AgentProcess,
    require_program,
    scratch_environment,
    scratch_pod_environment,
)
from mock_server.server import MockServer


def serve(arguments: Namespace) -> int:
    with _running(arguments) as mock, suppress(KeyboardInterrupt):
        variables = mock.env("")
        del variables["CLAWMANAGER_AGENT_PERSISTENT_DIR"]
        if arguments.instance:  # A token that we were given is not ours to print.
            variables["CLAWMANAGER_AGENT_BOOTSTRAP_TOKEN"] = "<the token>"
        print("For an agent:")
        for name, value in variables.items():
            print(f"  export {name}={shlex.quote(value)}")
        print('  export CLAWMANAGER_AGENT_PERSISTENT_DIR="$(mktemp -d)"', flush=True)
        while True:
            signal.pause()
    return 0


def run(arguments: Namespace) -> int:
    """Ends with the agent's exit code, or with 0 when interrupted."""
    require_program(arguments.agent[0])
    with ExitStack() as stack, suppress(KeyboardInterrupt):
        scratch = Path(stack.enter_context(tempfile.TemporaryDirectory(prefix="clawmanager-run-")))
        home = Path(arguments.home or scratch / ("pod" if arguments.pod else ".hermes")).absolute()
        mock = stack.enter_context(_running(arguments, workspace_root=home / "workspaces"))
        if arguments.pod:
            scratch.chmod(0o711)  # Tenants pass through it.
            env = _pod_environment(mock, home)
        else:
            (home / "skills").mkdir(parents=True, exist_ok=True)
            # Payloads and settings pass through. What would lead the agent elsewhere is replaced.
            env = {**os.environ, **scratch_environment(home, home / "skills"), **mock.env(home)}
        say(f"The agent's persistent directory is {home}. Ctrl-C stops both.")
        agent = stack.enter_context(AgentProcess(arguments.agent, env))
        _narrate(mock, agent)
        code = agent.exit_code or 0
        return code if code >= 0 else 128 - code
    return 0


def _pod_environment(mock: MockServer, home: Path) -> dict[str, str]:
    home.mkdir(mode=0o711, parents=True, exist_ok=True)
    return {
        **{k: v for k, v in os.environ.items() if not k.startswith("CLAWMANAGER_AGENT_")},
        **mock.pod_env(),
        **scratch_pod_environment(home),
    }


@contextmanager
def _running(arguments: Namespace, **options: Any) -> Iterator[MockServer]:
    server = MockServer(
        dialect=arguments.dialect,
        heartbeat_interval=arguments.heartbeat_interval,
        poll_interval=arguments.poll_interval,
        instances=dict(arguments.instance),
        host=arguments.host,
        port=arguments.port,
        **options,
    )
    with server as mock:
        for fault in arguments.fault:
            mock.operate("fault", **fault)
        say(f"The mock ClawManager and its live page are at {mock.url}")
        yield mock


def _narrate(mock: MockServer, agent: AgentProcess) -> None:
    """Show each kind of routine request once, and everything else each time."""
    told, seen = 0, set()
    while agent.exit_code is None:
        time.sleep(0.2)
        for request in mock.requests(after=told):
            if request["seconds"] is None and time.time() - request["at"] < 2:
                break
            told = request["number"]
            if not is_routine(request) or request["operation"] not in seen:
                say(f"mock: {describe(request)}")
            seen.add(request["operation"])
