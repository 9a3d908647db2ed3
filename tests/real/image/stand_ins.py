"""Debian folders that stand in for the Dockerfile's three base images."""

import os
import shutil
from pathlib import Path

from tests.real.image.shell import run
from tests.support import write_tree

CERTIFICATES = "/etc/ssl/certs/ca-certificates.crt"
ENV = {
    "PATH": "/usr/local/bin:/usr/sbin:/usr/bin:/sbin:/bin",
    "PIP_CERT": CERTIFICATES,
    "SSL_CERT_FILE": CERTIFICATES,
    "NODE_EXTRA_CA_CERTS": CERTIFICATES,
}
# Where s6-overlay keeps its start-up list: before 3.2.3.1, and since.
OLD_LIST, NEW_LIST = "s6-rc.d", "user-bundles.d"
# A folder into which s6-overlay's release archives were unpacked.
S6_OVERLAY = os.environ.get("S6_OVERLAY")

_LIBRARIES = "ca-certificates,libsqlite3-0,libssl3,libexpat1,libffi8,libreadline8,procps"
_INSTALL = "apt-get update -qq && apt-get install -y -qq --no-install-recommends"
# Debian's Python, laid out as in the official image.
_PYTHON = f"""
{_INSTALL} python3-venv
rm -r /usr/local/lib/python3* && cp -rL /usr/lib/python3.11 /usr/local/lib/
rm /usr/local/lib/python3.11/EXTERNALLY-MANAGED && cp /usr/bin/python3.11 /usr/local/bin/python3
"""
_WITH_CONTENV = '#!/bin/sh\nexec s6-envdir -fn /run/s6/container_environment "$@"\n'
_ADD_USER = """#!/usr/bin/with-contenv bash
groupmod -o -g "${PGID:-911}" abc
usermod -o -u "${PUID:-911}" -d /nonexistent abc
usermod -d /config abc
chown abc:abc /config
"""
# It is not ready for as long as the volume holds a file called `slow`.
_DESKTOP = """#!/bin/sh
while [ -e /config/slow ]; do sleep 0.1; done
echo >&3
exec sleep infinity
"""
_SERVICES = {
    "init-services/type": "oneshot\n",
    "init-services/up": "/etc/s6-overlay/s6-rc.d/init-services/run\n",
    "init-services/run": _ADD_USER,
    "init-services/dependencies.d/base": "",
    "svc-desktop/type": "longrun\n",
    "svc-desktop/run": _DESKTOP,
    "svc-desktop/notification-fd": "3\n",
    "svc-desktop/dependencies.d/init-services": "",
}


def make_debian(root):
    run("debootstrap", "--variant=minbase", f"--include={_LIBRARIES}", "bookworm", root)
    shutil.copy(CERTIFICATES, root / CERTIFICATES[1:])  # For a package mirror of one's own.
    write_tree(root, {"etc/dpkg/dpkg.cfg.d/speed": "force-unsafe-io\n"})  # As in Debian's image.
    run("chroot", root, "apt-get", "clean")


def add_python(root):
    run("chroot", root, "sh", "-ec", f"{_PYTHON}\napt-get clean")


def add_node(root):
    """`./dev image` puts conda-forge's Node 22 first on PATH."""
    prefix = Path(shutil.which("node")).parents[1]
    for name in ("bin", "lib"):
        shutil.copytree(prefix / name, root / "usr/local" / name, symlinks=True)


def add_webtop(root):
    """What we rely on in Webtop: the user abc, Chromium, s6-overlay and `init-services`."""
    packages = "chromium" if S6_OVERLAY else "chromium s6"
    run("chroot", root, "sh", "-ec", f"{_INSTALL} {packages} && apt-get clean")
    run("chroot", root, "useradd", "-u", "911", "-U", "-d", "/config", "-s", "/bin/false", "abc")
    if S6_OVERLAY:
        run("cp", "-a", f"{S6_OVERLAY}/.", root)
        (root / "usr/bin/with-contenv").unlink(missing_ok=True)
        (root / "usr/bin/with-contenv").symlink_to("/command/with-contenv")
        shutil.rmtree(root / "etc/s6-overlay")  # `add_services` chooses the layout.
    else:
        shutil.copy(Path(__file__).with_name("stand-in-init"), root / "init")
        write_tree(root, {"usr/bin/with-contenv": _WITH_CONTENV})
        (root / "usr/bin/with-contenv").chmod(0o755)
        (root / "command").symlink_to("usr/bin")


def add_services(root, startup_list):
    folder = root / "etc/s6-overlay"
    write_tree(folder / "s6-rc.d", _SERVICES)
    for script in folder.glob("s6-rc.d/*/run"):
        script.chmod(0o755)
    # The new folder comes with s6-overlay, even where the base does not use it.
    for place in {startup_list, NEW_LIST}:
        for bundle in ("user", "user2"):
            write_tree(folder / place / bundle, {"type": "bundle\n"})
            (folder / place / bundle / "contents.d").mkdir()
    write_tree(folder / startup_list / "user/contents.d", {"init-services": "", "svc-desktop": ""})
