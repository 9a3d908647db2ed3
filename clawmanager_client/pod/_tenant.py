"""One instance in the pod: its record, and the environment that it is given."""

import logging
import os
import pwd
import subprocess
from collections.abc import Mapping
from dataclasses import dataclass
from datetime import datetime
from functools import cache
from pathlib import Path
from typing import Literal

from clawmanager_client._base.text import mask_secrets
from clawmanager_client.models.pod_control import CreateGateway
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
    state: Literal["starting", "running", "error", "stopped"] = "starting"
    """It stays `running` while its gateway sleeps or is started again, since connections wait."""
    message: str | None = None
    pid: int | None = None
    """Of its gateway's latest process."""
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

    def serve(self, unenforced: list[str]) -> None:
        self.state, self.failure = "running", None
        self.message = (
            f"limits that are not enforced: {', '.join(unenforced)}" if unenforced else None
        )

    def fail(self, failure: Failure) -> None:
        self.state, self.failure, self.message = "error", failure, mask_secrets(str(failure))

    def stop(self) -> None:
        self.state, self.failure, self.message = "stopped", None, None

    def persistent_dir(self, runtime_type: str) -> Path:
        return Path(self.workspace, "home", f".{runtime_type}")


def has_own_uid(tenant: Tenant) -> bool:
    """A uid that has an account is not the tenant's alone."""
    return os.geteuid() == 0 and tenant.uid not in _accounts()


@cache
def _accounts() -> set[int]:
    return {account.pw_uid for account in pwd.getpwall()}


def kill_all_of_uid(tenant: Tenant) -> None:
    """The kernel does this in one step, so not even a process that keeps forking slips through."""
    if not has_own_uid(tenant):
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
