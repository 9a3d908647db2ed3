import os
import shutil
from pathlib import Path
from urllib.parse import urlsplit

import pytest

from mock_server import MockServer
from tests.live.cluster import Cluster
from tests.live.platforms import OnBinary, OnMock, OnRunningServer
from tests.support import QUIET_BROWSER


@pytest.fixture(scope="session")
def cluster(tmp_path_factory):
    binary = Path(os.environ["LIVE_SERVER_BINARY"])
    with Cluster(binary, tmp_path_factory.mktemp("cluster")) as cluster:
        yield cluster


@pytest.fixture
def platform(request, tmp_path):
    if os.environ.get("LIVE_SERVER_BINARY"):
        yield OnBinary(request.getfixturevalue("cluster"))
    elif os.environ.get("LIVE_SERVER_URL"):
        yield OnRunningServer()
    else:
        with MockServer(dialect="2026-07", heartbeat_interval=1, poll_interval=1) as mock:
            yield OnMock(mock, tmp_path)
            assert mock.breaches == []


@pytest.fixture
def user(platform):
    """Whatever a test does, the library must be as this user left it."""
    user = platform.log_in()
    yield user
    changed = user.changed_library_skills()
    platform.clean_up(user)
    user.close()
    assert changed == []


@pytest.fixture
def create(platform, user):
    """Creates an instance, and returns its page once Hermes runs and its skills are listed."""

    def create(**choices):
        page = user.create_instance(platform.image, **choices)
        platform.schedule(page)
        page.wait(lambda: page.runtime().get("openclaw_status") == "running", "Hermes to run", 300)

        def all_are_reported():
            rows, count = page.rows(), page.runtime().get("summary", {}).get("skill_count")
            bundled = len(rows) > len(page.own_rows())
            return bundled and len(rows) == count and all("install_path" in row for row in rows)

        page.wait(all_are_reported, "the page to list as many skills as the agent has")
        page.settle()
        return page

    return create


def serve_file(route):
    """What ClawManager's nginx does for every path outside the API."""
    folder = Path(os.environ["LIVE_SERVER_PAGE"])
    file = folder / urlsplit(route.request.url).path.lstrip("/")
    route.fulfill(path=file if file.is_file() else folder / "index.html")


@pytest.fixture
def tab(user):
    from playwright.sync_api import sync_playwright

    with sync_playwright() as playwright:
        chromium = shutil.which("chromium")
        browser = playwright.chromium.launch(executable_path=chromium, args=QUIET_BROWSER)
        tab = browser.new_page(viewport={"width": 1400, "height": 1700}, locale="en-US")
        tab.route(lambda url: "/api/v1/" not in url, serve_file)
        tab.add_init_script(f"localStorage.setItem('access_token', '{user.token}')")
        yield tab
        browser.close()
