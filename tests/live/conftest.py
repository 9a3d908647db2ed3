import os
import shutil
from pathlib import Path
from urllib.parse import urlsplit

import pytest

from mock_server import MockServer
from tests.live.cluster import Cluster
from tests.live.lite_pod import LitePod
from tests.live.node.cluster import ClusterWithNode
from tests.live.platforms import OnBinary, OnMock, OnRunningServer
from tests.live.user import PATIENCE
from tests.support import QUIET_BROWSER, free_ports
from tests.support.shared_python import open_folder

IS_LIVE = bool(os.environ.get("LIVE_SERVER_BINARY") or os.environ.get("LIVE_SERVER_URL"))
HAS_NODE = bool(os.environ.get("LIVE_NODE_DISKS"))


@pytest.fixture(scope="session")
def cluster(tmp_path_factory):
    binary = Path(os.environ["LIVE_SERVER_BINARY"])
    kind = ClusterWithNode if HAS_NODE else Cluster
    with kind(binary, tmp_path_factory.mktemp("cluster")) as cluster:
        yield cluster


def pytest_generate_tests(metafunc):
    if "platform" in metafunc.fixturenames and not IS_LIVE:
        metafunc.parametrize("platform", ["2026-07", "2026-08"], indirect=True)


@pytest.fixture(scope="session")
def real_lite_pod(cluster):
    env = {**cluster.pool_env, "CLAWMANAGER_TEAM_TURN_TIMEOUT": "45"}
    env["RUNTIME_AGENT_METRICS_ADDR"] = "127.0.0.1:9464"  # The network is the suite's own.
    with open_folder() as folder, LitePod.real(folder, env) as pod:
        yield pod


@pytest.fixture
def platform(request, tmp_path):
    if os.environ.get("LIVE_SERVER_BINARY"):
        yield OnBinary(request.getfixturevalue("cluster"))
    elif os.environ.get("LIVE_SERVER_URL"):
        yield OnRunningServer()
    else:
        options = {"heartbeat_interval": 1, "poll_interval": 1, "gateway_ports": free_ports(12)}
        with (
            open_folder() as root,
            MockServer(dialect=request.param, workspace_root=root, **options) as mock,
        ):
            yield OnMock(mock, tmp_path)
            assert mock.breaches == []


@pytest.fixture
def lite_pod(request, platform):
    if os.geteuid() or not isinstance(platform, OnBinary | OnMock):
        pytest.skip("it starts a Lite pod, so it needs root, and a server of its own")
    if HAS_NODE:
        pod = request.getfixturevalue("cluster").lite_pool()
        yield pod
        print(pod.output()[-8000:])
        return
    if platform.is_real:
        yield (pod := request.getfixturevalue("real_lite_pod"))
    else:
        python = request.getfixturevalue("tenant_python")
        with open_folder() as folder, LitePod.stand_in(folder, platform.pool_env, *python) as pod:
            yield pod
    print(pod.agent.output()[-6000:])


@pytest.fixture
def create_lite(lite_pod, user):
    """Creates a Lite instance, and returns its page once it opens and its skills are listed."""

    def create(**choices):
        page = user.create_instance(None, **choices)
        page.wait(page.opens, "the dashboard")
        lite_pod.add_bundled_skills(page)
        page.wait(lambda: len(page.rows()) > len(page.own_rows()), "the bundled skills")
        page.settle()
        return page

    return create


@pytest.fixture(params=["pro", "lite"])
def create_either(request, platform):
    """Creates an instance in each mode. Returns its page and its home."""
    if request.param == "pro":
        create, home_of = request.getfixturevalue("create"), lambda p: platform.container(p).home
    else:
        create, home_of = (
            request.getfixturevalue("create_lite"),
            request.getfixturevalue("lite_pod").home,
        )

    def create_either(**choices):
        return (page := create(**choices)), home_of(page)

    return create_either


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
        page.wait(
            lambda: page.runtime().get("openclaw_status") == "running",
            "Hermes to run",
            2.5 * PATIENCE,
        )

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
        context = browser.new_context(viewport={"width": 1400, "height": 1700}, locale="en-US")
        context.route(lambda url: "/api/v1/" not in url, serve_file)
        context.add_init_script(f"localStorage.setItem('access_token', '{user.token}')")
        yield context.new_page()
        browser.close()
