"""The product as a newcomer gets it: installed outside the checkout."""

import os
import re
import subprocess
import sys
import zipfile

import httpx
import pytest

from mock_server.launch import AgentProcess, clean_environment
from tests.support import ROOT, skill_zip, wait_for, write_skill, write_tree
from tests.support.version import local_version

pytestmark = pytest.mark.timeout(600)


def uv(*arguments):
    subprocess.run([os.environ["UV"], "--quiet", *map(str, arguments)], check=True)


@pytest.fixture(scope="module")
def sources(tmp_path_factory):
    dist = tmp_path_factory.mktemp("dist")
    uv("build", "--out-dir", dist, ROOT)
    return {
        "wheel": next(dist.glob("*.whl")).as_uri(),
        "sdist": next(dist.glob("*.tar.gz")).as_uri(),
        "git": f"git+{ROOT.as_uri()}",
    }


def install(folder, *requirements):
    uv("venv", "--python", sys.executable, folder / "venv")
    uv("pip", "install", "--python", folder / "venv", *requirements)
    return folder / "venv/bin"


@pytest.mark.parametrize("source", ["wheel", "sdist", "git"])
def test_the_main_job(sources, tmp_path, monkeypatch, source):
    scripts = install(tmp_path, f"clawmanager-client[agent,mock] @ {sources[source]}")
    monkeypatch.chdir(tmp_path)
    write_skill(tmp_path / "home/skills/notes")
    command = [
        "clawmanager-mock",
        "run",
        "--home=home",
        "--poll-interval=1",
        "--",
        "clawmanager-hermes",
    ]
    env = {**clean_environment(), "PATH": f"{scripts}:{os.environ['PATH']}"}
    with AgentProcess(command, env, tmp_path / "log") as run:
        url = wait_for(lambda: re.search(r"http://\S+", run.output()))[0]
        wait_for(lambda: "(collect_skill_package) succeeded" in run.output())
        with httpx.Client(base_url=url, trust_env=False) as http:
            added = http.post("/_mock/upload_skill", json={"zip": skill_zip("wx")}).json()
            http.post("/_mock/attach_skill", json={"skill_id": added["skill_id"]})
            assert all(
                http.get(path).is_success for path in ("/", "/page.js", "/openapi/agent.yaml")
            )
        wait_for(lambda: "(install_skill) succeeded" in run.output())
        assert run.stop() == 0
        (version,) = re.findall(r"agent (20\S+) for instance", run.output())
    assert local_version() in version
    for program in ("clawmanager-hermes", "clawmanager-fleet", "clawmanager-mock"):
        said = subprocess.check_output([scripts / program, "--version"], text=True)
        assert said.split() == [program, version]
    assert (tmp_path / "home/plugins/clawmanager/plugin.yaml").is_file()


def test_a_wheel_builds_where_the_temporary_folder_is_in_the_checkout(tmp_path, monkeypatch):
    monkeypatch.setenv("TMPDIR", sys.prefix)  # As in a session of nox.
    uv("build", "--wheel", "--out-dir", tmp_path, ROOT)
    with zipfile.ZipFile(next(tmp_path.glob("*.whl"))) as wheel:
        assert local_version() in wheel.read("clawmanager_client/_version.py").decode()


def test_the_bare_install(sources, tmp_path):
    scripts = install(tmp_path, sources["wheel"], "pytest")

    def run(*command, cwd=tmp_path):
        done = subprocess.run(
            [scripts / command[0], *command[1:]],
            cwd=cwd,
            stdin=subprocess.DEVNULL,
            capture_output=True,
            text=True,
        )
        return done.returncode, done.stdout + done.stderr

    assert run(
        "python", "-c", "import clawmanager_client.agent, clawmanager_client.pod, mock_server"
    ) == (0, "")
    assert [run("python", "-c", f"import {name}")[0] for name in ("psutil", "aiohttp")] == [1, 1]
    for command, extra in (
        (["clawmanager-hermes"], "agent"),
        (["clawmanager-hermes", "runtime-pod"], "pod"),
        (["clawmanager-mock", "serve"], "mock"),
    ):
        code, said = run(*command)
        assert (code, f"clawmanager-client[{extra}]" in said) == (2, True)
    assert "no password" in run("clawmanager-fleet", "--url", "http://127.0.0.1:9")[1]
    assert "clawmanager-client[mock]" in run("python", "-c", "from mock_server import *")[1]
    tests = "import sys\ndef test_free(): assert 'httpx' not in sys.modules\ndef test_fixture(clawmanager): pass\n"
    said = run("pytest", "-q", write_tree(tmp_path / "tests", {"test_it.py": tests}))[1]
    assert "1 passed, 1 error" in said
    assert "clawmanager-client[mock]" in said
    theirs = {
        "mock_server.py": "OWN = 1",
        "test_it.py": "from mock_server import OWN\ndef test_own(): assert OWN",
    }
    project = write_tree(tmp_path / "project", theirs)
    assert "1 passed" in run("python", "-m", "pytest", "-q", cwd=project)[1]


def test_the_oldest_versions_that_we_allow_work(tmp_path):
    extras = "agent,fleet,mock,pod,s3,skills-api,team"
    scripts = install(tmp_path, "--resolution=lowest-direct", "-e", f"{ROOT}[{extras}]")
    grade = [scripts / "clawmanager-mock", "check", "--only=install/new", "--only=bootstrap/llm"]
    subprocess.run([*grade, "--strict", "--", scripts / "clawmanager-hermes"], check=True)
