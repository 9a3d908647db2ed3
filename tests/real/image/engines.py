"""Builds and runs the image: with Docker on the real bases, or with buildah on stand-ins."""

import ctypes
import json
import shutil
import subprocess
import uuid
from contextlib import ExitStack, contextmanager, nullcontext
from functools import partial
from pathlib import Path

import psutil

from tests.real.image import stand_ins
from tests.real.image.shell import flags, run
from tests.support import ROOT, wait_for

_CLONE_NEWNET = 0x40000000
# Runs in new mount and pid namespaces. Its arguments: the root, a volume, its place, a command.
_ENTER = """
root=$1 && mkdir -p "$root$3" && mount --bind "$2" "$root$3" && shift 3
mount -t proc proc "$root/proc" && mount -t sysfs -o ro sysfs "$root/sys"
mount -t tmpfs -o mode=755 dev "$root/dev" && cd "$root/dev"
for name in null zero random urandom tty; do touch $name && mount --bind /dev/$name $name; done
mkdir pts && mount -t devpts -o newinstance,ptmxmode=666 devpts pts && mkdir -m 1777 shm
ln -s pts/ptmx ptmx && ln -s /proc/self/fd fd
mount --rbind "$root" "$root" && cd "$root" && mount --move . / && unset OLDPWD
exec chroot . setpriv --bounding-set=-sys_admin,-sys_boot "$@"
"""


def has_docker():
    info = ["docker", "info"]
    return bool(shutil.which("docker")) and not subprocess.run(info, capture_output=True).returncode


class _Engine:
    @contextmanager
    def booted(self, image, env, volume, at="/config"):
        log = volume.with_name("container.log")
        with log.open("w") as output:
            self.boot(image, env, volume, at, output)
        try:
            yield log
        finally:
            print(log.read_text()[-6000:])
            self.shut_down()


class Docker(_Engine):
    def build(self, target, name, startup_list=None, **arguments):
        options = ["--network=host", *flags("--build-arg", arguments), "--target", target]
        run("docker", "build", *options, "-t", f"clawmanager-test-{name}", ROOT)
        return f"clawmanager-test-{name}"

    def private_network(self):
        return nullcontext()

    def boot(self, image, env, volume, at, log):
        self._name = f"clawmanager-test-{uuid.uuid4().hex[:8]}"
        options = ["--network=host", "--name", self._name, "-v", f"{volume}:{at}"]
        command = ["docker", "run", "--rm", *options, *flags("-e", env), image]
        self._process = subprocess.Popen(command, stdout=log, stderr=log)

    def inside(self, script):
        return run("docker", "exec", "--privileged", self._name, "bash", "-ec", script)

    def shut_down(self):
        run("docker", "stop", self._name)
        self._process.wait()

    def close(self):
        pass


class Buildah(_Engine):
    """It only builds. `unshare` runs the result, since s6-overlay must be pid 1."""

    def __init__(self, folder):
        self._folder = folder
        store = ["--root", folder / "root", "--runroot", folder / "run"]
        overlay = "overlay" in Path("/proc/filesystems").read_text()
        self._buildah = ["buildah", *store, "--storage-driver", "overlay" if overlay else "vfs"]
        self._make_stand_ins()

    def build(self, target, name, startup_list=stand_ins.OLD_LIST, **arguments):
        bases = {"BASE_IMAGE": startup_list, "PYTHON_IMAGE": "python", "NODE_IMAGE": "node"}
        arguments |= {key: f"localhost/stand-in-{base}" for key, base in bases.items()}
        options = ["--isolation=chroot", "--pull-never", "--format=docker", "--layers"]
        options += ["--jobs=2", *flags("--build-arg", arguments), "--target", target, "-t", name]
        run(*self._buildah, "bud", *options, ROOT)
        return name

    @contextmanager
    def private_network(self):
        """Meanwhile this thread, and all that it starts, has only a loopback of its own."""
        libc = ctypes.CDLL(None)
        with open("/proc/thread-self/ns/net") as outside:
            assert libc.unshare(_CLONE_NEWNET) == 0
            try:
                run("ip", "link", "set", "lo", "up")
                yield
            finally:
                assert libc.setns(outside.fileno(), _CLONE_NEWNET) == 0

    def boot(self, image, env, volume, at, log):
        self._mount = ExitStack()
        root, config = self._mount.enter_context(self.mounted(image))
        self._env = [*config["Env"], *(f"{name}={value}" for name, value in env.items())]
        unshare = ["unshare", "--mount", "--pid", "--fork", "--kill-child"]
        command = [*unshare, "sh", "-ec", _ENTER, "sh", root, volume, at]
        command += ["env", "-i", "--default-signal", *self._env]
        self._process = subprocess.Popen(
            [*command, *config["Entrypoint"]], stdin=subprocess.DEVNULL, stdout=log, stderr=log
        )
        (self._init,) = wait_for(psutil.Process(self._process.pid).children)
        # The kernel drops a signal for which pid 1 has no handler yet.
        wait_for(lambda: self._init.name() in ("s6-svscan", "tini"), "the image's init")

    def inside(self, script):
        enter = ["nsenter", "--target", self._init.pid, "--mount", "--pid", "--root", "--wd"]
        return run(*enter, "env", "-i", *self._env, "bash", "-ec", script)

    def shut_down(self):
        try:
            self._init.terminate()
            self._process.wait(90)
        finally:
            self._process.kill()
            self._mount.close()

    def close(self):
        run(*self._buildah, "rm", "--all")
        run(*self._buildah, "rmi", "--all", "--force")
        subprocess.run(["umount", self._folder / "root/overlay"], capture_output=True)

    def add_base(self, name, base, fill, entrypoint=("/init",), env=stand_ins.ENV):
        """Makes `stand-in-NAME` unless the store has it. `fill` writes into its root folder."""
        if f"/stand-in-{name} " in run(*self._buildah, "images", "--format={{.Name}} {{.Tag}}"):
            return
        container = run(*self._buildah, "from", "--pull-never", base)
        fill(Path(run(*self._buildah, "mount", container)))
        options = [*flags("--env", env), "--entrypoint", json.dumps(entrypoint)]
        run(*self._buildah, "config", *options, container)
        run(*self._buildah, "commit", "--rm", "--format=docker", container, f"stand-in-{name}")

    @contextmanager
    def mounted(self, image):
        """Yields a copy of the image's root folder, and its config."""
        container = run(*self._buildah, "from", "--pull-never", image)
        try:
            config = json.loads(run(*self._buildah, "inspect", container))["Docker"]["config"]
            yield Path(run(*self._buildah, "mount", container)), config
        finally:
            run(*self._buildah, "rm", container)

    def _make_stand_ins(self):
        self.add_base("debian", "scratch", stand_ins.make_debian)
        self.add_base("python", "stand-in-debian", stand_ins.add_python)
        self.add_base("node", "scratch", stand_ins.add_node)
        self.add_base("webtop", "stand-in-debian", stand_ins.add_webtop)
        for name in (stand_ins.OLD_LIST, stand_ins.NEW_LIST):
            fill = partial(stand_ins.add_services, startup_list=name)
            self.add_base(name, "stand-in-webtop", fill)
