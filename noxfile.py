"""Every task of the project. Run one with `./dev SESSION`."""

import os
import shutil
import tarfile
from pathlib import Path

import nox

nox.options.default_venv_backend = "uv"
nox.options.reuse_venv = "yes"
nox.options.sessions = []

PACKAGES = ("clawmanager_client", "hermes_agent", "mock_server")
MODELS = {
    "agent": "__init__",
    "bootstrap": "bootstrap",
    "pod-control": "pod_control",
    "pod-reports": "pod_reports",
    "skills": "skills_api",
    "team": "team",
    "user": "user",
}
HERMES = "hermes-agent==0.19.0"
CRONER = "croner@10.0.1"  # What OpenClaw 2026.9 reads cron expressions with.
OPENCLAW = "openclaw@2026.7.1-2"  # The one in ClawManager's own image.
NPX_SKILLS = "skills@1.7.4"
HERMES_EXTRAS = "all,dingtalk,edge-tts,feishu,matrix,messaging,wecom"
LIVE_SERVICES = ("kubernetes-server", "etcd", "mysql-server=8.4", "redis-server", "minio-server")
SLOW_TESTS = (
    "tests/clawmanager_client/fleet",
    "tests/e2e/test_pod_lease.py",
    "tests/e2e/test_pod_limits.py",
    "tests/e2e/test_pod_operator.py",
    "tests/e2e/test_pod_skills.py",
    "tests/e2e/test_pod_supervisor.py",
    "tests/e2e/test_pod_transfer.py",
    "tests/fuzz",
    "tests/live",
    "tests/mock_server/test_grader.py",
)
RUNNING_SERVER = ("LIVE_SERVER_URL", "LIVE_SERVER_USERNAME", "LIVE_SERVER_PASSWORD", "LIVE_IMAGE")


def _install(session: nox.Session, requirements: str = "dev") -> None:
    session.install("-q", "--compile-bytecode", "-r", f"requirements/{requirements}.txt")
    session.install("-q", "--no-deps", "-e", ".")
    # Under PYTHONDONTWRITEBYTECODE, each of hundreds of processes would compile these anew.
    session.run("python", "-m", "compileall", "-q", *PACKAGES, log=False)


def _generate(session: nox.Session, *options: str) -> None:
    for spec, module in MODELS.items():
        files = ["--input", f"openapi/{spec}.yaml"]
        files += ["--output", f"clawmanager_client/models/{module}.py"]
        session.run("datamodel-codegen", *files, *options)
    session.run("python", "-m", "tools.api_reference", *options)


def _lint(session: nox.Session) -> None:
    session.run("ruff", "check", ".", "dev")
    session.run("ruff", "format", "--check", ".", "dev")
    session.run("lint-imports")
    session.run("openapi-spec-validator", *sorted(Path("openapi").glob("*.yaml")))
    _generate(session, "--check")
    session.run("mypy")


def _pytest_on_mock(session: nox.Session, *arguments: str) -> None:
    session.env.update(LIVE_SERVER_BINARY=None, LIVE_SERVER_URL=None)
    # The tests wait a lot, so there are more workers than cores.
    session.run("pytest", "-q", "-n", "5", "--dist", "worksteal", *arguments)


def _uv(session: nox.Session, *arguments: str | Path) -> None:
    session.run(nox.virtualenv.UV, "--quiet", *arguments, external=True)


def _real_hermes(session: nox.Session) -> None:
    """Hermes in a venv of its own, and its source archive, which has its skills."""
    folder = Path(session.virtualenv.location).with_name("real-hermes")
    python, source = folder / "venv/bin/python", folder / "source"
    if not python.exists():
        _uv(session, "venv", "--seed", "--python", Path(session.bin, "python"), folder / "venv")
    # As pip would. Without bytecode, most of each start of Hermes goes to compiling it.
    requirements = ["--compile-bytecode", "-r", "requirements/hermes.txt"]
    _uv(session, "pip", "install", "--python", python, *requirements)
    if not source.exists():
        download = ["download", "-q", "--no-deps", "--no-binary", "hermes-agent", "-d", str(folder)]
        session.run(python, "-m", "pip", *download, HERMES, external=True)
        with tarfile.open(next(folder.glob("hermes_agent-*.tar.gz"))) as archive:
            archive.extractall(folder / "unpacked", filter="data")
        next((folder / "unpacked").iterdir()).rename(source)
    venv = os.environ.get("REAL_HERMES") or str(folder / "venv")  # Another Hermes, to try it.
    session.env.update(REAL_HERMES=venv, REAL_HERMES_SOURCE=str(source))


def _from_conda_forge(session: nox.Session, program: str, *packages: str) -> None:
    prefix = Path(session.virtualenv.location).with_name("conda-" + packages[0].replace("=", "-"))
    if not (prefix / "bin" / program).exists():
        if not shutil.which("micromamba"):
            session.error(f"this needs micromamba, to install {packages[0]} from conda-forge")
        create = ["create", "-q", "-y", "-p", str(prefix), "-c", "conda-forge", *packages]
        session.run("micromamba", *create, external=True)
    session.env["PATH"] = f"{prefix / 'bin'}:{session.env.get('PATH') or os.environ['PATH']}"


@nox.session
def demo(session: nox.Session) -> None:
    """Watch the agent work against the mock. With --stay, both stay up for the live page."""
    _install(session, "demo")
    session.run("python", "examples/demo.py", *session.posargs)


@nox.session
def lint(session: nox.Session) -> None:
    """Only the checks that run no test: style, imports, the contract, generated files and types."""
    _install(session)
    _lint(session)


@nox.session
def test(session: nox.Session) -> None:
    """Lint, and all tests but the slow ones. With arguments, only pytest runs, and gets them."""
    _install(session)
    if not session.posargs:
        _lint(session)
    _pytest_on_mock(session, *session.posargs or (f"--ignore={path}" for path in SLOW_TESTS))


@nox.session(name="slow-tests")
def slow_tests(session: nox.Session) -> None:
    """The fuzzers, the grader, the longer Lite tests, and the live suite against the mock."""
    _install(session)
    _pytest_on_mock(session, *SLOW_TESTS, *session.posargs)


@nox.session
def fuzz(session: nox.Session) -> None:
    """Only the fuzzing: schemathesis, and the property tests."""
    _install(session)
    session.run("pytest", "-q", "-n", "2", "tests/fuzz", *session.posargs)


@nox.session
def chaos(session: nox.Session) -> None:
    """A seeded campaign of faults and SIGKILLs, or with `lite` against two pods. See --help."""
    _install(session)
    is_lite = session.posargs[:1] == ["lite"]
    module = "tests.chaos.lite" if is_lite else "tests.chaos.campaign"
    session.run("python", "-m", module, *session.posargs[is_lite:])


@nox.session
def hermes(session: nox.Session) -> None:
    """Test against the real Hermes, with a fake LLM. It needs s6, and root for Hermes Lite."""
    _install(session)
    _real_hermes(session)
    _from_conda_forge(session, "node", "nodejs=22")
    prefix = Path(session.create_tmp()).absolute()
    session.run("npm", "install", "--silent", "--prefix", prefix, CRONER, external=True)
    session.env["NODE_PATH"] = str(prefix / "node_modules")
    session.run("pytest", "-q", "-n", "2", "tests/real/hermes", *session.posargs)


def _prepare_for_binary(session: nox.Session) -> None:
    binary = os.environ.get("LIVE_SERVER_BINARY", "")
    if not (os.path.isabs(binary) and shutil.which(binary)):
        session.error(f"LIVE_SERVER_BINARY is not the absolute path of a program: {binary!r}")
    _install(session)
    _from_conda_forge(session, "kube-apiserver", *LIVE_SERVICES, "nodejs=22")


def _in_own_network(session: nox.Session, *command: str) -> None:
    """It has only loopback, and mounts of its own. The server's port is also an open proxy."""
    unshare = ["unshare", "--net", "--mount", *(["--map-root-user"] if os.geteuid() else [])]
    script = 'ip link set lo up && exec "$@"'
    session.run(*unshare, "sh", "-c", script, "sh", *command, external=True)


@nox.session
def cluster(session: nox.Session) -> None:
    """Run both images in real pods, under a real ClawManager. See docs/live-suite.md."""
    if not os.path.isfile(os.environ.get("LIVE_SERVER_MANIFEST", "")):
        session.error("LIVE_SERVER_MANIFEST must name ClawManager's single-node clawmanager.yaml")
    tools = ("buildah", "debootstrap", "ip", "mkfs.ext4", "qemu-system-x86_64")
    if os.geteuid() or not all(map(shutil.which, tools)):
        session.error(f"this needs root, and these programs: {', '.join(tools)}")
    _prepare_for_binary(session)
    _from_conda_forge(session, "kubectl", "kubernetes-client")
    disks = str(Path(session.virtualenv.location).with_name("node-disks"))
    session.env["LIVE_NODE_DISKS"] = disks
    session.run("python", "-m", "tests.live.node.disks", disks)
    pytest = ["pytest", "-v", "--durations=0", "--timeout=2400", "-m", "cluster", "tests/live"]
    _in_own_network(session, *pytest, *session.posargs)


@nox.session
def live(session: nox.Session) -> None:
    """Test against a real ClawManager: a binary, or a running one. See docs/live-suite.md."""
    pytest = ["pytest", "-v", "-rs", "--timeout=900", "tests/live", *session.posargs]
    if os.environ.get("LIVE_SERVER_BINARY"):
        _prepare_for_binary(session)
        _real_hermes(session)
        _in_own_network(session, *pytest)
    elif missing := [name for name in RUNNING_SERVER if not os.environ.get(name)]:
        session.error(
            "there is no server to test. Set LIVE_SERVER_BINARY to a ClawManager binary, or for "
            f"a running one set {', '.join(missing)}. See docs/live-suite.md."
        )
    else:
        _install(session)
        session.run(*pytest)


@nox.session
def s3(session: nox.Session) -> None:
    """Test skill sources against SeaweedFS, MinIO and the real Hermes. It needs micromamba."""
    _install(session)
    _real_hermes(session)
    _from_conda_forge(session, "weed", "seaweedfs")
    _from_conda_forge(session, "minio", "minio-server")
    tests = ["tests/real/test_s3.py", "tests/real/test_tenants.py"]
    session.run("pytest", "-q", "-n", "2", "--dist", "loadfile", *tests, *session.posargs)


@nox.session(name="npx-skills")
def npx_skills(session: nox.Session) -> None:
    """Compare `skills add` with npm's `skills`, address by address. It needs micromamba."""
    _install(session)
    _from_conda_forge(session, "node", "nodejs=22")
    prefix = Path(session.create_tmp()).absolute()
    session.run("npm", "install", "--silent", "--prefix", prefix, NPX_SKILLS, external=True)
    session.env["PATH"] = f"{prefix / 'node_modules/.bin'}:{session.env['PATH']}"
    _in_own_network(session, "pytest", "-q", "tests/real/test_npx_skills.py", *session.posargs)


@nox.session
def team(session: nox.Session) -> None:
    """Watch one Team assignment on a real Redis. It takes --stay, and needs micromamba."""
    _install(session)
    _from_conda_forge(session, "redis-server", "redis-server")
    session.run("python", "examples/team_demo.py", *session.posargs)


@nox.session(name="team-tests")
def team_tests(session: nox.Session) -> None:
    """Test the Team worker on a real Redis, also with the real Hermes. It needs micromamba."""
    _install(session)
    _real_hermes(session)
    _from_conda_forge(session, "redis-server", "redis-server")
    session.run(
        "pytest", "-q", "-n", "3", "--dist", "worksteal", "tests/real/team", *session.posargs
    )


@nox.session
def monitoring(session: nox.Session) -> None:
    """Test the metrics, the alerts and the dashboard's queries. It needs Debian's prometheus."""
    _install(session)
    session.run("pytest", "-q", "tests/real/test_monitoring.py", *session.posargs)


@nox.session
def openclaw(session: nox.Session) -> None:
    """Test the OpenClaw example with the real package. It needs micromamba, and root for Lite."""
    _install(session)
    _from_conda_forge(session, "node", "nodejs=24")
    _from_conda_forge(session, "redis-server", "redis-server")
    prefix = Path(session.create_tmp()).absolute()
    # Its install script would write to ~/.openclaw.
    install = ["install", "--silent", "--ignore-scripts", "--prefix", str(prefix)]
    session.run("npm", *install, os.environ.get("REAL_OPENCLAW") or OPENCLAW, external=True)
    session.env["PATH"] = f"{prefix / 'node_modules/.bin'}:{session.env['PATH']}"
    _in_own_network(session, "pytest", "-q", "tests/real/test_openclaw.py", *session.posargs)


@nox.session
def examples(session: nox.Session) -> None:
    """Build the TypeScript and Go examples, and grade them. It needs micromamba."""
    _install(session)
    _from_conda_forge(session, "node", "nodejs=22")
    _from_conda_forge(session, "go", "go-nocgo=1.26")
    session.env.update(CGO_ENABLED="0", GOROOT=None, GOTOOLCHAIN="local")
    session.run("pytest", "-q", "-n", "2", "tests/real/test_other_languages.py", *session.posargs)


@nox.session
def page(session: nox.Session) -> None:
    """Test the live page in a browser. It needs `chromium` on PATH, and micromamba."""
    _install(session)
    _from_conda_forge(session, "redis-server", "redis-server")
    session.run("pytest", "-q", "-n", "2", "tests/real/test_page.py", *session.posargs)


@nox.session
def image(session: nox.Session) -> None:
    """Build and boot the image: with Docker, or as root with buildah. See docs/image.md."""
    _install(session)
    _real_hermes(session)
    _from_conda_forge(session, "node", "nodejs=22")
    session.run("pytest", "-q", "tests/real/image", *session.posargs)


@nox.session
def install(session: nox.Session) -> None:
    """Install the wheel, the source archive and a git URL outside the checkout, and use each."""
    _install(session)
    session.run("pytest", "-q", "tests/real/test_install.py", env={"UV": nox.virtualenv.UV})


@nox.session
def bench(session: nox.Session) -> None:
    """Measure what the agent costs, alone or beside a peer. See --help."""
    _install(session, "demo")
    # The agent gets a venv like the image's, since what is installed decides what is imported.
    venv = Path(session.create_tmp(), "agent").absolute()
    _uv(session, "venv", "--clear", "--python", Path(session.bin, "python"), venv)
    requirements = ["-r", "requirements/agent.txt", "--no-deps", "--reinstall", "."]
    _uv(session, "pip", "install", "--python", venv, "--compile-bytecode", *requirements)
    session.run("python", "-m", "benchmarks.run", "--venv", venv, *session.posargs)


@nox.session
def load(session: nox.Session) -> None:
    """Measure what a Lite pod costs, with stand-ins and the real Hermes, and the fleet command."""
    _install(session)
    _real_hermes(session)
    _from_conda_forge(session, "node", "nodejs=22")
    pytest = ["pytest", "-q", "-rP", "--show-capture=stdout"]
    tests = ["tests/real/test_pod_load.py", "tests/real/test_fleet_load.py"]
    session.run(*pytest, *tests, *session.posargs)


@nox.session
def generate(session: nox.Session) -> None:
    """Regenerate the models from openapi/, and docs/api.md from the docstrings."""
    _install(session)
    _generate(session)


@nox.session
def pins(session: nox.Session) -> None:
    """Pin every dependency anew, with hashes, in requirements/."""
    loose = Path(session.create_tmp())
    sources: dict[str, list[str | Path]] = {
        "agent": ["pyproject.toml", "--extra=agent", "--extra=pod", "--extra=s3", "--extra=team"],
        "demo": ["pyproject.toml", "--extra=agent", "--extra=mock"],
        "dev": ["pyproject.toml", "--all-extras", "--group=dev"],
    }
    for name, text in (
        ("nox", "nox[uv]"),
        ("build", "hatchling"),
        ("hermes", HERMES.replace("==", f"[{HERMES_EXTRAS}]==")),
    ):
        (loose / name).write_text(text)
        sources[name] = [loose / name]
    options = ["--universal", "--generate-hashes", "--no-header", "--no-annotate", "--upgrade"]
    for name, source in sources.items():
        output = ["--python-version=3.11", f"--output-file=requirements/{name}.txt"]
        _uv(session, "pip", "compile", *source, *options, *output)
