"""Hermes Lite, as a person at ClawManager's page uses it."""

import os
import secrets
import signal
import subprocess
import time

import pytest

from tests.live.lite_pod import give_to_owner
from tests.live.user import PATIENCE
from tests.support import wait_for, write_skill
from tests.support.shared_python import open_folder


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


def test_a_crash_heals_and_a_restart_loses_no_instance(lite_pod, platform, user, request):
    has_page = platform.is_real and os.environ.get("LIVE_SERVER_PAGE")
    chat = has_page and Chat(request.getfixturevalue("tab"))

    def use(page):
        page.wait(page.opens, "the dashboard")
        if chat:
            chat.open(user, page)
            chat.ask(request.getfixturevalue("cluster").model)
            chat.tab.goto("about:blank")

    use(page := user.create_instance(None))
    (dashboard,) = lite_pod.dashboards_of(page)
    dashboard.send_signal(signal.SIGKILL)
    page.wait(lambda: lite_pod.dashboards_of(page) not in ([], [dashboard]), "a new dashboard")
    use(page)

    lite_pod.restart_container()
    use(page)


def test_the_page_shows_why_it_cannot_start_and_it_runs_once_that_is_mended(
    lite_pod, platform, user, create_lite, request, tmp_path
):
    page = create_lite()
    config = lite_pod.home(page) / "config.yaml"
    sound = config.read_text()
    config.write_text(f"{sound}typo: [\n")
    user.call("POST", f"{page.path}/restart")
    page.wait(lambda: page.status() == "error", "the error")
    if platform.is_real and os.environ.get("LIVE_SERVER_PAGE"):
        tab = request.getfixturevalue("tab")
        tab.goto(f"{user.url}{page.path}")
        try:
            tab.get_by_text("WHY-IT-IS-NOT-RUNNING.txt").filter(visible=True).first.wait_for()
        finally:
            tab.screenshot(path=tmp_path / "error.png")
    config.write_text(sound)
    page.wait(page.opens, "the dashboard")


def test_after_the_servers_restarts_each_instance_has_one_copy(lite_pod, platform, user):
    def places(page):
        return [pod for pod in (lite_pod, second) if pod.processes_of(page)]

    def stay_away():
        """Longer than the 10 s after which the server fails a pod over."""
        until = time.monotonic() + 15
        wait_for(lambda: time.monotonic() > until and all(map(places, pages)))

    if not platform.is_real:
        pytest.skip("tests/chaos/lite.py does this with the mock")
    with open_folder() as folder, lite_pod.sibling(folder) as second:
        wait_for(lambda: "registered" in second.agent.output())
        pages = [user.create_instance(None) for _ in range(4)]
        for round_ in range(4):
            if round_:
                platform.restart_server(stay_away)
            for page in pages:
                page.wait(lambda page=page: page.opens() and len(places(page)) == 1, "one copy")
                assert page.run("health-check")["status"] == "succeeded"
        moves = sum(pod.agent.output().count("ends here") for pod in (lite_pod, second))
        print(f"Tenants moved to the other pod {moves} times")
        for page in pages[:2]:
            user.call("POST", f"{page.path}/stop")
        for page in pages[2:]:
            user.call("DELETE", page.path)
            user.created.remove(page.path)
        wait_for(lambda: not any(map(places, pages)), "no copy to be left", PATIENCE)
        assert moves, "otherwise this has shown nothing"


@pytest.mark.cluster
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

        wait_for(modes_are_right, "the modes", PATIENCE / 4)
        print(f"The modes were right after {time.monotonic() - began:.1f} s")
        page.wait(lambda: all((f / ".env.example").exists() for f in folders), "the hidden files")
        page.settle()
        page.wait_listed(*(skill["name"] for skill in skills))
        for folder in folders:
            assert subprocess.check_output([folder / "run.sh"]) == b"ran\n"
        # A place for a backup is reserved during a swap.
        wait_for(lambda: not any(home.glob("hermes-agent/shelf/*")), "no backup to be kept", 30)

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

        opened, second = len(sockets), Chat(tab.context.new_page())
        second.open(user, page)
        second.ask(cluster.model)
        tab.frame_locator("iframe:visible").locator(".xterm").first.click()
        chat.ask(cluster.model)
        assert len(sockets) == opened, "the second tab has taken the chat"
    finally:
        tab.screenshot(path=tmp_path / "last.png")
        print(f"Screenshots are in {tmp_path}")
