"""Watch one assignment from start to result. With --stay, the live page stays up afterwards.

Redis and the agent are real. `act_as_runtime` stands in for Hermes and its model, and shows what
any runtime has to do on the worker's socket.
"""

import json
import os
import socket
import subprocess
import sys
import tempfile
import threading
from contextlib import ExitStack, suppress
from pathlib import Path
from typing import Any

from clawmanager_client.team import socket_path
from mock_server import MockServer


def connect(path: Path) -> socket.socket:
    (connection := socket.socket(socket.AF_UNIX)).connect(str(path))
    return connection


def tell(connection: socket.socket, **message: Any) -> None:
    connection.sendall(f"{json.dumps(message)}\n".encode())


def act_as_runtime(path: Path) -> None:
    def call(name: str, **arguments: Any) -> Any:
        with connect(path) as connection:
            tell(connection, op="tool", turn=turn, name=name, arguments=arguments)
            return json.loads(connection.makefile().readline())

    tell(listener := connect(path), op="listen", turn=None, ended=None)
    for line in listener.makefile():
        turn = json.loads(line)["turn"]
        call("team_update_progress", status="running", summary="Writing.", progress=50)
        file = call("team_artifact_write", path="notes.md", content="- Two fixes.\n")["path"]
        call("team_complete_task", status="succeeded", summary="Drafted.", artifactRefs=[file])
        tell(listener, op="ended", ended={"turn": turn})


def main() -> None:
    with ExitStack() as stack:

        def start(*command: str, env: dict[str, str] | None = None) -> None:
            process = subprocess.Popen(command, env=env, cwd=folder, stdout=subprocess.DEVNULL)
            stack.enter_context(process)
            stack.callback(process.terminate)

        folder = Path(stack.enter_context(tempfile.TemporaryDirectory()))
        home, shared = folder / "home", folder / "shared"
        shared.mkdir()
        with socket.create_server(("127.0.0.1", 0)) as free:
            port = free.getsockname()[1]
        start("redis-server", "--bind", "127.0.0.1", "--port", str(port), "--save", "")
        mock = stack.enter_context(MockServer(dialect="2026-07"))
        team = mock.operate(
            "create_team", redis_url=f"redis://127.0.0.1:{port}", shared_dir=str(shared)
        )
        quiet = {"HERMES_DESKTOP_PORT": "0", "CLAWMANAGER_AGENT_LOG_LEVEL": "error"}
        env = {"PATH": os.environ["PATH"], **mock.env(home), **team["variables"], **quiet}
        start(sys.executable, "-m", "hermes_agent", env=env)
        mock.wait_for(socket_path(home).exists, "the worker")
        threading.Thread(target=act_as_runtime, args=(socket_path(home),), daemon=True).start()

        print(
            f"The leader assigns: {mock.operate('assign', text='Draft the release notes.')['text']}"
        )
        mock.wait_for(
            lambda: mock.operate("inspect_team")["assignments"][0]["outcomes"], "a result"
        )
        seen = mock.operate("inspect_team")
        for event in seen["events"]:
            name, summary = event["payload"]["event"], event["payload"].get("summary", "")
            print(f"  {name:<20} {event['decision']:<9} {summary}".rstrip())
        (result,) = seen["assignments"]
        print(f"The server shows it as {result['status']}, with {result['artifact_refs'][0]}")
        if "--stay" in sys.argv:
            print(f"Assign more at {mock.url}. Ctrl-C ends it.", flush=True)
            with suppress(KeyboardInterrupt):
                threading.Event().wait()


if __name__ == "__main__":
    main()
