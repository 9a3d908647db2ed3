"""Stands in for the container of a Lite pod: the pod agent, with the real Hermes and Node."""

import shutil

from mock_server.launch import AgentProcess, clean_environment, scratch_pod_environment
from tests.support import free_ports
from tests.support.real_hermes import shared_hermes
from tests.support.shared_python import shared_node, shared_python


class LitePod:
    def __init__(self, cluster, folder):
        """Every uid must be able to enter `folder`."""
        python, python_env = shared_python(folder / "agent")
        env = {
            **clean_environment(),
            **python_env,
            **scratch_pod_environment(folder, *free_ports(1)),
            **cluster.pool_env,
            "PATH": f"{shared_node(folder / 'node')}:/usr/bin:/bin",
            "HERMES_BIN": str(shared_hermes(folder / "hermes")),
            "HERMES_DISABLE_LAZY_INSTALLS": "1",  # As in the image.
            "PYTEST_CURRENT_TEST": "",  # Hermes acts on it.
            "POD_IP": "127.0.0.1",
            "POD_NAME": "hermes-runtime-live",
            "POD_NAMESPACE": "clawmanager-system",
            # Hermes asks for a login only beyond loopback. This network has nothing else.
            "RUNTIME_GATEWAY_HOST": "0.0.0.0",
            # ClawManager's manifest names the official image's folder.
            "HERMES_TUI_DIR": "/usr/local/lib/hermes-agent/ui-tui",
        }
        self.agent = AgentProcess([str(python), "-P", "-m", "hermes_agent"], env, folder / "log")

    def restart_container(self):
        """All its processes and files are lost. The workspaces are on a volume."""
        self.agent.stop(9)
        self.agent.kill_leftovers()
        shutil.rmtree(self.agent.env["RUNTIME_AGENT_DATA_DIR"])
        self.agent.start()
