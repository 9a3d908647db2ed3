"""A pod agent process beside a mock."""

import json
import os
import subprocess
from contextlib import suppress
from pathlib import Path

import httpx
import psutil

from clawmanager_client.models.pod_control import CreateGateway
from clawmanager_client.pod import ControlClient
from mock_server.launch import AgentProcess, clean_environment, scratch_pod_environment
from tests.support import llm_env, wait_for, write_tree
from tests.support.privileges import WITH_DEFAULT_CAPABILITIES

AS_ROOT = os.geteuid() == 0


def ids_of(instance_id):
    """Only root can start a process as someone else."""
    uid, gid = (200_000 + instance_id,) * 2 if AS_ROOT else (os.getuid(), os.getgid())
    return {"uid": uid, "gid": gid}


class Pod:
    def __init__(self, mock, folder, ports, python, env):
        self.mock = mock
        self.python = str(python)
        self.keeps_contract = True
        self.root = folder / "workspaces"
        self.ports = ports[1:]
        self.url = f"http://127.0.0.1:{ports[0]}"
        self.env = {
            **clean_environment(),
            **mock.pod_env(),
            **scratch_pod_environment(folder, ports[0]),
            "RUNTIME_GATEWAY_PORT_START": str(ports[1]),
            "RUNTIME_GATEWAY_PORT_END": str(ports[-1]),
            "RUNTIME_AGENT_FAILOVER_WAIT": "4s",
            "POD_UID": "pod-1",
            "POD_NAME": "first",
            **env,
        }
        self.token = self.env["RUNTIME_AGENT_CONTROL_TOKEN"]
        self.client = ControlClient(self.url, self.token)
        self.process = AgentProcess(
            [str(python), "-P", "-m", "hermes_agent"], self.env, folder / "pod.log"
        )

    def sibling(self, **env):
        """A second pod, on the same workspaces. It takes the upper half of this one's ports."""
        folder, half = self.root.with_name("second"), len(self.ports) // 2
        folder.mkdir()
        self.ports, ports = self.ports[:half], self.ports[half:]
        self.process.env["RUNTIME_GATEWAY_PORT_END"] = str(self.ports[-1])
        inherited = {k: v for k, v in self.env.items() if k.startswith(("HERMES", "PYTHON", "LD_"))}
        own = {**inherited, "POD_NAME": "second", "POD_UID": "pod-2", **env}
        second = Pod(self.mock, folder, ports, self.python, own)
        second.root = self.root
        return second

    def start(self, **env):
        self.process.env.update(env)
        mark = max((r["number"] for r in self.mock.requests()), default=0)
        self.process.start()
        wait_for(
            lambda: any(r["status"] for r in self._gateway_reports(after=mark)),
            "the pod's first report",
        )

    def close(self):
        self.process.__exit__()
        self.client.close()
        print(self.process.output()[-8000:])

    def workspace(self, instance_id):
        return self.root / f"hermes/user-1/instance-{instance_id}"

    def home(self, instance_id):
        """Made if need be, as the tenant's."""
        home = self.workspace(instance_id) / "home/.hermes"
        home.mkdir(parents=True, exist_ok=True)
        for path in (home, home.parent):
            os.chown(path, *ids_of(instance_id).values())
        return home

    def request(self, instance_id, generation=1, **fields):
        return {
            "instance_id": instance_id,
            "user_id": 1,
            "generation": generation,
            "agent_type": "hermes",
            "workspace_path": str(self.workspace(instance_id)),
            "environment": llm_env(f"{self.mock.url}/api/v1/gateway/llm"),
            **ids_of(instance_id),
            **fields,
        }

    def create(self, instance_id, generation=1, **fields):
        request = CreateGateway(**self.request(instance_id, generation, **fields))
        return self.client.create_gateway(request)

    def schedule(self, instance_id, **fields):
        self.mock.operate("start_gateway", instance_id=instance_id, **ids_of(instance_id), **fields)

    def reported(self):
        gateways = self._gateway_reports()[-1]["request"]["gateways"]
        return {item["instance_id"]: item for item in gateways}

    def _gateway_reports(self, **filters):
        reports = self.mock.requests("reportGateways", **filters)
        return [r for r in reports if (r["request"] or {}).get("pod_name") == self.env["POD_NAME"]]

    def wait_state(self, instance_id, state, generation=None, timeout=30):
        def reached():
            item = self.reported().get(instance_id, {})
            return item.get("state") == state and generation in (None, item["generation"]) and item

        return wait_for(reached, f"instance {instance_id} to be {state}", timeout)

    def binding(self, instance_id):
        bindings = self.mock.operate("inspect_pods")["gateways"]
        return next(item for item in bindings if item["instance_id"] == instance_id)

    def wait_bound(self, instance_id, state, generation=1):
        """As the server sees it."""

        def reached():
            item = self.binding(instance_id)
            return (item["state"], item["generation"]) == (state, generation) and item

        return wait_for(reached, f"instance {instance_id} to be {state} on the server")

    def launched(self, instance_id):
        return json.loads(Path(self.home(instance_id), "launch.json").read_text())

    def get(self, instance_id):
        """The status of a request, as ClawManager's proxy would send it."""
        url = f"http://127.0.0.1:{self.reported()[instance_id]['gateway_port']}"
        return httpx.get(url, trust_env=False, timeout=60).status_code

    def run(self, instance_id, script):
        """What the script prints in that tenant's terminal."""
        port = self.reported()[instance_id]["gateway_port"]
        url = f"http://127.0.0.1:{port}/run/{script.encode().hex()}"
        return httpx.get(url, trust_env=False, timeout=120).text

    def team_folder(self, team):
        return self.root / f"teams/user-1/team-{team}-shared"

    def as_member(self, team):
        """The variables that give a tenant that Team's folder."""
        folder = str(self.team_folder(team))
        return {"CLAWMANAGER_TEAM_ID": str(team), "CLAWMANAGER_TEAM_SHARED_DIR": folder}

    def cli(self, *arguments):
        """As `kubectl exec` would run it."""
        command = [self.python, "-P", "-m", "hermes_agent", *map(str, arguments)]
        return subprocess.run(
            command, env=self.process.env, capture_output=True, text=True, cwd="/"
        )

    def be_stock(self, *setup):
        """As in ClawManager's manifest: the default capabilities, and cgroups that are read-only."""
        mounts = "for m in $(findmnt -nlt cgroup,cgroup2 -o TARGET); do mount -o remount,bind,ro $m; done"
        script = " && ".join([mounts, *setup, 'exec "$@"'])
        isolated = ["unshare", "--mount", "sh", "-c", script, "sh"]
        self.process.command[:0] = [*isolated, *WITH_DEFAULT_CAPABILITIES]
        self.process.env["RUNTIME_GATEWAY_CGROUPS"] = "true"

    def processes(self, instance_id=None):
        """All below the pod agent, or those of one tenant."""
        return processes_below(self.process.pid, instance_id and ids_of(instance_id)["uid"])

    def give(self, instance_id, files):
        """Writes into a tenant's home, as the tenant."""
        for path in write_tree(self.home(instance_id), files).rglob("*"):
            with suppress(FileNotFoundError):
                os.chown(path, *ids_of(instance_id).values())


def is_gone(pid):
    with suppress(psutil.NoSuchProcess):
        return psutil.Process(pid).status() == "zombie"
    return True


def processes_below(pid, uid=None):
    found = []
    for process in psutil.Process(pid).children(recursive=True):
        with suppress(psutil.Error):
            found += [process] * (
                uid in (None, process.uids().real) and process.status() != "zombie"
            )
    return found
