"""The three things that the live tests run against: the mock, a binary, and a running server."""

import os
from contextlib import ExitStack
from functools import cached_property

import pytest

from tests.live.cluster import LOGIN
from tests.live.container import Container
from tests.live.user import PATIENCE, User
from tests.support import is_listening, llm_env, wait_for


class OnMock:
    is_real = False
    image = "hermes-pro"

    def __init__(self, mock, folder):
        self._mock = mock
        self._folder = folder
        self.pool_env = mock.pod_env()
        self.is_july = mock.operate("overview")["dialect"] == "2026-07"
        self._stack = ExitStack()
        self._containers = {}

    def log_in(self):
        return User(self._mock.url, *LOGIN)

    def schedule(self, page):
        env = self._mock.env("/config/.hermes", page.id)
        env |= llm_env(f"{self._mock.url}/api/v1/gateway/llm")
        self._containers[page.id] = container = Container(
            self._folder / f"config-{page.id}", env, real=False
        )
        self._stack.callback(container.stop)
        container.start()

    def container(self, page):
        return self._containers[page.id]

    def restart_server(self, meanwhile):
        port = int(self._mock.url.rpartition(":")[2])
        self._mock.fault("restart", seconds=4)
        wait_for(lambda: not is_listening(port), "the mock to go down")
        meanwhile()
        wait_for(lambda: is_listening(port), "the mock to come back")

    def clean_up(self, user):
        self._stack.close()


class OnRunningServer:
    """Its own cluster runs the image, so only what the page shows can be checked."""

    is_real = True

    def __init__(self):
        self.image = os.environ.get("LIVE_IMAGE")

    @cached_property
    def is_july(self):
        """Later servers have the Skill Hub."""
        user = self.log_in()
        try:
            return not user.request("GET", "/skill-hub/tags").is_success
        finally:
            user.close()

    def log_in(self):
        names = ("LIVE_SERVER_URL", "LIVE_SERVER_USERNAME", "LIVE_SERVER_PASSWORD")
        url, *login = (os.environ[name] for name in names)
        return User(url.rstrip("/"), *login)

    def schedule(self, page):
        pass

    def container(self, page):
        pytest.skip("it needs the instance's disk, so it needs LIVE_SERVER_BINARY")

    def restart_server(self, meanwhile):
        pytest.skip("it restarts the server, so it needs LIVE_SERVER_BINARY")

    def clean_up(self, user):
        for path in reversed(user.created):
            user.call("DELETE", path)


class OnBinary(OnRunningServer):
    def __init__(self, cluster):
        self.image = cluster.pro_image
        self.restart_server = cluster.restart_server
        self._cluster = cluster

    def log_in(self):
        return User(self._cluster.url, *LOGIN)

    def container(self, page):
        return wait_for(lambda: self._cluster.kubelet.containers.get(page.id), "its pod", PATIENCE)
