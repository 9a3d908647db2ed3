"""The live suite's cluster, with a real kubelet, containerd and runc in a qemu guest."""

import copy
import os
import shlex
import socket
import subprocess
from contextlib import suppress
from pathlib import Path

import yaml

from tests.live.cluster import Cluster
from tests.live.node.disks import image_name
from tests.live.node.pods import NAMESPACE, LitePool
from tests.live.user import PATIENCE
from tests.real.image.shell import run
from tests.support import wait_for

_GUEST, _PODS, _SHELL = "10.77.0.2", "10.88.0.0/24", 2222
_END = "end of the reply: "
_FOR_THE_POD = [
    {"name": "POD_UID", "valueFrom": {"fieldRef": {"fieldPath": "metadata.uid"}}},
    {"name": "RUNTIME_GATEWAY_STARTUP_HEALTH_TIMEOUT", "value": "600"},  # For the emulation.
    {"name": "RUNTIME_GATEWAY_IDLE_SECONDS", "value": "90"},
]


class ClusterWithNode(Cluster):
    address = "10.77.0.1"
    pro_image = image_name("pro")
    redis_url = "redis://clawmanager-redis.clawmanager-system.svc.cluster.local:6379/1"

    def on_node(self, script):
        """Runs it as root in the guest, and returns what it printed."""
        # A daemon that it starts can hold the connection open, so the reply ends with a marker.
        command = f"bash -ec {shlex.quote(script)} </dev/null; echo {_END}$?; exit\n"
        with socket.create_connection((_GUEST, _SHELL), PATIENCE) as shell:
            shell.sendall(command.encode())
            output = ""
            for line in shell.makefile(errors="replace"):
                output += line
                if _END in line:
                    break
        output, _, code = output.partition(_END)
        assert code.strip() == "0", f"{script}\n{output}"
        return output.strip()

    def kubectl(self, *arguments, input=None):
        command = ["kubectl", f"--kubeconfig={self._folder}/kubeconfig", f"-n={NAMESPACE}"]
        command += [f"--cache-dir={self._folder}/kubectl", *arguments]
        done = subprocess.run(command, input=input, capture_output=True, text=True)
        assert done.returncode == 0, f"{arguments}\n{done.stdout}\n{done.stderr}"
        return done.stdout.strip()

    def lite_pool(self, *host_paths):
        """Runs ClawManager's own Deployment for Lite, or one copy of it on each folder."""
        stock = self._stock("Deployment", "hermes-runtime")
        (container,) = stock["spec"]["template"]["spec"]["containers"]
        container["image"] = image_name("lite")
        container["env"] += _FOR_THE_POD
        for variable in container["env"]:
            if variable["name"] == "CLAWMANAGER_RUNTIME_IMAGE_REF":
                variable["value"] = container["image"]
        deployments = [_on_folder(stock, path) for path in host_paths] or [stock]
        return LitePool(self, deployments)

    def _prepare(self):
        manifest = Path(os.environ["LIVE_SERVER_MANIFEST"]).read_text()
        self._manifest = list(filter(None, yaml.safe_load_all(manifest)))
        for command in (
            "tuntap add node mode tap",
            f"address add {self.address}/24 dev node",
            "link set node up",
            f"route add {_PODS} via {_GUEST}",
        ):
            run("ip", *command.split())
        # These mounts are the suite's own. The server must see the workspaces where the pods do.
        self.workspaces = Path("/workspaces")
        if not self.workspaces.exists():
            self.workspaces.mkdir()
            self._stack.callback(self.workspaces.rmdir)
        (self._folder / "workspaces").mkdir()
        run("mount", "--bind", self._folder / "workspaces", self.workspaces)
        self._stack.callback(run, "umount", "--lazy", self.workspaces)
        services = (d["metadata"]["name"] for d in self._manifest if d["kind"] == "Service")
        names = " ".join(f"{name}.{NAMESPACE}.svc.cluster.local" for name in services)
        (self._folder / "hosts").write_text(f"127.0.0.1 localhost\n{self.address} {names}\n")
        run("mount", "--bind", self._folder / "hosts", "/etc/hosts")
        self._boot()

    def _boot(self):
        disks, share = Path(os.environ["LIVE_NODE_DISKS"]), "virtiofs.sock"
        daemon = ["/usr/lib/qemu/virtiofsd", f"--socket-path={share}", "-o", "sandbox=chroot"]
        self._start([*daemon, "-o", f"source={self._folder}/workspaces,cache=auto,xattr"], None)
        wait_for((self._folder / share).exists, "virtiofsd")
        options = f"""
            -accel tcg,thread=multi,tb-size=1024 -cpu Nehalem -smp 2 -m 8G -no-reboot
            -machine q35,memory-backend=memory -nodefaults -display none -serial stdio
            -object memory-backend-memfd,id=memory,size=8G,share=on
            -netdev tap,id=net,ifname=node,script=no,downscript=no -device virtio-net-pci,netdev=net
            -chardev socket,id=share,path={share}
            -device vhost-user-fs-pci,chardev=share,tag=workspaces
        """.split()
        for name in ("node", "lite", "pro"):
            options += ["-drive", f"file={disks}/{name}.img,format=raw,if=virtio,snapshot=on"]
        boot = "root=/dev/vda rw init=/init console=ttyS0 net.ifnames=0 mitigations=off panic=-1"
        options += ["-kernel", disks / "vmlinuz", "-initrd", disks / "initrd.img", "-append", boot]
        self._guest = self._start(["qemu-system-x86_64", *options], None)

    def _api_server_options(self):
        return {
            "service-cluster-ip-range": "10.96.0.0/16",
            "kubelet-preferred-address-types": "InternalIP",
        }

    def _start_node(self):
        self._start_controller(
            "kube-controller-manager",
            f"--root-ca-file={self._folder}/ca.pem",
            f"--service-account-private-key-file={self._folder}/key.pem",
            "--node-monitor-grace-period=300s",
        )
        self._start_controller("kube-scheduler")

        def has_booted():
            assert self._guest.exit_code is None, self._guest.output()[-3000:]
            with suppress(OSError), socket.create_connection((_GUEST, _SHELL), 1):
                return True

        wait_for(has_booted, "the node to boot", PATIENCE, interval=1)
        for name in ("kubeconfig", "ca.pem"):
            self.on_node(f"echo {shlex.quote((self._folder / name).read_text())} >/etc/{name}")
        self.on_node(
            f"kubelet --config=/etc/kubelet.yaml --kubeconfig=/etc/kubeconfig --node-ip={_GUEST} "
            "--node-labels=clawmanager.io/storage-node=true &>/var/log/kubelet.log &"
        )
        secret = self._stock("Secret", "clawmanager-secrets")
        for use in ("control", "report"):
            token = self.pool_env[f"RUNTIME_AGENT_{use.upper()}_TOKEN"]
            secret["stringData"][f"runtime-agent-{use}-token"] = token
        volume = self._stock("PersistentVolume", "clawmanager-workspaces-pv")
        claim = self._stock("PersistentVolumeClaim", "clawmanager-workspaces")
        self.kubectl("apply", "-f-", input=yaml.safe_dump_all([secret, volume, claim]))

    def _server_settings(self):
        """Those of its manifest. The suite replaces the addresses and logins of its storage."""
        server = self._stock("Deployment", "clawmanager-app")["spec"]["template"]["spec"]
        stock = {v["name"]: v["value"] for v in server["containers"][0]["env"] if "value" in v}
        return {**stock, "POD_NAME": "clawmanager-app", "POD_NAMESPACE": NAMESPACE}

    def _stock(self, kind, name):
        found = (d for d in self._manifest if (d["kind"], d["metadata"]["name"]) == (kind, name))
        return copy.deepcopy(next(found))


def _on_folder(deployment, host_path):
    deployment = copy.deepcopy(deployment)
    name = deployment["metadata"]["name"] = f"hermes-runtime-{Path(host_path).name}"
    template = deployment["spec"]["template"]
    template["metadata"]["labels"]["app"] = name
    deployment["spec"]["selector"]["matchLabels"]["app"] = name
    template["spec"]["volumes"] = [{"name": "workspaces", "hostPath": {"path": host_path}}]
    return deployment
