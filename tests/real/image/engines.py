"""Builds and runs the image: with Docker on the real base, or with buildah on a stand-in."""

import shutil
import subprocess
import uuid
from pathlib import Path

from tests.support import ROOT

# What Webtop also has: the libraries that Python loads, s6, and the user abc.
BASE_PACKAGES = "s6,ca-certificates,libsqlite3-0,libssl3,libexpat1,libffi8,libreadline8,procps"
# Debian's Python, laid out as in the official image.
PYTHON_LAYOUT = """
apt-get update -qq && apt-get install -y -qq --no-install-recommends python3-venv >/dev/null
rm -r /usr/local/lib/python3* && cp -rL /usr/lib/python3.11 /usr/local/lib/
rm /usr/local/lib/python3.11/EXTERNALLY-MANAGED && cp /usr/bin/python3.11 /usr/local/bin/python3
"""
WITH_CONTENV = '#!/bin/sh\nexec s6-envdir -fn /run/s6/container_environment "$@"\n'
CERTIFICATES = "/etc/ssl/certs/ca-certificates.crt"


def run(*command):
    done = subprocess.run(list(map(str, command)), capture_output=True, text=True)
    assert done.returncode == 0, f"{command}\n{done.stdout[-3000:]}\n{done.stderr[-3000:]}"
    return done.stdout.strip()


def has_docker():
    info = ["docker", "info"]
    return bool(shutil.which("docker")) and not subprocess.run(info, capture_output=True).returncode


def flags(flag, values):
    return [part for value in values for part in (flag, value)]


class Docker:
    def build(self, target):
        run("docker", "build", "--target", target, "-t", f"clawmanager-test-{target}", ROOT)

    def boot(self, target, env, volumes, log):
        self._name = f"clawmanager-test-{uuid.uuid4().hex[:8]}"
        options = flags("-e", [f"{k}={v}" for k, v in env.items()]) + flags("-v", volumes)
        command = ["docker", "run", "--rm", "--network=host", "--name", self._name, *options]
        image = f"clawmanager-test-{target}"
        self._process = subprocess.Popen([*command, image], stdout=log, stderr=log)

    def inside(self, script):
        return run("docker", "exec", "--privileged", self._name, "bash", "-ec", script)

    def shut_down(self):
        run("docker", "stop", self._name)
        self._process.wait()

    def close(self):
        pass


class Buildah:
    """A chroot shares this machine's processes and network, so only loopback is ever used."""

    def __init__(self, folder):
        self._folder = folder
        store = ["--root", folder / "root", "--runroot", folder / "run"]
        overlay = "overlay" in Path("/proc/filesystems").read_text()
        self._buildah = ["buildah", *store, "--storage-driver", "overlay" if overlay else "vfs"]
        self._make_stand_ins()

    def build(self, target):
        images = ["BASE_IMAGE=localhost/stand-in-base", "PYTHON_IMAGE=localhost/stand-in-python"]
        options = ["--isolation=chroot", "--pull-never", "--format=docker", "--layers"]
        options += [*flags("--build-arg", images), "--target", target, "-t", target]
        run(*self._buildah, "bud", *options, ROOT)

    def boot(self, target, env, volumes, log):
        self._container = run(*self._buildah, "from", "--pull-never", target)
        self._shared = self._folder / f"{self._container}-run"
        self._shared.mkdir()
        self._options = flags("-e", [f"{k}={v}" for k, v in env.items()])
        self._options += flags("-v", [*volumes, f"{self._shared}:/run"])
        self._target = target
        field = "{{range .Docker.Config.Entrypoint}}{{.}} {{end}}"
        entrypoint = run(*self._buildah, "inspect", "--format", field, self._container)
        script = f"echo $$ >/run/init.pid; exec {entrypoint}"
        self._process = subprocess.Popen(self._command(script), stdout=log, stderr=log)

    def inside(self, script):
        return run(*self._command(script))

    def shut_down(self):
        pro = self._target == "pro"
        self.inside("s6-svscanctl -t /run/service" if pro else "kill $(cat /run/init.pid)")
        self._process.wait(60)
        run(*self._buildah, "rm", self._container)
        shutil.rmtree(self._shared)

    def close(self):
        run(*self._buildah, "rm", "--all")
        run(*self._buildah, "rmi", "--all", "--force")
        subprocess.run(["umount", self._folder / "root/overlay"], capture_output=True)

    def _command(self, script):
        options = ["--isolation=chroot", "--cap-add=CAP_SYS_PTRACE", *self._options]
        return [*self._buildah, "run", *options, self._container, "--", "bash", "-ec", script]

    def _make_stand_ins(self):
        root = self._folder / "debian"
        run("debootstrap", "--variant=minbase", f"--include={BASE_PACKAGES}", "bookworm", root)
        run(
            "chroot", root, "useradd", "-u", "911", "-U", "-d", "/config", "-s", "/bin/false", "abc"
        )
        shutil.copy(CERTIFICATES, root / CERTIFICATES[1:])  # For a package mirror of one's own.
        shutil.copy(Path(__file__).with_name("stand-in-init"), root / "init")
        (root / "usr/bin/with-contenv").write_text(WITH_CONTENV)
        (root / "usr/bin/with-contenv").chmod(0o755)
        self._commit(root, "stand-in-base")
        run("chroot", root, "sh", "-ec", PYTHON_LAYOUT)
        self._commit(root, "stand-in-python")
        shutil.rmtree(root)

    def _commit(self, root, name):
        container = run(*self._buildah, "from", "scratch")
        run(*self._buildah, "add", container, root, "/")
        env = ["PATH=/usr/local/bin:/usr/sbin:/usr/bin:/sbin:/bin", f"PIP_CERT={CERTIFICATES}"]
        run(*self._buildah, "config", *flags("--env", env), "--entrypoint", '["/init"]', container)
        run(*self._buildah, "commit", "--rm", "--format=docker", container, name)
