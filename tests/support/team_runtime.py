"""Stands in for a runtime on the worker's socket. As a program, it obeys each assignment's text."""

import json
import re
import socket
import sys
import time
from contextlib import suppress


class Runtime:
    def __init__(self, path):
        self.path, self.turn, self.ended = str(path), None, None

    def connect(self):
        while True:
            connection = socket.socket(socket.AF_UNIX)
            with suppress(OSError):
                connection.connect(self.path)
                return connection
            connection.close()
            time.sleep(0.05)

    def listen(self):
        self.connection = self.connect()
        self.lines = self.connection.makefile()
        self.tell(op="listen", turn=self.turn, ended=self.ended)

    def tell(self, **message):
        self.connection.sendall(f"{json.dumps(message)}\n".encode())

    def order(self):
        order = json.loads(self.lines.readline())
        self.turn = order["turn"]
        return order

    def tool(self, name, **arguments):
        call = {"op": "tool", "turn": self.turn, "name": name, "arguments": arguments}
        while True:
            with suppress(OSError, ValueError), self.connect() as connection:
                connection.sendall(f"{json.dumps(call)}\n".encode())
                return json.loads(connection.makefile().readline())

    def end(self, **facts):
        self.turn, self.ended = None, {"turn": self.turn, **facts}
        self.tell(op="ended", ended=self.ended)

    def obey(self, text):
        (case,) = re.findall(r"CASE (\w+)", text)
        time.sleep(0.05)  # So that kills land inside turns too.
        if case == "success":
            self.tool("team_artifact_write", path="result.md", content="Done.")
            self.tool(
                "team_complete_task",
                status="succeeded",
                summary="Done.",
                artifactRefs=["result.md"],
            )
        elif case == "failure":
            self.tool("team_complete_task", status="failed", summary="It cannot be done.")
        self.end(text="All done!", model_error="500 overloaded" * (case == "error"))


if __name__ == "__main__":
    runtime = Runtime(sys.argv[1])
    while True:
        with suppress(OSError, ValueError):
            runtime.listen()
            while True:
                if (order := runtime.order())["op"] == "turn":
                    runtime.obey(order["text"])
