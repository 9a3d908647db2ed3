"""Fixtures for any project's tests. Nothing heavy is imported until one of them is used.

Every pytest run loads this. It stands outside `mock_server`, since a project may well have a
module of that name itself.
"""

import os
import tempfile
from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import ExitStack
from importlib.util import find_spec
from pathlib import Path
from typing import TYPE_CHECKING, Any

import pytest

if TYPE_CHECKING:
    from mock_server.launch import AgentProcess
    from mock_server.server import MockServer

_Start = Callable[..., "AgentProcess"]


def pytest_configure(config: pytest.Config) -> None:
    config.addinivalue_line(
        "markers",
        "clawmanager(check_contract=True, **options): options for the fixture's MockServer",
    )


@pytest.fixture
def clawmanager(request: pytest.FixtureRequest) -> Iterator["MockServer"]:
    """A running `MockServer` with 1 s intervals. A breach of the contract fails the test."""
    from clawmanager_client._base.extras import missing_extra

    if message := missing_extra("mock"):
        pytest.fail(message, pytrace=False)
    found = find_spec("mock_server")
    if not (found and found.origin and Path(found.origin).with_name("dialects.py").exists()):
        where = found and found.origin
        pytest.fail(f"{where} hides clawmanager-client's mock_server; rename it", pytrace=False)
    from mock_server.server import MockServer

    options = {"heartbeat_interval": 1, "poll_interval": 1, **getattr(request, "param", {})}
    if "clawmanager_pod" in request.fixturenames:
        options["workspace_root"] = request.getfixturevalue("_clawmanager_workspaces")
    for marker in reversed(list(request.node.iter_markers("clawmanager"))):
        options.update(marker.kwargs)
    check_contract = options.pop("check_contract", True)
    with MockServer(**options) as mock:
        yield mock
        if check_contract and mock.breaches:
            pytest.fail("\n".join(["the contract was broken:", *mock.breaches]), pytrace=False)


@pytest.fixture
def _clawmanager_workspaces() -> Iterator[str]:
    """Tenants cannot enter pytest's own folders."""
    with tempfile.TemporaryDirectory(prefix="clawmanager-", ignore_cleanup_errors=True) as root:
        os.chmod(root, 0o711)
        yield root


@pytest.fixture
def clawmanager_home(tmp_path: Path) -> Path:
    """An empty persistent directory."""
    home = tmp_path / "home"
    home.mkdir()
    return home


@pytest.fixture
def clawmanager_env(clawmanager: "MockServer", clawmanager_home: Path) -> dict[str, str]:
    """The variables that point an agent at the mock and the home."""
    return clawmanager.env(clawmanager_home)


@pytest.fixture
def clawmanager_agent(
    clawmanager: "MockServer", clawmanager_env: dict[str, str], tmp_path: Path
) -> Iterator[_Start]:
    """`clawmanager_agent(command, env={})` starts an agent, which ends with the test."""
    yield from _starter(clawmanager, {"HOME": str(tmp_path), **clawmanager_env}, tmp_path / "agent")


@pytest.fixture
def clawmanager_pod(clawmanager: "MockServer", tmp_path: Path) -> Iterator[_Start]:
    """`clawmanager_pod(command, env={})` starts a Lite pod agent in the same way."""
    from mock_server.launch import scratch_pod_environment

    env = {**clawmanager.pod_env(), **scratch_pod_environment(tmp_path / "pod")}
    yield from _starter(clawmanager, env, tmp_path / "pod")


def _starter(mock: "MockServer", variables: Mapping[str, str], logs: Path) -> Iterator[_Start]:
    """If the last one that it started crashes, the mock's waits fail at once."""
    from mock_server.launch import AgentProcess, clean_environment

    agents: list[AgentProcess] = []
    plain_wait = mock.wait_for

    def start(command: Sequence[str], env: Mapping[str, str] | None = None) -> AgentProcess:
        whole = {**clean_environment(), **variables, **(env or {})}
        agents.append(AgentProcess(command, whole, Path(f"{logs}-{len(agents)}.log")))
        return stack.enter_context(agents[-1])

    def wait_for(condition: Callable[[], object], *args: Any, **kwargs: Any) -> object:
        def checked() -> object:
            crashed = agents and agents[-1].has_crashed
            if not (value := condition()) and crashed:
                code, output = agents[-1].exit_code, agents[-1].output()[-4000:]
                pytest.fail(f"the agent ended with code {code}:\n{output}", pytrace=False)
            return value

        return plain_wait(checked, *args, **kwargs)

    vars(mock)["wait_for"] = wait_for
    with ExitStack() as stack:
        yield start
    for agent in agents:
        print(agent.output())  # pytest shows it for a test that failed.
