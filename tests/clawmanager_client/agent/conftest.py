import threading

import pytest

from clawmanager_client.agent import Agent


@pytest.fixture
def host(clawmanager_env):
    """`host(runtime, env={}, **options)` runs an agent on a thread of the test's own process."""
    running = []

    def start(runtime, env=(), **options):
        agent = Agent(runtime, environ={**clawmanager_env, **dict(env)}, **options)
        running.append((agent, thread := threading.Thread(target=agent.run)))
        thread.start()
        return agent

    yield start
    for agent, thread in running:
        agent.stop()
        thread.join()
