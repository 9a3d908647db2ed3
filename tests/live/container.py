"""What our image would run in a pod, as processes on this machine."""

import os
import subprocess
from contextlib import ExitStack
from pathlib import Path

from clawmanager_client.agent._reporting.cgroup import Cgroup
from clawmanager_client.pod._limits.cgroups import Cgroups
from mock_server.launch import AgentProcess, clean_environment
from tests.support import AGENT, fake_hermes, real_hermes, write_skill, write_tree


class Container:
    def __init__(self, folder, pod_env, *, real, cores=None, memory_mb=None):
        """`folder` stands for the volume, `/config`. Without `real`, Hermes is a stand-in."""
        self.home = folder / ".hermes"
        self.skills = self.home / "skills"
        self.home.mkdir(parents=True, exist_ok=True)
        self._limits, self._wanted = Cgroups(Cgroup() if cores else None), (cores, memory_mb)
        self._group = f"live-{os.getpid()}-{folder.name}"
        self._stack = ExitStack()
        self._logs = folder.with_name(f"{folder.name}-logs")
        self._logs.mkdir(exist_ok=True)
        self.has_limits = False
        self.env = {
            **clean_environment(),
            **(self._real_hermes() if real else self._fake_hermes()),
            "HOME": str(folder),
            "HERMES_HOME": str(self.home),
            "HERMES_GATEWAY_SERVICE": str(folder / "no-service"),
            "HERMES_DESKTOP_PORT": "0",
            **{
                name: str(folder) + value[7:] if value.startswith("/config") else value
                for name, value in pod_env.items()
            },
        }

    def start(self):
        subprocess.run([*AGENT, "apply"], env=self.env, check=True, capture_output=True)
        self.start_agent()
        self.spawn([*AGENT, "gateway"], "gateway")

    def start_agent(self):
        self.agent = self.spawn(AGENT, "agent")

    def spawn(self, command, name):
        process = AgentProcess(command, self.env, self._logs / f"{name}.log")
        self._stack.enter_context(process)
        missed = self._limits.impose(self._group, process.pid, *self._wanted)
        self.has_limits = bool(self._wanted[0]) and not missed
        return process

    def stop(self):
        self._stack.close()
        self._limits.lift(self._group)

    def _real_hermes(self):
        if not (self.home / "config.yaml").exists():
            real_hermes.quieten(self.home)
        return {
            "HERMES_BIN": str(real_hermes.venv() / "bin/hermes"),
            "HERMES_BUNDLED_SKILLS": str(Path(os.environ["REAL_HERMES_SOURCE"], "skills")),
        }

    def _fake_hermes(self):
        write_bundled_skills(self.skills)
        return {"HERMES_BIN": str(fake_hermes(self._logs / "fake"))}


def write_bundled_skills(root):
    """Two of Hermes's own, as it copies them in at its start."""
    write_tree(root, {".bundled_manifest": "arxiv:\ndogfood:\n"})
    for path in ("research/arxiv", "dogfood"):
        write_skill(root / path)
