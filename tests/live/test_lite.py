"""Hermes Lite, as a person at ClawManager's page uses it."""

import os
import signal

import httpx
import psutil
import pytest

from tests.live.lite_pod import LitePod
from tests.live.user import PATIENCE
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


def create_and_open(user):
    page = user.create_instance(None)
    page.wait(lambda: open_through_the_proxy(user, page) == 200, "the dashboard")
    return page


def test_a_crash_blocks_no_create_and_a_restart_loses_no_instance(lite_pod, user):
    crashed = create_and_open(user)
    children = psutil.Process(lite_pod.agent.pid).children()
    (dashboard,) = (p for p in children if p.uids().real == 200_000 + crashed.id)
    dashboard.send_signal(signal.SIGKILL)
    crashed.wait(lambda: crashed.status() == "error", "the page to show the crash")
    other = create_and_open(user)

    lite_pod.restart_container()
    for page in (crashed, other):
        page.wait(lambda page=page: open_through_the_proxy(user, page) == 200, "its return")


@pytest.mark.skipif(not os.environ.get("LIVE_SERVER_PAGE"), reason="it needs LIVE_SERVER_PAGE")
def test_the_page_opens_a_chat_with_no_login(lite_pod, cluster, user, tab, tmp_path):
    page, sockets, screen = create_and_open(user), [], []

    def note(socket):
        if "/api/pty" in socket.url:
            sockets.append(socket)
            socket.on("framereceived", lambda frame: screen.append(str(frame)))

    def shows(text):
        tab.wait_for_timeout(100)  # Playwright delivers events only while it is called.
        return text in "".join(screen)

    tab.on("websocket", note)
    try:
        tab.goto(f"{user.url}{page.path}")
        terminal = tab.frame_locator("iframe:visible").locator(".xterm").first
        page.wait(lambda: shows("skills"), "Hermes's greeting")
        terminal.click()
        # If plugins take over 2 s to load, Hermes connects without them, in the hidden frame too.
        opened = len(sockets)
        tab.keyboard.type("ping", delay=50)
        tab.keyboard.press("Enter", delay=300)
        page.wait(lambda: shows("pong"), "the model's answer")
        assert any("'ping'" in str(request["messages"]) for request in cluster.model.requests)
        assert (len(sockets), sum(not socket.is_closed() for socket in sockets)) == (opened, 1)
        tab.screenshot(path=tmp_path / "wide.png")

        screen.clear()
        tab.set_viewport_size({"width": 600, "height": 1000})  # The page shows its other frame.
        page.wait(lambda: shows("pong") and len(sockets) > opened, "the chat to move")
    finally:
        tab.screenshot(path=tmp_path / "last.png")
        print(f"Screenshots are in {tmp_path}")
