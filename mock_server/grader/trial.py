"""What a case is, and the scratch world in which one runs."""

import json
import threading
import time
from collections.abc import Callable, Mapping, Sequence
from contextlib import ExitStack
from dataclasses import dataclass
from pathlib import Path
from typing import Any, Literal, TypeVar

from mock_server.common import Json
from mock_server.dialects import Dialect
from mock_server.launch import AgentProcess, clean_environment, scratch_environment
from mock_server.server import MockServer

T = TypeVar("T")
Level = Literal["required", "recommended"]
Files = Mapping[str, str | bytes]


@dataclass(frozen=True)
class Case:
    name: str
    level: Level
    """`required` means that ClawManager's guide says so."""
    rule: str
    run: Callable[["Trial"], None]


class Cases(list[Case]):
    def add(
        self, name: str, level: Level, rule: str
    ) -> Callable[[Callable[["Trial"], None]], None]:
        return lambda run: self.append(Case(name, level, rule, run))


class Failed(Exception):
    def __init__(self, expected: str, seen: object) -> None:
        super().__init__(expected)
        self.expected = expected
        self.seen = seen if isinstance(seen, str) else json.dumps(seen, default=str)


class NotApplicable(Exception):
    pass


class Cancelled(Exception):
    pass


@dataclass(frozen=True)
class Subject:
    """The agent under test, and how to treat it."""

    command: Sequence[str]
    skills_dir: str
    env: Mapping[str, str]
    patience: float
    cancel: threading.Event


def skill_files(name: str, text: str = "Say hello.") -> dict[str, str | bytes]:
    return {
        "SKILL.md": f"---\nname: {name}\ndescription: A skill for a test\n---\n{text}\n",
        "skill.json": json.dumps({"name": name}),
        "src/main.py": f"print({text!r})\n",
    }


def in_folder(top: str, files: Files) -> dict[str, str | bytes]:
    return {f"{top}/{name}": content for name, content in files.items()}


class Trial:
    def __init__(self, subject: Subject, mock: MockServer, scratch: Path, stack: ExitStack) -> None:
        self._subject = subject
        self._stack = stack
        self.mock = mock
        self.dialect: Dialect = mock.operate("overview")["dialect"]
        self.scratch = scratch
        self.home = scratch / "config/.hermes"
        self.skills = self.home / subject.skills_dir
        self.skills.mkdir(parents=True)
        self.agent: AgentProcess | None = None

    def launch(self, **variables: str) -> AgentProcess:
        places = {"{home}": str(self.home), "{skills}": str(self.skills)}
        extra = dict(self._subject.env)
        for placeholder, path in places.items():
            extra = {name: value.replace(placeholder, path) for name, value in extra.items()}
        (self.scratch / "tmp").mkdir(exist_ok=True)
        env = {
            **clean_environment(),
            "HOME": str(self.home.parent),
            "TMPDIR": str(self.scratch / "tmp"),
            **scratch_environment(self.home, self.skills),
            **self.mock.env(self.home),
            **extra,
            **variables,
        }
        agent = AgentProcess(self._subject.command, env, self.scratch / "agent.log")
        self.agent = self._stack.enter_context(agent)
        return agent

    def start(self, **variables: str) -> AgentProcess:
        """Launch it, and wait for its first heartbeat."""
        mark = self.mark()
        agent = self.launch(**variables)
        self.request("heartbeat", "a heartbeat within 30 s of the start", after=mark, seconds=30)
        return agent

    def check(self, holds: object, expected: str, seen: object) -> None:
        if not holds:
            raise Failed(expected, seen)

    def wait(
        self,
        condition: Callable[[], T | None],
        expected: str,
        seen: Callable[[], object] = lambda: "nothing of the kind",
        seconds: float | None = None,
    ) -> T:
        patience = seconds or self._subject.patience
        give_up = time.monotonic() + patience
        while True:
            ended = self.agent.exit_code if self.agent else None
            if value := condition():
                return value
            if ended is not None:
                raise Failed(expected, f"the agent exited with code {ended}")
            if time.monotonic() > give_up:
                raise Failed(f"{expected} (waited {patience:g} s)", seen())
            if self._subject.cancel.wait(0.05):
                raise Cancelled

    def mark(self) -> int:
        return max((request["number"] for request in self.mock.requests()), default=0)

    def accepted(self, operation: str, after: int = 0) -> list[Json]:
        return [r for r in self.mock.requests(operation, after=after) if r["status"] in (200, 201)]

    def request(
        self,
        operation: str,
        expected: str,
        *,
        after: int = 0,
        count: int = 1,
        seconds: float | None = None,
    ) -> Json:
        """Wait for the `count`th accepted request of a kind."""

        def seen() -> str:
            return f"{len(self.accepted(operation, after))} accepted {operation} requests"

        return self.wait(
            lambda: self.accepted(operation, after)[count - 1 :], expected, seen, seconds
        )[0]

    def command(self, command_id: int) -> Json:
        return dict(next(c for c in self.mock.inspect()["commands"] if c["id"] == command_id))

    def result(self, command_id: int) -> Json:
        self.wait(
            lambda: "finished_at" in self.command(command_id),
            f"a result for {self.command(command_id)['command_type']}",
            lambda: f"the command is still {self.command(command_id)['status']}",
        )
        return self.command(command_id)

    def settle(self) -> None:
        """Wait until every command has its result."""

        def unfinished() -> list[str]:
            commands = self.mock.inspect()["commands"]
            return [c["command_type"] for c in commands if "finished_at" not in c]

        self.wait(lambda: not unfinished(), "a result for every command", unfinished)

    def run(self, command_type: str, payload: Json | None = None) -> Json:
        return self.result(self.mock.enqueue(command_type, payload))

    def succeed(self, command_type: str, payload: Json | None = None) -> Json:
        return self.succeeded(self.run(command_type, payload))

    def succeeded(self, command: Json) -> Json:
        expected = f"{command['command_type']} to succeed"
        self.check(
            command["status"] == "succeeded", expected, f"failed: {command.get('error_message')}"
        )
        return command

    def install(self, name: str, files: Files | None = None) -> Json:
        """Returns the payload."""
        payload = self.mock.add_skill(in_folder(name, files or skill_files(name)))
        self.succeed("install_skill", payload)
        return payload

    def write_skill(self, name: str, files: Files | None = None) -> None:
        for path, content in (files or skill_files(name)).items():
            (self.skills / name / path).parent.mkdir(parents=True, exist_ok=True)
            (self.skills / name / path).write_bytes(_as_bytes(content))

    def check_files(self, name: str, files: Files, expected: str) -> None:
        folder = self.skills / name
        found = {
            str(p.relative_to(folder)): p.read_bytes() for p in folder.rglob("*") if p.is_file()
        }
        wrong = [path for path, content in files.items() if found.get(path) != _as_bytes(content)]
        self.check(
            not wrong,
            expected,
            f"missing or different in {folder} (see --skills-dir): {', '.join(wrong)}",
        )

    def listed(self) -> dict[str, Json]:
        return {s["skill_key"]: s for s in self.mock.inspect()["skills"] if s["status"] == "active"}

    def wait_listed(self, key: str) -> Json:
        expected = f"{key} in the platform's list of skills"
        return self.wait(lambda: self.listed().get(key), expected, lambda: list(self.listed()))

    def reported(self, field: str) -> Any:
        return (self.mock.inspect()["runtime"] or {}).get(field)


def _as_bytes(content: str | bytes) -> bytes:
    return content.encode() if isinstance(content, str) else content
