"""One instance in the pod: its record, and the environment that it is given."""

import logging
import os
import pwd
import subprocess
import sys
from collections.abc import Mapping
from dataclasses import dataclass
from datetime import datetime
from functools import cache
from pathlib import Path
from typing import Literal

from clawmanager_client._base.text import mask_secrets
from clawmanager_client._base.variables import Variables
from clawmanager_client.models.pod_control import CreateGateway
from clawmanager_client.pod._confinement import Confinement
from clawmanager_client.pod._failures import Failure
from clawmanager_client.pod._launcher import Launcher
from clawmanager_client.pod._settings import PodSettings
from clawmanager_client.toolkit._pod_gateway import POD_SOCKET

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
    """What is reported of a gateway. It holds no secret."""

    instance_id: int
    user_id: int
    generation: int
    uid: int
    gid: int
    port: int
    workspace: str
    has_agent: bool
    """Whether an instance agent runs beside it. That one alone then reports its skills."""
    team_folder: str | None
    cpu_cores: float
    """0 means no limit, as for the next two."""
    memory_limit_bytes: int
    disk_limit_bytes: int
    state: Literal["starting", "running", "error", "stopped"] = "starting"
    """It stays `running` while its gateway sleeps or is started again, since connections wait."""
    message: str | None = None
    pid: int | None = None
    """The pid of the gateway's latest process."""
    health_at: datetime | None = None
    temp_folder: str | None = None
    failure: Failure | None = None

    @property
    def gateway_id(self) -> str:
        return f"gw-{self.instance_id}-{self.generation}"

    @property
    def shares_group(self) -> bool:
        """The members of every Team have one group."""
        return self.gid != self.uid

    @property
    def pod_socket(self) -> str:
        return f"{self.temp_folder}/pod.sock"

    @property
    def tmpdir(self) -> str:
        return f"{self.temp_folder}/tmp"

    def serve(self) -> None:
        self.state, self.failure, self.message = "running", None, None

    def fail(self, failure: Failure) -> None:
        self.state, self.failure, self.message = "error", failure, mask_secrets(str(failure))

    def stop(self) -> None:
        self.state, self.failure, self.message = "stopped", None, None

    def persistent_dir(self, runtime_type: str) -> Path:
        return Path(self.workspace, "home", f".{runtime_type}")


def tenant_for(request: CreateGateway, port: int, workspace: str, settings: PodSettings) -> Tenant:
    variables = requested_variables(request)
    # A user can set variables, so only the place that the server would choose counts.
    team = variables.get("CLAWMANAGER_TEAM_ID", "")
    folder = str(settings.workspace_root / f"teams/user-{request.user_id}/team-{team}-shared")
    is_member = team.isdecimal() and variables.get("CLAWMANAGER_TEAM_SHARED_DIR") == folder
    return Tenant(
        **request.model_dump(include={"instance_id", "user_id", "generation", "uid", "gid"}),
        port=port,
        workspace=workspace,
        has_agent=Variables(variables).flag("CLAWMANAGER_AGENT_ENABLED"),
        team_folder=folder if is_member else None,
        cpu_cores=max(request.cpu_cores or 0, 0),
        memory_limit_bytes=_as_bytes(request.memory_mb),
        disk_limit_bytes=_as_bytes(request.disk_quota_mb),
    )


def _as_bytes(megabytes: int | None) -> int:
    return min(max(megabytes or 0, 0) << 20, sys.maxsize)


def confinement_of(tenant: Tenant, settings: PodSettings) -> Confinement:
    return Confinement(
        tenant.uid,
        tenant.gid,
        str(settings.workspace_root),
        list(filter(None, (tenant.workspace, tenant.team_folder))),
        tenant.disk_limit_bytes,
        owns_uid=settings.owns_uids and has_own_uid(tenant),
    )


def has_own_uid(tenant: Tenant) -> bool:
    """A uid that has an account is not the tenant's alone."""
    return os.geteuid() == 0 and tenant.uid not in _accounts()


@cache
def _accounts() -> set[int]:
    return {account.pw_uid for account in pwd.getpwall()}


def kill_all_of_uid(tenant: Tenant) -> None:
    """The kernel does this in one step, so not even a process that keeps forking slips through."""
    if has_own_uid(tenant):
        try:
            run_shell_as(tenant, "kill -KILL -1")
        except (OSError, subprocess.TimeoutExpired) as error:
            log.warning("%s may have left processes behind: %s", tenant.gateway_id, error)


def run_shell_as(tenant: Tenant, script: str) -> None:
    """For a fixed command on the tenant's processes. Raises `OSError` or `TimeoutExpired`."""
    command = ["/bin/sh", "-c", f"{script} >/dev/null 2>&1"]
    subprocess.run(command, env={}, user=tenant.uid, group=tenant.gid, timeout=5, check=False)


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
        "TMPDIR": tenant.tmpdir,
        "HOST": settings.gateway_host,
        POD_SOCKET: tenant.pod_socket,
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
