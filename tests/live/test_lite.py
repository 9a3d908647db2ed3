"""Hermes Lite, as a person at ClawManager's page uses it."""

import os
import secrets
import signal
import subprocess
from pathlib import Path

import httpx
import psutil
import pytest

from tests.live.lite_pod import LitePod
from tests.live.user import PATIENCE
from tests.support import wait_for
from tests.support.shared_python import open_folder

pytestmark = pytest.mark.skipif(
    not os.environ.get("LIVE_SERVER_BINARY") or os.geteuid(),
    reason="it needs LIVE_SERVER_BINARY, and root",
)


@pytest.fixture(scope="module")
def lite_pod(cluster):
    with open_folder() as folder:
        pod = LitePod(cluster, folder)
        with pod.agent:
            yield pod
        print(pod.agent.output()[-6000:])


def open_through_the_proxy(user, page):
    """The status of a request that the dashboard answers only after a login."""
    if page.status() != "running":
        return None
    token = user.call("POST", f"{page.path}/access")["token"]
    url = f"{user.url}/api/v1{page.path}/proxy/api/auth/me"
    return httpx.get(url, params={"token": token}, trust_env=False, timeout=PATIENCE).status_code


def create_and_open(user, **choices):
    page = user.create_instance(None, **choices)
    page.wait(lambda: open_through_the_proxy(user, page) == 200, "the dashboard")
    return page


class Chat:
    """The terminal that ClawManager's page shows in a frame."""

    def __init__(self, tab):
        self.tab, self.sockets, self.screen = tab, [], []
        tab.on("websocket", self._note)

    def _note(self, socket):
        if "/api/pty" in socket.url:
            self.sockets.append(socket)
            socket.on("framereceived", lambda frame: self.screen.append(str(frame)))

    def shows(self, text):
        self.tab.wait_for_timeout(100)  # Playwright delivers events only while it is called.
        return text in "".join(self.screen)

    def open(self, user, page):
        self.tab.goto(f"{user.url}{page.path}")
        self.screen.clear()
        page.wait(lambda: self.shows("skills"), "Hermes's greeting")
        self.tab.frame_locator("iframe:visible").locator(".xterm").first.click()

    def ask(self, model):
        def was_asked():
            return any(f"'{text}'" in str(request["messages"]) for request in model.requests)

        text = f"ping{secrets.token_hex(3)}"
        self.screen.clear()
        self.tab.keyboard.type(text, delay=50)
        self.tab.keyboard.press("Enter", delay=300)
        wait_for(lambda: self.shows("pong") and was_asked(), "the model's answer", PATIENCE)


def test_a_crash_blocks_no_create_and_a_restart_loses_no_instance(lite_pod, cluster, user, request):
    chat = os.environ.get("LIVE_SERVER_PAGE") and Chat(request.getfixturevalue("tab"))

    def use(page):
        page.wait(lambda: open_through_the_proxy(user, page) == 200, "the dashboard")
        if chat:
            chat.open(user, page)
            chat.ask(cluster.model)
            chat.tab.goto("about:blank")

    use(crashed := user.create_instance(None))
    processes = psutil.Process(lite_pod.agent.pid).children(recursive=True)
    own = (process for process in processes if process.uids().real == 200_000 + crashed.id)
    (dashboard,) = (process for process in own if "dashboard" in process.cmdline())
    dashboard.send_signal(signal.SIGKILL)
    crashed.wait(lambda: crashed.status() == "error", "the page to show the crash")
    use(other := user.create_instance(None))

    lite_pod.restart_container()
    use(crashed)
    use(other)


def test_what_the_server_writes_into_the_home_is_mended(lite_pod, user):
    script = {"run.sh": "#!/bin/sh\necho ran\n", ".env.example": "KEY="}
    first, second = (user.import_skill(user.name(word), **script) for word in ("first", "second"))
    page = create_and_open(user, skills=[first])
    (home,) = Path(lite_pod.agent.env["RUNTIME_WORKSPACE_ROOT"]).glob(
        f"hermes/*/instance-{page.id}/home/.hermes"
    )

    def check(*skills):
        page.settle()
        page.wait_listed(*(skill["name"] for skill in skills))
        for folder in (home / "skills" / skill["skill_key"] for skill in skills):
            assert subprocess.check_output([folder / "run.sh"]) == b"ran\n"
            assert (folder / ".env.example").exists()
        assert (home / ".env").stat().st_mode & 0o777 == 0o600
        assert not list(home.glob("hermes-agent/shelf/*"))

    check(first)
    page.attach(second)
    check(first, second)
    page.attach(user.import_skill(second["name"], "Another version.", **script))
    check(first, second)
    page.detach(first)
    check(second)


@pytest.mark.skipif(not os.environ.get("LIVE_SERVER_PAGE"), reason="it needs LIVE_SERVER_PAGE")
def test_the_page_opens_a_chat_with_no_login(lite_pod, cluster, user, tab, tmp_path):
    page, chat = create_and_open(user), Chat(tab)
    try:
        chat.open(user, page)
        # If plugins take over 2 s to load, Hermes connects without them, in the hidden frame too.
        sockets, opened = chat.sockets, len(chat.sockets)
        chat.ask(cluster.model)
        assert (len(sockets), sum(not socket.is_closed() for socket in sockets)) == (opened, 1)
        tab.screenshot(path=tmp_path / "wide.png")

        chat.screen.clear()
        tab.set_viewport_size({"width": 600, "height": 1000})  # The page shows its other frame.
        page.wait(lambda: chat.shows("pong") and len(sockets) > opened, "the chat to move")
    finally:
        tab.screenshot(path=tmp_path / "last.png")
        print(f"Screenshots are in {tmp_path}")
