"""Hermes Lite, as a person at ClawManager's page uses it."""

import os
import secrets
import signal
import subprocess
import time

import psutil
import pytest

from tests.live.lite_pod import give_to_owner
from tests.live.user import PATIENCE
from tests.support import wait_for, write_skill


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


def test_a_crash_blocks_no_create_and_a_restart_loses_no_instance(
    lite_pod, platform, user, request
):
    has_page = platform.is_real and os.environ.get("LIVE_SERVER_PAGE")
    chat = has_page and Chat(request.getfixturevalue("tab"))

    def use(page):
        page.wait(page.opens, "the dashboard")
        if chat:
            chat.open(user, page)
            chat.ask(request.getfixturevalue("cluster").model)
            chat.tab.goto("about:blank")

    use(crashed := user.create_instance(None))
    processes = psutil.Process(lite_pod.agent.pid).children(recursive=True)
    own = (process for process in processes if process.uids().real == 200_000 + crashed.id)
    (dashboard,) = (process for process in own if "dashboard" in process.cmdline())
    dashboard.send_signal(signal.SIGKILL)
    crashed.wait(lambda: crashed.status() == "error", "the page to show the crash")
    use(other := user.create_instance(None))

    lite_pod.restart_container()
    use(other)
    if not platform.is_july:  # Its failover leaves one that had crashed to its user.
        assert crashed.status() == "error"
        user.call("POST", f"{crashed.path}/restart")
    use(crashed)


def test_what_the_server_writes_into_the_home_is_mended(lite_pod, user, create_lite):
    script = {"run.sh": "#!/bin/sh\necho ran\n", ".env.example": "KEY="}
    first, second = (user.import_skill(user.name(word), **script) for word in ("first", "second"))
    page = create_lite(skills=[first])
    home = lite_pod.home(page)

    def check(*skills):
        folders, began = (
            [home / "skills" / skill["skill_key"] for skill in skills],
            time.monotonic(),
        )

        def modes_are_right():
            scripts_run = all(os.access(folder / "run.sh", os.X_OK) for folder in folders)
            return scripts_run and (home / ".env").stat().st_mode & 0o777 == 0o600

        wait_for(modes_are_right, "the modes")
        print(f"The modes were right after {time.monotonic() - began:.1f} s")
        page.wait(lambda: all((f / ".env.example").exists() for f in folders), "the hidden files")
        page.settle()
        page.wait_listed(*(skill["name"] for skill in skills))
        for folder in folders:
            assert subprocess.check_output([folder / "run.sh"]) == b"ran\n"
        assert not list(home.glob("hermes-agent/shelf/*"))

    check(first)
    page.attach(second)
    check(first, second)
    page.attach(user.import_skill(second["name"], "Another version.", **script))
    check(first, second)
    page.detach(first)
    check(second)


def test_a_detach_deletes_that_skill_and_no_other(lite_pod, user, create_lite):
    page, travel = create_lite(), user.name("travel")
    skills = lite_pod.home(page) / "skills"
    paths = [f"office/{travel}", f"{travel}/flights", f"{travel}/hotels"]
    folders = [write_skill(skills / path, f"{path} {user.tag}") for path in paths]
    give_to_owner(skills.parent)
    rows = [page.row_of(folder) for folder in folders]
    before = set(skills.rglob("SKILL.md"))
    for row, folder in (
        (rows[0], folders[0]),
        (page.row_of(skills / "research/arxiv"), skills / "research/arxiv"),
    ):
        page.detach(row)
        page.settle()
        before.remove(folder / "SKILL.md")
        assert set(skills.rglob("SKILL.md")) == before
    assert {row["skill_id"] for row in rows[1:]} < {row["skill_id"] for row in page.rows()}


@pytest.mark.skipif(
    not (os.environ.get("LIVE_SERVER_PAGE") and os.environ.get("LIVE_SERVER_BINARY")),
    reason="it needs LIVE_SERVER_BINARY and LIVE_SERVER_PAGE",
)
def test_the_page_opens_a_chat_with_no_login(cluster, user, create_lite, tab, tmp_path):
    page, chat = create_lite(), Chat(tab)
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
