"""Our pods on the real node, as an operator with `kubectl` sees them."""

import json

import yaml

from tests.live.user import PATIENCE
from tests.support import wait_for

NAMESPACE = "clawmanager-system"
_LITE = "--selector=clawmanager.io/runtime-type=hermes"


class Pod:
    def __init__(self, cluster, described):
        self._kubectl = cluster.kubectl
        self.name, self.uid = described["metadata"]["name"], described["metadata"]["uid"]
        self.address = described["status"]["podIP"]
        self.volume = described["spec"]["volumes"][0].get("hostPath", {}).get("path")
        self._it = [f"--namespace={described['metadata']['namespace']}", self.name]

    def run(self, script):
        return self._kubectl("exec", *self._it, "--", "bash", "-ec", script)

    def output(self, *options):
        return self._kubectl("logs", *self._it, *options)

    def restarts(self):
        field = "--output=jsonpath={.status.containerStatuses[0].restartCount}"
        return int(self._kubectl("get", "pod", *self._it, field))

    def delete(self):
        """Returns when it is gone."""
        self._kubectl("delete", "pod", *self._it)


def running_pods(cluster, *selection):
    listed = json.loads(cluster.kubectl("get", "pods", *selection, "--output=json"))["items"]
    return [
        Pod(cluster, pod)
        for pod in listed
        if pod["status"]["phase"] == "Running" and "deletionTimestamp" not in pod["metadata"]
    ]


def pod_of(cluster, page):
    """Of a Pro instance."""
    selection = "--all-namespaces", f"--selector=instance-id={page.id}"
    return wait_for(lambda: running_pods(cluster, *selection), "its pod", PATIENCE, interval=2)[0]


class LitePool:
    """It has the methods of `LitePod` that the shared tests use."""

    def __init__(self, cluster, deployments):
        self._cluster = cluster
        self._count = len(deployments)
        wanted = {f"deployment.apps/{d['metadata']['name']}" for d in deployments}
        present = cluster.kubectl("get", "deployments", _LITE, "--output=name").split()
        for name in set(present) - wanted:
            cluster.kubectl("delete", name, "--cascade=foreground")
        cluster.kubectl("apply", "-f-", input=yaml.safe_dump_all(deployments))
        self.pods()

    def pods(self):
        """Waits until each has registered."""

        def registered():
            pods = running_pods(self._cluster, _LITE)
            return sum("registered" in pod.output() for pod in pods) == self._count and pods

        return wait_for(registered, "the Lite pods to register", PATIENCE, interval=2)

    def output(self):
        return "\n".join(pod.output() for pod in running_pods(self._cluster, _LITE))

    def home(self, page):
        (home,) = self._cluster.workspaces.glob(f"hermes/*/instance-{page.id}/home/.hermes")
        return home

    def add_bundled_skills(self, page):
        """The real Hermes does this itself."""
