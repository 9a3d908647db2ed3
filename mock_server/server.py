"""The mock on a thread of its own, for tests and tools."""

import asyncio
import base64
import copy
import os
import secrets
import shutil
import threading
import time
from collections.abc import Callable, Coroutine, Mapping
from pathlib import Path
from typing import Any, Self, TypeVar

from clawmanager_client.agent._config.bootstrap import RESOURCE_KINDS
from mock_server.common import Json
from mock_server.dialects import RULES, Dialect
from mock_server.http.app import Mock
from mock_server.injected import LLM_KEY, llm_variables, resource_variables
from mock_server.packages import make_zip
from mock_server.state.platform import Config

T = TypeVar("T")


class MockServer:
    """A running ClawManager, inside a `with` block. Methods act on its first instance.

    An action that the mock refuses raises `ValueError`, and a wait that runs out `TimeoutError`.
    """

    url: str
    """Its address, which is also that of the live page."""

    def __init__(
        self,
        *,
        dialect: Dialect = "recorded",
        heartbeat_interval: int = 15,
        poll_interval: int = 5,
        instances: Mapping[int, str] | None = None,
        host: str = "127.0.0.1",
        port: int = 0,
        workspace_root: str | os.PathLike[str] = "/workspaces",
        gateway_ports: range = range(20000, 20300),
    ) -> None:
        if dialect not in RULES:
            raise ValueError(f"dialect must be one of {', '.join(RULES)}")
        instances = instances or {123: f"agt_boot_{secrets.token_hex(24)}"}
        self._config = Config(
            dialect,
            heartbeat_interval,
            poll_interval,
            instances,
            os.fspath(workspace_root),
            gateway_ports,
        )
        self._address = host, port

    def __enter__(self) -> Self:
        self._loop = asyncio.new_event_loop()
        self._thread = threading.Thread(target=self._loop.run_forever, name="mock", daemon=True)
        self._thread.start()
        self._mock = Mock(self._config)
        try:
            self.url = self._await(self._mock.start(*self._address))
        except BaseException:
            self.__exit__()
            raise
        return self

    def __exit__(self, *exc_info: object) -> None:
        async def stop() -> None:
            await self._mock.stop()
            leftovers = asyncio.all_tasks() - {asyncio.current_task()}
            for task in leftovers:
                task.cancel()
            await asyncio.gather(*leftovers, return_exceptions=True)

        self._await(stop())
        self._loop.call_soon_threadsafe(self._loop.stop)
        self._thread.join()
        self._loop.close()

    def env(self, home: str | os.PathLike[str], instance_id: int | None = None) -> dict[str, str]:
        """The variables that ClawManager gives an agent whose persistent directory is `home`."""
        return self._read(
            lambda mock: mock.state.agent_variables(
                mock.state.instance(instance_id), os.fspath(home)
            )
        )

    @staticmethod
    def injected(*, llm: str | None = None, **kinds: Mapping[str, Any]) -> dict[str, str]:
        """The variables that inject an LLM at that address, and resources.

        A kind is a field of `Bootstrap`, such as `channels` or `scheduled_tasks`. It maps each
        key to its settings, as in `channels={"telegram": {"botToken": "1:a"}}`.
        """
        variables = llm_variables(llm, LLM_KEY) if llm else {}
        for kind, configs in kinds.items():
            if kind not in ("channels", *RESOURCE_KINDS):
                raise ValueError(f"{kind} is not one of llm, channels, {', '.join(RESOURCE_KINDS)}")
            variables |= resource_variables(kind, configs)
        return variables

    @staticmethod
    def stage_import(folder: str | os.PathLike[str], files: Mapping[str, str]) -> None:
        """Do what an import does: delete `folder`, and unpack `files` in its place."""
        top, exported_at = Path(folder), time.time() - 3600
        top.rename(old := top.with_name(f"{top.name}.{secrets.token_hex(4)}"))
        shutil.rmtree(old, ignore_errors=True)
        top.mkdir(exist_ok=True)
        for name, text in files.items():
            (top / name).parent.mkdir(parents=True, exist_ok=True)
            (top / name).write_text(text, "utf-8")
            os.utime(top / name, (exported_at, exported_at))

    def pod_env(self) -> dict[str, str]:
        """The variables that ClawManager gives a Lite pod."""
        return self._read(lambda mock: mock.state.pod_variables())

    def operate(self, action: str, **fields: Any) -> Json:
        """Any action of the operator API."""
        return self._await(self._mock.operator.perform(action, fields))

    def inspect(self) -> Json:
        """What the platform shows: `agent`, `runtime`, `commands` and `skills`."""
        return self.operate("inspect")

    def fault(self, kind: str, **fields: Any) -> None:
        """Make requests fail in that way. The kind `none` clears all faults."""
        self.operate("fault", kind=kind, **fields)

    def enqueue(self, command_type: str, payload: Json | None = None, **fields: Any) -> int:
        """Queue a command, and return its id."""
        command = self.operate("enqueue", command_type=command_type, payload=payload, **fields)
        return int(command["id"])

    def add_skill(self, package: Mapping[str, str | bytes] | bytes, **fields: Any) -> Json:
        """Put a zip, or files by their name in one, in the library. Returns the install payload."""
        data = package if isinstance(package, bytes) else make_zip(package)
        added = self.operate("upload_skill", zip_base64=base64.b64encode(data).decode(), **fields)
        return dict(added["payload"])

    def run(self, command_type: str, payload: Json | None = None, **fields: Any) -> Json:
        """Queue a command, and wait until it has finished."""
        return self.wait_for_result(self.enqueue(command_type, payload, **fields))

    def wait_for_result(self, command_id: int, timeout: float = 30) -> Json:
        """The command, with its `status` and its `result` or `error_message`."""

        def finished(mock: Mock) -> Json | None:
            command = mock.state.commands.get(command_id)
            return command.view() if command and command.is_finished else None

        what = f"command {command_id} to finish"
        return self.wait_for(lambda: self._read(finished), what, timeout)

    def wait_until_online(self, timeout: float = 30) -> Json:
        """Wait for a registration and a state report, and return `inspect()`."""

        def reported() -> Json | None:
            view = self.inspect()
            online = view["agent"] and view["agent"]["status"] == "online"
            return view if online and "last_reported_at" in view["runtime"] else None

        return self.wait_for(reported, "an agent to register and report", timeout)

    @staticmethod
    def wait_for(
        condition: Callable[[], T | None], what: str = "a condition", timeout: float = 30
    ) -> T:
        """Return the first true value of `condition`."""
        give_up = time.monotonic() + timeout
        while not (value := condition()):
            if time.monotonic() > give_up:
                raise TimeoutError(f"waited {timeout:g} s for {what}")
            time.sleep(0.03)
        return value

    def requests(self, operation: str | None = None, *, after: int = 0) -> list[Json]:
        """The latest 5,000 requests of agents, oldest first, from the `number` after `after`.

        A request is listed once its JSON has arrived.
        """
        return self._read(
            lambda mock: [
                exchange.view()
                for exchange in mock.traffic.recent
                if exchange.number > after and operation in (None, exchange.operation)
                if not exchange.lacks_body
            ]
        )

    @property
    def breaches(self) -> list[str]:
        """The latest ways in which a request or a reply broke the contract."""
        return self._read(lambda mock: list(mock.traffic.breaches))

    def _read(self, look: Callable[[Mock], T]) -> T:
        async def on_loop() -> T:
            return copy.copy(look(self._mock))

        return self._await(on_loop())

    def _await(self, coroutine: Coroutine[Any, Any, T]) -> T:
        return asyncio.run_coroutine_threadsafe(coroutine, self._loop).result()
