"""The targets that put our agent on an image that has Hermes, on stand-ins for the official ones."""

from functools import partial

import pytest

from mock_server import MockServer
from tests.real.image import official
from tests.real.image.engines import has_docker
from tests.real.image.stand_ins import OLD_LIST
from tests.real.image.test_image import running_pid, variables
from tests.support import chat, free_ports, llm_env, skill_zip, wait_for
from tests.support.real_hermes import FakeLlm, quieten

pytestmark = [
    pytest.mark.variant,
    pytest.mark.timeout(1800),
    pytest.mark.skipif(has_docker(), reason="the stand-ins are made with buildah"),
]
TRACES = "find /tmp -name 'official-*'; find /usr/local/lib /opt -name redis_team"


@pytest.fixture(scope="module")
def bases(engine):
    lite = engine.build("lite", "lean-lite", LEAVE_OUT="browser ffmpeg whatsapp")
    with engine.mounted(lite) as (hermes, _):
        fill = partial(official.add_pro, hermes=hermes)
        engine.add_base("official-pro", f"stand-in-{OLD_LIST}", fill, env=official.PRO_ENV)
        fill = partial(official.add_lite, hermes=hermes)
        engine.add_base(
            "official-lite", "stand-in-python", fill, official.LITE_ENTRYPOINT, official.LITE_ENV
        )


def test_pro(engine, bases, tmp_path):
    image = engine.build(
        "pro-on-hermes", "pro-on-hermes", HERMES_PRO_IMAGE="localhost/stand-in-official-pro"
    )
    quieten((config := tmp_path / "config") / ".hermes")
    with engine.private_network(), MockServer() as mock:
        with engine.booted(image, {**variables(mock), **llm_env(f"{mock.url}/llm")}, config):
            running_pid(mock)
            assert mock.inspect()["runtime"]["openclaw_version"] == "hermes-0.19.0"
            assert (
                mock.run("install_skill", mock.add_skill(skill_zip("wx")))["status"] == "succeeded"
            )
            assert (config / ".hermes/skills/wx/SKILL.md").exists()
            saw = wait_for(lambda: engine.inside("cat /tmp/desktop-saw || true"), "the desktop")
            assert saw == "clawmanager"
            assert (
                engine.inside(f"{TRACES}; find /custom-cont-init.d /etc/xdg -name '*hermes*'") == ""
            )
        assert len(mock.requests("register")) == 1


def test_lite_serves_novembers_page(engine, bases, tmp_path):
    image = engine.build(
        "lite-on-hermes", "lite-on-hermes", HERMES_LITE_IMAGE="localhost/stand-in-official-lite"
    )
    workspaces = tmp_path / "workspaces"
    quieten(home := workspaces / "hermes/user-1/instance-7/home/.hermes", uid=200007)
    with (
        engine.private_network(),
        FakeLlm() as llm,
        MockServer(dialect="later", gateway_ports=free_ports(3)) as mock,
    ):
        env = {
            **mock.pod_env(),
            "CLAWMANAGER_BACKEND_URL": mock.url.replace("127.0.0.1", "127.1"),  # Another origin.
            "CLAWMANAGER_CONTROL_UI_ORIGIN": mock.url,
            "CLAWMANAGER_TRUSTED_PROXY_CIDRS": "10.42.0.0/16",
            "RUNTIME_GATEWAY_CGROUPS": "0",
            "RUNTIME_GATEWAY_IDLE_SECONDS": "2",
        }
        with engine.booted(image, env, workspaces, "/workspaces") as log:
            wait_for(lambda: "has passed the calls" in log.read_text(), "the trial", 120)
            mock.operate("start_gateway", instance_id=7, environment=llm_env(llm.url))
            wait_for(lambda: "is asleep" in log.read_text(), "its sleep", 120)
            token = mock.operate("open_gateway", instance_id=7)["token"]
            url = f"{mock.url}/api/v1/instances/7/hermes-desktop"
            assert chat.say(partial(chat.on_novembers_page, url, token), "ping") == "pong"
            assert (home / "store-was-prepared").exists()
            assert "has accepted the login" in engine.inside("clawmanager-hermes check-page")
            assert (engine.inside(TRACES), "has refused" in log.read_text()) == ("", False)
        llm.shutdown()


def test_the_build_fails_if_our_plugin_does_not_work_there(engine, bases):
    def rename_a_hook(root):
        file = root / official.LITE_CODE / "hermes_cli/plugins.py"
        file.write_text(file.read_text().replace('"post_api_request"', '"after_request"'))

    engine.add_base("changed", "stand-in-official-lite", rename_a_hook, env=official.LITE_ENV)
    for base, cause in (
        ("changed", "in this Hermes: Hermes never calls post_api_request"),
        ("python", "This image has no Hermes"),
    ):
        with pytest.raises(AssertionError, match=cause):
            engine.build("lite-on-hermes", "none", HERMES_LITE_IMAGE=f"localhost/stand-in-{base}")
