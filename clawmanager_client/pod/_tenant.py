"""One instance in the pod: its record, its folder, and the environment that it is given."""

import logging
import os
import pwd
import shutil
import subprocess
import tempfile
from collections.abc import Iterator, Mapping
from contextlib import contextmanager, suppress
from dataclasses import dataclass
from pathlib import Path
from typing import Literal

from clawmanager_client.models.pod_control import CreateGateway
from clawmanager_client.pod._launcher import Launcher
from clawmanager_client.pod._settings import PodSettings
from clawmanager_client.toolkit._process import ProcessId

log = logging.getLogger("clawmanager")

# The pool's tokens under every name that is known, and the pod's own secrets.
_POD_ONLY = (
    "RUNTIME_AGENT_",
    "RUNTIME_GATEWAY_",
    "CLAWMANAGER_AGENT_CONTROL_TOKEN",
    "CLAWMANAGER_AGENT_REPORT_TOKEN",
)
_NOT_INHERITED = ("MINIO_", "CLAWMANAGER_AGENT_BOOTSTRAP_TOKEN", "CLAWMANAGER_AGENT_ENABLED")


@dataclass
class Tenant:
    """What is stored of a gateway. It holds no secret."""

    instance_id: int
    user_id: int
    generation: int
    uid: int
    gid: int
    port: int
    workspace: str
    state: Literal["starting", "running", "error", "stopped"] = "starting"
    message: str | None = None
    pid: int | None = None
    start_time: int | None = None
    temp_folder: str | None = None
    we_chose_port: bool = False

    @property
    def gateway_id(self) -> str:
        return f"gw-{self.instance_id}-{self.generation}"

    @property
    def is_live(self) -> bool:
        return self.state in ("starting", "running")

    @property
    def shares_group(self) -> bool:
        """The members of every Team have one group."""
        return self.gid != self.uid

    @property
    def process(self) -> ProcessId | None:
        return ProcessId(self.pid, self.start_time) if self.pid and self.start_time else None

    def persistent_dir(self, runtime_type: str) -> Path:
        return Path(self.workspace, "home", f".{runtime_type}")


def make_workspace(root: Path, tenant: Tenant) -> None:
    """The only work in a workspace that is done as root."""
    with _made_folder(root, Path(tenant.workspace)) as folder:
        os.fchown(folder, tenant.uid, tenant.gid)
        os.fchmod(folder, 0o700 if tenant.shares_group else 0o750)


def make_team_folder(root: Path, tenant: Tenant, variables: Mapping[str, str]) -> None:
    """The server makes it late, if at all. Only the place that it would choose is made."""
    team = variables.get("CLAWMANAGER_TEAM_ID", "")
    path = root / f"teams/user-{tenant.user_id}/team-{team}-shared"
    if team.isdecimal() and variables.get("CLAWMANAGER_TEAM_SHARED_DIR") == str(path):
        with _made_folder(root, path) as folder:
            if os.fstat(folder).st_uid == os.geteuid():  # What another has made stays as it is.
                os.fchown(folder, -1, tenant.gid)
                os.fchmod(folder, 0o2770)


@contextmanager
def _made_folder(root: Path, path: Path) -> Iterator[int]:
    """It follows no link."""
    root.mkdir(mode=0o755, parents=True, exist_ok=True)
    folder = os.open(root, os.O_RDONLY | os.O_DIRECTORY)
    try:
        for depth, name in enumerate(path.relative_to(root).parts):
            if depth:
                os.fchmod(folder, 0o711)  # Tenants pass through, and cannot list each other.
            with suppress(FileExistsError):
                os.mkdir(name, 0o700, dir_fd=folder)
            parent = folder
            folder = os.open(name, os.O_RDONLY | os.O_DIRECTORY | os.O_NOFOLLOW, dir_fd=parent)
            os.close(parent)
        yield folder
    finally:
        os.close(folder)


def make_temp_folder(tenant: Tenant) -> None:
    """Programs use fixed names in /tmp, which the first tenant to make them would own."""
    tenant.temp_folder = tempfile.mkdtemp(prefix=f"{tenant.gateway_id}-")
    os.chown(tenant.temp_folder, tenant.uid, tenant.gid)


def remove_temp_folder(tenant: Tenant) -> None:
    """Not `remove_tree`: that changes modes by path, which is unsafe for root here."""
    if tenant.temp_folder:
        with suppress(RecursionError):
            shutil.rmtree(tenant.temp_folder, ignore_errors=True)
        tenant.temp_folder = None


def kill_all_of_uid(tenant: Tenant) -> None:
    """The kernel does this in one step, so not even a process that keeps forking slips through.

    A uid that has an account is not the tenant's alone, and is left in peace.
    """
    if os.geteuid() != 0 or tenant.uid in (account.pw_uid for account in pwd.getpwall()):
        return
    command = ["/bin/sh", "-c", "kill -KILL -1 2>/dev/null"]
    try:
        subprocess.run(command, env={}, user=tenant.uid, group=tenant.gid, timeout=5, check=False)
    except (OSError, subprocess.TimeoutExpired) as error:
        log.warning("%s may have left processes behind: %s", tenant.gateway_id, error)


def requested_variables(request: CreateGateway) -> dict[str, str]:
    return {**(request.env or {}), **(request.environment or {})}


def shared_environment(settings: PodSettings) -> dict[str, str]:
    """What every tenant inherits of ours."""
    inherited = {k: v for k, v in os.environ.items() if not k.startswith(_NOT_INHERITED)}
    return _without_pool_secrets(inherited, settings)


def _without_pool_secrets(variables: Mapping[str, str], settings: PodSettings) -> dict[str, str]:
    tokens = (settings.control_token, settings.report_token)
    return {
        name: value
        for name, value in variables.items()
        if not name.startswith(_POD_ONLY) and not any(token in value for token in tokens)
    }


def environment_for(
    tenant: Tenant, requested: Mapping[str, str], settings: PodSettings, launcher: Launcher
) -> dict[str, str]:
    allowed = {**shared_environment(settings), **_without_pool_secrets(requested, settings)}
    persistent_dir = tenant.persistent_dir(launcher.name)
    home = persistent_dir.parent
    forced = {
        "HOME": home,
        "XDG_CACHE_HOME": home / ".cache",
        "XDG_CONFIG_HOME": home / ".config",
        "XDG_DATA_HOME": home / ".local/share",
        "TMPDIR": tenant.temp_folder,
        "HOST": settings.gateway_host,
        "PORT": tenant.port,
        "CLAWMANAGER_GATEWAY_PORT": tenant.port,
        "CLAWMANAGER_GATEWAY_GENERATION": tenant.generation,
        "CLAWMANAGER_INSTANCE_ID": tenant.instance_id,
        "CLAWMANAGER_USER_ID": tenant.user_id,
        "CLAWMANAGER_RUNTIME_TYPE": launcher.name,
        "CLAWMANAGER_WORKSPACE_PATH": tenant.workspace,
        "CLAWMANAGER_AGENT_INSTANCE_ID": tenant.instance_id,
        "CLAWMANAGER_AGENT_PERSISTENT_DIR": persistent_dir,
        **launcher.environment(persistent_dir),
    }
    return {**allowed, **{name: str(value) for name, value in forced.items()}}
