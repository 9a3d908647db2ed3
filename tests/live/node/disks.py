"""Builds the node's disk and one for each image, in the folder that is named as an argument.

The node unpacks nothing, since that takes minutes under emulation. It imports an archive with the
image's real config and one marker file, and mounts the image's disk over that layer.
"""

import hashlib
import io
import json
import shutil
import sys
import tarfile
from pathlib import Path

from tests.real.image.engines import Buildah
from tests.real.image.shell import run
from tests.support import write_tree

_KERNEL = "linux-image-6.12-cloud-amd64"  # Landlock is whole from 6.2 on.
_PACKAGES = (
    f"{_KERNEL} initramfs-tools containerd runc containernetworking-plugins busybox-static "
    "dnsmasq-base iproute2 iptables kmod nfs-kernel-server socat"
)
# The server's Pro pod is ready once this port answers, and the stand-in's desktop has none.
_DESKTOP = """#!/bin/sh
echo >&3
exec perl -MIO::Socket -e '$s = IO::Socket::INET->new(Listen => 9, LocalPort => 3001); 1 while $s->accept'
"""


def image_name(name):
    return f"localhost/{name}:test"


def build(folder):
    engine = Buildah(folder / "store")
    (folder / "images").mkdir(exist_ok=True)
    for name in ("lite", "pro"):
        print(f"Building the image {name}", flush=True)
        _build_image(engine, folder, name)
    print("Building the node", flush=True)
    _build_node(engine, folder)


def _build_image(engine, folder, name):
    engine.build(name, name, LEAVE_OUT="browser ffmpeg whatsapp")
    with engine.mounted(name) as (root, config):
        if name == "pro":
            (root / "etc/s6-overlay/s6-rc.d/svc-desktop/run").write_text(_DESKTOP)
        _write_archive(folder / f"images/{name}.tar", config, f"disk-of-{name}", b"")
        _write_disk(root, folder / f"{name}.img", "3G")


def _build_node(engine, folder):
    engine.add_base("node-root", "stand-in-debian", _add_packages)
    with engine.mounted("stand-in-node-root") as (root, _):
        pause = {"Entrypoint": ["/busybox", "sleep", "2147483647"]}
        busybox = (root / "bin/busybox").read_bytes()
        _write_archive(folder / "images/pause.tar", pause, "busybox", busybox)
        shutil.copytree(folder / "images", root / "images")
        shutil.copytree(Path(__file__).with_name("root"), root, dirs_exist_ok=True)
        shutil.copy(shutil.which("kubelet"), root / "usr/local/bin")
        for name in ("vmlinuz", "initrd.img"):
            shutil.copy(next(root.glob(f"boot/{name}-*")), folder / name)
        _write_disk(root, folder / "node.img", "40G")


def _add_packages(root):
    write_tree(
        root, {"usr/sbin/policy-rc.d": "#!/bin/sh\nexit 101\n"}
    )  # So no service starts here.
    (root / "usr/sbin/policy-rc.d").chmod(0o755)
    mirror = (root / "etc/apt/sources.list").read_text().split()[1]
    updates = f"deb {mirror}-security bookworm-security main\n"  # It has that kernel.
    write_tree(root, {"etc/apt/sources.list.d/security.list": updates})
    install = "DEBIAN_FRONTEND=noninteractive apt-get install -y -qq --no-install-recommends"
    script = f"apt-get update -qq && {install} {_PACKAGES} && apt-get clean"
    run("chroot", root, "sh", "-ec", script)


def _write_disk(root, path, size):
    path.unlink(missing_ok=True)
    run("mkfs.ext4", "-q", "-O", "^has_journal", "-d", root, path, size)


def _write_archive(path, config, file_name, content):
    """In the format of `docker save`, with a layer of one file."""
    layer = _tar({file_name: content})
    layers = {"type": "layers", "diff_ids": [f"sha256:{hashlib.sha256(layer).hexdigest()}"]}
    image = {"architecture": "amd64", "os": "linux", "config": config, "rootfs": layers}
    manifest = {"Config": "config", "RepoTags": [image_name(path.stem)], "Layers": ["layer"]}
    documents = {"config": image, "manifest.json": [manifest]}
    path.write_bytes(
        _tar({"layer": layer} | {name: json.dumps(d).encode() for name, d in documents.items()})
    )


def _tar(files):
    with tarfile.open(fileobj=(buffer := io.BytesIO()), mode="w") as archive:
        for name, content in files.items():
            entry = tarfile.TarInfo(name)
            entry.size, entry.mode = len(content), 0o755
            archive.addfile(entry, io.BytesIO(content))
    return buffer.getvalue()


if __name__ == "__main__":
    build(Path(sys.argv[1]))
