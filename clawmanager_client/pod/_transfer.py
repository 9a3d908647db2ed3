"""Exports and imports a tenant's home, in place of the scripts that ClawManager runs in the pod.

Those use `<workspace>/.hermes`, which is not the home. And they run `tar` as root among the
tenant's links, where an archive could write anywhere. Here all the work is done as the tenant.
"""

import os
import re
import subprocess
import tempfile
from contextlib import suppress
from functools import partial
from pathlib import Path

from clawmanager_client._base.errors import ClawManagerError
from clawmanager_client._base.storage import file_lock, remove_tree
from clawmanager_client.agent._home.export import export_home
from clawmanager_client.pod._imports import IMPORTED, UNPACKING
from clawmanager_client.pod._local import LocalPod

_SCRIPT = re.compile(
    r'base_dir="(?P<workspace>/[^"]*/instance-(?P<id>[0-9]+))(/home)?"; '
    r'target_dir="\$base_dir/(?P<folder>[^"/]+)";.* tar (?P<action>[cx])zf - ',
    re.DOTALL,
)
_FOR_TOOLS = {"PATH": os.defpath}


def transfer(script: str, runtime_type: str, pod: LocalPod) -> int:
    """Do what the server's `script` means. Returns the exit code."""
    if (asked := _SCRIPT.search(script)) is None:
        raise ClawManagerError("this is no import or export that the pod knows; nothing was done")
    tenant = pod.tenant(int(asked["id"]))
    home = Path(tenant.environment["CLAWMANAGER_AGENT_PERSISTENT_DIR"])
    if Path(asked["workspace"], "home", asked["folder"]) != home:
        raise ClawManagerError(f"instance {asked['id']} is a {runtime_type} with the home {home}")
    if asked["action"] == "c":
        with tempfile.TemporaryDirectory() as ours:  # What is in there counts against no quota.
            os.chmod(ours, 0o711)
            (scratch := Path(ours, "scratch")).mkdir(0o700)
            os.chown(scratch, tenant.confinement.uid, tenant.confinement.gid)
            return tenant.run(partial(export_home, home, scratch / "snapshot"))
    try:
        with file_lock(pod.data_dir / f"import-{asked['id']}.lock", timeout=0, create=True):
            try:
                code = tenant.run(partial(_unpack, home), reads_input=True)
            except ClawManagerError:  # It was killed, perhaps for the quota.
                tenant.run(partial(_remove_unpacked, home))
                raise
            if code == 0 and not pod.take_import(int(asked["id"])):
                raise ClawManagerError(
                    "it is unpacked, but becomes the home only at the next start"
                )
            return code
    except TimeoutError:
        raise ClawManagerError("another import into this instance is under way") from None


def _unpack(home: Path) -> int:
    unpacking, imported = (home.with_name(home.name + end) for end in (UNPACKING, IMPORTED))
    remove_tree(unpacking)
    unpacking.mkdir(0o700)
    try:
        os.umask(0o077)
        command = ["tar", "xzf", "-", "--no-same-owner", "--no-same-permissions"]
        if subprocess.run(command, cwd=unpacking, env=_FOR_TOOLS, check=False).returncode:
            raise ClawManagerError("the archive could not be unpacked; the home is unchanged")
        new = unpacking / home.name
        if new.is_symlink() or not new.is_dir():
            raise ClawManagerError(f"the archive has no folder {home.name}; the home is unchanged")
        new.chmod(0o700)
        with suppress(FileNotFoundError):  # An earlier import, which never became the home.
            imported.rename(unpacking / IMPORTED)
        subprocess.run(["sync", "-f", new], env=_FOR_TOOLS, check=True)
        new.rename(imported)
    finally:
        remove_tree(unpacking)
    return 0


def _remove_unpacked(home: Path) -> int:
    remove_tree(home.with_name(home.name + UNPACKING))
    return 0
