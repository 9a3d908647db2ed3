"""Stands in for the container of a Lite pod. Every uid must be able to enter its folder."""

import os
import shutil
from contextlib import suppress
from pathlib import Path

import psutil

from mock_server.launch import AgentProcess, clean_environment, scratch_pod_environment
from tests.live.container import write_bundled_skills
from tests.support import fake_hermes, free_ports
from tests.support.pod import processes_below
from tests.support.real_hermes import shared_hermes
from tests.support.shared_python import shared_node, shared_python


class LitePod:
    def __init__(self, folder, python, env):
        whole = {
            **clean_environment(),
            **scratch_pod_environment(folder, *free_ports(1)),
            "POD_IP": "127.0.0.1",
            "POD_NAME": "hermes-runtime-live",
            "POD_NAMESPACE": "clawmanager-system",
            **env,
        }
        self.agent = AgentProcess([str(python), "-P", "-m", "hermes_agent"], whole, folder / "log")

    @classmethod
    def real(cls, folder, pool_env):
        """With the real Hermes and Node."""
        python, python_env = shared_python(folder / "agent")
        bundle = shutil.copytree(
            Path(os.environ["REAL_HERMES_SOURCE"], "skills"), folder / "skills"
        )
        env = {
            **python_env,
            **pool_env,
            "PATH": f"{shared_node(folder / 'node')}:/usr/bin:/bin",
            "HERMES_BIN": str(shared_hermes(folder / "hermes")),
            "HERMES_BUNDLED_SKILLS": str(bundle),
            "HERMES_DISABLE_LAZY_INSTALLS": "1",  # As in the image.
            "PYTEST_CURRENT_TEST": "",  # Hermes acts on it.
            # Hermes asks for a login only beyond loopback. This network has nothing else.
            "RUNTIME_GATEWAY_HOST": "0.0.0.0",
            # ClawManager's manifest names the official image's folder.
            "HERMES_TUI_DIR": "/usr/local/lib/hermes-agent/ui-tui",
        }
        return cls(folder, python, env)

    @classmethod
    def stand_in(cls, folder, pool_env, python, python_env):
        hermes = str(fake_hermes(folder / "fake", python))
        write_bundled_skills(bundle := folder / "skills")
        env = {"HERMES_BIN": hermes, "HERMES_BUNDLED_SKILLS": str(bundle)}
        return cls(folder, python, {**python_env, **pool_env, **env})

    def sibling(self, folder):
        """A second pod of the pool. In one network, it needs ports of its own."""
        env = {k: v for k, v in self.agent.env.items() if not k.startswith("RUNTIME_AGENT_")}
        env |= {k: v for k, v in self.agent.env.items() if k.endswith("_TOKEN")}
        env |= {"POD_NAME": "hermes-runtime-second", "RUNTIME_GATEWAY_PORT_START": "20150"}
        return LitePod(folder, self.agent.command[0], env)

    def dashboards_of(self, page):
        found = []
        for process in self.processes_of(page):
            with suppress(psutil.Error):
                found += [process] * ("dashboard" in process.cmdline())
        return found

    def processes_of(self, page):
        return processes_below(self.agent.pid, 200_000 + page.id)

    def __enter__(self):
        self.agent.start()
        return self

    def __exit__(self, *exc_info):
        self.agent.__exit__()

    def home(self, page):
        root = Path(self.agent.env["RUNTIME_WORKSPACE_ROOT"])
        (home,) = root.glob(f"hermes/*/instance-{page.id}/home/.hermes")
        return home

    def add_bundled_skills(self, page):
        """The real Hermes does this itself."""
        if "HERMES_TUI_DIR" not in self.agent.env:
            write_bundled_skills(self.home(page) / "skills")
            give_to_owner(self.home(page))

    def restart_container(self):
        """All its processes are lost. The workspaces are on a volume."""
        self.agent.stop(9)
        self.agent.kill_leftovers()
        self.agent.start()


def give_to_owner(home):
    """Makes the skills that a test has written the tenant's own."""
    owner = home.stat()
    for path in (home / "skills", *(home / "skills").rglob("*")):
        if path.lstat().st_uid != owner.st_uid:
            os.chown(path, owner.st_uid, owner.st_gid)
