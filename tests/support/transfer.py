"""ClawManager's import and export, as it runs them in a pod: `sh -lc SCRIPT`, as root."""

import io
import subprocess
import tarfile

from tests.support import ROOT, write_tree

LITE_PROFILE = ROOT / "image/lite/etc/profile.d/clawmanager-transfer.sh"
PRO_PROFILE = ROOT / "image/root/etc/profile.d/clawmanager-export.sh"


def script_for(workspace, direction):
    """The parts by which the profile knows the server's script. The rest never runs."""
    flags = {"export": "czf", "import": "xzf"}[direction]
    return f'base_dir="{workspace}"; target_dir="$base_dir/.hermes"; tar {flags} - -C "$base_dir"'


def login_environment(folder, python, env, profile=LITE_PROFILE):
    """With it, a login shell outside the image reads the image's profile."""
    files = {
        "clawmanager-hermes": f'#!/bin/sh\nexec {python} -P -m hermes_agent "$@"\n',
        ".profile": f"PATH={folder}:$PATH\n. {profile}\n",
    }
    (write_tree(folder, files) / "clawmanager-hermes").chmod(0o755)
    return {**env, "HOME": str(folder)}


def begin(pod, instance_id, direction):
    env = login_environment(pod.root.with_name("login"), pod.python, pod.process.env)
    command = ["sh", "-lc", script_for(pod.workspace(instance_id), direction)]
    pipes = dict.fromkeys(("stdin", "stdout", "stderr"), subprocess.PIPE)
    return subprocess.Popen(command, env=env, cwd="/", **pipes)


def transfer(pod, instance_id, direction, archive=b""):
    """Returns the exit code, the output and the errors."""
    with begin(pod, instance_id, direction) as process:
        output, errors = process.communicate(archive)
    return process.returncode, output, errors.decode()


def archive_of(files):
    with tarfile.open(fileobj=(packed := io.BytesIO()), mode="w:gz") as archive:
        for name, content in files.items():
            (entry := tarfile.TarInfo(name)).size = len(content)
            archive.addfile(entry, io.BytesIO(content))
    return packed.getvalue()


def files_in(packed):
    with tarfile.open(fileobj=io.BytesIO(packed)) as archive:
        return {e.name: archive.extractfile(e).read() for e in archive if e.isfile() or e.islnk()}
