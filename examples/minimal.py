"""A complete ClawManager agent for a runtime that is just this process."""

import os

from clawmanager_client.agent import Agent, Runtime, Status


class Minimal(Runtime):
    name = "minimal"

    def status(self) -> Status:
        return Status("running", pid=os.getpid(), version="1.0")


if __name__ == "__main__":
    Agent(Minimal()).run()
