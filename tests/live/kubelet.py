"""Stands in for the kubelet: runs each pod of an instance as a `Container`."""

import base64
import threading
import traceback

from tests.live.container import Container


class Kubelet:
    def __init__(self, kube, folder):
        """`kube` is an HTTP client for the API server."""
        self.containers = {}
        """By instance id."""
        self._kube = kube
        self._folder = folder
        self._running = {}
        self._stop = threading.Event()
        self._thread = threading.Thread(target=self._run, name="kubelet")

    def __enter__(self):
        self._thread.start()
        return self

    def __exit__(self, *exc_info):
        self._stop.set()
        self._thread.join()
        for container in self._running.values():
            container.stop()

    def _run(self):
        while not self._stop.wait(0.5):
            try:
                self._follow_pods()
            except Exception:
                traceback.print_exc()

    def _follow_pods(self):
        listed = self._get("/api/v1/pods?labelSelector=instance-id")["items"]
        pods = {p["metadata"]["uid"]: p for p in listed if "deletionTimestamp" not in p["metadata"]}
        for uid in self._running.keys() - pods.keys():
            self._running.pop(uid).stop()
        for uid in pods.keys() - self._running.keys():
            self._start(uid, pods[uid])

    def _start(self, uid, pod):
        metadata, (spec,) = pod["metadata"], pod["spec"]["containers"]
        namespace, limits = (
            f"/api/v1/namespaces/{metadata['namespace']}",
            spec["resources"]["limits"],
        )
        env = {}
        for source in spec.get("envFrom", []):
            secret = self._get(f"{namespace}/secrets/{source['secretRef']['name']}")
            env |= {name: base64.b64decode(text).decode() for name, text in secret["data"].items()}
        env |= {item["name"]: item.get("value", "") for item in spec["env"]}
        self._running[uid] = container = Container(
            self._folder / f"instance-{metadata['labels']['instance-id']}",  # Its volume persists.
            env,
            real=True,
            cores=float(limits["cpu"].replace("m", "e-3")),
            memory_mb=int(limits["memory"].removesuffix("Gi")) * 1024,
        )
        container.start()
        self.containers[int(metadata["labels"]["instance-id"])] = container
        ready = [{"type": "Ready", "status": "True"}]
        self._kube.patch(
            f"{namespace}/pods/{metadata['name']}/status",
            json={"status": {"phase": "Running", "podIP": "127.0.0.1", "conditions": ready}},
            headers={"Content-Type": "application/merge-patch+json"},
        ).raise_for_status()

    def _get(self, path):
        return self._kube.get(path).raise_for_status().json()
